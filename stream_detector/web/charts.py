"""Series as the page reads them, thinned with no loss of a peak. Every point is a real record."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_detector.core.arrays import Bools, Ints
from stream_detector.feeds.readings import BOUNDARY, OUTLIER, WARMING
from stream_detector.feeds.reasons import rounded
from stream_detector.web.thinning import Downsampler, share_out

CURVES = "value", "low", "high", "neighbours"
POINT = np.dtype(
    [(name, np.int64) for name in ("series", "row", "mark")]
    + [(name, np.float64) for name in ("time", "score", *CURVES)]
)
_MOST_POINTS = 20_000  # Of one series. A browser draws no more without a stutter,
_MOST_MARKS = 1500  # or more outliers, or boundary records.
_POINTS_A_MARK = 20  # A mark comes with its reason, which takes far more room than a point.

Points = NDArray[np.void]


class Charts(Struct, frozen=True):
    """The points of all series, one series after another, as columns. NaN is written as null."""

    entities: int
    series: list[list[int]]  # Each one's number and points, and all its values, outliers and boundary records.
    row: list[int]  # Rows and times are steps from the point before, which repeat, and so compress well.
    time: list[float]
    value: list[float]
    low: list[float]
    high: list[float]
    neighbours: list[float]  # Empty if no point has any.
    mark: list[int]
    reasons: dict[int, str]  # By row.


def marks(labels: Ints, blamed: Bools) -> Ints:
    """Give a flagged record's label where the attribute is at fault, -1 for a record that was not judged, or else 0."""
    return np.where(labels == WARMING, -1, blamed * np.where(labels >= BOUNDARY, labels, 0))


def lengths_of(batches: Iterable[Points], series: int) -> Ints:
    """Count each series' values, outliers and boundary records, as three rows."""
    lengths = np.zeros((3, series), np.int64)
    for points in batches:
        lengths += [np.bincount(some["series"], minlength=series) for some in _by_kind(points)]
    return lengths


def thinned(batches: Iterable[Points], lengths: Ints, weights: Ints, budget: int) -> Points:
    """Keep about `budget` points: each stretch's lowest and highest, and its worst flagged ones."""
    values, *flagged_lengths = lengths
    room = share_out(np.minimum(values, _MOST_POINTS), weights, budget)
    runs = np.where(room == values, room, (room + 1) // 2)  # Each gives two points, unless it has only one.
    lowest, highest = Downsampler(values, runs, POINT), Downsampler(values, runs, POINT)
    worst = [
        Downsampler(each, share_out(np.minimum(each, _MOST_MARKS), weights, budget // _POINTS_A_MARK), POINT)
        for each in flagged_lengths
    ]
    for points in batches:
        every, *flagged = _by_kind(points)
        lowest.add(every["series"], -every["value"], every)
        highest.add(every["series"], every["value"], every)
        for sampler, some in zip(worst, flagged, strict=True):
            sampler.add(some["series"], some["score"], some)
    kept = np.concatenate([sampler.kept for sampler in (lowest, highest, *worst)])
    return kept.take(np.unique(kept["series"] * (kept["row"].max(initial=0) + 1) + kept["row"], return_index=True)[1])


def as_columns(points: Points, lengths: Ints, entities: int, reasons: dict[int, str]) -> Charts:
    series, drawn = np.unique(points["series"], return_counts=True)
    times, timed = points["time"].copy(), np.isfinite(points["time"])
    times[timed] = np.diff(times[timed], prepend=0)
    width = points["high"] - points["low"]
    return Charts(
        entities,
        np.column_stack([series, drawn, lengths[:, series].T]).tolist(),
        np.diff(points["row"], prepend=0).tolist(),
        times.tolist(),
        points["value"].tolist(),
        rounded(points["low"], width).tolist(),
        rounded(points["high"], width).tolist(),
        rounded(points["neighbours"], width, 1).tolist() if np.isfinite(points["neighbours"]).any() else [],
        points["mark"].tolist(),
        reasons,
    )


def _by_kind(points: Points) -> tuple[Points, Points, Points]:
    return points, points[points["mark"] == OUTLIER], points[points["mark"] == BOUNDARY]
