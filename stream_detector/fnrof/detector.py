"""The three steps in one object, for plain numbers."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Ints
from stream_detector.fnrof.approximations import Verdicts, approximate
from stream_detector.fnrof.blocks import halved
from stream_detector.fnrof.counter import Counter, CounterState
from stream_detector.fnrof.counts import Scores
from stream_detector.fnrof.preprocessor import Screen, Screening, ScreenState
from stream_detector.fnrof.subsets import Share
from stream_detector.fnrof.values import by_attribute, with_values
from stream_detector.settings.detector import DetectorSettings


class DetectorState(Struct, frozen=True):
    screen: ScreenState
    counter: CounterState


class Detector:
    """Gives what a pipeline gives. Records are the rows of an array whose columns have the given names."""

    def __init__(self, settings: DetectorSettings, *, clustering: bool = True) -> None:
        self.settings = settings
        self.screen, self.counter = Screen(settings, clustering=clustering), Counter(settings, Share())

    def score_learn(self, names: tuple[str, ...], records: Floats) -> Verdicts:
        verdicts = Verdicts.unjudged(len(records))
        for places, screening, scores in self.scored_blocks(names, records):
            verdicts.put(places, approximate(self.settings, screening, [scores]))
        return verdicts

    def scored_blocks(self, names: tuple[str, ...], records: Floats) -> Iterator[tuple[Ints, Screening, Scores]]:
        """Score and learn a block at a time, yielding the rows that could be judged, and the word on them."""
        places = np.flatnonzero(with_values(records))
        for block, screening in self.screen.blocks(names, records, places):
            here, places = places[: len(block)], places[len(block) :]
            scores = self.counter.score_learn(block)
            if screening and scores:
                yield here, screening, scores

    def score(self, names: tuple[str, ...], records: Floats) -> Verdicts:
        """Judge records without learning them."""
        verdicts, places = Verdicts.unjudged(len(records)), np.flatnonzero(with_values(records))
        if baseline := self.screen.baseline:
            for here in np.array_split(places, len(places) // 4096 + 1):
                scaled = baseline.scales.apply(by_attribute(records, here, names, baseline.names))
                if scores := self.counter.score(halved(scaled)):
                    verdicts.put(here, approximate(self.settings, self.screen.screen(scaled, learn=False), [scores]))
        return verdicts

    def refit_if_due(self) -> None:
        if refit := self.screen.refit_if_due():
            self.counter.refit(refit)

    def snapshot(self) -> DetectorState:
        return DetectorState(self.screen.state, self.counter.snapshot())

    def restore(self, state: DetectorState) -> None:
        self.screen.state = state.screen
        self.counter.restore(state.counter)
