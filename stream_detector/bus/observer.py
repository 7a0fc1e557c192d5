"""What a worker or a producer tells of its work. Subclass `Observer` to count it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stream_detector.bus.client import Partition
from stream_detector.core.stage import Output, Stage, Task


class Work(NamedTuple):
    """One task's share of a committed transaction."""

    task: Task
    stage: Stage | None  # As of the commit, or under a heavy load a little later. None for a producer.
    outputs: Sequence[Output]
    sent: int | None = None  # When the oldest input entered the pipeline, in milliseconds of Unix time.


class Observer:
    """Is told of each step of the work, on the working thread."""

    def assigned(self, tasks: Sequence[Task]) -> None:
        """The worker's share has changed. It is empty while the worker is outside its group."""

    def rejoining(self) -> None:
        """The worker is outside its group for now, and does no work."""

    def restoring(self, task: Task) -> None:
        """A task's stage is being rebuilt, and any earlier one is void."""

    def restored(self, task: Task, stage: Stage, seconds: float, loss: str | None) -> None:
        """A task has caught up with its last commit, or has begun a new warm-up because of `loss`."""

    def committed(self, work: Work) -> None:
        """A transaction is committed. Work that is replayed or aborted is never reported."""

    def polled(self, positions: Mapping[Partition, int], ends: Mapping[Partition, int]) -> None:
        """A poll is done, as one is every few seconds. The ends are as of each partition's last fetch."""
