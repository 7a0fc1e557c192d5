"""Turns a flow's features into the coordinates that the SVM measures distances in."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.core.arrays import Floats, Floats32
from stream_detector.core.columns import numbers
from stream_detector.core.kernels import inner_kernel, kernel

MISSING = -1000.0  # Below the logarithm of any number.
_TEXT_VALUES = 255
_REMEMBERED, _MIXER = 2048, np.uint64(0x9E3779B97F4A7C15)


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
        return _along_curve(numbers(column).copy(), self.knots, self.positions)


class Text(Struct, frozen=True, dict=True, tag="text"):
    """Each known value is a whole number, and any other is -1: all are equally far apart."""

    name: str
    values: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(set(self.values)) < len(self.values):
            raise ValueError(f"the values of {self.name} repeat")

    def encode(self, column: pl.Series) -> Floats:
        text = as_text(column).fill_null("") if column.has_nulls() else as_text(column)
        known = text.cast(self._enum, strict=False).to_physical().to_numpy()
        return np.where(np.isnan(known), -1.0, known)

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.values)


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
    return _signed_logs(numbers(column).copy())


@inner_kernel
def _signed_log(value: float) -> float:
    return math.copysign(math.log1p(abs(value)), value) if math.isfinite(value) else MISSING


@kernel
def _signed_logs(values: Floats) -> Floats:
    for row, value in enumerate(values):
        values[row] = _signed_log(value)
    return values


@kernel
def _along_curve(values: Floats, knots: Floats, positions: Floats) -> Floats:
    """Replace each value by its position, as `np.interp` would. Values repeat, so recent ones are remembered."""
    bits, known, results = values.view(np.uint64), np.zeros(_REMEMBERED, np.uint64), np.empty(_REMEMBERED)
    results[:] = _position(0.0, knots, positions)
    for row in range(len(values)):
        slot = (bits[row] * _MIXER >> np.uint64(48)) % np.uint64(_REMEMBERED)
        if known[slot] != bits[row]:
            known[slot], results[slot] = bits[row], _position(_signed_log(values[row]), knots, positions)
        values[row] = results[slot]
    return values


@inner_kernel
def _position(log: float, knots: Floats, positions: Floats) -> float:
    low, size = 0, len(knots)
    while size > 1:
        low, size = low + size // 2 * (knots[low + size // 2] <= log), size - size // 2
    if log <= knots[low] or low == len(knots) - 1:
        return float(positions[low])
    slope = (positions[low + 1] - positions[low]) / (knots[low + 1] - knots[low])
    return float(slope * (log - knots[low]) + positions[low])


def as_text(column: pl.Series) -> pl.Series:
    """Spell a column's values, whole numbers without the `.0` that reading them as floats added."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text
