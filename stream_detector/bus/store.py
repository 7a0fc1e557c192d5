"""Named values of any size on a compacted topic: snapshots, and the positions of sources."""

from collections.abc import Iterable

from stream_detector.bus.client import Fetched, Partition
from stream_detector.bus.wire import Message, as_part, split


def to_store(partition: Partition, name: str, data: bytes, replaces: int = 0) -> list[Message]:
    """Make the messages that store a value, a key to each part, and delete what is left of `replaces` earlier parts."""
    values: list[bytes | None] = [*split(data)]
    values += [None] * (replaces - len(values))
    return [Message(partition, value, _key(name, number)) for number, value in enumerate(values)]


def from_store(messages: Iterable[Fetched], prefix: str = "") -> dict[str, bytes]:
    """Read the latest value of each name with the prefix. One with parts missing is short, and fails its checksum."""
    latest = {m.key: m.value for m in messages if m.key and m.key.startswith(prefix.encode())}
    values = {}
    for key, value in latest.items():
        if value and key.endswith(b"#0"):
            name, head = key[:-2].decode(errors="replace"), as_part(value)
            numbers = range(min(head.total, len(latest)) if head else 0)
            parts = [as_part(latest.get(_key(name, number)) or b"") for number in numbers]
            values[name] = b"".join(part.data for part in parts if part) if head else value
    return values


def _key(name: str, number: int) -> bytes:
    return f"{name}#{number}".encode(errors="replace")
