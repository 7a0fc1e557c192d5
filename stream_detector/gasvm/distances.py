"""The Laplacian kernel and nearest neighbours, over features that each count for 1 at most.

`landmarks` has one row a feature. Every row of `values` takes the same steps, so no result depends on its batch.
"""

import numpy as np

from stream_detector.core.arrays import Floats32
from stream_detector.core.kernels import fitting_kernel, fused_kernel, kernel

_TILE = 256  # Landmarks that stay in the processor's first cache while the rows pass.
_FIRST_TILE = 64
_ONE = np.float32(1)
_LOG2_E, _ROUNDER = np.float32(1 / np.log(2)), np.float32(1.5 * 2**23)
_FARTHEST = np.float32(60)
# The Taylor series of 2**x, which within a half of 0 is as exact as 32 bits are.
_C1, _C2, _C3, _C4, _C5, _C6 = np.cumprod(np.log(2) / np.arange(1, 7)).astype(np.float32)


@kernel
def similarities(values: Floats32, landmarks: Floats32, widths: Floats32) -> Floats32:
    """Give the kernel between each row and each landmark."""
    result = np.empty((len(values), landmarks.shape[1]), np.float32)
    for start in range(0, landmarks.shape[1], _TILE):
        tile = _tile(landmarks, start, _TILE)
        for row in range(len(values)):
            totals = result[row][start : start + _TILE]
            _distances(values[row], tile, widths, totals)
            _decay(totals)
    return result


@kernel
def nearest_distances(values: Floats32, landmarks: Floats32, widths: Floats32, enough: Floats32) -> Floats32:
    """Give each row's distance to its nearest landmark, or to any that is near `enough` for that row."""
    nearest, scratch, start = np.full(len(values), np.inf, np.float32), np.empty(_TILE, np.float32), 0
    while start < landmarks.shape[1]:
        tile = _tile(landmarks, start, _TILE if start else _FIRST_TILE)
        totals, start = scratch[: tile.shape[1]], start + tile.shape[1]
        for row in range(len(values)):
            if nearest[row] > enough[row]:
                _distances(values[row], tile, widths, totals)
                nearest[row] = min(nearest[row], _least(totals))
    return nearest


@fitting_kernel
def weighted_sums(kernels: Floats32, weights: Floats32) -> Floats32:
    """Multiply each row of `kernels`, of which there are a multiple of 4, by each row of `weights`.

    BLAS would sum in an order that depends on the batch.
    """
    sums = np.empty((len(kernels), len(weights)), np.float32)
    for row in range(0, len(kernels), 4):
        first, second, third, fourth = kernels[row], kernels[row + 1], kernels[row + 2], kernels[row + 3]
        for column in range(len(weights)):
            a = b = c = d = np.float32(0)
            factors = weights[column]
            for index in range(len(factors)):
                factor = factors[index]
                a += first[index] * factor
                b += second[index] * factor
                c += third[index] * factor
                d += fourth[index] * factor
            sums[row, column], sums[row + 1, column], sums[row + 2, column], sums[row + 3, column] = a, b, c, d
    return sums


@fused_kernel
def _distances(row: Floats32, tile: Floats32, widths: Floats32, totals: Floats32) -> None:
    """Measure from a row to some landmarks. Four features at a time spare three quarters of the stores."""
    for mark in range(len(totals)):
        totals[mark] = 0
    fours = len(widths) // 4 * 4
    for at in range(0, fours, 4):
        a, b, c, d = row[at], row[at + 1], row[at + 2], row[at + 3]
        a_width, b_width, c_width, d_width = widths[at], widths[at + 1], widths[at + 2], widths[at + 3]
        for mark in range(len(totals)):
            total = totals[mark] + a_width * _gap(a, tile[at, mark]) + b_width * _gap(b, tile[at + 1, mark])
            totals[mark] = total + c_width * _gap(c, tile[at + 2, mark]) + d_width * _gap(d, tile[at + 3, mark])
    for at in range(fours, len(widths)):
        value, width = row[at], widths[at]
        for mark in range(len(totals)):
            totals[mark] += width * _gap(value, tile[at, mark])


@kernel
def _tile(landmarks: Floats32, start: int, size: int) -> Floats32:
    """Copy some columns. numba's own copy of a slice does not vectorise."""
    tile = np.empty((len(landmarks), min(size, landmarks.shape[1] - start)), np.float32)
    for feature in range(len(tile)):
        marks = landmarks[feature][start:]
        for mark in range(tile.shape[1]):
            tile[feature, mark] = marks[mark]
    return tile


@kernel
def _gap(one: np.float32, other: np.float32) -> np.float32:
    gap = abs(one - other)
    return gap if gap < _ONE else _ONE


@fused_kernel
def _decay(distances: Floats32) -> None:
    """Replace each distance by exp(-distance). Unlike the library's function, this vectorises."""
    for mark in range(len(distances)):
        power = -_LOG2_E * (distances[mark] if distances[mark] < _FARTHEST else _FARTHEST)
        rounded = power + _ROUNDER  # Its last bits are now the nearest whole number,
        x = power - (rounded - _ROUNDER)
        scale = np.int32((np.float32(rounded).view(np.int32) + 127) << 23).view(np.float32)  # and this is 2 to that.
        distances[mark] = scale * (_ONE + x * (_C1 + x * (_C2 + x * (_C3 + x * (_C4 + x * (_C5 + x * _C6))))))


@kernel
def _least(distances: Floats32) -> np.float32:
    """Find the least of some distances. Their bits are in the same order, and integers vectorise."""
    bits = distances.view(np.int32)
    least = bits[0]
    for mark in range(len(bits)):
        least = min(least, bits[mark])
    return np.int32(least).view(np.float32)
