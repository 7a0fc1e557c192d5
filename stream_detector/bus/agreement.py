"""The settings that every worker of a pipeline must share, kept on a topic."""

import contextlib
import logging
import math
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from kafka import errors
from kafka.admin import OffsetSpec
from msgspec import Struct

from stream_detector.alerts.actions import Instruction
from stream_detector.bus.client import Partition, explained, open_admin, open_consumer, scan, through_failover
from stream_detector.bus.durable import durable_messages, read_durable
from stream_detector.bus.layout import BETWEEN_STAGES, SETTINGS, SNAPSHOTS, Layout
from stream_detector.bus.topics import count_shards, ensure_topics, partition_count
from stream_detector.bus.wire import Message
from stream_detector.bus.writer import open_writer
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Pause, Tick
from stream_detector.core.stage import StageSpec
from stream_detector.settings import fixed_values
from stream_detector.settings.cluster import ClusterSettings, TopicSettings, WorkerSettings
from stream_detector.settings.pipeline import MOST_GROUPS, PipelineSettings

_log = logging.getLogger(__name__)


class Agreement(Struct, frozen=True):
    """One revision of the shared settings. Of those with the highest revision, the first on the topic holds."""

    revision: int
    settings: dict[str, Any]
    snapshots_end: int = 0  # When it was made. Every commit moves that on.

    def __post_init__(self) -> None:
        if not all(isinstance(self.settings.get(name), int) for name in ("shards", "groups")):
            raise ValueError("the pipeline's shape is missing")
        if not isinstance(entity := self.settings.get("entity", []), list):  # Format version 1 had one at most.
            self.settings["entity"] = [entity] if entity else []


@through_failover
def prepare_pipeline(
    cluster: ClusterSettings,
    pipeline: PipelineSettings,
    shared: Sequence[Struct],
    specs: Callable[[], Iterable[StageSpec]],
    topics: TopicSettings,
    worker: WorkerSettings,
    *,
    whole: bool = True,
    mappers: int | None = None,
) -> Layout:
    """Make the topics, and record the shape and the `shared` settings or check them against the record.

    `whole` says that the caller is about to start all of the pipeline, and not one worker of it. If it knows the
    number of `mappers`, a new pipeline gets no more groups than those need, since each is sent all the values.
    """
    with explained(cluster), open_admin(cluster) as admin:
        layout = Layout(cluster, count_shards(admin, Layout(cluster), pipeline.shards))
        needed = min(math.ceil(mappers / layout.shards), MOST_GROUPS) if mappers else None
        named = {name: value for struct in shared for name, value in fixed_values(struct).items()}
        ours = msgspec.json.decode(msgspec.json.encode(named | {"shards": layout.shards}))
        ensure_topics(admin, layout, topics, [SETTINGS])
        groups = pipeline.groups or needed or pipeline.group_count
        agreed = read_agreement(cluster) or _propose(layout, Agreement(0, ours | {"groups": groups}))
        ours["groups"] = pipeline.groups or agreed.settings["groups"]
        if worker.rewarm:
            agreed = _rewarm(admin, agreed_layout(cluster, agreed), agreed, ours, list(specs()), worker, whole=whole)
        if differences := _differences(ours, agreed):
            raise UserError(
                f"the pipeline {cluster.pipeline} has other settings: {differences}. "
                "Use the same, or stop it and start with --rewarm to drop what it has learned"
            )
        ensure_topics(admin, layout := agreed_layout(cluster, agreed), topics)
        if needed and needed > layout.groups:
            _log.warning("Some mappers will stand by. For all to work, start with --groups %d --rewarm", needed)
        return layout


def read_agreement(cluster: ClusterSettings) -> Agreement | None:
    agreements = []
    for message in scan(cluster, Partition(Layout(cluster).name(SETTINGS), 0)):
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            agreements.append(msgspec.json.decode(message.value or b"", type=Agreement))
    return max(agreements, key=lambda agreement: agreement.revision, default=None)


def agreed_layout(cluster: ClusterSettings, agreed: Agreement) -> Layout:
    return Layout(cluster, agreed.settings["shards"], agreed.settings["groups"], agreed.revision)


