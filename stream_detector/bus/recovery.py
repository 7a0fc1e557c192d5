"""What a task commits about itself, and how its next owner finds where to carry on."""

import contextlib
import logging
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from polars.exceptions import PanicException

from stream_detector.bus.client import KafkaError, Partition, scan
from stream_detector.bus.durable import durable_of
from stream_detector.bus.layout import SNAPSHOTS, Layout
from stream_detector.bus.patches import NO_TOPIC_ID
from stream_detector.bus.store import from_store, to_store
from stream_detector.bus.wire import Message
from stream_detector.core import codec
from stream_detector.core.stage import Lane, Output, Remains, Stage, StageSpec, Task, Topic

_NEW_TOPIC = "its input is a new topic"

_State = TypeVar("_State")
_log = logging.getLogger(__name__)


class Progress(Struct, frozen=True):
    """How far a task has come, and where its snapshot is. It is the JSON note beside each committed offset."""

    revision: int
    epoch: int
    messages: int = 0  # Consumed in this epoch. A replay must count as many.
    snapshot: tuple[int, int] = (0, 0)  # Its span of offsets.
    parts: int = 0
    version: int = 1
    topics: int = 0  # A checksum of the input topics' ids, or zero if they are not known.
    durable: int = 0  # A checksum of the stored durable value, or zero if there is none.


class Checkpoint(NamedTuple):
    offsets: dict[Lane, int]
    progress: Progress


class CheckpointCopy(Struct, frozen=True):
    """A copy of each checkpoint, on the snapshots topic: a cluster forgets the offsets of a group that rests."""

    offsets: list[tuple[Lane, int]]
    progress: Progress
    topic_ids: list[str]


class Lanes(NamedTuple):
    """What Kafka knows of a task's lanes."""

    committed: Mapping[Lane, Any]  # The group's offset for each input, or None.
    held: Mapping[Lane, range]  # The offsets that each still has, the watched one too.
    topic_ids: list[str]  # Of the inputs.

    @property
    def topics(self) -> int:
        return topics_checksum(self.topic_ids)


class Snapshot(Struct, Generic[_State], frozen=True):
    offsets: list[tuple[Lane, int]]  # The watched lane too.
    messages: int
    state: _State


class Start(NamedTuple):
    """A stage, where it stands, and the checkpoint that it must replay to."""

    task: Task
    stage: Stage
    offsets: dict[Lane, int]
    messages: int
    checkpoint: Checkpoint
    fresh: bool = False  # Whether the group has yet to be given this checkpoint.
    loss: str | None = None
    outputs: Sequence[Output] = ()  # Of the salvage.


class LostStateError(Exception):
    """The state cannot be rebuilt as it was."""


def snapshot_slot(layout: Layout, spec: StageSpec, task: Task) -> tuple[Partition, str]:
    return Partition(layout.name(SNAPSHOTS), task.shard), f"{spec.name}/{task.shard}/{task.group}"


def revision_of(layout: Layout, spec: StageSpec) -> int:
    """Give the revision of the settings that a stage's state depends on. An unsharded stage's depends on none."""
    return layout.revision if spec.sharded else 0


def topics_checksum(topic_ids: list[str]) -> int:
    return 0 if NO_TOPIC_ID in topic_ids else zlib.crc32(" ".join(topic_ids).encode())


def read_checkpoint(committed: Mapping[Lane, Any]) -> Checkpoint | None:
    """Read a checkpoint from a group's offsets. Give None unless every lane has one, with the same note of ours."""
    notes = {offset and offset.metadata for offset in committed.values()}
    try:
        progress = msgspec.json.decode((notes.pop() if len(notes) == 1 else "") or "", type=Progress)
    except msgspec.DecodeError:
        return None
    return Checkpoint({lane: offset.offset for lane, offset in committed.items()}, progress)


def copy_messages(
    layout: Layout, spec: StageSpec, task: Task, checkpoint: Checkpoint, topic_ids: list[str]
) -> Iterator[Message]:
    copy = CheckpointCopy(list(checkpoint.offsets.items()), checkpoint.progress, topic_ids)
    return to_store(*_copy_slot(layout, spec, task), codec.encode_in_pieces(copy))


def recover(layout: Layout, spec: StageSpec, task: Task, lanes: Lanes, loss: str | None = None) -> Start:
    """Restore the task's snapshot or, failing that, begin a new epoch."""
    committed, held, _ = lanes
    checkpoint, forgotten = read_checkpoint(committed), not any(committed.values())
    last = checkpoint.progress if checkpoint else None
    moved = last is not None and last.topics not in (0, lanes.topics) and lanes.topics != 0
    if (moved or not checkpoint) and (copy := _read_copy(layout, spec, task, lanes)):
        last, kept = copy.progress, _on_same_topics(copy, lanes)
        if len(kept) < len(copy.offsets):
            checkpoint, loss = Checkpoint(kept, last), _NEW_TOPIC
        elif forgotten:
            checkpoint = Checkpoint(kept, last)
    elif moved and last:
        checkpoint, loss = Checkpoint({}, last), _NEW_TOPIC
    if checkpoint and not loss:
        try:
            return _restore(layout, spec, task, checkpoint, held)._replace(fresh=forgotten)
        except LostStateError as error:
            loss = str(error)
    reached = checkpoint.offsets if checkpoint else {lane: at.offset for lane, at in committed.items() if at}
    offsets = _within(held, reached)
    if checkpoint:
        epoch = checkpoint.progress.epoch + 1
    else:
        # Only the clock is sure to be past an epoch whose record is gone.
        epoch = int(time.time()) if reached or any(offsets[lane] for lane in committed) else 0
        loss = None if forgotten else "its group's offsets were reset"
    task = task._replace(epoch=epoch)
    progress = Progress(revision_of(layout, spec), epoch, parts=last.parts if last else 0)
    stage, outputs = _salvage(layout, spec, task, last) if epoch or progress.revision else (spec.build(task), [])
    checkpoint = Checkpoint({lane: offsets[lane] for lane in committed}, progress)
    return Start(task, stage, offsets, 0, checkpoint, fresh=True, loss=loss, outputs=outputs)


