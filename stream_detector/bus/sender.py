"""The way into a pipeline: records, pauses and mutes, committed together with their source's position."""

import contextlib
import functools
import hashlib
import logging
import random
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping

from kafka.partitioner import murmur2
from msgspec import Struct
from msgspec.structs import replace

from stream_detector.bus.client import (
    KafkaError,
    Partition,
    clear_hanging,
    explain,
    explained,
    is_refusal,
    open_admin,
    scan,
    through_failover,
)
from stream_detector.bus.layout import POSITIONS, SETTINGS, Layout
from stream_detector.bus.observer import Observer, Work
from stream_detector.bus.store import from_store, to_store
from stream_detector.bus.topics import count_shards, ensure_topics, partition_count
from stream_detector.bus.wire import MESSAGE_BYTES, Message, to_messages
from stream_detector.bus.writer import Writer, open_writer
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Mute, Pause, Records, Reject
from stream_detector.core.stage import Lane, Output, Task, Topic
from stream_detector.feeds.registry import feed_named
from stream_detector.settings.cluster import ClusterSettings, TopicSettings

Item = Records | Pause | Mute | Reject
_FULL_BYTES = MESSAGE_BYTES * 19 // 20
START_SECONDS = 30
_SILENT_SECONDS = 3

_log = logging.getLogger(__name__)


class SourceCommit(Struct, frozen=True):
    """A source's position, and which step of which run reached it."""

    run: str
    step: int
    position: bytes | None


@through_failover
def await_pipeline(cluster: ClusterSettings) -> None:
    """Raise `UserError` unless the pipeline exists, after a wait for one that is starting at the same time."""
    layout, began, has_told = Layout(cluster), time.monotonic(), False
    topics = [layout.name(SETTINGS)] + [layout.name(Topic.RECORDS)] * (not cluster.input_topic)
    with explained(cluster), open_admin(cluster) as admin:
        while not all(partition_count(admin, topic) for topic in topics):
            waited = time.monotonic() - began
            if waited > START_SECONDS:
                raise UserError(
                    f"there is no pipeline named {cluster.pipeline} at {cluster.servers}; "
                    "start it with `up`, or check --pipeline and --input-topic"
                )
            if waited > _SILENT_SECONDS and not has_told:
                _log.warning("Waiting for a pipeline named %s to start", cluster.pipeline)
                has_told = True
            time.sleep(0.25)


@through_failover
def prepare_input(cluster: ClusterSettings, shards: int, topics: TopicSettings) -> Layout:
    """Check the topics that producers write to, and make those that are missing."""
    with explained(cluster), open_admin(cluster) as admin:
        layout = Layout(cluster, count_shards(admin, Layout(cluster), shards))
        ensure_topics(admin, layout, topics, [Topic.RECORDS, Topic.LABELLED, Topic.REJECTED, POSITIONS])
        return layout


def read_commits(layout: Layout, topic: Topic, prefix: str = "") -> dict[str, SourceCommit]:
    """Read the last commit of each source whose name has the prefix."""
    scope = f"{layout.name(topic)}/"
    commits = {}
    for name, data in from_store(scan(layout.cluster, Partition(layout.name(POSITIONS), 0)), scope + prefix).items():
        try:
            commits[name.removeprefix(scope)] = codec.decode(data, SourceCommit)
        except codec.DamagedError as error:
            _log.warning("The position of %s is unusable, so it counts as never sent: %s", name, error)
    return commits


@functools.lru_cache(maxsize=200_000)
def shard_of(key: str, shards: int) -> int:
    """Choose a key's shard as Kafka's Java client does, so that a station's keyed JSON meets its batches."""
    return int(murmur2(key.encode(errors="replace")) & 0x7FFFFFFF) % shards