def _rewarm(
    admin: Any,
    old: Layout,
    agreed: Agreement,
    ours: dict[str, Any],
    specs: list[StageSpec],
    worker: WorkerSettings,
    *,
    whole: bool,
) -> Agreement:
    """Begin a new revision. Workers that start together begin one, and one that restarts among others begins none."""
    changes = _differences(ours, agreed)
    if not changes and _snapshots_end(admin, old) == agreed.snapshots_end:
        return agreed  # Nothing has been learned under it.
    if busy := _await_stop(admin, old, specs, worker.session_timeout):
        if changes or whole:
            raise UserError(f"stop the running workers before --rewarm: {', '.join(busy)}")
        _log.warning("There is no new warm-up, as the pipeline is running; for one, stop every worker before --rewarm")
        return agreed
    if (latest := read_agreement(old.cluster)) and latest.revision > agreed.revision:
        return latest  # Another worker has made the change.
    for spec in specs:
        if changes and spec.reads[0] in BETWEEN_STAGES and _has_backlog(old, spec):
            raise UserError(
                f"the {spec.name} has records left from the old settings: run with those until it catches up, "
                "or use another --pipeline"
            )
    _log.warning("A new warm-up begins%s. Leave --rewarm off the next start", changes and f", and {changes}")
    forgotten = [
        message
        for spec in specs
        if spec.through_rewarm
        for task, value in read_durable(old.cluster, spec.name, spec.durable_type).items()
        for kept in [spec.through_rewarm(value)]
        for message in durable_messages(old, spec.name, task, codec.encode(kept) if kept else b"")
    ]
    return _propose(old, Agreement(agreed.revision + 1, ours, _snapshots_end(admin, old)), forgotten)


def _snapshots_end(admin: Any, layout: Layout) -> int:
    name = layout.name(SNAPSHOTS)
    latest = {Partition(name, number).native: OffsetSpec.LATEST for number in range(partition_count(admin, name))}
    return sum(end.offset for end in admin.list_partition_offsets(latest).values()) if latest else 0


def _propose(layout: Layout, proposal: Agreement, others: Sequence[Message] = ()) -> Agreement:
    """Write a proposal, and give the agreement that holds. Workers that start together all read the same one."""
    key = uuid.uuid4().hex  # So that compaction keeps the first.
    with open_writer(layout.cluster, layout.name(f"{SETTINGS}.{key}")) as writer:
        own = Message(Partition(layout.name(SETTINGS), 0), msgspec.json.encode(proposal), key.encode())
        writer.send([own, *others])
        writer.commit()
    return read_agreement(layout.cluster) or proposal


def _differences(ours: dict[str, Any], agreed: Agreement) -> str:
    """Describe the settings that differ. One that only one side knows came with a later release, and is left out."""
    return "; ".join(
        f"{name} is {_shown(agreed.settings[name])} there and {_shown(value)} here"
        for name, value in ours.items()
        if agreed.settings.get(name, value) != value
    )


def _shown(value: object) -> str:
    return "unset" if value in (None, []) else str(value)


def _await_stop(admin: Any, old: Layout, specs: list[StageSpec], session_seconds: float) -> list[str]:
    """Wait for the workers of the old revision to be gone, and give the groups in which some still run."""
    deadline = time.monotonic() + session_seconds + 3  # A named worker stays in its group for a while after it stops.
    while busy := _busy_groups(admin, [old.name(spec.name) for spec in specs]):
        if (latest := read_agreement(old.cluster)) and latest.revision > old.revision:
            return []
        if time.monotonic() > deadline:
            break
        time.sleep(0.5)
    return busy


def _busy_groups(admin: Any, groups: list[str]) -> list[str]:
    try:
        return [name for name, group in admin.describe_groups(groups).items() if group["members"]]
    except errors.RetriableError:
        return groups  # A broker that has only just started.


def _has_backlog(layout: Layout, spec: StageSpec) -> bool:
    partitions = [partition for task in layout.tasks(spec) for partition in layout.inputs(spec, task).values()]
    with open_consumer(layout.cluster, group_id=layout.name(spec.name)) as consumer:
        ends = consumer.end_offsets([partition.native for partition in partitions])
        spans = {at: (consumer.committed(at.native) or 0, ends[at.native]) for at in partitions}
    unread = (message for at, span in spans.items() if span[0] < span[1] for message in scan(layout.cluster, at, span))
    return not all(_suits_any_settings(message.value or b"") for message in unread)


def _suits_any_settings(frame: bytes) -> bool:
    try:
        codec.decode(frame, Tick | Pause | Instruction)  # type: ignore[arg-type]
    except codec.DamagedError:
        return False
    return True
