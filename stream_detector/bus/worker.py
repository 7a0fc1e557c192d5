"""Runs any stage on Kafka, exactly once: outputs, input offsets and snapshots share a transaction."""

import gc
import logging
import time
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field

import msgspec

from stream_detector.bus.client import HELD_SECONDS, Fetched, KafkaError, Partition, clear_hanging, explain, is_refusal
from stream_detector.bus.group import Member, join
from stream_detector.bus.inbox import Inbox
from stream_detector.bus.layout import Layout
from stream_detector.bus.observer import Observer, Work
from stream_detector.bus.quarantine import Quarantine
from stream_detector.bus.recovery import Lanes, LostStateError, copy_messages, read_checkpoint, recover, topics_checksum
from stream_detector.bus.task import StageCrashError, TaskRun
from stream_detector.bus.topics import require_topics
from stream_detector.bus.writer import Writer, open_writer
from stream_detector.core.errors import UserError
from stream_detector.core.memory import release_freed_memory
from stream_detector.core.overlap import started
from stream_detector.core.stage import Lane, StageSpec, Task, Topic

_TRANSACTION_SECONDS = 60  # Room for a large snapshot. A dead worker's is aborted sooner, by its successor.
_ROUND_SECONDS = 0.05  # Under a light load, input gathers for this long: a transaction costs more than its records.
_STEADY_BYTES, _SHORT_ROUND_SECONDS = 16 << 10, 0.03  # After a poll of so much, one pays for itself sooner.
_BUSY_BYTES = 512 << 10  # A poll that brings more is a heavy load,
_BUSY_SECONDS = 0.3  # under which one transaction takes the work of this long,
_LULL_SECONDS = 0.03  # unless the input pauses.
_CATCH_UP_SECONDS = 0.01
_IDLE_SECONDS = 1  # A poll returns as soon as there is anything, so this only sets how often an idle worker wakes.
_STALL_SECONDS = 5  # After a longer gap between polls, what has come meanwhile counts as a backlog.
_COLLECT_SECONDS = 5
_STUCK_SECONDS = 30  # Between two searches for hanging transactions.
_AHEAD_BYTES = 16 << 20  # A lane that is this far ahead of the awaited one is paused.

_log = logging.getLogger(__name__)


@dataclass
class Worker:
    layout: Layout
    spec: StageSpec
    name: str | None = None
    session_seconds: float = 6
    observer: Observer = field(default_factory=Observer)
    stopping: bool = False

    def stop(self) -> None:
        """Ask `run` to take its last snapshots and return. Safe in a signal handler."""
        self.stopping = True

    def run(self) -> None:
        """Work until stopped. After any trouble with Kafka, start again from what is committed."""
        quarantine = Quarantine()
        while not self.stopping:
            try:
                with join(self.layout, self.spec, self.name, self.session_seconds) as member, ExitStack() as writers:
                    _Session(self, member, writers, quarantine).run()
            except KafkaError as error:
                if is_refusal(error):
                    raise
                _log.warning("%s is reconnecting: %s", self.spec.name, explain(self.layout.cluster, error))
                self.observer.assigned([])
                time.sleep(0.5)
                require_topics(self.layout)
            finally:
                self.observer.assigned([])
                gc.unfreeze()


