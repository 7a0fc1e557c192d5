"""The map stage: one group of attribute subsets counts each record in its grids, and scores it there."""

from collections.abc import Iterator

from msgspec import Struct

from consumers.frames import BatchPosition, ScoreFrame, SubsetFrame
from stream_detector.core.stage import Lane, Output, Stage, Task, Topic
from stream_detector.fnrof.blocks import Block
from stream_detector.fnrof.counter import Counter, CounterState
from stream_detector.fnrof.counts import Scores
from stream_detector.fnrof.subsets import Share
from stream_detector.settings.detector import DetectorSettings


class MapperState(Struct, frozen=True):
    expected: BatchPosition  # Of the next block.
    counter: CounterState


class Mapper(Stage):
    def __init__(self, task: Task, detector: DetectorSettings, groups: int) -> None:
        self._detector, self._share = detector, Share(task.group, groups)
        self._expected, self._counter = BatchPosition(0, 0), Counter(detector, self._share)

    @property
    def awaits(self) -> Lane:
        return Lane(Topic.SUBSETS, self._share.group)

    def process(self, frame: SubsetFrame) -> Iterator[Output]:
        scores = [self._score(frame.position.epoch, block) for block in frame.blocks]
        yield Output(Lane(Topic.SCORES, self._share.group), ScoreFrame(frame.position, scores))

    def snapshot(self) -> MapperState:
        return MapperState(self._expected, self._counter.snapshot())

    def restore(self, state: MapperState) -> None:
        self._expected = state.expected
        self._counter.restore(state.counter)

    def _score(self, epoch: int, block: Block) -> Scores | None:
        same_attributes = block.refit or block.values.shape[0] == len(self._counter.values)
        if (epoch, block.start) != self._expected or not same_attributes:
            # Records were lost on the way here, so the counts would be wrong: warm up anew.
            self._counter = Counter(self._detector, self._share)
        self._expected = BatchPosition(epoch, block.start + len(block))
        return self._counter.score_learn(block)
