"""Small lasting faults in a real network of stations: `python -m benchmarks.neighbours [FILE]`.

FILE is a CSV file of hourly readings, with `station`, `time`, a position and the attributes below.
"""

import argparse
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import heading, row
from stream_detector import detect

SIZES = {"air_temperature": 3.0, "dew_point": 4.0, "station_pressure": 2.0}
FIRST, BETWEEN, LENGTH, AFTERMATH = (timedelta(days=days) for days in (50, 70, 10, 5))
BUDDY_METRES = 150_000
# Its threshold, the readings in a run, and whether it is given anomalies.
BUDDY_SETTINGS = (3, 1, False), (3, 24, False), (4, 24, False), (2.7, 24, True), (3, 24, True)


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


def buddy_events(network: pl.DataFrame, threshold: float, run: int, anomalies: bool) -> list[dict]:
    """Run titanlib's buddy check on each hour. Its flags on most of a `run` of a series' readings are an alarm.

    An anomaly is a value less its series' mean at that hour of the day, over the whole year. No live check has those.
    """
    import titanlib

    events, network = [], network.with_row_index("row")
    for attribute in SIZES:
        value = pl.col(attribute)
        table = network.filter(value.is_not_null()).with_columns(
            value - anomalies * value.mean().over("station", pl.col("time").dt.hour())
        )
        flags = [
            titanlib.buddy_check(
                titanlib.Points(hour["latitude"].to_list(), hour["longitude"].to_list()),
                hour[attribute].to_list(),
                *([BUDDY_METRES], [3], threshold, -1, 0, SIZES[attribute] / 10, 1),
            )
            for _, hour in table.group_by("time", maintain_order=True)
        ]
        table = table.with_columns(flag=np.concatenate(flags))
        table = table.with_columns(share=pl.col("flag").rolling_mean(run).over("station")).filter(pl.col("share") > 0.5)
        begins = pl.col("time").diff().over("station").fill_null(LENGTH) > timedelta(days=1)
        for station, last_row in table.filter(begins)["station", "row"].iter_rows():
            fields = {"id": (attribute, last_row), "entity": station, "last_row": last_row, "cause": None}
            events.append(
                fields | {"type": "outliers", "severity": "warning", "attributes": [{"attribute": attribute}]}
            )
    return events


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=Path("../shared/data/neighbours/inmet-south-2023.csv.gz"))
    clean = pl.read_csv(parser.parse_args().file, infer_schema_length=None)
    clean = clean.with_columns(pl.col("time").str.to_datetime("%Y-%m-%dT%H:%MZ", time_zone="UTC")).sort("time")
    trials = [with_faults(clean, np.random.default_rng(seed)) for seed in range(3)]
    detectors = {"stream-detector": lambda network: detect(network).incidents}
    for threshold, run, anomalies in BUDDY_SETTINGS:
        name = f"Buddy check of {'anomalies' if anomalies else 'values'}, at {threshold} deviations, runs of {run}"
        detectors[name] = partial(buddy_events, threshold=threshold, run=run, anomalies=anomalies)
    heading("Detector", f"Found, of {sum(len(faults) for _, faults in trials)}", "Other alarms in 100 station-days")
    for name, detector in detectors.items():
        found, others = np.mean([grade(network, faults, detector(network)) for network, faults in trials], axis=0)
        row(name, f"{found:.0%}", f"{others:.2f}")


if __name__ == "__main__":
    main()