class Sender(contextlib.AbstractContextManager["Sender"]):
    """Sends one source's steps exactly once, through outages too. A newer sender of the source displaces it."""

    def __init__(self, layout: Layout, topic: Topic, source: str, probe: str, observer: Observer | None = None) -> None:
        self._layout, self._topic, self._source, self._probe = layout, topic, source, probe
        self._observer = observer or Observer()
        self._shards = layout.shards if topic is Topic.RECORDS else 1
        self._name = f"{layout.name(topic)}/{source}"
        self._stack = contextlib.ExitStack()
        self._writer: Writer | None = None
        self._committed = SourceCommit(uuid.uuid4().hex, 0, None)
        self._fitting_rows = 10_000  # Into a message, to judge by the last one.

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def claim(self) -> bytes | None:
        """Take the source over, and return its last committed position."""
        while not self._writer:
            with self._retrying():  # An older sender that is still at work may fence this one once more.
                writer, stored = self._connect()
                self._commit(writer, [], replace(self._committed, position=stored.position if stored else None))
                self._writer = writer
        return self._committed.position

    def send(self, items: Iterable[Item], position: bytes | None, archive: Mapping[str, bytes] = {}) -> list[Output]:
        """Commit the items with the source's position, and with positions to keep under other names.

        Return what was sent, in which a record that fits no message has become a reject.
        """
        routed = [(shard, output) for item in items for shard, output in self._route(item)]
        fitted = [(shard, *fit) for shard, output in routed for fit in self._fit(shard, output)]
        commit = SourceCommit(self._committed.run, self._committed.step + 1, position)
        messages = [message for _, _, message in fitted]
        for source, kept in archive.items():
            messages += self._stored(source, replace(commit, position=kept))
        while self._committed != commit:
            with self._retrying():
                self._attempt(messages, commit)
        for shard, output, _ in fitted:
            self._observer.committed(Work(Task(shard), None, [output]))
        return [output for _, output, _ in fitted]

    @contextlib.contextmanager
    def _retrying(self) -> Iterator[None]:
        try:
            yield
        except KafkaError as error:
            if is_refusal(error):
                raise
            _log.warning("Reconnecting: %s", explain(self._layout.cluster, error))
            self._writer = None
            time.sleep(random.uniform(0.2, 1))

    def _attempt(self, messages: list[Message], commit: SourceCommit) -> None:
        if self._writer:
            self._commit(self._writer, messages, commit)
            return
        # Only the topic knows whether a failed commit went through.
        self._writer, stored = self._connect()
        if stored is None or stored.run != commit.run:
            raise UserError(f"another producer has taken over {self._source}")
        self._committed = stored

    def _connect(self) -> tuple[Writer, SourceCommit | None]:
        self._stack.close()
        name = self._layout.name(f"produce.{hashlib.sha256(self._name.encode(errors='replace')).hexdigest()[:32]}")
        writer = self._stack.enter_context(open_writer(self._layout.cluster, name))
        clear_hanging(self._layout.cluster, lambda hanging: hanging.owner == name)
        return writer, read_commits(self._layout, self._topic, self._source).get(self._source)

    def _commit(self, writer: Writer, messages: list[Message], commit: SourceCommit) -> None:
        writer.send([*messages, *self._stored(self._source, commit)])
        writer.commit()
        self._committed = commit

    def _stored(self, source: str, commit: SourceCommit) -> Iterator[Message]:
        name = f"{self._layout.name(self._topic)}/{source}"
        return to_store(Partition(self._layout.name(POSITIONS), 0), name, codec.encode_in_pieces(commit))

    def _route(self, item: Item) -> Iterator[tuple[int, Output]]:
        lane = Lane(Topic.REJECTED if isinstance(item, Reject) else self._topic)
        if isinstance(item, Pause | Mute):
            if self._topic is Topic.RECORDS:
                yield from ((shard, Output(lane, item)) for shard in range(self._shards))
        elif isinstance(item, Reject) or self._shards == 1:
            yield 0, Output(lane, item)
        elif (keys := feed_named(item.feed).shard_keys(item)) is None:
            yield shard_of(self._probe, self._shards), Output(lane, item)
        else:
            shards = keys.replace_strict({key: shard_of(key, self._shards) for key in keys.unique()})
            for shard in shards.unique().sort():
                yield shard, Output(lane, replace(item, table=item.table.filter(shards == shard)))

    def _fit(self, shard: int, output: Output) -> Iterator[tuple[Output, Message]]:
        """Cut records by rows to fit messages. Parts would not do: those of two producers could interleave."""
        records = output.payload
        if not isinstance(records, Records):
            yield output, next(to_messages(self._layout, "produce", shard, output))
            return
        start = 0
        while len(table := records.table.slice(start, self._fitting_rows)):
            piece = Output(output.lane, replace(records, table=table))
            messages = list(to_messages(self._layout, "produce", shard, piece))
            size = sum(len(message.value or b"") for message in messages)
            self._fitting_rows = max(1, len(table) * _FULL_BYTES // size)
            if len(messages) > 1 and len(table) > 1:
                continue  # With fewer rows.
            start += len(table)
            if len(messages) == 1:
                yield piece, messages[0]
            else:
                raw = table.write_ndjson().encode()
                reject = Reject(self._source, f"the record is over {MESSAGE_BYTES} bytes", raw)
                yield from self._fit(shard, Output(Lane(Topic.REJECTED), reject))
