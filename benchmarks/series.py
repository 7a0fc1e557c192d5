"""Ranking, alarms and rate on labelled series: `python -m benchmarks.series [FOLDER] [--peers COUNT]`.

FOLDER has a subfolder for each set, of CSV files with an `is_anomaly` column. The peers are slow, so they and a second
row of ours are measured on the COUNT shortest series of each set.
"""

import argparse
import gzip
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks import peers
from benchmarks.series_measures import alarm_f1, nab_points, unscored_rows, vus_pr
from benchmarks.timing import heading, row
from stream_detector import detect
from stream_detector.feeds.sensors.findings import Findings
from stream_detector.feeds.sensors.verdicts import combined_verdicts
from stream_detector.fnrof.approximations import Verdicts
from stream_detector.fnrof.batch import ScoredBatch

SETS = ("nab", "tsb-ad", "logan-river", "wsd", "iops", "skab")
Detector = Callable[[pl.DataFrame], tuple[np.ndarray, np.ndarray | None]]  # Gives scores, and rows of alarms.


def ours(table: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    found = detect(table, feed="sensors")
    first: dict[str, int] = {}
    for event in found.incidents:
        if event["type"] == "outliers" and event["severity"] != "info":
            first.setdefault(event["id"], event["last_row"])
    return found.labels["score"].fill_null(-1).to_numpy(), np.array(list(first.values()), int)


def without_grids(table: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Judge every record as those are that come while the grids warm up."""

    def verdicts(scored: ScoredBatch, findings: Findings) -> Verdicts:
        return combined_verdicts(scored._replace(parts=[]), findings)

    with mock.patch("stream_detector.feeds.sensors.feed.combined_verdicts", verdicts):
        return ours(table)


def peer(score: Callable[[np.ndarray], np.ndarray]) -> Detector:
    """Score each attribute alone, and take the greatest."""

    def detector(table: pl.DataFrame) -> tuple[np.ndarray, None]:
        columns = table.drop("time", strict=False).cast(pl.Float64).fill_null(strategy="forward").fill_null(0)
        return np.max([score(column.to_numpy()) for column in columns], axis=0), None

    return detector


def figures(detector: Detector, folder: Path, count: int | None) -> tuple[str, int, float]:
    """Give a set's figures in words, its values, and the CPU seconds that they took."""
    rankings, alarm_figures, values, seconds = [], [], 0, 0.0
    for path in sorted(folder.glob("*.csv.gz"), key=lambda path: gzip.decompress(path.read_bytes()).count(b"\n"))[
        :count
    ]:
        table = pl.read_csv(path, infer_schema_length=None)
        labels, began = table.drop_in_place("is_anomaly").to_numpy(), time.process_time()
        scores, alarms = detector(table)
        seconds += time.process_time() - began
        values += table.drop("time", strict=False).count().sum_horizontal().item()
        counted = table.drop("time", strict=False).select(pl.any_horizontal(pl.all().is_not_null())).to_numpy().ravel()
        counted = counted & (np.arange(len(labels)) >= unscored_rows(len(labels)))
        if folder.name == "tsb-ad" and labels.any():
            windows = pl.read_csv(folder / "published.tsv", separator="\t")
            window = windows.filter(name=path.name.removesuffix(".csv.gz"))["vus_window"].item()
            rankings.append(vus_pr(labels, scores, window))
        elif labels[counted].any():
            rankings.append(average_precision_score(labels[counted], scores[counted]))
        if alarms is not None:
            alarm_figures.append(
                nab_points(labels, alarms) if folder.name == "nab" else alarm_f1(labels, alarms, counted)
            )
    words = f"{np.mean(rankings):.3f}"
    if alarm_figures and folder.name == "nab":
        points, windows = np.sum(alarm_figures, axis=0)
        words += f", score {50 * points / windows:.1f}"
    elif alarm_figures and folder.name != "tsb-ad":
        words += f", F1 {np.nanmean(alarm_figures):.2f}"
    return words, values, seconds


def report(name: str, detector: Detector, folder: Path, count: int | None = None) -> None:
    detector(pl.DataFrame({"value": np.sin(np.arange(400.0))}))  # Loads or compiles its kernels.
    words, values, seconds = zip(*(figures(detector, folder / each, count) for each in SETS), strict=True)
    row(name, *words, f"{sum(values) / sum(seconds):,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("../shared/data/series"))
    parser.add_argument("--peers", type=int, metavar="COUNT")
    arguments = parser.parse_args()
    heading("Detector", *SETS, "Values/s")
    report("stream-detector", ours, arguments.folder)
    report("The same without the grids", without_grids, arguments.folder)
    if count := arguments.peers:
        report(f"stream-detector, {count} files of each", ours, arguments.folder, count)
        for name, score in peers.SERIES.items():
            report(name, peer(score), arguments.folder, count)


if __name__ == "__main__":
    main()
