"""The FNROF paper's own scoring: equal-width intervals, and each cell's count against its neighbours'."""

import itertools

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints, Ints32
from stream_detector.core.kernels import kernel
from stream_detector.fnrof.blocks import BFloat16s, Refit, from_bfloat16
from stream_detector.fnrof.counts import UNIT, Cells, Counts, Scores, Tables, Turnover, add, slide
from stream_detector.fnrof.subsets import Share, chained_subsets
from stream_detector.fnrof.tails import CALM
from stream_detector.settings.detector import DetectorSettings

INTERVALS = 10
_SIDE = INTERVALS + 5  # One more for the shift, and at each end one for values out of range and one always empty.


class PaperFit(Struct, frozen=True, tag="paper"):
    extent: Floats  # Each attribute's least and greatest value.
    bounds: Floats  # Each grid's least and greatest H.


class PaperGrids:
    """Dense grids over subsets of two or three attributes, each slid by a further fraction of a cell."""

    fit: PaperFit

    def __init__(self, settings: DetectorSettings, attributes: int, share: Share) -> None:
        self._subsets, self._grids = share.of(chained_subsets(attributes)), settings.grids
        self.tables = Tables.empty(len(self._subsets), settings.grids, _SIDE**3, settings.window)
        self._neighbours = np.zeros((len(self._subsets), 26), np.int64)
        for row, subset in enumerate(self._subsets):
            steps = neighbour_steps(len(subset.attributes), _SIDE)
            self._neighbours[row, : len(steps)] = steps

    def refit(self, window: BFloat16s, refit: Refit) -> None:
        scaled = _as_floats(window)
        extent = np.nan_to_num(np.stack([np.fmin.reduce(scaled, 1), np.fmax.reduce(scaled, 1)], 1, dtype=np.float64))
        self.restore(window, refit.counted, PaperFit(extent, np.zeros((len(self._subsets), self._grids, 2))))
        for subset, grid in np.ndindex(self.fit.bounds.shape[:2]):
            counts = self.tables.counts[subset, grid]
            ratios = [
                neighbour_ratio(counts, cell, self._neighbours[subset], 1) for cell in np.flatnonzero(counts).tolist()
            ]
            self.fit.bounds[subset, grid] = min(ratios), max(ratios)

    def restore(self, window: BFloat16s, counted: Bools, fit: PaperFit) -> None:
        self.fit = fit
        self.tables.counts.fill(0)
        add(self.tables, np.flatnonzero(counted), self._locate(window.compress(counted, axis=1)))

    def score_learn(self, values: BFloat16s, turnover: Turnover) -> Scores:
        total = _memberships(self.tables, self._locate(values), turnover, self._neighbours, self.fit.bounds)
        return Scores(len(self._subsets), total, np.full(len(total), CALM, np.float32))

    def _locate(self, values: BFloat16s) -> Cells:
        scaled = _as_floats(values)
        low, high = self.fit.extent.T[:, :, None]
        coordinate = (np.nan_to_num(scaled) - low) * INTERVALS / np.maximum(high - low, 1e-9)
        cells = np.zeros((len(self._subsets), self._grids, scaled.shape[1]), np.uint16)
        for grid in range(self._grids):
            interval = np.floor(coordinate + grid / self._grids + 2).clip(1, _SIDE - 2).astype(np.uint16)
            for row, subset in enumerate(self._subsets):
                for attribute in subset.attributes:
                    cells[row, grid] = cells[row, grid] * _SIDE + interval[attribute]
        return cells


@kernel
def _as_floats(values: BFloat16s) -> Floats32:
    scaled = np.empty(values.shape, np.float32)
    for attribute in range(values.shape[0]):
        for record in range(values.shape[1]):
            scaled[attribute, record] = from_bfloat16(values[attribute, record])
    return scaled


def neighbour_steps(dimensions: int, side: int) -> Ints:
    """Give the steps from a cell's number to each of its neighbours', diagonals included."""
    moves = np.array([move for move in itertools.product((-1, 0, 1), repeat=dimensions) if any(move)])
    steps: Ints = moves @ side ** np.arange(dimensions)
    return steps


@kernel
def neighbour_ratio(counts: Counts, cell: int, steps: Ints, smoothing: int) -> float:
    """Give the paper's H. Smoothing is added to every count, since an empty neighbour would divide by zero."""
    total = 0.0
    for step in steps:
        if step:
            ratio = (counts[cell] + smoothing) / (counts[cell + step] + smoothing)
            total += ratio * np.log(ratio)
    return total


@kernel
def membership(ratio: float, least: float, greatest: float) -> float:
    return 1.0 if ratio >= greatest else 0.0 if ratio <= least else (ratio - least) / (greatest - least)


@kernel
def _memberships(tables: Tables, cells: Cells, turnover: Turnover, steps: Ints, bounds: Floats) -> Ints32:
    (subsets, grids, records), (slot, added, evicted), counts = cells.shape, turnover, tables.counts
    total, found = np.zeros(records, np.int32), np.empty((grids, 1), np.uint32)
    for record in range(records):
        for subset in range(subsets):
            for grid in range(grids):
                ratio = neighbour_ratio(counts[subset, grid], cells[subset, grid, record], steps[subset], 1)
                total[record] += int(membership(ratio, bounds[subset, grid, 0], bounds[subset, grid, 1]) * UNIT / grids)
        if len(added):
            one = slice(record, record + 1)
            own_cells, own_turnover = cells[:, :, one].copy(), Turnover(slot + record, added[one], evicted[one])
            for subset in range(subsets):
                slide(tables, subset, own_cells, own_turnover, found)
    return total
