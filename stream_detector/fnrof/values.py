"""Records as callers hold them, one row each, transposed into the rows of attributes that kernels work on."""

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.core.kernels import kernel
from stream_detector.fnrof.window import indices_of

_LARGEST = 1e150  # Raw values are clipped to it, so that sums and squares stay finite.
_TILE = 64  # Records transposed at a time, so that each cache line is filled at one go.


def by_attribute(records: Floats, rows: Ints, names: tuple[str, ...], wanted: tuple[str, ...]) -> Floats:
    """Give some records, whose columns have the given names, as one row a wanted name."""
    return transposed(records, rows, indices_of(wanted, names))


@kernel
def transposed(records: Floats, rows: Ints, columns: Ints) -> Floats:
    """Copy some rows and columns, transposed. Infinities and a column at -1 become NaN, and huge values are clipped."""
    values = np.empty((len(columns), len(rows)))
    for first in range(0, len(rows), _TILE):
        for row, column in enumerate(columns):
            for record in range(np.uint64(first), np.uint64(min(first + _TILE, len(rows)))):
                value = records[np.uint64(rows[record]), np.uint64(column)] if column >= 0 else np.nan
                values[row, record] = min(max(value, -_LARGEST), _LARGEST) if np.isfinite(value) else np.nan
    return values


@kernel
def with_values(rows: Floats) -> Bools:
    """Say which rows have any value. A record with none is neither judged nor learned."""
    valued = np.zeros(len(rows), np.bool_)
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            if np.isfinite(rows[row, column]):
                valued[row] = True
                break
    return valued
