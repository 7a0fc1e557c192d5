"""Small lasting faults in a real network of stations: `python -m benchmarks.neighbours [FILE]`.

FILE is a CSV file of hourly readings, with `station`, `time`, a position and the attributes below.
"""

import argparse
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import heading, row
from stream_detector import detect

SIZES = {"air_temperature": 3.0, "dew_point": 4.0, "station_pressure": 2.0}
FIRST, BETWEEN, LENGTH, AFTERMATH = (timedelta(days=days) for days in (50, 70, 10, 5))


def with_faults(network: pl.DataFrame, random: np.random.Generator) -> tuple[pl.DataFrame, list[tuple]]:
    """Put each station's attributes off in turn, by a step or by a slope."""
    faults, time = [], pl.col("time")
    for station in network["station"].unique().sort():
        start = network["time"].min() + FIRST + BETWEEN * random.random()
        while start + LENGTH < network["time"].max():
            attribute, gradual = random.choice(list(SIZES)), random.random() < 0.5
            during = (pl.col("station") == station) & time.is_between(start, start + LENGTH)
            if network.filter(during)[attribute].count() > 200:
                share = ((time - start) / (0.7 * LENGTH)).clip(upper_bound=1) if gradual else 1
                error = pl.when(during).then(share * SIZES[attribute] * int(random.choice([-1, 1]))).otherwise(0)
                network = network.with_columns((pl.col(attribute) + error).round(1))
                faults.append((station, attribute, start))
            start += BETWEEN
    return network, faults


def grade(network: pl.DataFrame, faults: list[tuple], events: list[dict]) -> tuple[float, float]:
    """Give the share of faults that had an alarm, and the other alarms in 100 station-days. Weather is no alarm."""
    told = [each for each in events if each["type"] == "outliers" and each["severity"] != "info"]
    told = [(each, network["time"][each["last_row"]]) for each in told if each["cause"] != "weather"]
    found, others = 0, {event["id"] for event, _ in told}
    for station, attribute, start in faults:
        near = [(e, time) for e, time in told if e["entity"] == station and start <= time <= start + LENGTH + AFTERMATH]
        others -= {event["id"] for event, _ in near}
        found += any(
            time < start + LENGTH and attribute in {a["attribute"] for a in e["attributes"]} for e, time in near
        )
    return found / len(faults), len(others) / len(network) * 2400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=Path("../shared/data/neighbours/inmet-south-2023.csv.gz"))
    clean = pl.read_csv(parser.parse_args().file, infer_schema_length=None)
    clean = clean.with_columns(pl.col("time").str.to_datetime("%Y-%m-%dT%H:%MZ", time_zone="UTC"))
    heading("Seed", "Faults", "Found", "Other alarms in 100 station-days")
    for seed in range(3):
        network, faults = with_faults(clean, np.random.default_rng(seed))
        found, others = grade(network, faults, detect(network).incidents)
        row(seed, len(faults), f"{found:.0%}", f"{others:.2f}")


if __name__ == "__main__":
    main()
