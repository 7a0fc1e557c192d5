"""Reading and writing the models topic from outside the stages."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from stream_detector.bus.client import explained, open_admin, scan
from stream_detector.bus.inbox import Inbox
from stream_detector.bus.layout import Layout
from stream_detector.bus.topics import ensure_topics, partition_count
from stream_detector.bus.wire import to_messages
from stream_detector.bus.writer import open_writer
from stream_detector.core import codec
from stream_detector.core.stage import Lane, Output, Topic
from stream_detector.settings.cluster import ClusterSettings, TopicSettings

_MODELS = Lane(Topic.MODELS)


def read_models(cluster: ClusterSettings, frame_type: Any) -> Iterator[Any]:
    """Yield every committed frame that is whole, oldest first."""
    inbox = Inbox(Layout(cluster).partition(_MODELS), 0)
    with explained(cluster):
        with open_admin(cluster) as admin:
            if not partition_count(admin, inbox.partition.topic):
                return
        for message in scan(cluster, inbox.partition):
            inbox.add([message], message.offset + 1)
            while delivery := inbox.take(math.inf):
                with contextlib.suppress(codec.DamagedError):
                    yield codec.decode(delivery.frame or b"", frame_type)


def publish_model(cluster: ClusterSettings, frame: Struct) -> None:
    layout = Layout(cluster)
    with explained(cluster):
        with open_admin(cluster) as admin:
            ensure_topics(admin, layout, TopicSettings(), [_MODELS.topic])
        with open_writer(cluster, layout.name("publish")) as writer:
            writer.send(to_messages(layout, "models", 0, Output(_MODELS, frame)))
            writer.commit()
