"""What a task commits about itself, and how its next owner finds where to carry on."""

import contextlib
import time
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from polars.exceptions import PanicException

from stream_detector.bus.client import Partition, scan
from stream_detector.bus.layout import SNAPSHOTS, Layout
from stream_detector.bus.store import from_store, to_store
from stream_detector.bus.wire import Message
from stream_detector.core import codec
from stream_detector.core.stage import Lane, Stage, StageSpec, Task

_State = TypeVar("_State")


class Progress(Struct, frozen=True):
    """How far a task has come, and where its snapshot is. It is the JSON note beside each committed offset."""

    revision: int
    epoch: int
    messages: int = 0  # Consumed in this epoch. A replay must count as many.
    snapshot: tuple[int, int] = (0, 0)  # Its span of offsets.
    parts: int = 0
    version: int = 1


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
    topic_ids: list[str]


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


class LostStateError(Exception):
    """The state cannot be rebuilt as it was."""


def snapshot_slot(layout: Layout, spec: StageSpec, task: Task) -> tuple[Partition, str]:
    return Partition(layout.name(SNAPSHOTS), task.shard), f"{spec.name}/{task.shard}/{task.group}"


def revision_of(layout: Layout, spec: StageSpec) -> int:
    """Give the revision of the settings that a stage's state depends on. An unsharded stage's depends on none."""
    return layout.revision if spec.sharded else 0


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
) -> list[Message]:
    copy = CheckpointCopy(list(checkpoint.offsets.items()), checkpoint.progress, topic_ids)
    return to_store(*_copy_slot(layout, spec, task), codec.encode(copy))


def recover(layout: Layout, spec: StageSpec, task: Task, lanes: Lanes, loss: str | None = None) -> Start:
    """Restore the task's snapshot or, failing that, begin a new epoch."""
    committed, held, _ = lanes
    checkpoint, forgotten = read_checkpoint(committed), not any(committed.values())
    if forgotten and (copy := _read_copy(layout, spec, task, lanes)):
        checkpoint = Checkpoint(dict(copy.offsets), copy.progress)
        if copy.topic_ids != lanes.topic_ids:
            checkpoint, loss = checkpoint._replace(offsets={}), "its input is a new topic"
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
    progress = Progress(revision_of(layout, spec), epoch, parts=checkpoint.progress.parts if checkpoint else 0)
    checkpoint = Checkpoint({lane: offsets[lane] for lane in committed}, progress)
    return Start(task, spec.build(task), offsets, 0, checkpoint, fresh=True, loss=loss)


def _copy_slot(layout: Layout, spec: StageSpec, task: Task) -> tuple[Partition, str]:
    partition, name = snapshot_slot(layout, spec, task)
    return partition, f"checkpoint/{name}"


def _read_copy(layout: Layout, spec: StageSpec, task: Task, lanes: Lanes) -> CheckpointCopy | None:
    if any(lanes.held[lane].stop for lane in lanes.committed):  # Or there is nothing to repeat.
        partition, name = _copy_slot(layout, spec, task)
        with contextlib.suppress(KeyError, codec.DamagedError):
            copy = codec.decode(from_store(scan(layout.cluster, partition), name)[name], CheckpointCopy)
            return copy if dict(copy.offsets).keys() == lanes.committed.keys() else None
    return None


def _within(held: Mapping[Lane, range], offsets: Mapping[Lane, int]) -> dict[Lane, int]:
    return {lane: min(max(offsets.get(lane, 0), kept.start), kept.stop) for lane, kept in held.items()}


def _restore(layout: Layout, spec: StageSpec, task: Task, checkpoint: Checkpoint, held: Mapping[Lane, range]) -> Start:
    progress = checkpoint.progress
    if progress.revision != revision_of(layout, spec):
        raise LostStateError("the pipeline's settings have changed")
    for lane, offset in checkpoint.offsets.items():
        if not held[lane].start <= offset <= held[lane].stop:
            partition = layout.partition(lane, task.shard)
            raise LostStateError(f"{partition} no longer has offset {offset}, so messages were removed unread")
    task = task._replace(epoch=progress.epoch)
    stage = spec.build(task)
    partition, name = snapshot_slot(layout, spec, task)
    stored = from_store(scan(layout.cluster, partition, progress.snapshot), name)
    if name not in stored:
        raise LostStateError(f"its snapshot is gone from {partition}")
    try:
        snapshot = codec.decode(stored[name], Snapshot[spec.state_type])  # type: ignore[name-defined]
        stage.restore(snapshot.state)
    except (MemoryError, OSError):
        raise  # No fault of the snapshot.
    except (Exception, PanicException) as error:
        raise LostStateError(f"its snapshot is unusable: {error}") from error
    # If retention has taken messages since the snapshot, the replay will come up short.
    return Start(task, stage, _within(held, dict(snapshot.offsets)), snapshot.messages, checkpoint)