class _Session:
    """Runs a worker's tasks on one consumer. After an error, a new session starts from what is committed."""

    def __init__(self, worker: Worker, member: Member, writers: ExitStack, quarantine: Quarantine) -> None:
        self._worker, self._member, self._writers, self._quarantine = worker, member, writers, quarantine
        self._layout, self._spec, self._observer = worker.layout, worker.spec, worker.observer
        self._writer: Writer | None = None
        self._runs: dict[Task, TaskRun] = {}
        self._committing: Future[list[tuple[TaskRun, Work]]] | None = None
        self._busy = False  # Whether the last poll brought a heavy load.
        self._topic_ids: list[str] = []  # Of the inputs, which are the same topics for every task.
        self._restoring: dict[Task, tuple[float, str | None]] = {}
        self._unreleased = _BUSY_BYTES  # Bytes fetched since memory was last given back. A restore frees much too.
        self._frozen = False
        self._waiting: set[tuple[Partition, int]] = set()
        self._collected = self._next_look = time.monotonic()
        self._advanced = time.time()  # Unlike the monotonic clock, this runs while a laptop sleeps.

    def run(self) -> None:
        while not self._worker.stopping:
            round_ends = self._gather()
            if self._member.identity:
                self._settle()
                if self._unreleased and time.monotonic() > self._collected + _COLLECT_SECONDS:
                    self._collect()
                if self._spec.takes_messages and not self._interrupted:  # Later stages keep this one's pace.
                    time.sleep(max(0.0, round_ends - time.monotonic()))
            else:
                self._observer.rejoining()
        if self._member.identity:
            for run in self._runs.values():
                run.snapshot_soon()
            self._commit()
        self._await_commit()

    @property
    def _interrupted(self) -> bool:
        return any(run.interrupted for run in self._runs.values())

    def _gather(self) -> float:
        """Do the work of one transaction. Give the time until which input should gather for the next."""
        size = self._fetch(0 if self._interrupted else _IDLE_SECONDS)
        began = time.monotonic() if size else 0
        if 0 < size < _BUSY_BYTES and self._spec.takes_messages and self._member.is_fetching:
            size += self._fetch(_CATCH_UP_SECONDS)  # What came during the last round would wait through another.
        round_ends = began + (_ROUND_SECONDS if size < _STEADY_BYTES else _SHORT_ROUND_SECONDS) if size else 0
        if not (size or self._interrupted) and self._unreleased > _BUSY_BYTES:  # A burst is over.
            self._collect()
            self._unreleased = 0
            release_freed_memory()
        while self._member.identity:
            self._advance()
            if not began or self._interrupted or time.monotonic() > began + _BUSY_SECONDS:
                break
            # With no output yet, as when a batch waits for its scores, a commit would only be in the way.
            if size < _BUSY_BYTES and (not size or any(run.has_output for run in self._runs.values())):
                break
            size = self._fetch(_LULL_SECONDS if size >= _BUSY_BYTES else _ROUND_SECONDS)
        return round_ends

    def _collect(self) -> None:
        """Free the client's cycles, which hold whole messages and are too few for Python's count to notice."""
        self._collected = time.monotonic()
        gc.collect()
        if not self._frozen and self._unreleased > 2 * _BUSY_BYTES:
            self._frozen = True
            gc.freeze()  # The kernels are loaded by now, and going through their objects takes a tenth of a second.

    def _fetch(self, wait: float) -> int:
        """Poll once, and give the number of bytes that came."""
        if self._committing and (self._committing.done() or self._member.must_rejoin):
            self._await_commit()  # After a rebalance, the broker would refuse it.
        fetched = self._member.poll(wait)
        if (share := self._member.new_share()) is not None:
            self._adopt(share)
            return 0
        self._check_topics()
        size = sum(self._deliver(fetched, inbox) for run in self._runs.values() for inbox in run.inboxes.values())
        self._unreleased += size
        self._busy = size >= _BUSY_BYTES
        if self._busy:
            self._member.fetch_ahead()
        return size

    def _adopt(self, share: list[Task]) -> None:
        self._await_commit()
        self._check_shards()
        self._take_over(share)
        earlier, self._runs = self._runs, {}
        for task in share:
            run = earlier.pop(task, None)
            committed = read_checkpoint(self._member.committed(self._layout.inputs(self._spec, task)))
            if run and run.checkpoint == committed:
                self._runs[task] = run  # Nobody else has moved it on.
            else:
                self._restore(task)
        self._seek()
        self._observer.assigned(share)

    def _check_shards(self) -> None:
        name = self._layout.name(Topic.RECORDS)
        if Topic.RECORDS in self._spec.reads and (found := self._member.partition_count(name)) > self._layout.shards:
            raise UserError(f"{name} has grown from {self._layout.shards} partitions to {found}; restart with --rewarm")

    def _check_topics(self) -> None:
        """Raise if an input topic has been deleted. The new one's offsets would pass for the old one's."""
        for task in list(self._runs)[:1]:
            if self._member.topic_ids(self._layout.inputs(self._spec, task)) != self._topic_ids:
                raise KafkaError("an input topic has been deleted")

    def _take_over(self, share: list[Task]) -> None:
        """Write under the first task's id, having taken every other's.

        Each earlier owner wrote under one of these ids, so what a dead one left open is aborted now, not at its
        time-out, and a stalled one is fenced.
        """
        self._writers.close()
        self._writer = None
        names = [self._layout.name(f"{self._spec.name}.{task.shard}.{task.group}") for task in share]
        for name in reversed(names):
            self._writers.close()
            self._writer = self._writers.enter_context(open_writer(self._layout.cluster, name, _TRANSACTION_SECONDS))
        clear_hanging(self._layout.cluster, lambda hanging: hanging.owner in names)

    def _restore(self, task: Task, loss: str | None = None) -> None:
        self._await_commit()
        began, inputs = time.monotonic(), self._layout.inputs(self._spec, task)
        committed = self._member.committed(inputs)
        held = self._held(task)
        self._topic_ids = self._member.topic_ids(inputs)
        start = recover(self._layout, self._spec, task, Lanes(committed, held, self._topic_ids), loss)
        ends = {lane: kept.stop for lane, kept in held.items()}
        self._runs[task] = TaskRun(self._layout, self._spec, start, ends, self._quarantine)
        self._restoring[task] = began, start.loss
        self._observer.restoring(task)

    def _held(self, task: Task) -> dict[Lane, range]:
        return self._member.held(self._layout.inputs(self._spec, task) | self._layout.watched(self._spec))

    def _seek(self) -> None:
        inboxes = [inbox for run in self._runs.values() for inbox in run.inboxes.values()]
        for inbox in sorted(inboxes, key=lambda inbox: -inbox.fetched):  # On a shared lane, the earliest wins.
            self._member.seek(inbox.partition, inbox.fetched)

    def _deliver(self, fetched: dict[Partition, list[Fetched]], inbox: Inbox) -> int:
        messages, held = fetched.get(inbox.partition, []), inbox.size
        # While rebalancing, the consumer has no positions to give.
        position = self._member.position(inbox.partition) if self._member.identity else 0
        inbox.add(messages, max(position, messages[-1].offset + 1 if messages else 0))
        inbox.end = self._member.end(inbox.partition)
        return inbox.size - held

    def _advance(self) -> None:
        before, self._advanced = self._advanced, time.time()
        for task, run in list(self._runs.items()):
            if self._advanced > before + _STALL_SECONDS:
                run.ends = {lane: kept.stop for lane, kept in self._held(task).items()}
            try:
                run.advance()
            except (LostStateError, StageCrashError) as error:
                self._restore(task, str(error) if isinstance(error, LostStateError) else None)
                self._seek()
        self._member.pause_only(
            {
                inbox.partition
                for run in self._runs.values()
                for lane, inbox in run.inboxes.items()
                if inbox.size > _AHEAD_BYTES
                and (run.interrupted or run.awaits_schemas or lane != run.stage.awaits)
                and lane.topic != self._spec.watches
            }
        )

    def _settle(self) -> None:
        self._commit()
        self._report()
        self._free_lanes()
        if self._spec.once and all(run.caught_up and not run.due for run in self._runs.values()):
            self._worker.stop()

    def _free_lanes(self) -> None:
        """Look for hanging transactions if a lane has been held up at one offset since the last look."""
        if time.monotonic() > self._next_look:
            inboxes = [inbox for run in self._runs.values() for inbox in run.inboxes.values()]
            waiting = {(box.partition, box.fetched) for box in inboxes if box.fetched < box.end and not box.ready}
            stuck, self._waiting = waiting & self._waiting, waiting
            self._next_look = time.monotonic() + (_STUCK_SECONDS if stuck else HELD_SECONDS)
            if stuck:
                clear_hanging(self._layout.cluster)

    def _commit(self) -> None:
        """Write all that is new as one transaction. Under a heavy load, the next one's work goes on meanwhile."""
        self._await_commit()
        runs = [run for run in self._runs.values() if run.has_news]
        if not (runs and (writer := self._writer)):
            return
        topics = topics_checksum(self._topic_ids)
        checkpoints, messages = [run.next_checkpoint(writer, topics) for run in runs], []
        for run, checkpoint in zip(runs, checkpoints, strict=True):
            messages += run.take_messages()
            if checkpoint != run.checkpoint:
                messages += copy_messages(self._layout, self._spec, run.task, checkpoint, self._topic_ids)
        offsets = {
            run.inboxes[lane].partition: (offset, msgspec.json.encode(checkpoint.progress).decode())
            for run, checkpoint in zip(runs, checkpoints, strict=True)
            for lane, offset in checkpoint.offsets.items()
        }
        taken = [(run, run.take_work(checkpoint)) for run, checkpoint in zip(runs, checkpoints, strict=True)]
        identity, inputs = self._member.identity, self._layout.inputs(self._spec, runs[0].task).values()
        topic_ids = {partition.topic: each for partition, each in zip(inputs, self._topic_ids, strict=True)}

        def write() -> list[tuple[TaskRun, Work]]:
            with writer.checking_topics(topic_ids):
                writer.send(messages)
                writer.send_offsets(offsets, identity)
            writer.commit()
            return taken

        if self._busy:
            self._committing = started(write)
        else:
            self._tell(write())

    def _await_commit(self) -> None:
        """Wait for the transaction that is being written, if any, and tell of its work."""
        committing, self._committing = self._committing, None
        if committing:
            self._tell(committing.result())

    def _tell(self, committed: list[tuple[TaskRun, Work]]) -> None:
        for run, work in committed:
            run.committed(work)
            self._observer.committed(work)

    def _report(self) -> None:
        for task, run in self._runs.items():
            if task in self._restoring and not run.replaying:
                began, loss = self._restoring.pop(task)
                self._observer.restored(run.task, run.stage, time.monotonic() - began, loss)
        positions = {inbox.partition: inbox.position for run in self._runs.values() for inbox in run.inboxes.values()}
        self._observer.polled(positions, {partition: self._member.end(partition) for partition in positions})
