"""Measures a worker: what every stage has in common, and what is particular to its own."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from stream_detector.bus.client import Partition
from stream_detector.bus.observer import Observer, Work
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Counters, Sample
from stream_detector.core.records import Reject
from stream_detector.core.stage import Stage, Task

_HUNG_SECONDS = 900  # As long as Kafka waits for a poll. Training takes minutes.
_GAUGE_SHARE = 0.005  # Of the worker's time, for reading the stage's state,
_GAUGE_SECONDS = (1.0, 15.0)  # but neither more nor less often than this.

_log = logging.getLogger(__name__)


class StageMetrics:
    """What is particular to one stage. Called on the working thread only."""

    changes_silently = True  # Whether work with no output can change a gauge.

    def __init__(self, counters: Counters) -> None:
        self.counters = counters

    def count(self, work: Work) -> None:
        """Take committed work. This is on the hot path."""

    def gauges(self, stages: Mapping[int, Stage]) -> Iterable[Sample]:
        """Read the state of each shard that the worker owns. Under a heavy load, it is ahead of the counted work."""
        return ()


class _LaneProgress(NamedTuple):
    position: int
    lag: int
    moved: float  # When it last advanced, or had nothing to do.


class WorkerMeter(Observer):
    """Measures a worker. Gauges come from the stage's state, so they survive a restart and leave with their shard."""

    def __init__(self, metrics_type: type[StageMetrics] = StageMetrics) -> None:
        self._counters = Counters()
        self._stage_metrics = metrics_type(self._counters)
        self._share: set[tuple[int, int]] = set()
        self._stages: dict[tuple[int, int], Stage] = {}
        self._lanes: dict[Partition, _LaneProgress] = {}
        self._gauges: list[Sample] = []
        self._heard, self._next_gauges = time.monotonic(), 0.0
        self._changed = self._failed = self.ready = False
        for counter in (catalogue.COMMITS, catalogue.REJECTS):
            self._counters.add(counter, 0)
        for outcome in ("restored", "lost"):
            self._counters.add(catalogue.RESTORES, 0, outcome)
        self._counters.observe(catalogue.LATENCY, [0] * len(catalogue.LATENCY.buckets), 0, 0)

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._heard < _HUNG_SECONDS

    def samples(self) -> Iterator[Sample]:
        """Yield every sample, on any thread. A stall is timed here, so that it shows even when the worker hangs."""
        yield from self._counters.samples()
        yield from self._gauges
        yield catalogue.TASKS.sample(len(self._share))
        for partition, (_, lag, moved) in self._lanes.items():
            yield catalogue.LAG.sample(lag, *partition)
            yield catalogue.STALL.sample(time.monotonic() - moved if lag else 0, *partition)

    def assigned(self, tasks: Sequence[Task]) -> None:
        self._share = {task[:2] for task in tasks}
        self._stages = {key: stage for key, stage in self._stages.items() if key in self._share}
        self._heard, self.ready, self._lanes = time.monotonic(), False, {}
        self._gauges, self._changed, self._next_gauges = [], True, 0

    def rejoining(self) -> None:
        self._heard, self.ready = time.monotonic(), False

    def restoring(self, task: Task) -> None:
        self._stages.pop(task[:2], None)
        self.ready = False

    def restored(self, task: Task, stage: Stage, seconds: float, loss: str | None) -> None:
        self._stages[task[:2]], self._changed = stage, True
        self._counters.add(catalogue.RESTORES, 1, "lost" if loss else "restored")
        self._counters.set(catalogue.RESTORE_TIME, seconds)

    def committed(self, work: Work) -> None:
        self._changed |= bool(work.outputs) or self._stage_metrics.changes_silently
        self._counters.add(catalogue.COMMITS, 1)
        self._counters.add(catalogue.REJECTS, sum(isinstance(output.payload, Reject) for output in work.outputs))
        if work.sent is not None:
            seconds = max(time.time() - work.sent / 1000, 0)
            self._counters.observe(
                catalogue.LATENCY, [seconds <= each for each in catalogue.LATENCY.buckets], 1, seconds
            )
        with self._guarded():
            self._stage_metrics.count(work)

    def polled(self, positions: Mapping[Partition, int], ends: Mapping[Partition, int]) -> None:
        self._heard = now = time.monotonic()
        lanes = {}
        for partition, position in positions.items():
            lag, before = max(ends[partition] - position, 0), self._lanes.get(partition)
            waited = before and before.lag and before.position == position
            lanes[partition] = _LaneProgress(position, lag, before.moved if before and waited else now)
        self._lanes = lanes
        if self._changed and now >= self._next_gauges:
            self._read_gauges(now)
        self.ready = self._share <= self._stages.keys()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Log a failure of the stage's metrics once, and go on: a record that upsets them must not stop detection."""
        try:
            yield
        except Exception:
            if not self._failed:
                _log.exception("Some metrics could not be taken; further failures are not logged")
            self._failed = True

    def _read_gauges(self, now: float) -> None:
        began, (least, most) = time.thread_time(), _GAUGE_SECONDS
        with self._guarded():
            self._gauges = list(
                self._stage_metrics.gauges({shard: stage for (shard, _), stage in self._stages.items()})
            )
        self._changed = False
        self._next_gauges = now + min(max((time.thread_time() - began) / _GAUGE_SHARE, least), most)
