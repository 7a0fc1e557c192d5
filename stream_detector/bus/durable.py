"""The small value that a task keeps through a new warm-up. It is on the settings topic, which is quick to read."""

import logging
from collections.abc import Iterator
from typing import Any

from stream_detector.bus.client import Partition, explained, open_admin, scan
from stream_detector.bus.layout import SETTINGS, Layout
from stream_detector.bus.store import from_store, to_store
from stream_detector.bus.topics import partition_count
from stream_detector.bus.wire import Message
from stream_detector.core import codec
from stream_detector.core.stage import StageSpec, Task
from stream_detector.settings.cluster import ClusterSettings

_log = logging.getLogger(__name__)


def durable_messages(layout: Layout, stage: str, task: Task, data: bytes) -> Iterator[Message]:
    """Make the messages that store a task's encoded value. Empty data removes it."""
    return to_store(Partition(layout.name(SETTINGS), 0), f"durable/{stage}/{task.shard}/{task.group}", [data])


def read_durable(cluster: ClusterSettings, stage: str, durable_type: Any) -> dict[Task, Any]:
    """Read, for a command, the value that each of a stage's tasks last committed. No worker need be running."""
    layout = Layout(cluster)
    with explained(cluster):
        with open_admin(cluster) as admin:
            if not partition_count(admin, layout.name(SETTINGS)):
                return {}
        return _read(layout, stage, durable_type)


def durable_of(layout: Layout, spec: StageSpec, task: Task) -> Any:
    """Read a task's value, or None. A shard that was added since the last warm-up starts from the first shard's."""
    values = _read(layout, spec.name, spec.durable_type) if spec.durable_type else {}
    return values.get(Task(task.shard, task.group), None if task.epoch else values.get(Task(0, task.group)))


def _read(layout: Layout, stage: str, durable_type: Any) -> dict[Task, Any]:
    prefix, values = f"durable/{stage}/", {}
    for name, data in from_store(scan(layout.cluster, Partition(layout.name(SETTINGS), 0)), prefix).items():
        try:
            shard, group = map(int, name.removeprefix(prefix).split("/"))
            values[Task(shard, group)] = codec.decode(data, durable_type)
        except (ValueError, codec.DamagedError) as error:
            _log.warning("%s on %s is unusable: %s", name, layout.name(SETTINGS), error)
    return values
