"""Merging the records of several files in time order, holding a block or two of each."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from stream_detector.core.arrays import Ints
from stream_detector.core.codec import decode, encode
from stream_detector.core.errors import UserError
from stream_detector.core.records import INPUT_SUFFIX, TIME, Records
from stream_detector.formats.limits import MERGED_AT_ONCE

_NEVER = np.iinfo(np.int64).max
_SORTED_ROWS = 16_384  # Of each block, held while the blocks are merged.
_BATCH_CELLS = 2**17


class _Part(Struct, frozen=True):
    """Records, each keyed by the latest time so far in its file, which therefore keeps its own order."""

    records: Records
    keys: Ints

    def __getitem__(self, rows: slice) -> "_Part":
        return _Part(replace(self.records, table=self.records.table[rows]), self.keys[rows])


@dataclass
class _Cursor:
    parts: Iterator[_Part]
    held: list[_Part] = field(default_factory=list)
    low_water: int = 0
    ended: bool = False

    def top_up(self) -> None:
        """Read on once half is used, so that one round takes much from every file, not all from one."""
        while not self.ended and sum(len(part.keys) for part in self.held) <= self.low_water:
            if (part := next(self.parts, None)) is None:
                self.ended = True
            else:
                self.held.append(part)
                self.low_water = len(part.keys) // 2

    def take(self, until: int) -> Iterator[_Part]:
        while self.held and self.held[0].keys[0] <= until:
            part = self.held.pop(0)
            end = int(part.keys.searchsorted(until, "right"))
            if end < len(part.keys):
                self.held.insert(0, part[end:])
            yield part[:end]


def merge(streams: Sequence[Iterator[Records]]) -> Iterator[Records]:
    """Merge streams by time. Equal times go in the order of the files, and files without times come last."""
    runs = list(map(_keyed, streams))
    with ExitStack() as files:
        while len(runs) > MERGED_AT_ONCE:
            groups = (runs[start : start + MERGED_AT_ONCE] for start in range(0, len(runs), MERGED_AT_ONCE))
            runs = [_stored(_merged(group), files.enter_context(tempfile.TemporaryFile())) for group in groups]
        for part in _merged(runs):
            yield part.records


def sorted_by_time(batches: Iterable[Records]) -> Iterator[Records]:
    """Sort one file's records, by way of a temporary file. Equal times keep their order."""
    with tempfile.TemporaryFile() as file:

        def run(spans: list[tuple[int, int]]) -> Iterator[Records]:
            for start, size in spans:
                file.seek(start)
                yield decode(file.read(size), Records)

        runs = []
        for records in batches:
            parts = records.table.sort(TIME, maintain_order=True).iter_slices(_SORTED_ROWS)
            spans = [(file.tell(), file.write(encode(replace(records, table=part)))) for part in parts]
            runs.append(run(spans))
        yield from merge(runs)


def _keyed(batches: Iterator[Records]) -> Iterator[_Part]:
    latest = -_NEVER
    for records in batches:
        if TIME in records.table:
            times = records.table[TIME].to_physical().fill_null(latest).to_numpy()
            keys = np.maximum.accumulate(np.maximum(times, latest))
        else:
            keys = np.full(len(records), _NEVER)
        latest = int(keys[-1])
        yield _Part(records, keys)


def _stored(parts: Iterator[_Part], file: IO[bytes]) -> Iterator[_Part]:
    sizes = [file.write(encode(part)) for part in parts]
    file.seek(0)
    return (decode(file.read(size), _Part) for size in sizes)


def _merged(runs: Sequence[Iterator[_Part]]) -> Iterator[_Part]:
    cursors = [_Cursor(run) for run in runs]
    kinds = set()
    while True:
        for cursor in cursors:
            cursor.top_up()
        cursors = [cursor for cursor in cursors if cursor.held]
        if not cursors:
            return
        kinds |= {part.records.feed for cursor in cursors for part in cursor.held}
        if len(kinds) > 1:
            raise UserError(f"the files hold different kinds of feed ({', '.join(sorted(kinds))}); give one kind")
        # No unread record can come before the last that is held of the file that is furthest behind.
        unread = [(int(cursor.held[-1].keys[-1]), index) for index, cursor in enumerate(cursors) if not cursor.ended]
        until, behind = min(unread, default=(_NEVER, len(cursors)))
        parts = [part for index, cursor in enumerate(cursors) for part in cursor.take(until - (index > behind))]
        yield from _interleaved([part.records for part in parts], np.concatenate([part.keys for part in parts]))


def _interleaved(parts: list[Records], keys: Ints) -> Iterator[_Part]:
    attributes = {each.name: each for layout in dict.fromkeys(part.attributes for part in parts) for each in layout}
    numeric = {name for part in parts for name, kind in part.table.schema.items() if kind == pl.Float64}
    tables = [_with_text_aside(part.table, numeric & attributes.keys()) for part in parts]
    table = pl.concat(tables, how="diagonal_relaxed", rechunk=True)
    model = replace(next((part for part in parts if part.class_column), parts[0]), attributes=(*attributes.values(),))
    model = replace(model, live=any(part.live for part in parts))
    order, size = keys.argsort(kind="stable"), max(1024, _BATCH_CELLS // table.width)
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        yield _Part(replace(model, table=table[rows]), keys[rows])


def _with_text_aside(table: pl.DataFrame, scored: set[str]) -> pl.DataFrame:
    """Rename each text column whose name another file uses for a scored one."""
    clashes = {name: name + INPUT_SUFFIX for name, kind in table.schema.items() if kind == pl.String and name in scored}
    return table.rename(clashes) if clashes else table