def _copy_slot(layout: Layout, spec: StageSpec, task: Task) -> tuple[Partition, str]:
    partition, name = snapshot_slot(layout, spec, task)
    return partition, f"checkpoint/{name}"


def _read_copy(layout: Layout, spec: StageSpec, task: Task, lanes: Lanes) -> CheckpointCopy | None:
    partition, name = _copy_slot(layout, spec, task)
    with contextlib.suppress(KeyError, codec.DamagedError):
        copy = codec.decode(from_store(scan(layout.cluster, partition), name)[name], CheckpointCopy)
        if len(copy.offsets) == len(copy.topic_ids):
            return copy
    return None


def _on_same_topics(copy: CheckpointCopy, lanes: Lanes) -> dict[Lane, int]:
    """Give the copy's offsets, without those on topics that have since been deleted and made again."""
    ids = dict(zip(lanes.committed, lanes.topic_ids, strict=True))
    return {
        lane: offset
        for (lane, offset), old in zip(copy.offsets, copy.topic_ids, strict=True)
        if (new := ids.get(lane, old)) == old or NO_TOPIC_ID in (old, new)
    }


def _within(held: Mapping[Lane, range], offsets: Mapping[Lane, int]) -> dict[Lane, int]:
    return {lane: min(max(offsets.get(lane, 0), kept.start), kept.stop) for lane, kept in held.items()}


def _restore(layout: Layout, spec: StageSpec, task: Task, checkpoint: Checkpoint, held: Mapping[Lane, range]) -> Start:
    progress = checkpoint.progress
    if progress.revision != revision_of(layout, spec):
        raise LostStateError("the pipeline was started with --rewarm")
    if checkpoint.offsets.keys() != layout.inputs(spec, task).keys():
        raise LostStateError("its checkpoint is for other lanes")
    for lane, offset in checkpoint.offsets.items():
        if not held[lane].start <= offset <= held[lane].stop:
            partition = layout.partition(lane, task.shard)
            raise LostStateError(f"{partition} no longer has offset {offset}, so messages were removed unread")
    task = task._replace(epoch=progress.epoch)
    stage, snapshot = spec.build(task), _read_snapshot(layout, spec, task, progress)
    with _blamed_on("its snapshot is unusable"):
        stage.restore(snapshot.state)
    # If retention has taken messages since the snapshot, the replay will come up short.
    return Start(task, stage, _within(held, dict(snapshot.offsets)), snapshot.messages, checkpoint)


def _read_snapshot(layout: Layout, spec: StageSpec, task: Task, progress: Progress) -> Snapshot[Any]:
    partition, name = snapshot_slot(layout, spec, task)
    stored = from_store(scan(layout.cluster, partition, progress.snapshot), name)
    if name not in stored:
        raise LostStateError(f"its snapshot is gone from {partition}")
    with _blamed_on("its snapshot is unusable"):
        return codec.decode(stored[name], Snapshot[spec.state_type])  # type: ignore[name-defined]


def _salvage(layout: Layout, spec: StageSpec, task: Task, last: Progress | None) -> tuple[Stage, list[Output]]:
    """Build a new stage, and offer it what is left of the old one. If that crashes it, offer less."""
    durable, state = durable_of(layout, spec, task), None
    with contextlib.suppress(LostStateError):
        state = _read_snapshot(layout, spec, task, last).state if last else None
    for offered in [None] if state is None else [state, None]:
        stage = spec.build(task)
        alerts = (message.value or b"" for message in scan(layout.cluster, layout.partition(Lane(Topic.ALERTS))))
        try:
            with contextlib.closing(alerts), _blamed_on("its salvage crashes"):
                return stage, list(stage.salvage(Remains(durable, offered, alerts, datetime.now(UTC))))
        except LostStateError:
            _log.exception("The %s of shard %d could not take over what was left of its state", spec.name, task.shard)
    return spec.build(task), []


@contextlib.contextmanager
def _blamed_on(cause: str) -> Iterator[None]:
    """Turn a crash into lost state, unless the machine or the cluster is at fault."""
    try:
        yield
    except (MemoryError, OSError, KafkaError):
        raise
    except (Exception, PanicException) as error:
        raise LostStateError(f"{cause}: {error}") from error
