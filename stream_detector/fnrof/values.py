"""Records as callers hold them, one row each, transposed into the rows of attributes that kernels work on."""

import functools

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.core.kernels import inner_kernel, kernel

_LARGEST = 1e150  # Raw values are clipped to it, so that sums and squares stay finite.
_TILE = 64  # Records transposed at a time, in the cache.


@functools.lru_cache(maxsize=16)
def indices_of(wanted: tuple[str, ...], names: tuple[str, ...]) -> Ints:
    """Give the index of each wanted name among the names, or -1."""
    index = {name: number for number, name in enumerate(names)}
    return np.array([index.get(name, -1) for name in wanted], np.int64)


def by_attribute(records: Floats, rows: Ints, names: tuple[str, ...], wanted: tuple[str, ...]) -> Floats:
    """Give some records, whose columns have the given names, as one row a wanted name."""
    values = np.empty((len(wanted), len(rows)))
    transpose(records, rows, indices_of(wanted, names), values, 0)
    return values


@kernel
def transpose(records: Floats, rows: Ints, columns: Ints, values: Floats, slot: int) -> None:
    """Copy some rows and columns to `values` from a slot on. A column at -1 is all NaN."""
    width = records.shape[1]
    tile = np.empty((min(len(rows), _TILE), (width + 1) | 1))  # Rows of a power of two would compete for cache lines.
    for first in range(0, len(rows), _TILE):
        count, start = np.uint64(min(_TILE, len(rows) - first)), np.uint64(first)
        for record in range(count):
            row = np.uint64(rows[start + record])
            for column in range(width):
                tile[record, column] = bounded(records[row, column])
            tile[record, width] = np.nan
        for attribute in range(len(columns)):
            source = np.uint64(columns[attribute] if columns[attribute] >= 0 else width)
            for record in range(count):
                values[attribute, np.uint64(slot) + start + record] = tile[record, source]


@inner_kernel
def bounded(value: float) -> float:
    """Clip a raw value, or give NaN for an infinity."""
    clipped = _LARGEST if value > _LARGEST else -_LARGEST if value < -_LARGEST else value
    return clipped if abs(value) < np.inf else np.nan


def with_values(records: Floats) -> Bools:
    """Say which records have any value. One with none is neither judged nor learned."""
    return any_finite(records, records.shape[1])


@kernel
def any_finite(rows: Floats, columns: int) -> Bools:
    """Say which rows have a finite value in their first columns."""
    valued = np.empty(len(rows), np.bool_)
    for row in range(len(rows)):
        valued[row] = False
        for column in range(columns):
            if np.isfinite(rows[row, column]):
                valued[row] = True
                break
    return valued
