"""Shares a report's room among the series of a run."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from stream_detector.core.arrays import Ints
from stream_detector.feeds.readings import LONGEST_REASON
from stream_detector.web.charts import CURVES, POINT, Charts, Points, as_columns, lengths_of, marks, thinned
from stream_detector.web.journal import Journal
from stream_detector.web.summary import RunSummary

_MOST_ATTRIBUTES = 2048
_MOST_SERIES = 200_000
_FEWEST_POINTS = 12  # Of one series.
_FAVOURED, _FAVOUR = 12, 100  # The worst entities' worst attributes get so many times the room of the others.


class Series:
    """Thins every series of a run.

    A series' number is its entity's rank times the series of an entity, plus 0 for scores or its attribute's.
    """

    def __init__(self, journal: Journal, summary: RunSummary, most_entities: int) -> None:
        self._journal = journal
        self.names = sorted(journal.attributes, key=lambda name: -summary.blame[name])[:_MOST_ATTRIBUTES]
        self._width = 1 + len(self.names)
        self._entities = summary.entities["entity"].head(min(most_entities, _MOST_SERIES // self._width))
        self._lengths = lengths_of(self._points(), len(self._entities) * self._width)

    def thinned(self, budget: int) -> Charts:
        """Thin to about `budget` points.

        Where that leaves too few for each series, the calmest entities are left out.
        """
        least = np.minimum(self._lengths[0], _FEWEST_POINTS).reshape(-1, self._width).sum(axis=1)
        entities = max(int(np.searchsorted(np.cumsum(least + 1), budget * 0.9, "right")), 1)
        lengths = self._lengths[:, : entities * self._width]
        entity, attribute = np.divmod(np.arange(lengths.shape[1]), self._width)
        weights = np.where((entity < _FAVOURED) & (attribute < _FAVOURED), _FAVOUR, 1)
        points = thinned(self._points(entities), lengths, weights, budget)
        return as_columns(points, lengths, entities, dict(self._reasons(points["row"][points["mark"] > 0])))

    def _points(self, entities: int | None = None) -> Iterator[Points]:
        """Give each batch's values, series by series."""
        numbers = {name: number for number, name in enumerate(self.names, 1)}
        ranks = self._entities[:entities].to_frame().with_row_index("rank")
        for batch in self._journal:
            records = batch.records.drop("reason").with_row_index("record").join(ranks, "entity").sort("rank", "record")
            record = records["record"].to_numpy()
            attribute = np.array([0, *(numbers.get(each.name, -1) for each in batch.attributes)])[:, None]
            points = np.empty((len(attribute), len(record)), POINT)
            points["series"] = records["rank"].to_numpy() * self._width + attribute
            points["mark"] = marks(records["label"].to_numpy(), batch.marks().take(record, axis=1))
            for name in "row", "time", "score":
                points[name] = records[name].to_numpy()
            for name, curve in zip(CURVES, batch.curves().take(record, axis=2).swapaxes(0, 1), strict=True):
                points[name] = curve
            yield points.compress((np.isfinite(points["value"]) & (attribute >= 0)).ravel())

    def _reasons(self, rows: Ints) -> Iterator[tuple[int, str]]:
        wanted, reason = pl.Series(np.unique(rows)).implode(), pl.col("reason").fill_null("")
        cut = pl.when(reason.str.len_chars() > LONGEST_REASON).then(reason.str.head(LONGEST_REASON) + "…")
        for batch in self._journal:
            yield from batch.records.filter(pl.col("row").is_in(wanted)).select("row", cut.otherwise(reason)).rows()
