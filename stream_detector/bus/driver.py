"""Runs the stages of one shard within a process, with no broker."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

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
        """Give a frame to the stage that reads the topic, and yield all that results and that no stage reads."""
        self._lanes[Lane(topic)].append(frame)
        for _, stage in self.tasks:  # Data flows one way, so one pass in order drains every lane.
            while lane := self._lanes[stage.awaits]:
                for output in stage.process(lane.popleft()):
                    if output.lane.topic in self._read:
                        self._lanes[output.lane].append(output.payload)
                    else:
                        yield output
