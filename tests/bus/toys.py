"""Small stages whose output shows any message that was lost, repeated or reordered."""

import json
import threading
from contextlib import contextmanager

from msgspec import Struct

from stream_detector.bus.agreement import prepare_pipeline
from stream_detector.bus.observer import Observer
from stream_detector.bus.worker import Worker
from stream_detector.core.errors import UserError
from stream_detector.core.stage import Alert, Lane, Messages, Output, Stage, StageSpec, Topic
from stream_detector.settings.cluster import TopicSettings, WorkerSettings
from stream_detector.settings.pipeline import PipelineSettings


class Number(Struct, tag=True):
    value: int
    padding: bytes = b""


class Factor(Struct, tag=True):
    value: int
    padding: bytes = b""


class Sum(Struct):
    total: int = 0
    factor: int = 1
    padding: bytes = b""


class Note(Alert, frozen=True):
    body: dict

    def message(self):
        return self.body


class Summer(Stage):
    """Reports the running total of the numbers, each times the latest factor."""

    awaits = None

    def __init__(self, task, lane=Topic.RECORDS):
        self.task, self.state, self.awaits = task, Sum(), Lane(lane)

    def process(self, frame):
        if isinstance(frame, Factor):
            self.state.factor = frame.value
            return [self._report("factor")]
        if isinstance(frame, Messages):
            if b"refuse" in frame.values:
                raise UserError("refused")
            return [self._add(json.loads(value)) for value in frame.values]  # Crashes half-way on anything else.
        self.state.padding = frame.padding
        return [self._add(frame.value)]

    def snapshot(self):
        return self.state

    def restore(self, state):
        self.state = state

    def _add(self, number):
        self.state.total += number * self.state.factor
        return self._report("total")

    def _report(self, name):
        body = {name: getattr(self.state, name), "shard": self.task.shard, "epoch": self.task.epoch}
        return Output(Lane(Topic.ALERTS), Note("", body))


class ScheduledSummer(Summer):
    """Publishes its total as a factor whenever they differ."""

    def due(self, now):
        return self.state.total not in (0, self.state.factor)

    def tick(self, now):
        self.state.factor = self.state.total
        return [Output(Lane(Topic.MODELS), Factor(self.state.total))]


class Ticker(Summer):
    """Reports its total on every tick, which changes no state."""

    def due(self, now):
        return True

    def tick(self, now):
        return [Output(Lane(Topic.LABELS), Note("", {"total": self.state.total}))]


class Kept(Struct, frozen=True):
    factor: int


class Keeper(Summer):
    """Keeps its factor through a new warm-up, and reports what it was offered."""

    kept = None

    def durable(self):
        if self.state.factor != (self.kept.factor if self.kept else 1):
            self.kept = Kept(self.state.factor)
        return self.kept

    def salvage(self, remains):
        durable, state, alerts, _ = remains
        self.state.factor = durable.factor if durable else 1
        offered = {"factor": durable and durable.factor, "total": state and state.total, "alerts": len(list(alerts))}
        return [Output(Lane(Topic.LABELS), Note("", offered))]


class Pairer(Summer):
    """Joins each number of the context with one of the scores."""

    def __init__(self, task):
        super().__init__(task, Topic.CONTEXT)

    def process(self, frame):
        self.awaits = Lane(Topic.SCORES if self.awaits.topic is Topic.CONTEXT else Topic.CONTEXT)
        return [self._add(frame.value)]


SUMMER = StageSpec("summer", (Topic.RECORDS,), Number, Sum, Summer, takes_messages=True)
WATCHER = StageSpec(
    "watcher", (Topic.RECORDS,), Number | Factor, Sum, Summer, takes_messages=True, watches=Topic.MODELS
)
TICKER = StageSpec("ticker", (Topic.RECORDS,), Number, Sum, Ticker, takes_messages=True, tick_changes_state=False)
KEEPER = StageSpec("keeper", (Topic.RECORDS,), Number | Factor, Sum, Keeper, takes_messages=True, durable_type=Kept)
INNER = StageSpec("inner", (Topic.FLOWS,), Number, Sum, lambda task: Summer(task, Topic.FLOWS))
PAIRER = StageSpec("pairer", (Topic.CONTEXT, Topic.SCORES), Number, Sum, Pairer)
SCHEDULED = StageSpec(
    "scheduled",
    (Topic.LABELLED,),
    Number | Factor,
    Sum,
    lambda task: ScheduledSummer(task, Topic.LABELLED),
    sharded=False,
    takes_messages=True,
)


class Recorder(Observer):
    def __init__(self):
        self.share, self.losses, self.outputs, self.lags = [], [], 0, {}

    def assigned(self, tasks):
        self.share = list(tasks)

    def restored(self, task, stage, seconds, loss):
        self.losses.append(loss)

    def committed(self, work):
        self.outputs += len(work.outputs)

    def polled(self, positions, ends):
        self.lags = {partition: ends[partition] - position for partition, position in positions.items()}


def prepare(cluster, shards=1, shared=(), specs=(SUMMER,), rewarm=False, whole=True, **topics):
    worker = WorkerSettings(rewarm=rewarm, session_timeout=1)
    return prepare_pipeline(
        cluster, PipelineSettings(shards, 1), shared, lambda: specs, TopicSettings(**topics), worker, whole=whole
    )


class Crash(BaseException):
    """Ends a worker with no last snapshot or commit."""


@contextmanager
def working(layout, spec=SUMMER, crash=False, **options):
    """Run a worker in a thread. At the end it is stopped, or made to crash."""
    worker, failures = Worker(layout, spec, observer=Recorder(), **options), []

    def run():
        try:
            worker.run()
        except Crash:
            pass
        except Exception as error:
            failures.append(error)

    def die(*_):
        raise Crash

    worker.thread = threading.Thread(target=run, daemon=True)
    worker.thread.start()
    try:
        yield worker
    finally:
        if crash:
            worker.observer.polled = die
        else:
            worker.stop()
        worker.thread.join(60)
    assert not worker.thread.is_alive()
    if failures:
        raise failures[0]
