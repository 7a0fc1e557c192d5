"""Turns a flow's features into the coordinates that the SVM measures distances in."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.core.arrays import Floats, Floats32
from stream_detector.core.kernels import kernel

MISSING = -1000.0  # Below the logarithm of any number.
_TEXT_VALUES = 255


class Number(Struct, frozen=True, tag="number"):
    """A curve from a value's signed logarithm to its position. Distances past 1 count as 1."""

    name: str
    knots: Floats
    positions: Floats

    def __post_init__(self) -> None:
        if self.knots.ndim != 1 or not self.knots.size or self.knots.shape != self.positions.shape:
            raise ValueError(f"the curve of {self.name} is malformed")
        if not np.isfinite([self.knots, self.positions]).all():
            raise ValueError(f"the curve of {self.name} is not finite")

    def encode(self, column: pl.Series) -> Floats:
        return np.interp(signed_log(column), self.knots, self.positions)


class Text(Struct, frozen=True, tag="text"):
    """Each known value is a whole number, and any other is -1: all are equally far apart."""

    name: str
    values: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(set(self.values)) < len(self.values):
            raise ValueError(f"the values of {self.name} repeat")

    def encode(self, column: pl.Series) -> Floats:
        known = as_text(column).fill_null("").cast(pl.Enum(self.values), strict=False)
        return known.to_physical().cast(pl.Float64).fill_null(-1).to_numpy()


Feature = Number | Text


def encode(features: Sequence[Feature], table: pl.DataFrame) -> Floats32:
    """Encode a table as one row a flow and one column a feature."""
    values = np.empty((len(features), table.height), np.float32)
    for row, feature in zip(values, features, strict=True):
        row[:] = feature.encode(table[feature.name])
    return values.T.copy()


def commonest_values(column: pl.Series) -> Text:
    counts = as_text(column).fill_null("").rename("value").value_counts()
    return Text(column.name, tuple(counts.sort("count", "value", descending=True)["value"].head(_TEXT_VALUES)))


def signed_log(column: pl.Series) -> Floats:
    """Take signed logarithms: byte counts span nine orders of magnitude, and some tools write -1 for "unknown"."""
    values = column.cast(pl.Float64, strict=False).to_numpy()
    return _signed_logs(np.array(values))


@kernel
def _signed_logs(values: Floats) -> Floats:
    for row, value in enumerate(values):
        if value:  # Most are 0.
            values[row] = math.copysign(math.log1p(abs(value)), value) if math.isfinite(value) else MISSING
    return values


def as_text(column: pl.Series) -> pl.Series:
    """Spell a column's values, whole numbers without the `.0` that reading them as floats added."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text
