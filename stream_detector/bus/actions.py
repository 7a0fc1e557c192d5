"""Sends what an operator does to every shard, and to the list of actions, in one transaction."""

import contextlib
import uuid
from collections.abc import Iterable, Mapping

import msgspec

from stream_detector.alerts.actions import Action, Effects
from stream_detector.bus.client import explained, open_admin, scan
from stream_detector.bus.layout import Layout
from stream_detector.bus.topics import ensure_topics, partition_count
from stream_detector.bus.wire import Message, to_messages
from stream_detector.bus.writer import open_writer
from stream_detector.core.errors import UserError
from stream_detector.core.stage import Lane, Output, Routed, Topic
from stream_detector.settings.cluster import ClusterSettings, TopicSettings


def read_actions(cluster: ClusterSettings) -> dict[str, Action]:
    """Read the list, oldest first. Some entries may have expired."""
    actions: dict[str, Action] = {}
    with explained(cluster):
        for message in scan(cluster, _layout(cluster).partition(Lane(Topic.ACTIONS))):
            actions.pop((message.key or b"").decode(errors="replace"), None)
            if action := read_action(message.value or b""):
                actions[action.id] = action
    return actions


def read_action(message: bytes) -> Action | None:
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(message, type=Action)
    return None


def send_actions(cluster: ClusterSettings, effects: Iterable[Effects], entries: Mapping[str, Action | None]) -> None:
    """Send effects, and change the list's entries. None removes one."""
    with explained(cluster):
        layout = _layout(cluster)
        listing, labelled = (layout.partition(Lane(topic)) for topic in (Topic.ACTIONS, Topic.LABELLED))
        messages = [
            Message(listing, msgspec.json.encode(entry) if entry else None, key.encode())
            for key, entry in entries.items()
        ]
        for each in effects:
            messages += [Message(labelled, correction.encode()) for correction in each.corrections]
            for instruction in each.instructions:
                messages += to_messages(layout, "operator", 0, Output(Lane(Topic.RECORDS), Routed(instruction, None)))
        with open_writer(cluster, layout.name(f"action.{uuid.uuid4().hex}")) as writer:
            writer.send(messages)
            writer.commit()


def _layout(cluster: ClusterSettings) -> Layout:
    with open_admin(cluster) as admin:
        if not (shards := partition_count(admin, Layout(cluster).name(Topic.RECORDS))):
            raise UserError(f"there is no pipeline named {cluster.pipeline} at {cluster.servers}")
        layout = Layout(cluster, shards)
        if not partition_count(admin, layout.name(Topic.ACTIONS)):  # Only a producer has been here yet.
            ensure_topics(admin, layout, TopicSettings(), [Topic.ACTIONS])
        return layout
