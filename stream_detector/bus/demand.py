"""Watches for the first message on some topics, so that the stages which read them need not run until then."""

import contextlib
import threading
import time
from collections.abc import Collection
from typing import Any

from kafka.admin import OffsetSpec

from stream_detector.bus.client import KafkaError, open_admin
from stream_detector.bus.layout import Layout
from stream_detector.core.errors import UserError
from stream_detector.core.stage import Lane, Topic

_LOOK_SECONDS = 2


def topics_in_use(layout: Layout, topics: Collection[Topic]) -> Collection[Topic]:
    """Give those of the topics that have ever been written to. The collection grows as the others are."""
    used: set[Topic] = set()

    def look(admin: Any) -> None:
        roles = {
            layout.partition(Lane(topic), shard).native: topic for topic in topics for shard in range(layout.shards)
        }
        ends = admin.list_partition_offsets(dict.fromkeys(roles, OffsetSpec.LATEST))
        used.update(roles[partition] for partition, end in ends.items() if end.offset > 0)

    def watch() -> None:
        while len(used) < len(topics):
            with contextlib.suppress(KafkaError, UserError), open_admin(layout.cluster) as admin:
                while len(used) < len(topics):
                    look(admin)
                    time.sleep(_LOOK_SECONDS)
            time.sleep(_LOOK_SECONDS)  # The workers tell of Kafka's troubles.

    threading.Thread(target=watch, daemon=True).start()
    return used
