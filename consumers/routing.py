"""Brings together the records of one sender, which a client with no key scatters over all shards."""

import zlib
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from stream_detector.core.records import Records, Reject
from stream_detector.core.stage import Routed
from stream_detector.feeds.registry import feed_named


def routed(items: Iterable[Records | Reject], shard: int, shards: int) -> Iterator[Records | Reject | Routed]:
    """Pass on what was read from a shard's messages, with the records that belong in another shard addressed to it."""
    for item in items:
        if shards == 1 or isinstance(item, Reject) or (origins := feed_named(item.feed).origins(item)) is None:
            yield item
            continue
        known = {origin: zlib.crc32(origin.encode()) % shards for origin in origins.drop_nulls().unique()}
        homes = origins.replace_strict(known, default=shard)
        for home in homes.unique().sort():
            part = replace(item, table=item.table.filter(homes == home))
            yield part if home == shard else Routed(part, home)
