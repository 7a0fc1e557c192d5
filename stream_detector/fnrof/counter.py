"""The second step: one group of subsets keeps its grids over the sliding window, and scores each record."""

from typing import Any

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Bools
from stream_detector.fnrof.blocks import BFloat16s, Block, Packed, Refit
from stream_detector.fnrof.counts import NO_TURNOVER, Scores, Turnover
from stream_detector.fnrof.grids import HashedFit, HashedGrids
from stream_detector.fnrof.paper import PaperFit, PaperGrids
from stream_detector.fnrof.schedule import WARM_UP
from stream_detector.fnrof.subsets import Share
from stream_detector.settings.detector import DetectorSettings


class CounterState(Struct, frozen=True):
    values: BFloat16s
    counted: Bools
    fit: HashedFit | PaperFit | None


class Counter:
    """Counts and scores the preprocessor's blocks. Started in mid-stream, it has a warm-up of its own."""

    def __init__(self, settings: DetectorSettings, share: Share) -> None:
        self._settings, self._share = settings, share
        # A ring, with the slots of the preprocessor's.
        self.values: BFloat16s = np.zeros((0, settings.window), np.uint16)
        self.counted = np.zeros(settings.window, np.bool_)
        self.grids: HashedGrids | PaperGrids | None = None

    def score_learn(self, block: Block) -> Scores | None:
        if block.refit:
            self.refit(block.refit)
        first = block.start % self._settings.window
        slots, values, scores = slice(first, first + len(block)), block.values.unpacked(), None
        if self.grids:
            scores = self.grids.score_learn(values, Turnover(first, block.counted, self.counted[slots]))
        if len(values):
            self._make_room(len(values))
            self.values[:, slots], self.counted[slots] = values, block.counted
        self._fit_alone()
        return scores

    def score(self, values: BFloat16s) -> Scores | None:
        return self.grids.score_learn(values, NO_TURNOVER) if self.grids else None

    def refit(self, refit: Refit) -> None:
        attributes, filled = refit.values.shape
        grids, values = self._grids_for(attributes), refit.values.unpacked()
        self.values[:, :filled], self.counted[:filled] = values, refit.counted
        grids.refit(values, refit)

    def snapshot(self) -> CounterState:
        return CounterState(self.values, self.counted, self.grids.fit if self.grids else None)

    def restore(self, state: CounterState) -> None:
        fit: Any = state.fit  # Of whichever scoring the settings name.
        if fit:
            self._grids_for(len(state.values)).restore(state.values, state.counted, fit)
        self.values, self.counted = state.values, state.counted
        self._fit_alone()

    def _fit_alone(self) -> None:
        """Fit missing grids to what has come, with no subset as a view. In mid-stream, a refit may be far off."""
        if self.grids or np.count_nonzero(self.counted) < WARM_UP:
            return
        whole, coarse = Packed(self.values.shape, self.values, None), np.ones(len(self.values), np.bool_)
        self.refit(Refit(whole, self.counted, np.flatnonzero(self.counted), coarse, self._settings.false_alarm_rate))

    def _grids_for(self, attributes: int) -> HashedGrids | PaperGrids:
        self._make_room(attributes)
        scoring = PaperGrids if self._settings.scoring == "paper" else HashedGrids
        self.grids = self.grids or scoring(self._settings, attributes, self._share)
        return self.grids

    def _make_room(self, attributes: int) -> None:
        if attributes != len(self.values):
            self.values, self.grids = np.zeros((attributes, self._settings.window), np.uint16), None
