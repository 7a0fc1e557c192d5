"""The speed of sensor feeds: `python -m benchmarks.sensor_speed [PART]...`. Needs Linux."""

import csv
import time
from collections import defaultdict, deque
from pathlib import Path

import polars as pl

from benchmarks import peers
from benchmarks.timing import COMMAND, heading, row, run, run_parts
from producers.simulated_stations import SimulatedStations
from stream_detector.feeds.sensors.features import SensorExtractor
from stream_detector.feeds.sensors.pools import Pool

DATA = Path("../shared/data")
PEER_VALUES = 200_000  # River's cost for each value is constant, so it gets only so many.
NAMES = ("station", "time", "latitude", "longitude")


def network(years: int) -> pl.DataFrame:
    """A real year of 20 stations, repeated."""
    year = pl.read_csv(DATA / "neighbours/inmet-south-2023.csv.gz", infer_schema_length=None)
    year = year.with_columns(pl.col("time").str.to_datetime("%Y-%m-%dT%H:%MZ")).sort("time")
    return pl.concat(year.with_columns(pl.col("time") + pl.duration(days=365 * each)) for each in range(years))


def long_series(repeats: int) -> pl.DataFrame:
    """Real series of web services, end to end."""
    files = sorted((DATA / "series/wsd").glob("*.csv.gz")) * repeats
    values = pl.concat(pl.read_csv(path, columns=["value"], schema_overrides={"value": pl.Float64}) for path in files)
    return values.select(time=pl.datetime(2020, 1, 1) + pl.duration(minutes=pl.int_range(pl.len())), value="value")


def river_seconds(path: Path) -> float:
    """Give the time for each value of what a River user would write: a model for each series, on shingles of 8."""
    models, shingles, values = defaultdict(peers.river_model), defaultdict(lambda: deque(maxlen=8)), 0
    peers.river_model()
    began = time.perf_counter()
    with path.open(newline="") as lines:
        for record in csv.DictReader(lines):
            for name, value in record.items():
                if value and name not in NAMES:
                    key, values = (record.get("station"), name), values + 1
                    shingles[key].append(float(value))
                    if len(shingles[key]) == 8:
                        peers.one_by_one(models[key], [dict(enumerate(shingles[key]))])
            if values >= PEER_VALUES:
                break
    return (time.perf_counter() - began) / values


def commands(folder: Path) -> None:
    heading("`detect --incidents`", "Values", "Values/s, one core", "Two cores", "River", "Ratios", "Peak MB")
    feeds = {
        "20 stations, a year": network(1),
        "20 stations, 20 years": network(20),
        "One series": long_series(1),
        "One long series": long_series(20),
    }
    path, command = folder / "in.csv", [*COMMAND, "detect", "-o", folder / "out.csv", "--incidents", folder / "i.jsonl"]
    for name, table in feeds.items():
        table.write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%SZ")
        values = table.drop(NAMES, strict=False).count().sum_horizontal().item()
        one, both = (
            min(run(*command, path, one_core=each) for _ in range(1 + (values < 1e6))) for each in (True, False)
        )
        rates = values / one.seconds, values / both.seconds, 1 / river_seconds(path)
        ratios = f"{rates[0] / rates[2]:.0f}×, {rates[1] / rates[2]:.0f}×"
        row(name, f"{values:,}", *(f"{rate:,.0f}" for rate in rates), ratios, f"{both.megabytes:.0f}")


def neighbours(_: Path) -> None:
    """Time the tests alone, on the 22nd to the 24th day of simulated stations."""
    heading("Stations", "ns a value", "Without neighbours", "Ratio", "MB of state")
    for stations in (100, 5000, 10_000):
        times = []
        for wanted in (False, True):
            extractor, seconds, values = SensorExtractor(stations, 2 * 10**9, 0.002), 0.0, 0
            for day, records in enumerate(SimulatedStations(stations).batches(24)):
                began = time.process_time()
                values += len(extractor.extract(records).evidence.records) * (day > 20)
                seconds += (time.process_time() - began) * (day > 20)
                if not wanted:  # An attribute that few series have gets no neighbours.
                    state = extractor.snapshot()
                    state.attributes["series"], state.pools["series"]["blocks"][:, Pool.NEIGHBOURS] = 1, 0
            times.append(1e9 * seconds / values)
        size = sum(pool.nbytes for pool in extractor.snapshot().pools.values()) / 1e6
        row(f"{stations:,}", f"{times[1]:,.0f}", f"{times[0]:,.0f}", f"{times[1] / times[0]:.2f}", f"{size:,.0f}")


if __name__ == "__main__":
    run_parts(commands, neighbours)
