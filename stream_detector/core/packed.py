"""Records that carry some of their numbers as pairs of a name and a value.

A fleet of a thousand types of device would need thousands of columns, nearly all empty, and most work is for each
column. So a rare attribute's value goes into its record's next free slot: a column of names beside a column of values.
The latter stands among the attributes. Slots are ordinary columns, so such records are cut, joined and sent like any
others. Packing changes no result.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from stream_detector.core.arrays import Floats, Ints
from stream_detector.core.entities import numbered
from stream_detector.core.records import WORDS_SUFFIX, Attribute, Records, own_name

_NAME, _VALUE = " @", " #"  # No input column can start so, since their names are stripped.

ValueFinder = Callable[[Any, str], Any]


class Slot(NamedTuple):
    name: str
    value: str  # Other columns about the value have this name and a suffix that starts with `_`.

    @classmethod
    def numbered(cls, number: int) -> "Slot":
        return cls(f"{_NAME}{number}", f"{_VALUE}{number}")


class PackedCells(NamedTuple):
    """All that a table's slots hold, slot after slot."""

    names: list[str]
    columns: Ints  # Indices of names.
    rows: Ints
    slots: Ints
    values: Floats


def slots_of(table: pl.DataFrame) -> list[Slot]:
    slots: list[Slot] = []
    while table.width and _has(table, (slot := Slot.numbered(len(slots))).name):
        slots.append(slot)
    return slots


def is_slot(column: str) -> bool:
    return column.startswith((_NAME, _VALUE))


def holds_names(column: str) -> bool:
    return column.startswith(_NAME)


def packed_cells(table: pl.DataFrame) -> PackedCells:
    """List the cells of a table that has slots. A name that a column of words has gets WORDS_SUFFIX, to be apart."""
    slots = slots_of(table)
    names, values = (pl.concat(table[name] for name in names) for names in zip(*slots, strict=True))
    filled = (names.is_not_null() & values.is_not_null()).to_numpy()
    distinct, columns = numbered(names.filter(filled))
    words = {name for name, kind in zip(table.columns, table.dtypes, strict=True) if kind == pl.String}
    in_slots, rows = np.divmod(np.flatnonzero(filled), max(len(table), 1))
    apart = [name + WORDS_SUFFIX if name in words else name for name in distinct]
    return PackedCells(apart, columns, rows, in_slots, values.to_numpy()[filled])


def packed_names(table: pl.DataFrame) -> list[str]:
    return packed_cells(table).names if slots_of(table) else []


def packed_values(table: pl.DataFrame, rows: Ints, names: pl.Series) -> Floats:
    """Give what each of some rows has in its slots under a name, or NaN."""
    found = np.full(len(rows), np.nan)
    for slot in slots_of(table):
        fits = table[slot.name].gather(rows).eq_missing(names).to_numpy()
        found[fits] = table[slot.value].gather(rows[fits]).to_numpy()
    return found


def value_finder(records: Records) -> ValueFinder:
    """Give a function that finds the number under a name, in a column or a slot, or NaN: of one row, or of many."""
    table, numeric, slots = records.table, set(records.numeric_attributes()), slots_of(records.table)
    column = functools.cache(lambda name: table[name].to_numpy())

    def find(rows: int | Ints, name: str) -> Any:
        found = column(name)[rows] if name in numeric else rows * math.nan
        for slot in slots:
            found = np.where(column(slot.name)[rows] == name, column(slot.value)[rows], found)
        return found

    return find


def with_own_columns(records: Records, folded_names: Collection[str]) -> Records:
    """Move some attributes, named in any letter case, from the slots to columns of their own."""
    names = [name for name in packed_names(records.table) if name.casefold() in folded_names]
    if not names:
        return records
    known = {each.name for each in records.attributes}
    added = (Attribute(name) for name in names if name not in known)
    return replace(records, table=_moved(records.table, names), attributes=(*records.attributes, *added))


def as_json(table: pl.DataFrame) -> pl.Series:
    """Write each row of a table that has slots as a JSON object, with its packed values under their own names."""
    names, slots = packed_names(table), slots_of(table)
    table = _moved(table, sorted(set(names).intersection(table.columns)))
    openings = {name: "," + msgspec.json.encode(name).decode()[:-1] for name in map(own_name, names)}
    parts = [pl.struct(name for name in table.columns if not is_slot(name)).struct.json_encode().str.strip_suffix("}")]
    for slot in slots:
        opening = table[slot.name].replace_strict(openings, default=None, return_dtype=pl.String)
        for column in (name for name in table.columns if name.partition("_")[0] == slot.value):
            key_end = pl.lit(column.removeprefix(slot.value) + '":')
            parts.append(pl.concat_str(pl.lit(opening), key_end, pl.col(column)).fill_null(""))
    return table.select(pl.concat_str(*parts, pl.lit("}"))).to_series()


def _moved(table: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    slots = slots_of(table)

    def column(name: str) -> pl.Expr:
        packed = (pl.when(pl.col(slot.name) == name).then(slot.value) for slot in slots)
        return pl.coalesce(*packed, table.get_column(name, default=None)).alias(name)

    left = (pl.when(~pl.col(slot.name).is_in(names)).then(each) for slot in slots for each in slot)
    return table.with_columns(*map(column, names), *left) if names else table


def unpacked_row(row: dict[str, Any], slots: Sequence[Slot]) -> dict[str, Any]:
    """Put a row's packed values, and any columns about them, under their own names."""
    names = {slot.value: row.pop(slot.name) for slot in slots}
    for column in [column for column in row if column.startswith(_VALUE)]:
        value, (slot, mark, suffix) = row.pop(column), column.partition("_")
        if (name := names[slot]) is not None and value is not None:
            row[name + mark + suffix] = value
    return row


def _has(table: pl.DataFrame, column: str) -> bool:
    return table.get_column(column, default=None) is not None  # `in` would list a wide table's columns.
