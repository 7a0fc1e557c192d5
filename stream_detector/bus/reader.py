"""Follows a pipeline's public topics, as any `read_committed` client may."""

from collections.abc import Iterator, Sequence

from stream_detector.bus.client import Partition, explained, open_admin, open_consumer, scan
from stream_detector.bus.layout import Layout
from stream_detector.bus.topics import partition_count
from stream_detector.core.errors import UserError
from stream_detector.core.stage import Topic
from stream_detector.settings.cluster import ClusterSettings


def read_topics(
    cluster: ClusterSettings, topics: Sequence[Topic], *, from_start: bool, follow: bool
) -> Iterator[tuple[Topic, bytes]]:
    roles = {Layout(cluster).name(topic): topic for topic in topics}
    with explained(cluster):
        with open_admin(cluster) as admin:
            partitions = [Partition(name, n) for name in roles for n in range(partition_count(admin, name))]
        if not partitions:
            raise UserError(f"there is no pipeline named {cluster.pipeline} at {cluster.servers}")
        if not follow:
            yield from ((roles[at.topic], message.value or b"") for at in partitions for message in scan(cluster, at))
            return
        with open_consumer(cluster, auto_offset_reset="earliest" if from_start else "latest") as consumer:
            consumer.assign([partition.native for partition in partitions])
            while True:
                for native, messages in consumer.poll(1000).items():
                    yield from ((roles[native.topic], message.value or b"") for message in messages)
