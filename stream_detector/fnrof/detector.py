"""The three steps in one object, for plain numbers."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Ints
from stream_detector.fnrof.approximations import Merged, Verdicts, approximate, merge
from stream_detector.fnrof.blocks import block_length, to_bfloat16
from stream_detector.fnrof.counter import Counter, CounterState
from stream_detector.fnrof.preprocessor import Preprocessor, PreprocessorState
from stream_detector.fnrof.subsets import Share
from stream_detector.fnrof.values import by_attribute, with_values
from stream_detector.settings.detector import DetectorSettings


class DetectorState(Struct, frozen=True):
    preprocessor: PreprocessorState
    counter: CounterState


class Detector:
    """Scores records as a pipeline does. Records are the rows of an array whose columns have the given names."""

    def __init__(self, settings: DetectorSettings, *, clustering: bool = True) -> None:
        self.settings = settings
        self.preprocessor, self.counter = Preprocessor(settings, clustering=clustering), Counter(settings, Share())

    def score_learn(self, names: tuple[str, ...], records: Floats) -> Verdicts:
        return self._verdicts(len(records), list(self.scored_blocks(names, records)))

    def scored_blocks(
        self, names: tuple[str, ...], records: Floats, *, floods: bool = False
    ) -> Iterator[tuple[Ints, Merged]]:
        """Score and learn a block at a time, yielding the rows that could be scored and their scores."""
        rows = np.flatnonzero(with_values(records))
        for block, view_scores in self.preprocessor.blocks(names, records, rows, floods=floods):
            here, rows = rows[: len(block)], rows[len(block) :]
            scores = self.counter.score_learn(block)
            if view_scores and scores:
                yield here, merge(self.settings.scoring, view_scores, [scores])

    def score(self, names: tuple[str, ...], records: Floats) -> Verdicts:
        """Judge records without learning them."""
        parts, rows = [], np.flatnonzero(with_values(records))
        if baseline := self.preprocessor.baseline:
            for here in np.array_split(rows, len(rows) // block_length(len(baseline.names)) + 1):
                scaled, distance = baseline.scales.with_distances(by_attribute(records, here, names, baseline.names))
                if scores := self.counter.score(to_bfloat16(scaled)[0]):
                    view_scores = self.preprocessor.score(scaled, distance)
                    parts.append((here, merge(self.settings.scoring, view_scores, [scores])))
        return self._verdicts(len(records), parts)

    def refit_if_due(self) -> None:
        if refit := self.preprocessor.refit_if_due():
            self.counter.refit(refit)

    def snapshot(self) -> DetectorState:
        return DetectorState(self.preprocessor.state, self.counter.snapshot())

    def restore(self, state: DetectorState) -> None:
        self.preprocessor.state = state.preprocessor
        self.counter.restore(state.counter)

    def _verdicts(self, count: int, parts: list[tuple[Ints, Merged]]) -> Verdicts:
        return approximate(Merged.assembled(count, parts), self.settings.scoring)
