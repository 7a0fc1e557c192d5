"""Follows topics from offsets that the reader keeps itself, outside any consumer group."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from stream_detector.bus import patches
from stream_detector.bus.client import Fetched, Partition, explained, open_admin, open_consumer
from stream_detector.bus.layout import Layout
from stream_detector.bus.topics import partition_count
from stream_detector.core.errors import UserError
from stream_detector.core.stage import Topic
from stream_detector.settings.cluster import ClusterSettings


class Bookmark(NamedTuple):
    """The next offset to read. A topic that is deleted and made again has a new id, and is read from its start."""

    topic_id: str
    offset: int


class Subscription:
    def __init__(self, consumer: Any, partitions: list[Partition], bookmarks: Mapping[str, Bookmark]) -> None:
        self._consumer, self.partitions = consumer, partitions
        consumer.assign([partition.native for partition in partitions])
        self._ends = consumer.end_offsets([partition.native for partition in partitions])
        self._ids = {partition: patches.topic_id(consumer, partition.topic) for partition in partitions}
        for partition in partitions:
            bookmark = bookmarks.get(str(partition))
            known = bookmark and bookmark.topic_id == self._ids[partition]
            consumer.seek(partition.native, bookmark.offset if bookmark and known else 0)

    def poll(self, seconds: float) -> dict[Partition, list[Fetched]]:
        fetched = self._consumer.poll(seconds * 1000)
        for partition, known in self._ids.items():
            if patches.topic_id(self._consumer, partition.topic) != known:
                raise UserError(f"the topic {partition.topic} has been deleted")
        return {Partition(*native): messages for native, messages in fetched.items()}

    def bookmark(self, partition: Partition) -> Bookmark:
        return Bookmark(self._ids[partition], self._consumer.position(partition.native, timeout_ms=0) or 0)

    @property
    def caught_up(self) -> bool:
        """Whether all has been read that was committed when the subscription began."""
        return all(self.bookmark(partition).offset >= self._ends[partition.native] for partition in self.partitions)


@contextmanager
def subscribed(
    cluster: ClusterSettings, topics: Sequence[Topic], bookmarks: Mapping[str, Bookmark], **options: Any
) -> Iterator[Subscription]:
    """Follow those of the topics that exist. Bookmarks go by their partitions' names."""
    names = [Layout(cluster).name(topic) for topic in topics]
    with explained(cluster):
        with open_admin(cluster) as admin:
            partitions = [Partition(name, number) for name in names for number in range(partition_count(admin, name))]
        if not partitions:
            raise UserError(f"there is no pipeline named {cluster.pipeline} at {cluster.servers}")
        with open_consumer(
            cluster, auto_offset_reset="earliest", retry_backoff_ms=20, metadata_max_age_ms=30_000, **options
        ) as consumer:
            yield Subscription(consumer, partitions, bookmarks)
