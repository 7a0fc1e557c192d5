"""Named values of any size on a compacted topic: snapshots, and the positions of sources."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from stream_detector.bus.client import Fetched, Partition
from stream_detector.bus.wire import Message, as_part, split
from stream_detector.core.codec import Piece


def to_store(partition: Partition, name: str, pieces: Sequence[Piece], replaces: int = 0) -> Iterator[Message]:
    """Make the messages that store a value, a key to each part, and delete what is left of `replaces` earlier parts."""
    for number, (value, _) in enumerate(zip_longest(split(pieces), range(replaces))):
        yield Message(partition, value, _key(name, number))


def from_store(messages: Iterable[Fetched], prefix: str = "") -> dict[str, bytes]:
    """Read the latest value of each name with the prefix. One with parts missing is short, and fails its checksum."""
    values, start = dict[bytes, io.BytesIO](), prefix.encode()
    for message in messages:
        name, _, number = (message.key or b"").rpartition(b"#")
        part = as_part(value := message.value or b"")
        if number == b"0" and name.startswith(start):
            values[name] = io.BytesIO()
            values[name].write(part.data if part else value)
        elif part and name in values:  # A value's parts are written in order, and compaction keeps that.
            values[name].write(part.data)
    return {name.decode(errors="replace"): value.getvalue() for name, value in values.items() if value.tell()}


def _key(name: str, number: int) -> bytes:
    return f"{name}#{number}".encode(errors="replace")
