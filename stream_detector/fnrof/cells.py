"""Where a record lies in each subset: its cell in each shifted grid, and its distance from the centre."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Bools, Floats32, Ints, kernel
from stream_detector.fnrof.counts import Cells
from stream_detector.fnrof.subsets import SIZE, Subset
from stream_detector.fnrof.tails import FEWEST_VALUES
from stream_detector.settings.detector import DetectorSettings

_NARROWEST, _WIDEST = 0.5, 10.0  # Cell widths, in spreads, times the root of the subset's size.
_GAUSSIAN_SPREAD = math.sqrt(math.pi / 2)  # A standard deviation, in mean absolute deviations.
_RIDGE = 0.02
_TILE = 512  # Records located at a time, so that their coordinates stay in the first-level cache.


class Layout(NamedTuple):
    """The grids of some subsets. Arrays are indexed by subset, grid and axis."""

    size: int
    members: Ints  # Padded to SIZE with the last member, which then has no weight.
    compressed: Bools
    cells_a_spread: Floats32
    shifts: Floats32
    multipliers: NDArray[np.uint32]
    table_size: int

    @classmethod
    def of(cls, subsets: tuple[Subset, ...], attributes: int, settings: DetectorSettings) -> Self:
        size, shape = min(attributes, SIZE), (len(subsets), settings.grids, SIZE)
        layout = cls(
            size,
            np.zeros(shape[::2], np.int64),
            np.array([subset.number % 2 for subset in subsets], np.bool_),
            np.zeros(shape[:2], np.float32),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.uint32),
            table_size=2 ** min(max(settings.window.bit_length() - 3, 12), 16),
        )
        for row, (number, members) in enumerate(subsets):
            random = np.random.default_rng([settings.seed, number])
            rungs = (np.arange(settings.grids) + random.random()) / settings.grids
            layout.members[row] = members + members[-1:] * (SIZE - size)
            layout.cells_a_spread[row] = 1 / (_NARROWEST * (_WIDEST / _NARROWEST) ** rungs * math.sqrt(size))
            layout.shifts[row] = random.random(shape[1:])
            layout.multipliers[row] = random.integers(2**32, size=shape[1:], dtype=np.uint32) | 1
        return layout


def fit_whitening(layout: Layout, core: Floats32) -> Floats32:
    """For each subset, the matrix that turns it to its principal axes, with the offsets as a last column."""
    size, spaces = layout.size, np.concatenate([core, compress(core)], dtype=np.float64)
    values = spaces[layout.members[:, :size] + len(core) * layout.compressed[:, None]]
    missing = np.isnan(values.sum(axis=1, keepdims=True))
    np.copyto(values, 0, where=missing)
    count = (~missing).sum(axis=2, keepdims=True)
    weight = (count >= FEWEST_VALUES) / np.maximum(count, 1)
    mean = values.sum(axis=2, keepdims=True) * weight
    covariance = values @ values.mT * weight - mean * mean.mT
    # An attribute that barely varies in the core is left on its own scale, not stretched.
    covariance += np.eye(size) * np.maximum(_RIDGE, 1 - covariance)
    variances, axes = np.linalg.eigh(covariance)
    axes *= np.sign(axes.sum(axis=1, keepdims=True) + 1e-6)  # An axis has no sign, and rounding must not pick one.
    matrices = _GAUSSIAN_SPREAD * axes.mT / np.sqrt(variances)[:, :, None]
    whitening = np.zeros((len(values), SIZE, SIZE + 1), np.float32)
    whitening[:, :size, :size], whitening[:, :size, SIZE:] = matrices, -matrices @ mean
    return whitening


@kernel
def compress(scaled: Floats32) -> Floats32:
    """Draw long tails in, which straightens relations between skewed attributes. Every other subset sees these."""
    result = np.empty(scaled.shape, np.float32)
    for attribute in range(scaled.shape[0]):
        for record in range(scaled.shape[1]):
            value = scaled[attribute, record]
            result[attribute, record] = np.float32(1.5) * value / np.sqrt(np.float32(1) + abs(value))
    return result


@kernel
def locate(scaled: Floats32, layout: Layout, whitening: Floats32) -> tuple[Cells, Floats32]:
    """Each record's cells, and its distance in each subset, which is negative where a value is missing.

    Such a record cannot be whitened, so it is located unwhitened, with the missing value at the centre.
    Loops over SIZE unroll, and the loops over records around them vectorise.
    """
    size, members, compressed, cells_a_spread, shifts, multipliers, table_size = layout
    (subsets, grids), records = cells_a_spread.shape, scaled.shape[1]
    cells, distance = np.empty((subsets, grids, records), np.uint16), np.empty((subsets, records), np.float32)
    drawn_in, mask = compress(scaled), np.uint32(table_size - 1)
    given, axes = np.empty((SIZE, min(records, _TILE)), np.float32), np.zeros((SIZE, min(records, _TILE)), np.float32)
    for first in range(0, records, _TILE):
        count, start = np.uint64(min(_TILE, records - first)), np.uint64(first)
        for subset in range(subsets):
            for j in range(SIZE):
                member, draws_in = members[subset, j], compressed[subset]
                for i in range(count):
                    given[j, i] = drawn_in[member, start + i] if draws_in else scaled[member, start + i]
            _whiten(given, whitening, subset, size, count, axes)
            for i in range(count):
                squares = check = np.float32(0)
                for j in range(SIZE):
                    squares, check = squares + axes[j, i] * axes[j, i], check + given[j, i]
                length = np.sqrt(squares / np.float32(size)) + np.float32(0.3)  # Never 0: it has a logarithm.
                distance[subset, start + i] = length if check == check else -length
            for grid in range(grids):
                step = cells_a_spread[subset, grid]
                for i in range(count):
                    mixed = np.uint32(0)
                    for j in range(SIZE):
                        interval = np.int32(np.floor(axes[j, i] * step + shifts[subset, grid, j]))
                        mixed = np.uint32(mixed + np.uint32(interval) * multipliers[subset, grid, j])
                    cells[subset, grid, start + i] = (mixed >> np.uint32(16)) & mask
    return cells, distance


@kernel
def _whiten(given: Floats32, whitening: Floats32, subset: int, size: int, count: np.uint64, axes: Floats32) -> None:
    for j in range(size):
        for i in range(count):
            value, plain = whitening[subset, j, SIZE], given[j, i]
            for k in range(SIZE):
                value += whitening[subset, j, k] * given[k, i]
            axes[j, i] = value if value == value else plain if plain == plain else np.float32(0)
