"""Where a record lies in each subset: its cell in each shifted grid, and its distance from the centre."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints
from stream_detector.core.kernels import fitting_kernel, inner_kernel, kernel
from stream_detector.fnrof.counts import Cells
from stream_detector.fnrof.subsets import SIZE, Subset, subset_count
from stream_detector.fnrof.tails import FEWEST_VALUES
from stream_detector.settings.detector import DetectorSettings

_NARROWEST, _WIDEST = 0.5, 10.0  # Cell widths, in spreads, times the root of the subset's size.
_GAUSSIAN_SPREAD = math.sqrt(math.pi / 2)  # A standard deviation, in mean absolute deviations.
_RIDGE = 0.02
_TILE = 512  # Records located at a time, so that their coordinates stay in the first-level cache.


class GridLayout(NamedTuple):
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
        size = min(attributes, SIZE)
        # Drawn for every subset, so that a subset's grids do not depend on its group.
        draws = np.random.default_rng([settings.seed, attributes]).random(
            (3, subset_count(attributes), settings.grids, SIZE)
        )
        numbers = np.array([subset.number for subset in subsets], np.int64)
        offsets, shifts, factors = draws.take(numbers, axis=1)
        rungs = (np.arange(settings.grids) + offsets[:, :1, 0]) / settings.grids
        members = [members + members[-1:] * (SIZE - size) for _, members in subsets]
        return cls(
            size,
            np.array(members, np.int64).reshape(-1, SIZE),
            numbers % 2 == 1,
            (1 / (_NARROWEST * (_WIDEST / _NARROWEST) ** rungs * math.sqrt(size))).astype(np.float32),
            shifts.astype(np.float32),
            (factors * 2**32).astype(np.uint32) | 1,
            table_size=2 ** min(max(settings.window.bit_length() - 3, 12), 16),
        )


def fit_whitening(layout: GridLayout, core: Floats32) -> Floats32:
    """Fit the matrix that turns each subset to its principal axes, with the offsets as a last column."""
    mean, covariance = _moments(core, compress(core), layout)
    variances, axes = np.linalg.eigh(covariance)
    axes *= np.sign(axes.sum(axis=1, keepdims=True) + 1e-6)  # An axis has no sign, and rounding must not pick one.
    matrices = _GAUSSIAN_SPREAD * axes.mT / np.sqrt(variances)[:, :, None]
    whitening, size = np.zeros((len(mean), SIZE, SIZE + 1), np.float32), layout.size
    whitening[:, :size, :size], whitening[:, :size, SIZE:] = matrices, -matrices @ mean[:, :, None]
    return whitening


@fitting_kernel
def _moments(plain: Floats32, drawn_in: Floats32, layout: GridLayout) -> tuple[Floats, Floats]:
    """Give each subset's mean and covariance, over the records that have all its values."""
    size, subsets, records = layout.size, len(layout.members), plain.shape[1]
    mean, covariance = np.empty((subsets, size)), np.empty((subsets, size, size))
    values, complete = np.empty((size, records)), np.empty(records, np.bool_)
    for subset in range(subsets):
        space, members, count = drawn_in if layout.compressed[subset] else plain, layout.members[subset], 0
        for i in range(records):
            check = np.float32(0)
            for j in range(SIZE):
                check += space[members[j], i]
            complete[i] = check == check
            count += check == check
        weight = 1 / count if count >= FEWEST_VALUES else 0.0
        for j in range(size):
            total, member = np.float64(0), members[j]
            for i in range(records):
                values[j, i] = value = space[member, i] if complete[i] else np.float32(0)
                total += value
            mean[subset, j] = total * weight
            for k in range(j + 1):
                total = np.float64(0)
                for i in range(records):
                    total += values[j, i] * values[k, i]
                covariance[subset, j, k] = covariance[subset, k, j] = total * weight - mean[subset, j] * mean[subset, k]
            # An attribute that barely varies in the core is left on its own scale, not stretched.
            covariance[subset, j, j] = max(covariance[subset, j, j] + _RIDGE, 1.0)
    return mean, covariance


@kernel
def compress(scaled: Floats32) -> Floats32:
    """Draw long tails in, which straightens relations between skewed attributes. Every other subset sees these."""
    result = np.empty(scaled.shape, np.float32)
    for attribute in range(scaled.shape[0]):
        for record in range(scaled.shape[1]):
            value = scaled[attribute, record]
            result[attribute, record] = np.float32(1.5) * value / np.sqrt(np.float32(1) + abs(value))
    return result


def located(scaled: Floats32, layout: GridLayout, whitening: Floats32) -> tuple[Cells, Floats32]:
    (subsets, grids), records = layout.cells_a_spread.shape, scaled.shape[1]
    cells, distance = np.empty((subsets, grids, records), np.uint16), np.empty((subsets, records), np.float32)
    locate(scaled, layout, whitening, cells, 0, distance)
    return cells, distance


@kernel
def locate(
    scaled: Floats32, layout: GridLayout, whitening: Floats32, cells: Cells, slot: int, distance: Floats32
) -> None:
    """Fill in each record's cells from a slot on, and its distance in each subset, negative where a value is missing.

    Such a record cannot be whitened, so it is located unwhitened, with the missing value at the centre.
    Distances are left out where there is no room for them.
    Loops over SIZE unroll, and the loops over records around them vectorise.
    """
    size, members, compressed, cells_a_spread, shifts, multipliers, table_size = layout
    (subsets, grids), records = cells_a_spread.shape, scaled.shape[1]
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
            for i in range(count if distance.size else np.uint64(0)):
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
                    cells[subset, grid, np.uint64(slot) + start + i] = (mixed >> np.uint32(16)) & mask


@inner_kernel
def _whiten(given: Floats32, whitening: Floats32, subset: int, size: int, count: np.uint64, axes: Floats32) -> None:
    for j in range(size):
        for i in range(count):
            value, plain = whitening[subset, j, SIZE], given[j, i]
            for k in range(SIZE):
                value += whitening[subset, j, k] * given[k, i]
            axes[j, i] = value if value == value else plain if plain == plain else np.float32(0)
