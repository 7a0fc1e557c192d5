"""Where a record lies in each subset: its cell in each shifted grid, and its distance from the centre."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints
from stream_detector.core.kernels import fitting_kernel, fused_kernel, inner_kernel
from stream_detector.fnrof.blocks import BFloat16s, from_bfloat16
from stream_detector.fnrof.counts import Cells
from stream_detector.fnrof.subsets import SIZE, Share, even_subsets
from stream_detector.fnrof.tails import FEWEST_VALUES
from stream_detector.settings.detector import DetectorSettings

_NARROWEST, _WIDEST = 0.5, 10.0  # Cell widths, in spreads, times the root of the subset's size.
_GAUSSIAN_SPREAD = math.sqrt(math.pi / 2)  # A standard deviation, in mean absolute deviations.
_RIDGE = 0.02
_ROUNDER = np.float32(1.5 * 2**23)  # Added to a float, it leaves the nearest whole number in the low bits.
_TILE = 416  # Records located at a time, so that their coordinates stay in the first-level cache.


class GridLayout(NamedTuple):
    """The grids of some subsets. Arrays are indexed by subset, grid and axis."""

    size: int
    members: Ints  # Padded to SIZE with the last member, which then has no weight.
    compressed: Bools  # Whether long tails are drawn in, which straightens relations between skewed attributes.
    cells_a_spread: Floats32
    shifts: Floats32
    multipliers: NDArray[np.uint32]
    table_size: int


@functools.lru_cache(maxsize=16)  # Programs keep many like detectors, such as one for each device.
def grid_layout(settings: DetectorSettings, attributes: int, share: Share) -> GridLayout:
    subsets, size = even_subsets(attributes, settings.seed), min(attributes, SIZE)
    # Drawn for every subset, so that a subset's grids do not depend on its group.
    draws = np.random.default_rng([settings.seed, attributes]).random((3, len(subsets), settings.grids, SIZE))
    numbers = np.array([subset.number for subset in share.of(subsets)], np.int64)
    offsets, shifts, factors = draws.take(numbers, axis=1)
    rungs = (np.arange(settings.grids) + offsets[:, :1, 0]) / settings.grids
    members = [members + members[-1:] * (SIZE - size) for _, members in share.of(subsets)]
    return GridLayout(
        size,
        np.array(members, np.int64).reshape(-1, SIZE),
        numbers % 2 == 1,
        (1 / (_NARROWEST * (_WIDEST / _NARROWEST) ** rungs * math.sqrt(size))).astype(np.float32),
        shifts.astype(np.float32),
        (factors * 2**32).astype(np.uint32) | 1,
        table_size=2 ** min(max(settings.window.bit_length() - 3, 12), 16),
    )


def fit_whitening(layout: GridLayout, core: BFloat16s) -> Floats32:
    """Fit the matrix that turns each subset to its principal axes, with the offsets as a last column."""
    mean, covariance = _moments(core, layout.members, layout.compressed, layout.size)
    variances, axes = np.linalg.eigh(covariance)
    # An axis has no sign, and rounding must not pick one.
    gains = np.copysign(_GAUSSIAN_SPREAD, axes.sum(axis=1) + 1e-6) / np.sqrt(np.maximum(variances, _RIDGE))
    turns, whitening = (axes * gains[:, None]).swapaxes(1, 2), np.zeros((len(mean), SIZE, SIZE + 1), np.float32)
    whitening[:, : layout.size, : layout.size] = turns
    whitening[:, : layout.size, SIZE:] = -turns @ mean[:, :, None]
    return whitening


@fitting_kernel
def _moments(core: BFloat16s, members: Ints, compressed: Bools, size: int) -> tuple[Floats, Floats]:
    """Give each subset's mean and covariance, over the records that have all its values."""
    subsets, records = len(members), core.shape[1]
    mean, covariance = np.empty((subsets, size)), np.empty((subsets, size, size))
    values, complete = np.empty((SIZE, records), np.float32), np.empty(records, np.bool_)
    for subset in range(subsets):
        for j in range(SIZE):
            _load(core, members[subset, j], compressed[subset], np.uint64(0), np.uint64(records), values[j])
        count = 0
        for i in range(records):
            check = np.float32(0)
            for j in range(SIZE):
                check += values[j, i]
            complete[i] = check == check
            count += check == check
        weight = 1 / count if count >= FEWEST_VALUES else 0.0
        for j in range(size):
            total = np.float32(0)
            for i in range(records):
                value = values[j, i]
                values[j, i] = value = value if complete[i] else np.float32(0)
                total += value
            mean[subset, j] = total * weight
            for k in range(j + 1):
                total = np.float32(0)
                for i in range(records):
                    total += values[j, i] * values[k, i]
                covariance[subset, j, k] = covariance[subset, k, j] = total * weight - mean[subset, j] * mean[subset, k]
            # An attribute that barely varies in the core is left on its own scale, not stretched.
            covariance[subset, j, j] = max(covariance[subset, j, j] + _RIDGE, 1.0)
    return mean, covariance


