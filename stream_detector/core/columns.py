"""Quick ways to and from polars' columns. Most methods of a series plan a query, which on a small batch is the cost."""

import numpy as np
import polars as pl

from stream_detector.core.arrays import Bools, Floats, Ints


def indices(rows: Ints) -> pl.Series:
    """Give row numbers in the form that `column[rows]` and `table[rows]` take with no conversion."""
    return pl.Series(rows.astype(np.uint32))


def nulls(count: int, kind: type[pl.DataType] = pl.String) -> pl.Series:
    return pl.Series([None], dtype=kind).new_from_index(0, count)


def is_present(column: pl.Series) -> Bools:
    return column.is_not_null().to_numpy() if column.has_nulls() else np.ones(len(column), np.bool_)


def numbers(column: pl.Series) -> Floats:
    """Give a column's numbers, with NaN for any other value. The array may be the column's own memory."""
    return column.cast(pl.Float64, strict=False).to_numpy()


def whole_numbers(column: pl.Series) -> Ints:
    """Give a column of whole numbers or of times, with 0 for null."""
    column = column.cast(pl.Int64)
    return (column.fill_null(0) if column.has_nulls() else column).to_numpy()
