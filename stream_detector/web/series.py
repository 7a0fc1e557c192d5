"""Each entity's series, thinned to a number of points with no loss of a peak. Every point is a real record."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from stream_detector.core.arrays import Bools, Ints
from stream_detector.feeds.reasons import rounded
from stream_detector.fnrof.approximations import Label
from stream_detector.web.journal import Entry, Journal
from stream_detector.web.summary import RunSummary
from stream_detector.web.thinning import Downsampler, share_out

_MOST_ATTRIBUTES = 2048
_MOST_SERIES = 200_000
_FEWEST_POINTS, _MOST_POINTS = 12, 20_000  # Of one series. A browser draws no more without a stutter,
_MOST_MARKS = 1500  # or more outliers, or boundary records.
_POINTS_A_MARK = 20  # A mark comes with its reason, which takes far more room than a point.
_FAVOURED, _FAVOUR = 12, 100  # The worst entities' worst attributes get so many times the room of the others.
_LONGEST_REASON = 400

_POINT = np.dtype(
    [(name, np.int64) for name in ("series", "row", "mark")]
    + [(name, np.float64) for name in ("time", "value", "low", "high", "score")]
)
_Points = NDArray[np.void]


class Charts(Struct, frozen=True):
    """The points of all series, one series after another, as columns. NaN is written as null."""

    entities: int  # How many of the worst are drawn.
    series: list[list[int]]  # Each one's number and points, and all its values, outliers and boundary records.
    row: list[int]  # Rows and times are steps from the point before, which repeat, and so compress well.
    time: list[float]
    value: list[float]
    low: list[float]
    high: list[float]
    mark: list[int]  # The record's label where it is flagged and this attribute is at fault, and else 0.
    reasons: dict[int, str]  # By row.
    thinned: bool
    unmarked_outliers: bool


class Series:
    """Thins every series of a run.

    A series' number is its entity's rank times the series of an entity, plus 0 for scores or its attribute's.
    """

    def __init__(self, journal: Journal, summary: RunSummary, most_entities: int) -> None:
        self._journal = journal
        self.names = sorted(journal.attributes, key=lambda name: -summary.blame[name])[:_MOST_ATTRIBUTES]
        self._width = 1 + len(self.names)
        self._entities = summary.entities["entity"].head(min(most_entities, _MOST_SERIES // self._width))
        self._lengths = np.zeros((3, len(self._entities) * self._width), np.int64)
        for points in self._points():
            for lengths, some in zip(self._lengths, _by_kind(points), strict=True):
                lengths += np.bincount(some["series"], minlength=len(lengths))

    def thinned(self, budget: int) -> Charts:
        """Thin to about `budget` points.

        Where that leaves too few for each series, the calmest entities are left out.
        """
        least = np.minimum(self._lengths[0], _FEWEST_POINTS).reshape(-1, self._width).sum(axis=1)
        entities = max(int(np.searchsorted(np.cumsum(least + 1), budget * 0.9, "right")), 1)
        lengths = self._lengths[:, : entities * self._width]
        points = self._kept_points(lengths, budget)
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
            points["mark"].tolist(),
            dict(self._reasons(points["row"][points["mark"] > 0])),
            thinned=bool(len(points) < lengths[0].sum()),
            unmarked_outliers=bool((points["mark"] == Label.OUTLIER).sum() < lengths[1].sum()),
        )

    def _kept_points(self, lengths: Ints, budget: int) -> _Points:
        entity, attribute = np.divmod(np.arange(lengths.shape[1]), self._width)
        weights = np.where((entity < _FAVOURED) & (attribute < _FAVOURED), _FAVOUR, 1)
        values, *marks = lengths
        room = share_out(np.minimum(values, _MOST_POINTS), weights, budget)
        runs = np.where(room == values, room, (room + 1) // 2)  # Each gives two points, unless it has only one.
        lowest, highest = Downsampler(values, runs, _POINT), Downsampler(values, runs, _POINT)
        worst = [
            Downsampler(each, share_out(np.minimum(each, _MOST_MARKS), weights, budget // _POINTS_A_MARK), _POINT)
            for each in marks
        ]
        for points in self._points(len(values) // self._width):
            every, *flagged = _by_kind(points)
            lowest.add(every["series"], -every["value"], every)
            highest.add(every["series"], every["value"], every)
            for sampler, some in zip(worst, flagged, strict=True):
                sampler.add(some["series"], some["score"], some)
        kept = np.concatenate([sampler.kept for sampler in (lowest, highest, *worst)])
        return kept.take(np.unique(kept["series"] * self._journal.count + kept["row"], return_index=True)[1])

    def _points(self, entities: int | None = None) -> Iterator[_Points]:
        """Give each batch's values, series by series."""
        numbers = {name: number for number, name in enumerate(self.names, 1)}
        ranks = self._entities[:entities].to_frame().with_row_index("rank")
        for entry in self._journal:
            records = entry.records.drop("reason").with_row_index("record").join(ranks, "entity").sort("rank", "record")
            record, labels = records["record"].to_numpy(), records["label"].to_numpy()
            attribute = np.array([0, *(numbers.get(name, -1) for name in entry.names)])[:, None]
            points = np.empty((len(attribute), len(record)), _POINT)
            points["series"] = records["rank"].to_numpy() * self._width + attribute
            points["mark"] = _blamed(entry).take(record, axis=1) * np.where(labels >= Label.BOUNDARY, labels, 0)
            for name in "row", "time", "score":
                points[name] = records[name].to_numpy()
            points["value"], points["low"], points["high"] = entry.readings.take(record, axis=2).swapaxes(0, 1)
            yield points.compress((np.isfinite(points["value"]) & (attribute >= 0)).ravel())

    def _reasons(self, rows: Ints) -> Iterator[tuple[int, str]]:
        wanted, reason = pl.Series(np.unique(rows)).implode(), pl.col("reason").fill_null("")
        cut = pl.when(reason.str.len_chars() > _LONGEST_REASON).then(reason.str.head(_LONGEST_REASON) + "…")
        for entry in self._journal:
            yield from entry.records.filter(pl.col("row").is_in(wanted)).select("row", cut.otherwise(reason)).rows()


def _by_kind(points: _Points) -> tuple[_Points, _Points, _Points]:
    return points, points[points["mark"] == Label.OUTLIER], points[points["mark"] == Label.BOUNDARY]


def _blamed(entry: Entry) -> Bools:
    """Mark the readings at fault, laid out as the entry's. Every flagged record is marked among the scores."""
    blamed = np.zeros((1 + len(entry.names), len(entry.records)), np.bool_)
    indices = {name: index for index, name in enumerate(entry.names, 1)}
    rows = entry.faults["feature"].replace_strict(indices, default=0, return_dtype=pl.Int64)
    blamed[0] = blamed[rows.to_numpy(), entry.faults["record"].to_numpy()] = True
    return blamed
