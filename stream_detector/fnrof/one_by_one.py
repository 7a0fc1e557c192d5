"""One record at a time, in microseconds: the same kernels as for blocks, called from compiled code."""

import functools
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints
from stream_detector.core.kernels import borrowed, kernel
from stream_detector.fnrof.approximations import merge_one
from stream_detector.fnrof.baseline import Views, scale_values
from stream_detector.fnrof.blocks import BFloat16s, to_bfloat16
from stream_detector.fnrof.cells import GridLayout, locate
from stream_detector.fnrof.counts import Tables, Turnover
from stream_detector.fnrof.detector import Detector
from stream_detector.fnrof.grids import HashedGrids, Workspace, learn_cells, score_cells
from stream_detector.fnrof.holding import is_counted, next_mark
from stream_detector.fnrof.values import bounded
from stream_detector.fnrof.views import score_views


class OneByOne:
    """Scores single records on a detector's own arrays, until its next refit. Close it before using the detector.

    Passing those arrays to a kernel would take longer than scoring, so a compiled generator holds them instead.
    """

    def __init__(self, detector: Detector) -> None:
        state, counter = detector.preprocessor.state, detector.counter
        assert state.fit
        assert isinstance(counter.grids, HashedGrids)
        baseline, fit, window = state.fit.baseline, counter.grids.fit, state.window
        self.names, self._detector, self._grids = baseline.names, detector, counter.grids
        self._room = self._first_room = state.next_chance - window.seen
        self.width, inbox = len(self.names), np.empty(len(self.names))
        self._post = functools.partial(struct.Struct(f"{self.width}d").pack_into, inbox.data, 0)
        self._learns_last = bytearray(1)
        self._arrays = (  # The generator only borrows them.
            (inbox, np.frombuffer(self._learns_last, np.bool_)),
            (baseline.scales.centre, baseline.scales.gain, baseline.scales.limit),
            baseline.views,
            (self._grids.layout, fit.whitening, fit.lines, fit.recent),
            self._grids.tables,
            (window.values, counter.values, counter.counted, state.marks),
            state.last_exceedance,
            (np.empty((3, 1, 1), np.float32), np.empty(1, np.bool_), Workspace.empty(detector.settings.grids, 1)),
        )
        self._steps = _steps(*self._arrays, window.slot, self._grids.total)

    @staticmethod
    def suits(detector: Detector) -> bool:
        state = detector.preprocessor.state
        fitted = state.fit and state.fit.baseline.names == state.window.names
        return bool(fitted) and isinstance(detector.counter.grids, HashedGrids)

    def score(self, values: Sequence[float]) -> float:
        """Score a record, or give NaN if it has no value."""
        self._post(*values)
        return next(self._steps)

    def learn_last(self) -> int:
        """Learn the record that was scored last, which must have had a value. Give how many more there is room for."""
        self._learns_last[0] = True
        self._room -= 1
        return self._room

    def close(self) -> None:
        self.score([np.nan] * len(self.names))
        self._detector.preprocessor.state.window.seen += self._first_room - self._room
        self._grids.total = int(self._detector.counter.counted.sum())


@kernel
def _steps(
    orders: tuple[Floats, Bools],
    scales: tuple[Floats, Floats, Floats],
    views: Views,
    grids: tuple[GridLayout, Floats32, Floats, Floats32],
    tables: Tables,
    windows: tuple[Floats, BFloat16s, Bools, Ints],
    last_exceedance: Floats32,
    scratch: tuple[Floats32, Bools, Workspace],
    slot: int,
    total: int,
) -> Iterator[float]:
    inbox, learns_last = borrowed(orders)
    scales, views, tables, last_exceedance = borrowed((scales, views, tables, last_exceedance))
    layout, whitening, lines, recent = borrowed(grids)
    window_values, counter_values, counted, marks = borrowed(windows)
    details, added, work = borrowed(scratch)
    while True:
        # Made anew, so that the compiler sees that there is one record, and drops the loops over records.
        values = np.empty((len(window_values), 1))
        for attribute in range(len(values)):
            values[attribute, 0] = bounded(inbox[attribute])
        scaled, distance = scale_values(values, 0, 1, scales)
        exceedances, culprit = score_views(scaled, distance, views, details)
        exceedance = exceedances[0]
        mark = next_mark(exceedance, culprit[0], last_exceedance[0], marks[slot - 1])
        added[0] = is_counted(mark, distance[0], views.far)
        bits16, present = to_bfloat16(scaled)
        located = locate(bits16, layout, whitening)
        score_cells(located, tables, total, (lines, recent), Turnover(0, added[:0], added[:0]), work)
        yield merge_one(work.surprises[0], len(lines), exceedance, work.worst[0], added[0])[2] if present else np.nan
        if learns_last[0]:
            learns_last[0] = False
            turnover = Turnover(slot, added[:1], counted[slot : slot + 1])
            total = learn_cells(located, tables, total, recent, turnover, work.found)
            for attribute in range(len(values)):
                window_values[attribute, slot] = values[attribute, 0]
                counter_values[attribute, slot] = bits16[attribute, 0]
            counted[slot], marks[slot] = added[0], mark
            slot, last_exceedance[0] = (slot + 1) % len(marks), exceedance
