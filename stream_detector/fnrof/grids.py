"""The default scoring: a record is as surprising as its cells are empty, and as it is far from the centre."""

import math

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints, Ints32
from stream_detector.core.kernels import inner_kernel, kernel
from stream_detector.fnrof.blocks import BFloat16s, Refit, block_length, from_bfloat16
from stream_detector.fnrof.cells import GridLayout, fit_whitening, locate, located
from stream_detector.fnrof.counts import UNIT, Counts, Scores, Tables, look_up, recount, running_totals, slide
from stream_detector.fnrof.schedule import STALE_GROWTH
from stream_detector.fnrof.subsets import Share, even_subsets
from stream_detector.fnrof.tails import CALM, exceedance_lines
from stream_detector.settings.detector import DetectorSettings

_RECENT = 2048
_LEAST_EXCESS = 2.0  # In nats.
# Times a view's probability: a cell with more of the window is never doubted, or never ruled out.
_DOUBTED_SLIVER, _EMPTY_SLIVER = 30, 3


class HashedFit(Struct, frozen=True, tag="hashed"):
    whitening: Floats32
    lines: Floats  # For each subset, from emptiness to exceedance.
    recent: Floats32  # A ring of each subset's latest emptinesses, to which the next lines are fitted.


class HashedGrids:
    """Unbounded grids of several cell widths, hashed into tables: a far value gets a cell of its own."""

    fit: HashedFit

    def __init__(self, settings: DetectorSettings, attributes: int, share: Share) -> None:
        self._subsets = share.of(even_subsets(attributes, settings.seed))
        self.layout = GridLayout.of(self._subsets, attributes, settings)
        self.tables = Tables.empty(len(self._subsets), settings.grids, self.layout.table_size, settings.window)
        self.total = 0
        self._recent = np.full((len(self._subsets), _RECENT), np.nan, np.float32)

    def refit(self, window: BFloat16s, refit: Refit) -> None:
        # Calibrated on what records found on arriving: in hindsight, a drifting feed's cells look far fuller.
        probability = refit.probability
        floors = -math.log(probability * _DOUBTED_SLIVER), -math.log(probability * _EMPTY_SLIVER)
        # While the window fills, an empty cell's emptiness grows. The cuts leave room for that until the next refit.
        filled = window.shape[1]
        growth = math.log(min(STALE_GROWTH, self.tables.cells.shape[2] / filled))
        lines = exceedance_lines(self._recent[:, :filled] + growth, probability, _LEAST_EXCESS, floors)
        # Among a few distinct values, an empty cell is only a rare combination, and there are too many of those.
        lines[refit.coarse[self.layout.members].any(axis=1)] = np.nan
        whitening = fit_whitening(self.layout, from_bfloat16(window.take(refit.core, axis=1)))
        self.restore(window, refit.counted, HashedFit(whitening, lines, self._recent))

    def restore(self, window: BFloat16s, counted: Bools, fit: HashedFit) -> None:
        self.fit, self._recent, self.total = fit, fit.recent, int(counted.sum())
        length, no_distances = block_length(len(window)), np.empty((0, 0), np.float32)
        for slot in range(0, len(counted), length):
            scaled = from_bfloat16(window[:, slot : slot + length].copy())
            locate(scaled, self.layout, fit.whitening, self.tables.cells, slot, no_distances)
        recount(*self.tables, counted)

    def score(self, scaled: Floats32) -> Scores:
        cells, distance = located(scaled, self.layout, self.fit.whitening)
        found, totals = look_up(self.tables.counts, cells), np.full(scaled.shape[1], self.total)
        return Scores(len(self._subsets), *score_cells(found, distance, totals, self.fit.lines)[:2])

    def score_learn(self, scaled: Floats32, slot: int, added: Bools, evicted: Bools) -> Scores:
        cells, distance = located(scaled, self.layout, self.fit.whitening)
        totals = running_totals(self.total, added, evicted)
        self.total = int(totals[-1])
        found = slide(*self.tables, slot, cells, added, evicted)
        surprise, exceedance, emptiness = score_cells(found, distance, totals, self.fit.lines)
        remember(self._recent, slot, emptiness, added)
        return Scores(len(self._subsets), surprise, exceedance)


@inner_kernel
def _log(value: np.float32) -> np.float32:
    """Approximate a logarithm to within 0.06, by reading a float's bits as an integer. This vectorises."""
    bits = np.float32(np.float32(value).view(np.int32))
    return bits * np.float32(math.log(2) / 2**23) - np.float32(127 * math.log(2))


@kernel
def score_cells(found: Counts, distance: Floats32, totals: Ints, lines: Floats) -> tuple[Ints32, Floats32, Floats32]:
    """Give each record's total surprise and greatest exceedance over the subsets, and its emptiness in each.

    A cell's emptiness is -log(its share of the window). A subset's surprise is the mean of that over its grids, plus
    log(distance). Its view is the emptiness in its finest grid, which abstains where a value is missing.
    """
    subsets, grids, records = found.shape
    total, worst = np.zeros(records, np.int32), np.full(records, CALM, np.float32)
    emptiness, surprise = np.empty((subsets, records), np.float32), np.empty(records, np.float32)
    grid_share = np.float32(1 / grids)
    for subset in range(subsets):
        gain, offset = np.float32(lines[subset, 0]), np.float32(lines[subset, 1])
        for record in range(records):
            window, length = np.float32(totals[record] + 1), distance[subset, record]
            surprise[record] = _log(window * abs(length))
            finest = _log(window) - _log(np.float32(found[subset, 0, record]) + np.float32(1))
            emptiness[subset, record] = finest = finest if length > 0 else np.float32(np.nan)
            worst[record] = finest * gain + offset if finest * gain + offset > worst[record] else worst[record]
        for grid in range(grids):
            for record in range(records):
                surprise[record] -= _log(np.float32(found[subset, grid, record]) + np.float32(1)) * grid_share
        for record in range(records):
            total[record] += np.int32(surprise[record] * np.float32(UNIT))
    return total, worst, emptiness


@kernel
def remember(recent: Floats32, slot: int, emptiness: Floats32, counted: Bools) -> None:
    for subset in range(len(recent)):
        for record in range(max(len(counted) - _RECENT, 0), len(counted)):
            recent[subset, (slot + record) % _RECENT] = emptiness[subset, record] if counted[record] else np.nan
