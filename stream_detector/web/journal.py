"""Judged records, set aside on disk: which of them deserve room on the page is known only at the end."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.core.arrays import Floats
from stream_detector.core.codec import decode, encode
from stream_detector.core.records import ENTITY, TIME, TIME_TYPE, Attribute, Records
from stream_detector.feeds.base import Judgement
from stream_detector.feeds.registry import FIRST_FEED, feed_named
from stream_detector.fnrof.approximations import Verdicts

_LENGTH_BYTES = 8
_NO_FAULTS = pl.DataFrame(schema={"record": pl.Int64, "feature": pl.String})


class Entry(Struct, frozen=True):
    """One batch."""

    records: pl.DataFrame  # row, entity, time (in milliseconds), label, score and reason.
    names: tuple[str, ...]
    readings: Floats  # The scores and then each name's; by value, usual low and usual high; by record. Or NaN.
    faults: pl.DataFrame  # The `feature`s that are blamed for each flagged `record`.


class Journal:
    """A scratch file of judged batches. It is written once, and then read any number of times."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.feed, self.count = feed_named(FIRST_FEED), 0
        self.attributes: dict[str, Attribute] = {}  # Those that can be drawn.

    def add(self, judgement: Judgement) -> None:
        records, verdicts, reasons, faults, usual_ranges = judgement
        self.feed = feed_named(records.feed)
        readings = dict(self._readings(records, usual_ranges()))
        scores = np.full((3, len(records)), np.nan)
        if self.feed.presentation.draws_scores:
            scores[0] = verdicts.score.round(3)
        overview = self._overview(records, verdicts, reasons)
        blamed = _NO_FAULTS if faults is None else faults["record", "feature"]
        data = encode(Entry(overview, tuple(readings), np.stack([scores, *readings.values()]), blamed))
        self._file.writelines([len(data).to_bytes(_LENGTH_BYTES), data])
        self.count += len(records)

    def __iter__(self) -> Iterator[Entry]:
        self._file.seek(0)
        while length := self._file.read(_LENGTH_BYTES):
            yield decode(self._file.read(int.from_bytes(length)), Entry)

    def _readings(self, records: Records, ranges: dict[str, Floats]) -> Iterator[tuple[str, Floats]]:
        for attribute in records.attributes:
            if (name := attribute.name) in ranges:
                self.attributes[name] = attribute
                yield name, np.vstack([records.table[name].to_numpy(), ranges[name]])

    def _overview(self, records: Records, verdicts: Verdicts, reasons: pl.Series) -> pl.DataFrame:
        table = records.table
        return pl.select(
            row=pl.int_range(self.count, self.count + len(records)),
            entity=table[ENTITY].fill_null("") if ENTITY in table else pl.lit(""),
            time=pl.lit(table.get_column(TIME, default=None), TIME_TYPE).dt.epoch("ms"),
            label=pl.Series(verdicts.label, dtype=pl.Int8),
            score=pl.Series(verdicts.score, nan_to_null=True),
            reason=reasons,
        )
