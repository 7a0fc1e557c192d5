"""The values of a batch of records, without its empty cells, so that cost follows the values and not the columns."""

import re
import zlib
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_detector.core.arrays import Floats, Ints, Ints32, Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.records import Attribute, Records
from stream_detector.core.state import Fields

COLUMN = Fields(attribute=0, least=0.0, greatest=0.0, circular=np.False_, celsius=np.False_, text=np.False_)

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
    columns = {column.name: column for column in records.table}
    attributes = [each for each in records.attributes if columns[each.name].count()]
    attributes.sort(key=lambda each: each.name)
    everywhere = np.arange(len(records), dtype=np.int32)
    values, rows = [np.empty(0)], [everywhere[:0]]
    for column in (columns[each.name] for each in attributes):
        rows.append(column.is_not_null().arg_true().to_numpy().view(np.int32) if column.has_nulls() else everywhere)
        values.append(_numbers(column.drop_nulls()))
    return attributes, Cells(np.concatenate(values), np.concatenate(rows), np.cumsum([len(each) for each in rows]))


def describe_columns(attributes: list[Attribute], schema: pl.Schema) -> Structured:
    """Give a `COLUMN` for each attribute, all but its number."""
    rows = [
        (0, *(each.limits or (-_LARGEST, _LARGEST)), each.circular, _is_celsius(each), schema[each.name] == pl.String)
        for each in attributes
    ]
    return np.array(rows, COLUMN.dtype)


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


def _numbers(column: pl.Series) -> Floats:
    if column.dtype == pl.String:
        # Dates and serial numbers are all one state, since a new one is no event.
        hashes = {text: 0.0 if text[:1].isdigit() else float(zlib.crc32(text.encode())) for text in column.unique()}
        column = column.replace_strict(hashes, return_dtype=pl.Float64)
    return column.to_numpy()


def _is_celsius(attribute: Attribute) -> bool:
    return attribute.unit == "°C" or (not attribute.unit and bool(_TEMPERATURE.search(attribute.name)))