@inner_kernel
def _load(values: BFloat16s, row: int, compressed: bool, start: np.uint64, count: np.uint64, loaded: Floats32) -> None:
    for i in range(count):
        value = from_bfloat16(values[row, start + i])
        loaded[i] = np.float32(1.5) * value / np.sqrt(np.float32(1) + abs(value)) if compressed else value


@fused_kernel
def locate(values: BFloat16s, layout: GridLayout, whitening: Floats32) -> tuple[Cells, Floats32]:
    """Give each record's cells, and its distance from the centre in each subset, negative where a value is missing.

    Loops over SIZE unroll, and the loops over records around them vectorise.
    """
    size, members, compressed, cells_a_spread, shifts, multipliers, table_size = layout
    (subsets, grids), records, mask = cells_a_spread.shape, values.shape[1], np.uint16(table_size - 1)
    cells, distance = np.empty((subsets, grids, records), np.uint16), np.empty((subsets, records), np.float32)
    given, axes = np.empty((SIZE, _TILE), np.float32), np.empty((SIZE, _TILE), np.float32)
    for subset in range(subsets):
        for first in range(0, records, _TILE):
            count, start = np.uint64(min(_TILE, records - first)), np.uint64(first)
            for j in range(SIZE):
                _load(values, members[subset, j], compressed[subset], start, count, given[j])
            for j in range(SIZE):
                for i in range(count):
                    value = whitening[subset, j, SIZE]
                    for k in range(SIZE):
                        value += whitening[subset, j, k] * given[k, i]
                    axes[j, i] = value
            _mend(given, size, count, axes, distance[subset, first:])
            for i in range(count):
                squares = np.float32(1e-30)  # From 0, either of the first two products could be the one that is fused.
                for j in range(SIZE):
                    squares += axes[j, i] * axes[j, i]
                # Never 0: it has a logarithm.
                distance[subset, start + i] *= np.sqrt(squares * np.float32(1 / size)) + np.float32(0.3)
            for grid in range(grids):
                step = cells_a_spread[subset, grid]
                for i in range(count):
                    mixed = np.uint32(0)
                    for j in range(SIZE):
                        coordinate = axes[j, i] * step + (shifts[subset, grid, j] - np.float32(0.5))
                        interval = np.float32(coordinate + _ROUNDER).view(np.uint32)
                        mixed = np.uint32(mixed + interval * multipliers[subset, grid, j])
                    cells[subset, grid, start + i] = np.bitwise_and(np.uint16(mixed >> np.uint32(16)), mask)
    return cells, distance


@inner_kernel
def _mend(given: Floats32, size: int, count: np.uint64, axes: Floats32, signs: Floats32) -> None:
    """Give a record that has a missing value the sign -1, and leave it unwhitened, with that value at the centre."""
    incomplete = False
    for i in range(count):
        signs[i] = np.float32(1) if axes[0, i] == axes[0, i] else np.float32(-1)
        incomplete |= axes[0, i] != axes[0, i]
    for j in range(SIZE if incomplete else 0):
        for i in range(count):
            value, plain = axes[j, i], given[j, i]
            axes[j, i] = value if value == value else plain if (plain == plain) & (j < size) else np.float32(0)
