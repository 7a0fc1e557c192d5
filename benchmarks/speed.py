"""Every interface beside its peer, in one run: `python -m benchmarks.speed [PART]...`. Needs Linux."""

import sys
from functools import partial
from pathlib import Path

import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.flows import write_zeek
from benchmarks.timing import (
    COMMAND,
    best_seconds,
    comparison,
    comparison_heading,
    heading,
    records,
    row,
    run,
    run_parts,
)
from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import simulate_traffic
from stream_detector import FNROF
from stream_detector.formats import read_files
from stream_detector.settings.reading import ReadSettings

PAPERS_LARGEST_RUN = 938_419
STATIONS = Path("../shared/data/noaa/isd-lite")
PEER_SCRIPT = [sys.executable, "-m", "benchmarks.peers"]


def tries(count: int) -> int:
    return max(3, 100_000 // count)


def rate_of_many(values, **settings) -> float:
    return len(values) / best_seconds(lambda: FNROF(**settings).score_learn_many(values), tries(len(values)))


def rate_of_one_by_one(model, rows) -> float:
    return len(rows) / best_seconds(lambda: peers.one_by_one(model(), rows), tries=2)


@threadpool_limits.wrap(limits=1)
def library(_: Path) -> None:
    comparison_heading()
    forest = peers.isolation_forest(every=4096)
    cases = [(1_000_000, 10, shape) for shape in ("gaussian", "mixed", "drifting")]
    cases += [(1_000_000, 3, "mixed"), (1_000_000, 40, "mixed"), (100_000, 12, "mixed")]
    cases += [(10_000, 10, "mixed"), (2_500, 10, "mixed")]
    for count, width, shape in cases:
        values = records(count, width, shape)
        theirs = len(values[:200_000]) / best_seconds(partial(forest, values[:200_000]), tries(count))
        comparison(
            f"`score_learn_many`, {count:,} × {width}, {shape}", rate_of_many(values), "Isolation Forest", theirs
        )
    values = records(1_000_000, 10)
    river = rate_of_one_by_one(peers.river_model, peers.as_dicts(values[:50_000]))
    comparison("`score_learn_many`, 1,000,000 × 10, mixed", rate_of_many(values), "River", river)
    for count, width in (100_000, 10), (100_000, 3), (20_000, 40), (5_000, 10):
        rows = peers.as_dicts(records(count, width))
        ours, theirs = (rate_of_one_by_one(model, rows) for model in (FNROF, peers.river_model))
        comparison(f"`score_one` and `learn_one`, {count:,} × {width}", ours, "River", theirs)


@threadpool_limits.wrap(limits=1)
def scaling(_: Path) -> None:
    heading("Records", "Attributes", "Window", "ns a record")
    cases = [(count, 10, 16_384) for count in (100_000, 1_000_000, 10_000_000)]
    cases += [(10_000_000, 10, window) for window in (4096, 131_072, 2**20)]
    cases += [(100_000, width, 16_384) for width in (100, 1000)]
    for count, width, window in cases:
        row(f"{count:,}", width, f"{window:,}", f"{1e9 / rate_of_many(records(count, width), window=window):,.0f}")


def table_file(folder: Path, count: int) -> Path:
    path = folder / f"{count}.csv"
    if not path.exists():
        pl.DataFrame(records(count, 10).round(4)).write_csv(path)
    return path


def station_file(folder: Path) -> Path:
    """Real stations' readings, repeated under new ids."""
    years = [
        pl.concat(part.table for part in read_files([path], ReadSettings(), lambda _: None))
        .select("time", "air_temperature", "dew_point", "pressure", "wind_speed")
        .with_columns(time=pl.datetime(2024, 1, 1) + (pl.col("time") - pl.col("time").min()))
        for path in sorted(STATIONS.iterdir())
    ]
    # Each copy is offset a little: exact repeats would give the local outlier factor nothing to search for.
    copies = (
        years[copy % len(years)].select(pl.lit(f"S{copy}").alias("station"), "time", pl.col(pl.Float64) + copy / 100)
        for copy in range(150)
    )
    pl.concat(copies).head(PAPERS_LARGEST_RUN).sort("time", "station").write_csv(
        folder / "stations.csv", float_precision=2
    )
    return folder / "stations.csv"


def commands(folder: Path) -> None:
    output = folder / "out.csv"

    def detect(path: Path, tries: int = 3, one_core: bool = False):
        return min(run(*COMMAND, "detect", path, "-o", output, one_core=one_core) for _ in range(tries))

    comparison_heading()
    million = table_file(folder, 1_000_000)
    ours, theirs = detect(million).seconds, run(*PEER_SCRIPT, "river", million, output).seconds
    comparison("`detect`, CSV to CSV, 1,000,000 × 10", 1e6 / ours, "`csv` and River", 1e6 / theirs)
    if STATIONS.is_dir():
        readings = station_file(folder)
        ours, theirs = detect(readings).seconds, run(*PEER_SCRIPT, "lof", readings, output).seconds
        comparison("`detect`, 938,419 NOAA readings", PAPERS_LARGEST_RUN / ours, "LOF", PAPERS_LARGEST_RUN / theirs)
        theirs = detect(readings, one_core=True).seconds
        comparison("The same", PAPERS_LARGEST_RUN / ours, "itself on one core", PAPERS_LARGEST_RUN / theirs)
    large = table_file(folder, 10_000_000)
    both, one = detect(large, tries=1), detect(large, tries=1, one_core=True)
    comparison("`detect`, 10,000,000 × 10", 1e7 / both.seconds, "itself on one core", 1e7 / one.seconds)

    heading("Whole process", "Seconds", "Peak MB")
    runs = {"`--help`": min(run(*COMMAND, "--help") for _ in range(5))}
    runs |= {f"`detect`, {count:,} × 10": detect(table_file(folder, count)) for count in (1000, 1_000_000)}
    for name, (seconds, megabytes, _) in (runs | {"`detect`, 10,000,000 × 10": both}).items():
        row(name, f"{seconds:.2f}", f"{megabytes:.0f}")


def first_run(folder: Path) -> None:
    """Time `detect` with no kernel compiled yet, and again."""
    heading("`detect`, 5,000 records", "First run, seconds", "Later runs")
    write_zeek(pl.concat(batch.table for batch in simulate_traffic(5000, seed=1)), log := folder / "conn.log")
    pl.concat(batch.table for batch in SimulatedStations(10).batches(21)).write_csv(readings := folder / "readings.csv")
    for name, path in {"A table": table_file(folder, 5000), "Flows": log, "Sensors": readings}.items():
        detect = "env", f"NUMBA_CACHE_DIR={folder / name}", *COMMAND, "detect", path, "-o", folder / "out.csv"
        row(name, *(f"{run(*detect).seconds:.1f}" for _ in range(2)))


if __name__ == "__main__":
    run_parts(library, scaling, commands, first_run)
