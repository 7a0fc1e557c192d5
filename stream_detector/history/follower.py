"""Brings the history up to date from the topics. Rows and offsets are stored together, so nothing comes twice."""

import contextlib
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from polars.exceptions import PolarsError

from stream_detector.bus.client import Fetched, Partition
from stream_detector.bus.inbox import Inbox
from stream_detector.bus.layout import Layout
from stream_detector.bus.subscription import Bookmark, Subscription, subscribed
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.stage import Topic
from stream_detector.feeds.readings import Readings
from stream_detector.history.actions import add_action
from stream_detector.history.alerts import add_alert, close_all
from stream_detector.history.database import history_path, now_ms, opened, read_note, transaction, write_note
from stream_detector.history.pruning import prune, shrink
from stream_detector.history.readings import add_readings
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings

FINDINGS, CHARTS = (Topic.ALERTS, Topic.ACTIONS), (Topic.READINGS,)
_FETCHES = {"fetch_max_bytes": 2 << 20, "max_partition_fetch_bytes": 2 << 20, "max_poll_records": 2000}
_CATCH_UP_SECONDS = 120
_PRUNE_SECONDS = 600
_BEHIND_MS = 120_000  # Readings that have waited so long come faster than they can be stored.
_GATHER_SECONDS = 0.1  # Between polls, since a fetch and a commit cost more than a few rows.
_REST = 2  # Times the processor time that storing readings took, so that detection keeps the machine.

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def current_history(
    cluster: ClusterSettings, settings: HistorySettings, warn: Callable[[str], None] | None = None
) -> Iterator[sqlite3.Connection]:
    """Open the history, with its alerts up to date. With `warn`, one that has any is read even if Kafka is down."""
    path = history_path(cluster, settings)
    with opened(path) as database:
        try:
            if not catch_up(cluster, path, FINDINGS, _CATCH_UP_SECONDS) and warn:
                warn("The history has not yet caught up with Kafka; run this again for the rest")
        except UserError as error:
            if not warn or not _bookmarks(database):
                raise
            warn(f"The history may be out of date: {error}")
        yield database


def catch_up(cluster: ClusterSettings, path: Path, topics: Sequence[Topic], seconds: float) -> bool:
    """Take what some topics have now, and say whether there was time for all of it."""
    with opened(path) as database, subscribed(cluster, topics, _bookmarks(database), **_FETCHES) as subscription:
        follower, deadline = _Follower(cluster, database, subscription), time.monotonic() + seconds
        while not subscription.caught_up and time.monotonic() < deadline:
            follower.step(0.1)
        return subscription.caught_up


class Keeper:
    """Follows some topics for ever: through outages, and from their start if the file is deleted."""

    def __init__(
        self, cluster: ClusterSettings, path: Path, settings: HistorySettings, topics: Sequence[Topic]
    ) -> None:
        self._cluster, self._path, self._settings, self._topics = cluster, path, settings, topics
        self.trouble = ""  # Why the history is not being kept, while it is not.

    def run(self) -> None:
        while True:
            try:
                with opened(self._path) as database:
                    self._follow_until_deleted(database)
            except (UserError, OSError) as error:
                if self.trouble != str(error):
                    _log.warning("The history is waiting: %s", error)
                self.trouble = str(error)
                time.sleep(2)

    def _follow_until_deleted(self, database: sqlite3.Connection) -> None:
        path, charts = self._path, self._topics == CHARTS
        inode, next_pruning = path.stat().st_ino, 0.0
        with subscribed(self._cluster, self._topics, _bookmarks(database), **_FETCHES) as subscription:
            follower = _Follower(self._cluster, database, subscription)
            while path.exists() and path.stat().st_ino == inode:
                began = time.thread_time()
                if follower.step(1):
                    shrink(database, self._settings, now_ms())
                    rest = _REST * (time.thread_time() - began) if charts else 0
                    time.sleep(max(rest, _GATHER_SECONDS))
                if charts and time.monotonic() > next_pruning:
                    prune(database, self._settings, now_ms())
                    next_pruning = time.monotonic() + _PRUNE_SECONDS
                self.trouble = ""


class _Follower:
    def __init__(self, cluster: ClusterSettings, database: sqlite3.Connection, subscription: Subscription) -> None:
        self._database, self._subscription, self._start = database, subscription, now_ms()
        self._roles = {Layout(cluster).name(topic): topic for topic in (*FINDINGS, *CHARTS)}
        self._inboxes = {partition: Inbox(partition, 0) for partition in subscription.partitions}

    def step(self, seconds: float) -> bool:
        """Store what comes within that time, and say whether anything did."""
        if fetched := self._subscription.poll(seconds):
            with transaction(self._database):
                bookmarks = _bookmarks(self._database)  # Another process may have stored some of it.
                for partition, messages in fetched.items():
                    bookmarks[str(partition)] = self._store(partition, messages, bookmarks.get(str(partition)))
                write_note(self._database, "bookmarks", bookmarks)
        return bool(fetched)

    def _store(self, partition: Partition, messages: list[Fetched], stored: Bookmark | None) -> Bookmark:
        topic_id, role = self._subscription.bookmark(partition).topic_id, self._roles[partition.topic]
        done = stored.offset if stored and stored.topic_id == topic_id else 0
        if stored and stored.topic_id != topic_id and role is Topic.ALERTS:
            close_all(self._database)
        elif stored and stored.topic_id != topic_id and role is Topic.ACTIONS:
            self._database.execute("DELETE FROM actions")
        inbox = self._inboxes[partition]
        inbox.add(messages, messages[-1].offset + 1)
        while delivery := inbox.take(inbox.fetched):
            first, data = delivery.messages[0], delivery.frame or b""
            if first.offset < done:
                continue
            if role is Topic.ALERTS:
                add_alert(self._database, data, first.timestamp)
            elif role is Topic.ACTIONS:
                add_action(self._database, first.key or b"", data)
            else:
                behind = self._start < first.timestamp < now_ms() - _BEHIND_MS
                with contextlib.suppress(codec.DamagedError, ValueError, PolarsError):  # Not a frame of ours.
                    add_readings(self._database, codec.decode(data, Readings), first.timestamp, flagged_only=behind)
        return Bookmark(topic_id, max(inbox.position, done))


def _bookmarks(database: sqlite3.Connection) -> dict[str, Bookmark]:
    return read_note(database, "bookmarks", dict[str, Bookmark], {})
