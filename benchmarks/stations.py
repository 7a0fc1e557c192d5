"""Sensor faults and incidents: `python -m benchmarks.stations [FOLDER]`.

FOLDER holds NOAA files, a station-year each, in the subfolders named below.
"""

import argparse
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import heading, row
from consumers.specs import stage_specs
from stream_detector.bus.driver import Driver
from stream_detector.core.records import Attribute, Records
from stream_detector.core.stage import Alert, Labels
from stream_detector.feeds.sensors import SENSORS
from stream_detector.formats import read_files
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings

HOURLY = ("isd-lite", "ndbc-historical")
ARCHIVES = (*HOURLY, "isd", "isd-csv", "ndbc-realtime2")
SIZES = {"air_temperature": 10, "dew_point": 12, "pressure": 12, "wind_speed": 18}  # Of a middling fault.
HOURS = {"spike": 1, "stuck": 20, "offset": 20, "wrong units": 10, "noise": 10, "drift": 60}
FIRST_FAULT, BETWEEN_FAULTS, AFTERMATH = 400, 350, 24  # In readings.


def detect(batches: Iterable[Records]) -> tuple[pl.DataFrame, list[dict]]:
    """The labels, and the last event of each incident."""
    specs = stage_specs(DetectorSettings(), ReadSettings(), PipelineSettings(groups=1, label_normal=True))
    driver = Driver(specs.values(), groups=1)
    payloads = [payload for records in batches for _, payload in driver.send(records)]
    labels = pl.concat((each.table for each in payloads if isinstance(each, Labels)), how="diagonal_relaxed")
    return labels, list({each.id: each.message() for each in payloads if isinstance(each, Alert)}.values())


def read(path: Path) -> list[Records]:
    return list(read_files([path], ReadSettings(), report=lambda _: None))


def hourly_station(path: Path) -> pl.DataFrame:
    """Moved to a common year, by whole days, so that all stations make one feed."""
    table = pl.concat((records.table for records in read(path)), how="diagonal_relaxed")
    moved = pl.col("time").dt.truncate("1h") - timedelta(days=round(365.25 * (table["time"].median().year - 2000)))
    table = table.select(*SIZES, entity=pl.lit(path.name), time=moved)
    return table.unique("time", keep="first").sort("time")


def damaged(values: np.ndarray, kind: str, size: float, random: np.random.Generator) -> np.ndarray:
    match kind:
        case "stuck":
            return np.full_like(values, values[0])
        case "wrong units":
            return values * 9 / 5 + 32
        case "noise":
            return values + random.normal(0, abs(size) / 3, len(values))
        case "drift":
            return values + np.linspace(0, 2 * size, len(values))
    return values + size


def with_faults(station: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Adds `kind`, `attribute` and `fault` (its first row) to faulty rows, and says which rows are `clean`."""
    values = {name: station[name].to_numpy(writable=True) for name in SIZES}
    truth, clean = [], np.arange(len(station)) >= FIRST_FAULT
    for start in range(FIRST_FAULT, len(station) - BETWEEN_FAULTS, BETWEEN_FAULTS):
        kind = str(random.choice(list(HOURS)))
        name = str(random.choice(list(SIZES)[: {"spike": 4, "wrong units": 1}.get(kind, 3)]))
        start += int(random.integers(BETWEEN_FAULTS // 2))
        end = start + HOURS[kind]
        if np.isfinite(values[name][start - 1 : end]).all():
            size = SIZES[name] * random.uniform(0.6, 1.4) * (1 if name == "wind_speed" else random.choice([-1, 1]))
            values[name][start:end] = damaged(values[name][start:end], kind, size, random).round(1)
            clean[start : end + AFTERMATH] = False
            truth += [(index, kind, name, start) for index in range(start, end)]
    faults = pl.DataFrame(truth, {"index": pl.UInt32, "kind": str, "attribute": str, "fault": int}, orient="row")
    columns = [pl.Series(name, column, nan_to_null=True) for name, column in values.items()]
    return station.with_columns(*columns, clean=clean).with_row_index().join(faults, "index", how="left")


def injected(files: list[Path], seeds: int) -> None:
    stations, tables = [hourly_station(path) for path in files], []
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        feed = pl.concat(with_faults(station, random) for station in stations).sort("time", "entity")
        labels, _ = detect([Records(SENSORS, feed, tuple(map(Attribute, SIZES)))])
        cut = pl.col("score").filter("clean").quantile(0.998, "higher")
        tables.append(labels.with_columns(seed=seed, ranked=pl.col("score") > cut, found=pl.col("label") == "outlier"))
    labels = pl.concat(tables)
    named = (pl.col("reason").str.extract(r"^(\w+)") == pl.col("attribute")).filter("found").first()
    faults = labels.drop_nulls("fault").group_by("seed", "entity", "fault", "kind")
    faults = faults.agg(pl.col("ranked", "found").any(), named=named)
    heading("Fault", "Count", "Found by score at 0.2% false alarms", "Labelled outlier", "Right attribute named first")
    for kind, some in [*((kind, faults.filter(kind=kind)) for kind in HOURS), ("all", faults)]:
        row(kind, len(some), *(f"{some[column].mean():.1%}" for column in ("ranked", "found", "named")))
    print(
        f"\n{len(files)} station-years. Clean readings labelled outlier: {labels.filter('clean')['found'].mean():.2%}"
    )


def untouched(folder: Path) -> None:
    heading("Files", "Station-days", "Outliers", "Incidents in 100 station-days", "Critical ones")
    sums = {}
    for archive in ARCHIVES:
        sums[archive] = np.zeros(5)
        for path in sorted((folder / archive).iterdir()):
            labels, incidents = detect(read(path))
            days = labels.select("entity", pl.col("time").dt.date()).n_unique()
            critical = sum(incident["severity"] == "critical" for incident in incidents)
            sums[archive] += days, len(labels), (labels["label"] == "outlier").sum(), len(incidents), critical
    for name, (days, readings, outliers, incidents, critical) in {**sums, "all": sum(sums.values())}.items():
        row(
            name,
            f"{days:,.0f}",
            f"{outliers / readings:.2%}",
            *(f"{100 * n / days:.2f}" for n in (incidents, critical)),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("../shared/data/noaa"))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    injected([path for name in HOURLY for path in sorted((arguments.folder / name).iterdir())], arguments.seeds)
    untouched(arguments.folder)
