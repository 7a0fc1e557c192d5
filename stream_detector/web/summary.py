"""Counts for the summary, and the entities and attributes in order of trouble."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.feeds.readings import COORDINATES
from stream_detector.fnrof.approximations import Label
from stream_detector.web.journal import Journal

MOST_ENTITIES = 100_000  # Past that, the calmest are forgotten.
_BARS = 120
_LABEL, _TIME = pl.col("label"), pl.col("time")


class RunSummary(NamedTuple):
    labels: Counter[Label]
    entities: pl.DataFrame  # Worst first: entity, its records, outliers, boundary and judged ones, and its position.
    crowded: bool  # Whether there were more entities than that.
    blame: Counter[str]  # For each attribute, the outliers in which it is at fault.
    period: tuple[int, int] | None  # In milliseconds.
    untimed: int


class Timeline(Struct, frozen=True):
    """Flagged records in equal stretches of time, or of rows."""

    timed: bool
    start: int
    step: int
    outliers: list[int]
    boundary: list[int]


def summarise_run(journal: Journal) -> RunSummary:
    labels, times, untimed = Counter[Label](), list[int](), 0
    tally = _EntityCounts()
    for entry in journal:
        records = entry.records
        tally.add(records)
        labels.update({Label(label): count for label, count in records["label"].value_counts().rows()})
        untimed += records["time"].null_count()
        if records["time"].count():
            times += records.select(first=_TIME.min(), last=_TIME.max()).row(0)
            times = [min(times), max(times)]
    entities = tally.ranked()
    if tally.crowded:  # Some may have been forgotten and then met again, so count the survivors afresh.
        recount = _EntityCounts()
        for entry in journal:
            recount.add(entry.records.join(entities, "entity", "semi", maintain_order="left"))
        entities = recount.ranked()
    return RunSummary(labels, entities, tally.crowded, journal.blame, (times[0], times[1]) if times else None, untimed)


def timeline(journal: Journal, summary: RunSummary) -> Timeline:
    period = summary.period if summary.period and not summary.untimed and len(set(summary.period)) > 1 else None
    start, end = period or (0, journal.count)
    step, counts = (end - start) // _BARS + 1, np.zeros((len(Label), _BARS), np.int64)
    for entry in journal:
        bars = (entry.records["time" if period else "row"].to_numpy() - start) // step
        np.add.at(counts, (entry.records["label"].to_numpy(), bars), 1)
    used = counts[:, : (end - start) // step + 1].tolist()
    return Timeline(period is not None, start, step, used[Label.OUTLIER], used[Label.BOUNDARY])


class _EntityCounts:
    def __init__(self) -> None:
        self._parts: list[pl.DataFrame] = []
        self._rows = 0
        self.crowded = False

    def add(self, records: pl.DataFrame) -> None:
        part = records.select(
            "entity",
            *COORDINATES,
            records=pl.lit(1, pl.Int64),
            outliers=(_LABEL == Label.OUTLIER).cast(pl.Int64),
            boundary=(_LABEL == Label.BOUNDARY).cast(pl.Int64),
            judged=(_LABEL != Label.WARMING).cast(pl.Int64),
        )
        self._parts.append(part)
        self._rows += len(part)
        if self._rows > 2 * MOST_ENTITIES:
            self.ranked()

    def ranked(self) -> pl.DataFrame:
        whole = (
            pl.concat(self._parts)
            .group_by("entity")
            .agg(pl.col(*COORDINATES).drop_nulls().last(), pl.col("records", "outliers", "boundary", "judged").sum())
            .sort("outliers", "boundary", "records", "entity", descending=[True, True, True, False])
        )
        self.crowded |= len(whole) > MOST_ENTITIES
        self._parts = [whole.head(MOST_ENTITIES)]
        self._rows = len(self._parts[0])
        return self._parts[0]
