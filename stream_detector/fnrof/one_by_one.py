"""One record at a time, in microseconds: the same kernels as for blocks, called from compiled code."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints
from stream_detector.core.kernels import kernel
from stream_detector.fnrof.approximations import merged_score
from stream_detector.fnrof.baseline import Views, scale_values
from stream_detector.fnrof.blocks import BFloat16s, from_bfloat16, to_bfloat16
from stream_detector.fnrof.cells import GridLayout, locate
from stream_detector.fnrof.counts import UNIT, Tables, look_up, slide
from stream_detector.fnrof.detector import Detector
from stream_detector.fnrof.grids import HashedGrids, remember, score_cells
from stream_detector.fnrof.holding import hold
from stream_detector.fnrof.preprocessor import countable
from stream_detector.fnrof.values import transposed, with_values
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
        self._inbox = bytearray(8 * (len(self.names) + 1))  # Whether to learn the last record, then the next one.
        self._post = struct.Struct(f"{len(self.names) + 1}d").pack_into
        self._learn_last, self.width = False, len(self.names)
        self._steps = _steps(
            np.frombuffer(self._inbox),
            (baseline.scales.centre, baseline.scales.gain, baseline.scales.limit),
            baseline.views,
            (self._grids.layout, fit.whitening, fit.lines, fit.recent),
            self._grids.tables,
            (window.values, counter.values, window.counted, counter.counted, state.marks),
            state.last_exceedance,
            window.slot,
        )

    @staticmethod
    def suits(detector: Detector) -> bool:
        state = detector.preprocessor.state
        fitted = state.fit and state.fit.baseline.names == state.window.names
        return bool(fitted) and isinstance(detector.counter.grids, HashedGrids)

    def score(self, values: Sequence[float]) -> float:
        """Score a record, or give NaN if it has no value."""
        self._post(self._inbox, 0, self._learn_last, *values)
        self._learn_last = False
        return next(self._steps)

    def learn_last(self) -> int:
        """Learn the record that was scored last, which must have had a value. Give how many more there is room for."""
        self._learn_last = True
        self._room -= 1
        return self._room

    def close(self) -> None:
        self.score([np.nan] * len(self.names))
        self._detector.preprocessor.state.window.seen += self._first_room - self._room
        self._grids.total = int(self._detector.counter.counted.sum())


@kernel
def _steps(
    inbox: Floats,
    scales: tuple[Floats, Floats, Floats],
    views: Views,
    grids: tuple[GridLayout, Floats32, Floats, Floats32],
    tables: Tables,
    windows: tuple[Floats, BFloat16s, Bools, Bools, Ints],
    last_exceedance: Floats32,
    slot: int,
) -> Iterator[float]:
    layout, whitening, lines, recent = grids
    window_values, counter_values, window_counted, counter_counted, marks = windows
    record, total = inbox[1:].reshape(1, -1), np.zeros(1, np.int64)
    columns = np.arange(record.shape[1])
    cells, lengths = np.empty((*tables.cells.shape[:2], 1), np.uint16), np.empty((len(lines), 1), np.float32)
    for was_counted in counter_counted:
        total[0] += was_counted
    while True:
        # Made anew, so that the compiler sees that there is one record, and drops the loops over records.
        values = transposed(record, np.zeros(1, np.int64), columns)
        scaled = scale_values(values, *scales)
        exceedance, culprit, distance = score_views(scaled, views)
        mark = hold(exceedance, culprit, last_exceedance.copy(), marks[slot - 1])
        added = countable(mark, distance, views.far)
        bits16 = to_bfloat16(scaled)
        locate(from_bfloat16(bits16), layout, whitening, cells, 0, lengths)
        surprise, grid_exceedance, emptiness = score_cells(look_up(tables.counts, cells), lengths, total, lines)
        score, _ = merged_score(surprise[0] * (1 / (UNIT * len(lines))), exceedance[0], grid_exceedance[0], added[0])
        yield score if with_values(record)[0] else np.nan
        if inbox[0]:
            slide(tables.counts, tables.cells, slot, cells, added, counter_counted[slot : slot + 1])
            remember(recent, slot, emptiness, added)
            total[0] += np.int64(added[0]) - counter_counted[slot]
            for attribute in range(len(values)):
                window_values[attribute, slot] = values[attribute, 0]
                counter_values[attribute, slot] = bits16[attribute, 0]
            window_counted[slot], counter_counted[slot], marks[slot] = added[0], added[0], mark[0]
            slot, last_exceedance[0] = (slot + 1) % len(marks), exceedance[0]
