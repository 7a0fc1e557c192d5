"""One task at work: feeds its stage, replays without output, and says what its next transaction must hold."""

import contextlib
import logging
import math
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec.structs import replace
from polars.exceptions import PanicException

from stream_detector.bus.client import Fetched, Partition
from stream_detector.bus.durable import durable_messages
from stream_detector.bus.inbox import Delivery, Inbox
from stream_detector.bus.layout import Layout
from stream_detector.bus.observer import Work
from stream_detector.bus.patches import UNREADABLE
from stream_detector.bus.quarantine import Quarantine
from stream_detector.bus.recovery import Checkpoint, LostStateError, Snapshot, Start, snapshot_slot
from stream_detector.bus.store import to_store
from stream_detector.bus.wire import Message, count_parts, sent_time, to_messages
from stream_detector.bus.writer import Writer
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Reject, StageNote
from stream_detector.core.schemas import Schema
from stream_detector.core.stage import Lane, Messages, Output, Stage, StageSpec, Topic

REPLAY_SECONDS = 1.0  # A snapshot is due when a replay would take this long.
# A slow one may wait for a replay of up to so long, if it then takes only this share of the time,
_LONG_REPLAY_SECONDS, _SMALL_SHARE = 3.0, 0.02
_GREATEST_SHARE = 0.5  # and longer if it would take more than this share,
_SNAPSHOT_AGE = 600  # but never so long that retention can take what a replay needs.
_PART_SECONDS = 0.003  # To write a part of a snapshot, until one has been timed.
_TRANSACTION_BYTES = 64 << 20  # Past this much output, the rest of the input waits for the next.
_REJECT_LOG_SECONDS = 60
_MOST_NOTES = 100  # That a task logs.
_TICK_RETRY_SECONDS = 60  # After scheduled work has crashed.
_MOST_CRASHES = 3  # In a row, on messages that a new stage can take. Then the state is to blame.
_FETCH_SECONDS = (3e-6, 3e-9)  # To fetch a message, and a byte.

_log = logging.getLogger(__name__)


class StageCrashError(Exception):
    """The stage failed in a way that it did not foresee. Its state is in doubt."""


class _Watermark(NamedTuple):
    """A tick that waits for the input which had reached Kafka by its time."""

    time: datetime
    ends: Mapping[Lane, int]


class _Places(Sequence[str]):
    """Names each message's place only when asked, as it is for a reject."""

    def __init__(self, partition: Partition, messages: list[Fetched]) -> None:
        self._partition, self._messages = partition, messages

    def __len__(self) -> int:
        return len(self._messages)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Places(self._partition, self._messages[index])
        return f"{self._partition}@{self._messages[index].offset}"


