"""The kinds of feed, by the name that their records carry."""

import functools
import pkgutil

from stream_detector.core.errors import UserError
from stream_detector.feeds.base import Feed

# A class, or where to import it from on first use, so that a run loads only its own feed's kernels.
FEEDS: dict[str, str | type[Feed]] = {
    "table": "stream_detector.feeds.table.feed:TableFeed",
    "sensors": "stream_detector.feeds.sensors.feed:SensorFeed",
    "flows": "stream_detector.feeds.flows.feed:FlowFeed",
}
FIRST_FEED = "table"  # What a shard carries until its records show otherwise.


@functools.cache
def feed_named(name: str) -> Feed:
    if name not in FEEDS:
        raise UserError(f"no kind of feed is named {name[:100]!r}; there are {', '.join(FEEDS)}")
    listed = FEEDS[name]
    kind: type[Feed] = pkgutil.resolve_name(listed) if isinstance(listed, str) else listed
    return kind()
