"""The settings that every worker of a pipeline must share, kept on a topic."""

import contextlib
import dataclasses
import logging
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from kafka import errors
from msgspec import Struct

from stream_detector.bus.client import Partition, explained, open_admin, open_consumer, scan, through_failover
from stream_detector.bus.layout import BETWEEN_STAGES, SETTINGS, Layout
from stream_detector.bus.topics import count_shards, ensure_topics
from stream_detector.bus.wire import Message
from stream_detector.bus.writer import open_writer
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Mute, Pause, Tick
from stream_detector.core.stage import StageSpec
from stream_detector.settings.cluster import ClusterSettings, TopicSettings, WorkerSettings
from stream_detector.settings.pipeline import PipelineSettings

_log = logging.getLogger(__name__)


class Agreement(Struct, frozen=True):
    """One revision of the shared settings. Of those with the highest revision, the first on the topic holds."""

    revision: int
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        if not all(isinstance(self.settings.get(name), int) for name in ("shards", "groups")):
            raise ValueError("the pipeline's shape is missing")


@through_failover
def prepare_pipeline(
    cluster: ClusterSettings,
    pipeline: PipelineSettings,
    shared: Sequence[Struct],
    specs: Callable[[], Iterable[StageSpec]],
    topics: TopicSettings,
    worker: WorkerSettings,
) -> Layout:
    """Make the topics, and record the shape and the `shared` settings or check them against the record."""
    with explained(cluster), open_admin(cluster) as admin:
        layout = Layout(cluster, count_shards(admin, Layout(cluster), pipeline.shards), pipeline.groups)
        named = {name: value for struct in shared for name, value in msgspec.structs.asdict(struct).items()}
        ours = msgspec.json.decode(msgspec.json.encode(named | {"shards": layout.shards, "groups": layout.groups}))
        ensure_topics(admin, layout, topics, [SETTINGS])
        agreed = read_agreement(cluster) or _propose(layout, Agreement(0, ours))
        if worker.rewarm and _differences(ours, agreed):
            _require_stopped(admin, agreed_layout(cluster, agreed), list(specs()), worker.session_timeout)
            _log.warning("Changing the pipeline's settings: %s", _differences(ours, agreed))
            agreed = _propose(layout, Agreement(agreed.revision + 1, ours))
        if differences := _differences(ours, agreed):
            raise UserError(
                f"the pipeline {cluster.pipeline} has other settings: {differences}. "
                "Use the same, or stop it and start with --rewarm to drop what it has learned"
            )
        ensure_topics(admin, layout, topics)
        return dataclasses.replace(layout, revision=agreed.revision)


def read_agreement(cluster: ClusterSettings) -> Agreement | None:
    agreements = []
    for message in scan(cluster, Partition(Layout(cluster).name(SETTINGS), 0)):
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            agreements.append(msgspec.json.decode(message.value or b"", type=Agreement))
    return max(agreements, key=lambda agreement: agreement.revision, default=None)


def agreed_layout(cluster: ClusterSettings, agreed: Agreement) -> Layout:
    return Layout(cluster, agreed.settings["shards"], agreed.settings["groups"], agreed.revision)


def _propose(layout: Layout, proposal: Agreement) -> Agreement:
    """Write a proposal, and give the agreement that holds. Workers that start together all read the same one."""
    key = uuid.uuid4().hex  # So that compaction keeps the first.
    with open_writer(layout.cluster, layout.name(f"{SETTINGS}.{key}")) as writer:
        writer.send([Message(Partition(layout.name(SETTINGS), 0), msgspec.json.encode(proposal), key.encode())])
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


def _require_stopped(admin: Any, old: Layout, specs: list[StageSpec], session_seconds: float) -> None:
    """Refuse a new revision while a worker still runs, or frames made under the old settings are unread."""
    deadline = time.monotonic() + session_seconds + 3  # A named worker stays in its group for a while after it stops.
    while busy := _busy_groups(admin, [old.name(spec.name) for spec in specs]):
        if (latest := read_agreement(old.cluster)) and latest.revision > old.revision:
            return  # Another worker has made the change.
        if time.monotonic() > deadline:
            raise UserError(f"stop the running workers before --rewarm: {', '.join(busy)}")
        time.sleep(0.5)
    for spec in specs:
        if spec.reads[0] in BETWEEN_STAGES and _has_backlog(old, spec):
            raise UserError(
                f"the {spec.name} has records left from the old settings: run with those until it catches up, "
                "or use another --pipeline"
            )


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
        codec.decode(frame, Tick | Pause | Mute)  # type: ignore[arg-type]
    except codec.DamagedError:
        return False
    return True
