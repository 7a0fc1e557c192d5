"""Measures a worker: what every stage has in common, and a view of its own stage."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from stream_detector.bus.client import Partition
from stream_detector.bus.observer import Observer, Work
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Sample, Tally
from stream_detector.core.records import Reject
from stream_detector.core.stage import Stage, Task

_HUNG_SECONDS = 900  # As long as Kafka waits for a poll. Training takes minutes.
_LOOK_SHARE = 0.005  # Of the worker's time, for reading the stage's state,
_LOOK_SECONDS = (1.0, 15.0)  # but neither more nor less often than this.

_log = logging.getLogger(__name__)


class View:
    """What is particular to one stage. Called on the working thread only."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally

    def count(self, work: Work) -> None:
        """Take committed work. This is on the hot path."""

    def look(self, stages: Mapping[int, Stage]) -> Iterable[Sample]:
        """Read the committed state of each shard that the worker owns."""
        return ()


class _Standing(NamedTuple):
    position: int
    lag: int
    moved: float  # When it last advanced, or had nothing to do.


class WorkerMeter(Observer):
    """Gauges come from the stage's state, so they are right after a restart and leave with their shard."""

    def __init__(self, view_type: type[View] = View) -> None:
        self._tally = Tally()
        self._view = view_type(self._tally)
        self._share: set[tuple[int, int]] = set()
        self._stages: dict[tuple[int, int], Stage] = {}
        self._standings: dict[Partition, _Standing] = {}
        self._gauges: list[Sample] = []
        self._heard, self._next_look = time.monotonic(), 0.0
        self._changed = self._failed = self.ready = False
        for counter in (catalogue.COMMITS, catalogue.REJECTS):
            self._tally.add(counter, 0)
        for outcome in ("restored", "lost"):
            self._tally.add(catalogue.RESTORES, 0, outcome)
        self._tally.observe(catalogue.LATENCY, [0] * len(catalogue.LATENCY.buckets), 0, 0)

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._heard < _HUNG_SECONDS

    def samples(self) -> Iterator[Sample]:
        """For any thread. A stall is timed here, so that it shows even when the worker hangs."""
        yield from self._tally.samples()
        yield from self._gauges
        yield catalogue.TASKS.sample(len(self._share))
        for partition, (_, lag, moved) in self._standings.items():
            yield catalogue.LAG.sample(lag, *partition)
            yield catalogue.STALL.sample(time.monotonic() - moved if lag else 0, *partition)

    def assigned(self, tasks: Sequence[Task]) -> None:
        self._share = {task[:2] for task in tasks}
        self._stages = {key: stage for key, stage in self._stages.items() if key in self._share}
        self._heard, self.ready, self._standings = time.monotonic(), False, {}
        self._gauges, self._changed, self._next_look = [], True, 0

    def restoring(self, task: Task) -> None:
        self._stages.pop(task[:2], None)
        self.ready = False

    def restored(self, task: Task, stage: Stage, seconds: float, loss: str | None) -> None:
        self._stages[task[:2]], self._changed = stage, True
        self._tally.add(catalogue.RESTORES, 1, "lost" if loss else "restored")
        self._tally.set(catalogue.RESTORE_TIME, seconds)

    def committed(self, work: Work) -> None:
        self._changed = True
        self._tally.add(catalogue.COMMITS, 1)
        self._tally.add(catalogue.REJECTS, sum(isinstance(output.payload, Reject) for output in work.outputs))
        if work.sent is not None:
            seconds = max(time.time() - work.sent / 1000, 0)
            self._tally.observe(catalogue.LATENCY, [seconds <= each for each in catalogue.LATENCY.buckets], 1, seconds)
        with self._guarded():
            self._view.count(work)

    def polled(self, positions: Mapping[Partition, int], ends: Mapping[Partition, int]) -> None:
        self._heard = now = time.monotonic()
        standings = {}
        for partition, position in positions.items():
            lag, before = max(ends[partition] - position, 0), self._standings.get(partition)
            waited = before and before.lag and before.position == position
            standings[partition] = _Standing(position, lag, before.moved if before and waited else now)
        self._standings = standings
        if self._changed and now >= self._next_look:
            self._look(now)
        self.ready = self._share <= self._stages.keys()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Views read what records hold, and a record that upsets one must not stop detection."""
        try:
            yield
        except Exception:
            if not self._failed:
                _log.exception("Some metrics could not be taken; further failures are not logged")
            self._failed = True

    def _look(self, now: float) -> None:
        began, (least, most) = time.thread_time(), _LOOK_SECONDS
        with self._guarded():
            self._gauges = list(self._view.look({shard: stage for (shard, _), stage in self._stages.items()}))
        self._changed = False
        self._next_look = now + min(max((time.thread_time() - began) / _LOOK_SHARE, least), most)
