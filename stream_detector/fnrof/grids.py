"""The default scoring: a record is as surprising as its cells are empty, and as it is far from the centre."""

import math
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints32
from stream_detector.core.kernels import inner_kernel, kernel
from stream_detector.fnrof.blocks import BFloat16s, Refit, block_length
from stream_detector.fnrof.cells import fit_whitening, grid_layout, locate
from stream_detector.fnrof.counts import UNIT, Cells, Counts, Scores, Tables, Turnover, add, look_up, slide
from stream_detector.fnrof.schedule import STALE_GROWTH
from stream_detector.fnrof.subsets import Share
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


class Workspace(NamedTuple):
    """What `score_cells` fills in. The last axis is the record."""

    surprises: Ints32  # The total over the subsets.
    worst: Floats32  # The greatest exceedance.
    found: Counts
    scratch: Floats32

    @classmethod
    def empty(cls, grids: int, records: int) -> Self:
        results = np.empty(records, np.int32), np.empty(records, np.float32)
        return cls(*results, np.empty((grids, records), np.uint32), np.empty((3, records), np.float32))


class HashedGrids:
    """Unbounded grids of several cell widths, hashed into tables: a far value gets a cell of its own."""

    fit: HashedFit

    def __init__(self, settings: DetectorSettings, attributes: int, share: Share) -> None:
        self.layout = grid_layout(settings, attributes, share)
        subsets = len(self.layout.members)
        self.tables = Tables.empty(subsets, settings.grids, self.layout.table_size, settings.window)
        self.total = 0  # Of counted records.
        self._recent = np.full((subsets, _RECENT), np.nan, np.float32)

    def refit(self, window: BFloat16s, refit: Refit) -> None:
        whitening = fit_whitening(self.layout, window.take(refit.core, axis=1))
        self.restore(window, refit.counted, HashedFit(whitening, self._fit_lines(window.shape[1], refit), self._recent))

    def restore(self, window: BFloat16s, counted: Bools, fit: HashedFit) -> None:
        (slots,), length = counted.nonzero(), block_length(len(window))
        self.fit, self._recent, self.total = fit, fit.recent, len(slots)
        self.tables.counts.fill(0)
        for first in range(0, len(slots), length):
            some = slots[first : first + length]
            add(self.tables, some, locate(window.take(some, axis=1), self.layout, fit.whitening)[0])

    def score_learn(self, values: BFloat16s, turnover: Turnover) -> Scores:
        located, views = locate(values, self.layout, self.fit.whitening), (self.fit.lines, self._recent)
        work = Workspace.empty(self.tables.counts.shape[1], values.shape[1])
        self.total = score_cells(located, self.tables, self.total, views, turnover, work)
        return Scores(len(self._recent), work.surprises, work.worst)

    def _fit_lines(self, filled: int, refit: Refit) -> Floats:
        """Calibrate on what records found on arriving: in hindsight, a drifting feed's cells look far fuller."""
        lines = np.full((len(self._recent), 2), np.nan)
        # Among a few distinct values, an empty cell is only a rare combination, and there are too many of those.
        (judged,) = np.nonzero(~refit.coarse[self.layout.members].any(axis=1))
        if self.total and len(judged):
            # As more records are counted, an empty cell's emptiness grows. The cuts leave room for that.
            growth = math.log(min(STALE_GROWTH, self.tables.cells.shape[2] / self.total))
            floors = -math.log(refit.probability * _DOUBTED_SLIVER), -math.log(refit.probability * _EMPTY_SLIVER)
            recent = self._recent[judged, :filled] + growth
            lines[judged] = exceedance_lines(recent, refit.probability, _LEAST_EXCESS, floors)
        return lines


@inner_kernel
def _log(value: np.float32) -> np.float32:
    """Approximate a logarithm to within 0.06, by reading a float's bits as an integer. This vectorises."""
    bits = np.float32(np.float32(value).view(np.int32))
    return bits * np.float32(math.log(2) / 2**23) - np.float32(127 * math.log(2))


@inner_kernel
def _emptiness(window: np.float32, count: np.uint32, distance: np.float32) -> np.float32:
    return _log(window) - _log(np.float32(np.int32(count + 1))) if distance > 0 else np.float32(np.nan)


@inner_kernel
def learn_cells(
    located: tuple[Cells, Floats32], tables: Tables, total: int, recent: Floats32, turnover: Turnover, found: Counts
) -> int:
    """Learn one record that has been scored. Gives the new total count."""
    (cells, distance), (slot, added, evicted) = located, turnover
    for subset in range(len(cells)):
        slide(tables, subset, cells, turnover, found)
        emptiness = _emptiness(np.float32(total + 1), found[0, 0], distance[subset, 0])
        recent[subset, slot % _RECENT] = emptiness if added[0] else np.float32(np.nan)
    return total + int(added[0]) - int(evicted[0])


@kernel
def score_cells(
    located: tuple[Cells, Floats32],
    tables: Tables,
    total: int,
    views: tuple[Floats, Floats32],
    turnover: Turnover,
    work: Workspace,
) -> int:
    """Score records and learn them. Gives the new total count.

    A cell's emptiness is -log(its share of the window). A subset's surprise is the mean of that over its grids, plus
    log(distance). Its view is the emptiness in its finest grid, which abstains where a value is missing.
    """
    (cells, distance), (lines, recent), (slot, added, evicted) = located, views, turnover
    subsets, grids, records = cells.shape
    surprises, worst, found, scratch = work
    window, surprise, emptiness = scratch[0], scratch[1], scratch[2]
    for record in range(records):
        surprises[record], worst[record], window[record] = 0, CALM, total + 1
        if len(added):
            total += np.int64(added[record]) - evicted[record]
    for subset in range(subsets):
        if len(added):
            slide(tables, subset, cells, turnover, found)
        else:
            look_up(tables.counts, subset, cells, found)
        gain, offset = np.float32(lines[subset, 0]), np.float32(lines[subset, 1])
        for record in range(records):
            length, so_far = distance[subset, record], worst[record]
            surprise[record] = _log(window[record] * abs(length))
            emptiness[record] = finest = _emptiness(window[record], found[0, record], length)
            worst[record] = finest * gain + offset if finest * gain + offset > so_far else so_far
        for grid in range(grids):
            for record in range(records):
                surprise[record] -= _log(np.float32(np.int32(found[grid, record] + 1))) * np.float32(1 / grids)
        for record in range(records):
            surprises[record] += np.int32(surprise[record] * np.float32(UNIT))
        done = max(len(added) - _RECENT, 0)
        while done < len(added):  # Up to the ring's end, and then from its start.
            place, first = np.uint64((slot + done) % _RECENT), np.uint64(done)
            count = min(len(added) - done, _RECENT - (slot + done) % _RECENT)
            for i in range(np.uint64(count)):
                latest = emptiness[first + i]
                recent[subset, place + i] = latest if added[first + i] else np.float32(np.nan)
            done += count
    return total
