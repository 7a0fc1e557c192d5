"""The values of a batch of records, without its empty cells, so that cost follows the values and not the columns."""

import functools
import re
import zlib
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_detector.core.arrays import Floats, Ints, Ints32, Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.packed import is_slot, packed_cells, slots_of
from stream_detector.core.records import LATITUDE, LONGITUDE, Attribute, Records
from stream_detector.core.state import Fields
from stream_detector.feeds.sensors.physics import quantity_of

COLUMN = Fields(
    attribute=0,  # Its number in the store,
    key=0,  # and hashes of its name
    unit=0,  # and its unit.
    quantity=0,
    least=0.0,
    greatest=0.0,
    circular=np.False_,
    celsius=np.False_,
    text=np.False_,
)

_LARGEST = 1e100  # No sensor means a greater value, and its square would overflow.
_TEMPERATURE = re.compile(r"temp|dew_?point", re.IGNORECASE)  # With no unit, such an attribute may well be in °C.


class Cells(NamedTuple):
    """Values, column after column. A text stands as its hash."""

    values: Floats
    records: Ints32
    column_starts: Ints


class ByRecord(NamedTuple):
    """The same cells, record after record."""

    cells: Ints32
    columns: Ints32
    starts: Ints


def cells_of(records: Records) -> tuple[list[Attribute], Cells]:
    """Give the attributes that have values, in the order of their names, and those values."""
    attributes = sorted((each for each in records.attributes if not is_slot(each.name)), key=lambda each: each.name)
    table = records.table[[each.name for each in attributes]]
    for index, kind in enumerate(table.dtypes):
        if kind == pl.String:
            table.replace_column(index, _hashed(table.to_series(index)))
    # A query for each of a mixed fleet's thousands of columns would take far longer than one dense array.
    dense = table.to_numpy(order="fortran").T if attributes else np.empty((0, len(records)))
    filled = ~np.isnan(dense)
    counts, rows = filled.sum(axis=1), np.broadcast_to(np.arange(len(records), dtype=np.int32), dense.shape)
    starts = np.cumsum([0, *counts[counts > 0]])
    found = list(compress(attributes, counts)), Cells(dense[filled], rows[filled], starts)
    return _with_packed(*found, records.table) if slots_of(records.table) else found


def _with_packed(attributes: list[Attribute], cells: Cells, table: pl.DataFrame) -> tuple[list[Attribute], Cells]:
    packed, known = packed_cells(table), {each.name: each for each in attributes}
    indices = {name: index for index, name in enumerate(sorted({*known, *packed.names}))}
    own, others = (np.array([indices[name] for name in names], np.int64) for names in (known, packed.names))
    columns = np.append(own.repeat(np.diff(cells.column_starts)), others[packed.columns])
    rows = np.append(cells.records, packed.rows).astype(np.int32)
    _, order = np.unique(columns * len(table) + rows, return_index=True)
    starts = columns[order].searchsorted(np.arange(len(indices) + 1))
    merged = Cells(np.append(cells.values, packed.values)[order], rows[order], starts)
    return [known.get(name) or Attribute(name) for name in indices], merged


def describe_columns(attributes: list[Attribute], schema: pl.Schema) -> Structured:
    """Give a `COLUMN` for each attribute, all but its number."""
    texts = {name for name, kind in schema.items() if kind == pl.String}
    return np.array([_column(each, each.name in texts) for each in attributes], COLUMN.dtype)


def positions(table: pl.DataFrame) -> Floats:
    """Give each record's latitude and longitude as two rows, or NaN."""
    found = np.full((2, len(table)), np.nan)
    for row, name in zip(found, (LATITUDE, LONGITUDE), strict=True):
        if table.schema.get(name) == pl.Float64:
            row[:] = table[name].to_numpy()
    return found


@functools.lru_cache(2**14)
def _column(attribute: Attribute, text: bool) -> tuple[float, ...]:
    hashes = (zlib.crc32(words.encode()) for words in (attribute.name, attribute.unit))
    limits, quantity = attribute.limits or (-_LARGEST, _LARGEST), 0 if text else quantity_of(attribute.name)
    return 0, *hashes, quantity, *limits, attribute.circular, _is_celsius(attribute), text


@kernel
def by_record(cells: Cells, count: int) -> ByRecord:
    starts = np.zeros(count + 2, np.int64)
    for record in cells.records:
        starts[record + 2] += 1
    for record in range(count):
        starts[record + 2] += starts[record + 1]
    order, columns = np.empty(len(cells.values), np.int32), np.empty(len(cells.values), np.int32)
    for column in range(len(cells.column_starts) - 1):
        for cell in range(cells.column_starts[column], cells.column_starts[column + 1]):
            place = starts[cells.records[cell] + 1]
            order[place], columns[place] = cell, column
            starts[cells.records[cell] + 1] += 1
    return ByRecord(order, columns, starts)


def _hashed(texts: pl.Series) -> pl.Series:
    """Give each text a number. Dates and serial numbers are all one state, since a new one is no event."""
    hashes = {
        text: 0.0 if text[:1].isdigit() else float(zlib.crc32(text.encode())) for text in texts.unique().drop_nulls()
    }
    return texts.replace_strict(hashes, default=None, return_dtype=pl.Float64)


def _is_celsius(attribute: Attribute) -> bool:
    return attribute.unit == "°C" or (not attribute.unit and bool(_TEMPERATURE.search(attribute.name)))
