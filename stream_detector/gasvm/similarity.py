"""The Laplacian kernel between rows and landmarks. No result depends on the batch that its row is in."""

import numpy as np
from numpy.typing import NDArray

from stream_detector.core.arrays import Floats32, Ints, aligned_zeros
from stream_detector.core.kernels import fused_kernel, kernel, summing_kernel
from stream_detector.gasvm.distances import Landmarks, Terms, find_terms, lesser, measure

_ONE = np.float32(1)
_LOG2_E, _ROUNDER = np.float32(1 / np.log(2)), np.float32(1.5 * 2**23)
_FARTHEST = np.float32(60)
# The Taylor series of 2**x, which within a half of 0 is as exact as 32 bits are.
_C1, _C2, _C3, _C4, _C5, _C6 = np.cumprod(np.log(2) / np.arange(1, 7)).astype(np.float32)
_ROWS, _CLASSES = 4, 3  # That are multiplied at a time. Their sums fill the processor's registers.


def similarities(rows: Floats32, landmarks: Landmarks) -> Floats32:
    """Give the kernel between each row and each landmark."""
    result = np.empty((len(rows), len(landmarks.totals)), np.float32)
    _similarities(rows, landmarks, Terms.of(landmarks), result)
    return result


def weighted_sums(rows: Floats32, landmarks: Landmarks, coefficients: Floats32) -> Floats32:
    """Multiply the rows' similarities by a table with one row a landmark. BLAS's sums would depend on the batch."""
    rows, copies = _distinct(rows)  # A flood's flows are much the same, and encodings make them more so.
    marks, classes = coefficients.shape
    weights = aligned_zeros(classes + -classes % _CLASSES, marks)
    weights[:classes, :marks] = coefficients.T
    sums, scratch = np.empty((len(rows) + _ROWS, len(weights)), np.float32), aligned_zeros(_ROWS, marks)
    _weighted_sums(rows, landmarks, Terms.of(landmarks), weights, scratch, sums)
    return sums[copies, :classes]


def _distinct(rows: Floats32) -> tuple[Floats32, Ints]:
    """Give the rows with few repeats left, and where each row is among those."""
    copies, firsts = np.empty((2, len(rows)), np.int64)
    count = _find_repeats(np.ascontiguousarray(rows).view(np.uint32), np.full(2**15, -1), copies, firsts)
    return rows[firsts[:count]], copies


@kernel
def _find_repeats(bits: NDArray[np.uint32], latest: Ints, copies: Ints, firsts: Ints) -> int:
    count = 0
    for row in range(len(bits)):
        key = 0
        for column in range(bits.shape[1]):
            key = key * 1_000_003 + bits[row, column]
        slot = (key * 0x61C8864680B583EB >> 48) % len(latest)
        other, differences = latest[slot], 0
        for column in range(bits.shape[1]):
            differences += bits[row, column] != bits[max(other, 0), column]
        if other < 0 or differences:
            latest[slot], copies[row], firsts[count], count = row, count, row, count + 1
        else:
            copies[row] = copies[other]
    return count


@kernel
def _similarities(rows: Floats32, landmarks: Landmarks, terms: Terms, result: Floats32) -> None:
    for row in range(len(rows)):
        distances = result[row, : len(landmarks.totals)]
        measure(rows[row], landmarks, terms, find_terms(rows[row], landmarks, terms), 0, distances)
        _decay(distances)


@kernel
def _weighted_sums(
    rows: Floats32, landmarks: Landmarks, terms: Terms, weights: Floats32, scratch: Floats32, sums: Floats32
) -> None:
    for first in range(0, len(rows), _ROWS):
        _similarities(rows[first : first + _ROWS], landmarks, terms, scratch)
        _multiply(scratch, weights, sums[first:])


@summing_kernel
def _multiply(kernels: Floats32, weights: Floats32, sums: Floats32) -> None:
    a, b, c, d = kernels[0], kernels[1], kernels[2], kernels[3]
    for at in range(0, len(weights), _CLASSES):
        x, y, z = weights[at], weights[at + 1], weights[at + 2]
        ax = ay = az = bx = by = bz = cx = cy = cz = dx = dy = dz = np.float32(0)
        for i in range(len(x)):
            ax, ay, az = ax + a[i] * x[i], ay + a[i] * y[i], az + a[i] * z[i]
            bx, by, bz = bx + b[i] * x[i], by + b[i] * y[i], bz + b[i] * z[i]
            cx, cy, cz = cx + c[i] * x[i], cy + c[i] * y[i], cz + c[i] * z[i]
            dx, dy, dz = dx + d[i] * x[i], dy + d[i] * y[i], dz + d[i] * z[i]
        for row, (one, two, three) in enumerate(((ax, ay, az), (bx, by, bz), (cx, cy, cz), (dx, dy, dz))):
            sums[row, at], sums[row, at + 1], sums[row, at + 2] = one, two, three


@fused_kernel
def _decay(distances: Floats32) -> None:
    """Replace each distance by exp(-distance). Unlike the library's function, this vectorises."""
    for mark in range(len(distances)):
        power = -_LOG2_E * lesser(distances[mark], _FARTHEST)
        rounded = power + _ROUNDER  # Its last bits are now the nearest whole number,
        x = power - (rounded - _ROUNDER)
        scale = np.int32((np.float32(rounded).view(np.int32) + 127) << 23).view(np.float32)  # and this is 2 to that.
        square = x * x  # In pairs, the terms do not wait for each other.
        rest = (_C2 + x * _C3) + square * (_C4 + x * _C5 + square * _C6)
        distances[mark] = scale * (_ONE + x * _C1 + square * rest)
