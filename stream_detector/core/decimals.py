"""Narrowing columns of measurements to float32 and counts to small integers, where rounding brings back every bit."""

import math

import numpy as np
import polars as pl

from stream_detector.core.arrays import Floats, Floats32

_MOST_DECIMALS = 15
_SAMPLE_ROWS = 16  # These spare numbers of full precision the trial.
_FEWEST_ROWS = 2000  # Below it, the bytes cost less than the trial.


def narrowed(table: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """Cast Float64 to a narrower type wherever that loses nothing. Also return the decimals of those columns."""
    columns, decimals = table.get_columns(), {}
    for index, column in enumerate(columns):
        if column.dtype == pl.Float64 and len(column) >= _FEWEST_ROWS:
            values = column.to_numpy()
            largest = float(np.fmax.reduce(np.abs(values), initial=1e-8))
            if largest < 2**16 and (counts := _as_counts(column, values, largest)) is not None:
                columns[index], decimals[column.name] = counts, 0
            elif largest <= 2**23:
                digits = int(math.log10(2**23 / largest))
                if (narrow := _as_float32(column, values, digits)) is not None:
                    columns[index], decimals[column.name] = narrow, digits
    return pl.DataFrame(columns) if decimals else table, decimals


def restored(table: pl.DataFrame, decimals: dict[str, int]) -> pl.DataFrame:
    for name, digits in decimals.items():
        column = table[name]
        if column.dtype in (pl.UInt8, pl.UInt16):
            column = column.cast(pl.Float64)
        elif column.dtype == pl.Float32 and 0 <= digits <= _MOST_DECIMALS:
            column = _series(column, _rounded(column.to_numpy(), digits))
        else:
            raise ValueError(f"the column {name!r} cannot be rounded")
        table.replace_column(table.get_column_index(name), column)
    return table


def _as_counts(column: pl.Series, values: Floats, largest: float) -> pl.Series | None:
    if largest > 1 and largest % 1:  # This spares most measurements the trial.
        return None
    if np.count_nonzero((np.rint(values) != values) | np.signbit(values)) != column.null_count():
        return None
    return column.cast(pl.UInt8 if largest < 2**8 else pl.UInt16)


def _as_float32(column: pl.Series, values: Floats, digits: int) -> pl.Series | None:
    first = values[:_SAMPLE_ROWS]
    if np.count_nonzero(_rounded(first.astype(np.float32), digits) != first) > column.null_count():
        return None
    narrow = values.astype(np.float32)
    return (
        _series(column, narrow) if np.count_nonzero(_rounded(narrow, digits) != values) == column.null_count() else None
    )


def _rounded(narrow: Floats32, digits: int) -> Floats:
    values = np.multiply(narrow, 10.0**digits, dtype=np.float64)
    return np.divide(np.rint(values, out=values), 10.0**digits, out=values)


def _series(like: pl.Series, values: Floats | Floats32) -> pl.Series:
    return pl.Series(like.name, values, nan_to_null=like.has_nulls())
