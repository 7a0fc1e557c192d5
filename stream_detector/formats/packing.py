"""Packs the rare attributes of a mixed fleet into slots, and spreads them over columns again."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from stream_detector.core.arrays import Bools
from stream_detector.core.packed import Slot, is_slot, packed_cells, slots_of
from stream_detector.core.records import Attribute, Records
from stream_detector.formats.sparse import Cells, by_row, spread

_MOST_SLOTS = 64  # A wider record would give every other as many.


def packed(base: pl.DataFrame, names: Sequence[str], cells: Cells, rare: Bools) -> tuple[pl.DataFrame, Cells]:
    """Add to a table, as slots, the cells of the columns that are rare. Also give the cells that are left."""
    cells = by_row(cells)
    chosen = rare[cells.columns]
    chosen &= np.bincount(cells.rows[chosen], minlength=len(base))[cells.rows] <= _MOST_SLOTS
    rows, values = cells.rows[chosen], cells.values.filter(chosen)
    words = pl.Series(names, dtype=pl.String).gather(cells.columns[chosen])
    numbers, slots = np.arange(len(rows)) - rows.searchsorted(rows), []
    for number in range(numbers.max(initial=-1) + 1):
        sources = np.full(len(base), np.nan)
        sources[rows[numbers == number]] = np.flatnonzero(numbers == number)
        indices = pl.Series(sources, nan_to_null=True).cast(pl.UInt32)
        slots += [
            each.gather(indices).alias(name) for each, name in zip((words, values), Slot.numbered(number), strict=True)
        ]
    return base.hstack(slots), Cells(cells.rows[~chosen], cells.columns[~chosen], cells.values.filter(~chosen))


def unpacked_table(table: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Give each packed attribute a column, in slices that have only the columns of their own rows."""
    if not (slots := slots_of(table)):
        yield table
        return
    cells, first = packed_cells(table), slots[0].value
    suffixes = [name.removeprefix(first) for name in table.columns if name.partition("_")[0] == first]
    names, parts = list[str](), []
    base = table.drop(name for name in table.columns if is_slot(name))
    for suffix in suffixes:
        values = pl.concat(table[slot.value + suffix] for slot in slots).gather(cells.slots * len(table) + cells.rows)
        part = Cells(cells.rows, cells.columns + len(names), values)
        for index, name in enumerate((name + suffix for name in cells.names), len(names)):
            if (own := base.get_column(name, default=None)) is not None:  # Other rows have it in a column.
                rows = np.flatnonzero(base.drop_in_place(name).is_not_null().to_numpy())
                columns = np.append(np.full(len(rows), index), part.columns)
                part = Cells(np.append(rows, part.rows), columns, own.drop_nulls().append(part.values))
        names += [name + suffix for name in cells.names]
        parts.append(part)
    yield from spread(base, names, parts)


def unpacked(records: Records) -> Iterator[Records]:
    if not slots_of(records.table):
        yield records
        return
    known = {each.name: each for each in records.attributes if not is_slot(each.name)}
    known = {name: Attribute(name) for name in packed_cells(records.table).names} | known
    for table in unpacked_table(records.table):
        yield replace(records, table=table, attributes=tuple(known[name] for name in table.columns if name in known))