class TaskRun:
    def __init__(
        self, layout: Layout, spec: StageSpec, start: Start, ends: Mapping[Lane, int], quarantine: Quarantine
    ) -> None:
        self.task, self.stage, self.checkpoint = start.task, start.stage, start.checkpoint
        open_lanes = self.checkpoint.offsets if spec.takes_messages else {}
        self.inboxes = {
            lane: Inbox(
                layout.partition(lane, self.task.shard),
                offset,
                takes_messages=lane in open_lanes,
                joins=bool(spec.join),
            )
            for lane, offset in start.offsets.items()
        }
        self.ends = ends  # Of its backlog.
        self._layout, self._spec, self._quarantine = layout, spec, quarantine
        self._consumed = start.messages
        self._outputs: list[Output] = []
        self._outgoing: list[Message] = []
        self._outgoing_bytes = 0
        self._sent: int | None = None
        self._must_snapshot = self._fresh = start.fresh
        self.interrupted = False  # Whether `advance` stopped for a commit, with messages left.
        self.awaits_schemas = False
        self._schemas: Mapping[int, Schema] = {}
        self._replay_seconds = self._quiet_until = self._no_tick_until = 0.0
        self._snapshot_seconds = self.checkpoint.progress.parts * _PART_SECONDS
        self._durable: object = object()  # As last encoded. Nothing is yet.
        self._decoded: dict[int, Any] = {}  # The frames of the delivery at hand, which may be halved, by offset.
        self._noted: set[str] = set()
        self._reconfigured = False
        self._watermark: _Watermark | None = None
        self._snapshot_time = time.monotonic()
        if start.loss:
            cause = f"a new warm-up begins (epoch {self.task.epoch}): {start.loss}"
            self._emit([_rejected(Reject(str(self), cause, b""))], None)
        self._emit(list(start.outputs), None)

    def __str__(self) -> str:
        group = f", group {self.task.group}" if self._spec.grouped else ""
        return f"{self._spec.name} of shard {self.task.shard}{group}"

    @property
    def replaying(self) -> bool:
        return self._consumed < self.checkpoint.progress.messages

    @property
    def caught_up(self) -> bool:
        """Whether it has consumed its backlog: all that was there when it began, or after its last stall."""
        return not self.replaying and self._has_passed(self.ends)

    @property
    def due(self) -> bool:
        """Whether a stage that works to a schedule wants a tick."""
        return self.caught_up and time.monotonic() > self._no_tick_until and self.stage.due(datetime.now(UTC))

    @property
    def has_news(self) -> bool:
        moved = self._offsets() != self.checkpoint.offsets
        return not self.replaying and (moved or self._wants_snapshot or bool(self._outputs))

    @property
    def has_output(self) -> bool:
        return bool(self._outputs)

    def advance(self) -> None:
        """Process all that can be."""
        self.interrupted = False
        self._reconfigure()
        while not self.interrupted and (delivery := self._take(lane := self._next_lane())):
            self._consume(lane, delivery)
            self._reconfigure()
            self.interrupted |= self._outgoing_bytes > _TRANSACTION_BYTES
        if not self._watermark and self.due:
            self._watermark = _Watermark(datetime.now(UTC), {lane: inbox.end for lane, inbox in self.inboxes.items()})
        if self._watermark and self._has_passed(self._watermark.ends):
            now, self._watermark = self._watermark.time, None
            self._tick(now)

    def snapshot_soon(self) -> None:
        self._must_snapshot |= self._replay_seconds > 0

    def take_messages(self) -> list[Message]:
        outgoing, self._outgoing, self._outgoing_bytes = self._outgoing, [], 0
        return outgoing

    def next_checkpoint(self, writer: Writer, topics: int) -> Checkpoint:
        """Give the checkpoint that the open transaction will reach, and add a snapshot to it if one is due."""
        progress = replace(
            self.checkpoint.progress, messages=self._consumed, topics=topics, durable=self._store_durable()
        )
        if self._wants_snapshot:
            began = time.monotonic()
            positions = [(lane, inbox.position) for lane, inbox in self.inboxes.items()]
            pieces = codec.encode_in_pieces(Snapshot(positions, self._consumed, self.stage.snapshot()))
            offsets = writer.send(to_store(*snapshot_slot(self._layout, self._spec, self.task), pieces, progress.parts))
            parts = count_parts(pieces)
            progress = replace(progress, snapshot=(offsets[0], offsets[-1] + 1), parts=parts)
            self._snapshot_time = time.monotonic()
            self._snapshot_seconds = self._snapshot_time - began
            self._must_snapshot, self._replay_seconds = False, 0.0
        return Checkpoint(self._offsets(), progress)

    def take_work(self, checkpoint: Checkpoint) -> Work:
        """Go on from a checkpoint that is about to be committed. If that fails, this run must be dropped."""
        work = Work(self.task, self.stage, self._outputs, self._sent)
        self.checkpoint, self._outputs, self._sent = checkpoint, [], None
        return work

    def committed(self, work: Work) -> None:
        rejects = [output.payload for output in work.outputs if isinstance(output.payload, Reject)]
        if rejects and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _REJECT_LOG_SECONDS
            first, topic = rejects[0], self._layout.name(Topic.REJECTED)
            _log.warning("%s: %s (this and any more are on %s)", first.place, first.cause[:300], topic)
        for note in (output.payload for output in work.outputs if isinstance(output.payload, StageNote)):
            if note.subject not in self._noted and len(self._noted) < _MOST_NOTES:
                self._noted.add(note.subject)
                _log.warning("%s: %s", self, note.text[:300])
        for lane, inbox in self.inboxes.items():
            self._quarantine.forget_before(inbox.partition, self.checkpoint.offsets.get(lane, inbox.position))

    def _store_durable(self) -> int:
        """Add the stage's durable value to the outgoing messages if it has changed, and give its checksum."""
        checksum, value = self.checkpoint.progress.durable, self.stage.durable()
        if value is self._durable:
            return checksum
        self._durable, data = value, b"" if value is None else codec.encode(value)
        # After lost state, the checkpoint no longer says what is stored.
        if zlib.crc32(data) != checksum or (self._fresh and self._spec.durable_type and self.task.epoch):
            self._outgoing += durable_messages(self._layout, self._spec.name, self.task, data)
        return zlib.crc32(data)

    @property
    def _wants_snapshot(self) -> bool:
        old = self._replay_seconds > 0 and time.monotonic() - self._snapshot_time > _SNAPSHOT_AGE
        thrifty = min(self._snapshot_seconds / _SMALL_SHARE, _LONG_REPLAY_SECONDS)
        slow = self._replay_seconds > max(REPLAY_SECONDS, thrifty, self._snapshot_seconds / _GREATEST_SHARE)
        return self._must_snapshot or old or slow

    def _reconfigure(self) -> None:
        if not (self._reconfigured or self.replaying):
            self._reconfigured = True
            if self.stage.reconfigure():
                _log.info("The %s goes on with its new settings", self)
                self._must_snapshot = True  # So that no replay crosses the change.

    def _has_passed(self, ends: Mapping[Lane, int]) -> bool:
        return all(inbox.has_passed(ends[lane]) for lane, inbox in self.inboxes.items())

    def _offsets(self) -> dict[Lane, int]:
        return {lane: max(self.inboxes[lane].position, offset) for lane, offset in self.checkpoint.offsets.items()}

    def _next_lane(self) -> Lane:
        if self._spec.watches and not self.replaying:
            watched = Lane(self._spec.watches)
            if self.inboxes[watched].ready or self.inboxes[watched].fetched < self.ends[watched]:
                return watched
        return self.stage.awaits

    def _take(self, lane: Lane) -> Delivery | None:
        inbox = self.inboxes[lane]
        before = self._quarantine.next_cut(inbox.partition, inbox.position)
        if self.replaying:
            if inbox.position >= self.checkpoint.offsets[lane]:
                raise LostStateError(f"messages that its replay needs are gone from {inbox.partition}")
            before = min(before, self.checkpoint.offsets[lane])
        return inbox.take(before, self._has_schemas)

    def _has_schemas(self, delivery: Delivery) -> bool:
        """Have the schemas at hand that a delivery names, since a stage does no I/O. False means to wait for them."""
        if self._spec.schemas and delivery.frame is None:
            found = self._spec.schemas(each for message in delivery.messages for each in (message.value, message.key))
            self.awaits_schemas, self._schemas = found is None, found or {}
        return not self.awaits_schemas

    def _consume(self, lane: Lane, delivery: Delivery) -> None:
        partition, first, began = self.inboxes[lane].partition, delivery.messages[0], time.thread_time()
        try:
            if not self.replaying and (cause := self._quarantine.cause(partition, first.offset)):
                outputs = [_reject(partition, first, cause)]
                self._must_snapshot = self.interrupted = True  # So that no replay, and no later crash, meets it again.
            else:
                outputs = list(self._process(self.stage, partition, delivery))
                self._quarantine.end_run(partition, first.offset - 1)
            if not self.replaying:
                outputs += [_reject(partition, stray, "not a frame") for stray in delivery.strays]
                self._emit(outputs, sent_time(first))
        except (MemoryError, OSError):
            raise  # No fault of the message.
        except (Exception, PanicException) as error:
            _log.exception("%s crashed at %s@%d", self, partition, first.offset)
            raise self._blame(partition, delivery, error) from error
        finally:
            self._decoded.clear()
        if lane.topic == self._spec.watches:
            self._must_snapshot = True  # So that no replay crosses it.
        else:
            self._consumed += len(delivery.messages)
        fetching = len(delivery.messages) * _FETCH_SECONDS[0] + delivery.size * _FETCH_SECONDS[1]
        self._replay_seconds += time.thread_time() - began + fetching

    def _blame(self, partition: Partition, delivery: Delivery, error: BaseException) -> Exception:
        if self.replaying:
            return LostStateError(f"its replay crashes: {error!r}")
        self._quarantine.suspect(partition, delivery, f"it crashes the {self._spec.name}: {error!r}")
        if self._quarantine.in_a_row(partition) >= _MOST_CRASHES:
            with contextlib.suppress(Exception, PanicException):
                list(self._process(self._spec.build(self.task), partition, delivery))
                self._quarantine.end_run(partition, delivery.messages[0].offset)
                return LostStateError(f"its state makes one message after another crash it: {error!r}")
        return StageCrashError()

    def _tick(self, now: datetime) -> None:
        """Run the stage's scheduled work. A crash is only reported: a restored stage would crash again."""
        self._must_snapshot |= self._spec.tick_changes_state
        try:
            self._emit(list(self.stage.tick(now)), None)
        except (Exception, PanicException) as error:
            _log.exception("%s crashed in its scheduled work", self)
            self._no_tick_until = time.monotonic() + _TICK_RETRY_SECONDS
            self._emit([_rejected(Reject(str(self), f"its scheduled work crashed: {error!r}", b""))], None)

    def _process(self, stage: Stage, partition: Partition, delivery: Delivery) -> Iterator[Output]:
        messages = delivery.messages
        try:
            if (value := self._read(partition, delivery)) is not None:
                yield from list(stage.process(value))
                return
        except UserError as error:
            if delivery.frame is not None or len(messages) == 1:
                yield _reject(partition, messages[0], str(error))
                return
        # A run that cannot be taken whole is halved: which messages are refused must not depend on how they came.
        half = len(messages) // 2
        yield from self._process(stage, partition, Delivery(messages[:half], None))
        yield from self._process(stage, partition, Delivery(messages[half:], None))

    def _read(self, partition: Partition, delivery: Delivery) -> Any:
        """Decode a delivery into one value for the stage. Give None for frames that cannot be joined."""
        messages = delivery.messages
        if delivery.frame is not None:
            return self._decode(messages[0], delivery.frame)
        if self._spec.join and (messages[0].value or b"").startswith(codec.MAGIC):
            frames = [self._decode(message, message.value or b"") for message in messages]
            return self._spec.join(frames) if len(frames) > 1 else frames[0]
        return _foreign(partition, messages, self._schemas)

    def _decode(self, first: Fetched, frame: bytes) -> Any:
        if cause := dict(first.headers).get(UNREADABLE):
            raise UserError(cause.decode(errors="replace"))
        if first.offset not in self._decoded:
            value = codec.decode(frame, self._spec.frame_type)
            self._spec.check(value)
            self._decoded[first.offset] = value
        return self._decoded[first.offset]

    def _emit(self, outputs: list[Output], sent: int | None) -> None:
        last, messages = None, list[Message]()
        for output in outputs:
            if last and output.payload is last.payload and output.lane.topic == last.lane.topic == Topic.SUBSETS:
                partition = self._layout.partition(output.lane, self.task.shard)  # Every group gets the same frame.
                messages = [message._replace(partition=partition) for message in messages]
            else:
                messages = list(to_messages(self._layout, self._spec.name, self.task.shard, output, sent))
            last = output
            self._outgoing += messages
            self._outgoing_bytes += sum(len(message.value or b"") for message in messages)
        self._outputs += outputs
        if sent is not None and sent < (self._sent or math.inf):
            self._sent = sent


def _foreign(partition: Partition, messages: list[Fetched], schemas: Mapping[int, Schema]) -> Messages:
    values, places = [message.value or b"" for message in messages], _Places(partition, messages)
    return Messages(values, places, [m.key for m in messages], [m.timestamp for m in messages], schemas)


def _reject(partition: Partition, message: Fetched, cause: str) -> Output:
    return _rejected(Reject(f"{partition}@{message.offset}", cause, message.value or b""))


def _rejected(reject: Reject) -> Output:
    return Output(Lane(Topic.REJECTED), reject)
