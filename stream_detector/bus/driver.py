"""Runs the stages of one shard within a process, with no broker."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from stream_detector.core.records import Tick
from stream_detector.core.stage import Lane, Output, StageSpec, Task, Topic


class Driver:
    """Hands frames from stage to stage as they are, unencoded."""

    def __init__(self, specs: Iterable[StageSpec], groups: int) -> None:
        self.tasks = [
            (spec, spec.build(Task(group=group))) for spec in specs for group in range(groups if spec.grouped else 1)
        ]
        self._read = {topic for spec, _ in self.tasks for topic in spec.reads}
        self._lanes: dict[Lane, deque[object]] = defaultdict(deque)

    def send(self, frame: object, topic: Topic = Topic.RECORDS) -> Iterator[Output]:
        """Give a frame to the stage that reads the topic, and yield all that results and that no stage reads.

        A `Tick` stands for the runner's clock: that stage is made to tick.
        """
        if not isinstance(frame, Tick):
            self._lanes[Lane(topic)].append(frame)
            return self.receive(())
        return self.receive(
            each for spec, stage in self.tasks if topic in spec.reads for each in stage.tick(frame.time)
        )

    def receive(self, outputs: Iterable[Output]) -> Iterator[Output]:
        """Take the outputs of a driver of earlier stages, and yield all that results and that no stage reads."""
        yield from self._route(outputs)
        for _, stage in self.tasks:
            while lane := self._lanes[stage.awaits]:
                yield from self._route(stage.process(lane.popleft()))

    def _route(self, outputs: Iterable[Output]) -> Iterator[Output]:
        for output in outputs:
            if output.lane.topic in self._read:
                self._lanes[output.lane].append(output.payload)
            else:
                yield output
