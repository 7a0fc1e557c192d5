"""Tables of records that differ in their columns. They are cut so that none is mostly empty and large."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from stream_detector.core.arrays import Ints
from stream_detector.core.records import WORDS_SUFFIX, Records
from stream_detector.formats.base import LINE
from stream_detector.formats.limits import MAX_COLUMNS

_SPARSE_CELLS = 2**20  # A larger table must have a value in one cell of `_SPARSEST`.
_SPARSEST = 4
_NEVER = np.iinfo(np.int64).max


class Cells(NamedTuple):
    """Values of one type, each with its row and its column. A later one replaces an earlier in the same cell."""

    rows: Ints
    columns: Ints  # Indexes of names.
    values: pl.Series


def spread(base: pl.DataFrame, names: Sequence[str], parts: Sequence[Cells]) -> Iterator[pl.DataFrame]:
    """Add the cells to a table as columns. Yield it in slices, each with only the columns that its rows have."""
    parts = [by_row(part) for part in parts if len(part.rows)]
    pending = [(0, len(base))]
    while pending:
        start, end = pending.pop()
        spans = [slice(*part.rows.searchsorted([start, end])) for part in parts]
        used = [np.flatnonzero(np.bincount(part.columns[span])) for part, span in zip(parts, spans, strict=True)]
        width, filled = sum(map(len, used)), sum(span.stop - span.start for span in spans)
        if end - start > 1 and not _fits(end - start, width, filled):
            pending += [((start + end) // 2, end), (start, (start + end) // 2)]
            continue
        columns: dict[int, pl.Series] = {}
        for part, span, indexes in zip(parts, spans, used, strict=True):
            # One gather makes all the columns, end to end. Cells with no value point at an added null.
            values, height = part.values[span], end - start
            if len(indexes) == 1 and np.array_equal(part.rows[span], np.arange(start, end)):
                columns[int(indexes[0])] = values.alias(names[indexes[0]])
                continue
            sources = np.full(len(indexes) * height, len(values), np.uint32)
            sources[indexes.searchsorted(part.columns[span]) * height + part.rows[span] - start] = np.arange(
                len(values)
            )
            cells = values.extend_constant(None, 1).rechunk().gather(sources)
            columns |= {n: cells.slice(i * height, height).alias(names[n]) for i, n in enumerate(indexes.tolist())}
        yield base[start:end].hstack([columns[index] for index in sorted(columns)])


def by_row(cells: Cells) -> Cells:
    if (cells.rows[1:] >= cells.rows[:-1]).all():
        return cells
    order = cells.rows.argsort(kind="stable")
    return Cells(cells.rows[order], cells.columns[order], cells.values.gather(order))


def _fits(rows: int, width: int, filled: int) -> bool:
    return width <= MAX_COLUMNS and rows * width <= max(_SPARSE_CELLS, _SPARSEST * filled)


def interleaved(streams: Iterable[Iterable[Records]]) -> Iterator[Records]:
    """Merge streams of records by their line numbers, into as few batches as keep that order."""
    queues = [queue for stream in streams if (queue := deque(filter(len, stream)))]
    while len(queues) > 1:
        until = min((queue[0].table[-1, LINE] for queue in queues if len(queue) > 1), default=_NEVER)
        heads = [_cut(queue.popleft(), until) for queue in queues]
        for queue, (_, rest) in zip(queues, heads, strict=True):
            queue.extendleft([rest] if len(rest) else [])
        yield from _joined([head for head, _ in heads if len(head)])
        queues = list(filter(None, queues))
    while queues and queues[0]:
        yield queues[0].popleft()  # So that each is freed once it is used.


def _cut(records: Records, line: int) -> tuple[Records, Records]:
    end = records.table[LINE].search_sorted(line, "right")
    return replace(records, table=records.table[:end]), replace(records, table=records.table[end:])


def _joined(parts: list[Records]) -> Iterator[Records]:
    if len(parts) < 2:
        yield from parts
        return
    width = len({name for part in parts for name in part.table.columns})
    lines = np.concatenate([part.table[LINE].to_numpy() for part in parts])
    if len(lines) > len(parts) and not _fits(len(lines), width, sum(len(part) * part.table.width for part in parts)):
        for half in zip(*(_cut(part, int(np.median(lines))) for part in parts), strict=True):
            yield from _joined(list(filter(len, half)))
        return
    kinds: dict[tuple[str | None, ...], list[Records]] = {}
    for part in parts:
        kinds.setdefault((part.feed, part.class_column, part.benign_class), []).append(part)
    yield from _in_runs(list(map(_union, kinds.values())))


def _union(parts: list[Records]) -> Records:
    """Join batches of one kind. A name may hold numbers in one of them and words in another."""
    if len(parts) == 1:
        return parts[0]
    schemas = [dict(zip(part.table.columns, part.table.dtypes, strict=True)) for part in parts]
    numeric = {name for schema in schemas for name, kind in schema.items() if kind == pl.Float64}
    tables, attributes = [], {}
    for part, schema in zip(parts, schemas, strict=True):
        words = {name: name + WORDS_SUFFIX for name, kind in schema.items() if name in numeric and kind == pl.String}
        tables.append(part.table.rename(words) if words else part.table)
        for each in part.attributes:
            name = words.get(each.name, each.name)
            attributes[name] = each if name == each.name else replace(each, name=name)
    table = pl.concat(tables, how="diagonal")
    return replace(
        parts[0], table=table[table[LINE].to_numpy().argsort(kind="stable")], attributes=tuple(attributes.values())
    )


def _in_runs(batches: list[Records]) -> Iterator[Records]:
    """Interleave batches that cannot be joined."""
    lines = np.concatenate([batch.table[LINE].to_numpy() for batch in batches])
    owners = np.repeat(np.arange(len(batches)), list(map(len, batches)))[lines.argsort(kind="stable")]
    done = [0] * len(batches)
    for length, owner in pl.Series(owners).rle().struct.unnest().iter_rows():
        yield replace(batches[owner], table=batches[owner].table.slice(done[owner], length))
        done[owner] += length
