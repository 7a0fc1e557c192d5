"""Payloads as Kafka messages: JSON for people and their tools, binary frames in parts for the stages."""

import base64
import math
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from stream_detector.bus.client import Fetched, Partition
from stream_detector.bus.layout import Layout
from stream_detector.core import codec
from stream_detector.core.packed import holds_names, slots_of, unpacked_row
from stream_detector.core.records import ENTITY, INPUT_SUFFIX, TIME, Reject, own_name
from stream_detector.core.stage import Alert, Labels, Lane, Output, Routed, Topic

MESSAGE_BYTES = 950_000  # Under every broker's default limit.
_KEY_BYTES = 1000
_REJECTED_BYTES = 128 << 10  # JSON may spend six bytes on one.
_PART_MAGIC = b"\x89SDP"
_PART = struct.Struct("<4sII")  # Magic, index, count.
_SENT = "sent"
_RESULTS = ("score", "lower", "upper", "label", "cluster", "reason")
_VERDICT = frozenset({"row", *_RESULTS})
_ORDER = {name: rank for rank, name in enumerate(("row", ENTITY, TIME, "", *_RESULTS), -3)}  # The others rank 0.


class Message(NamedTuple):
    partition: Partition
    value: bytes | None
    key: bytes | None = None
    sent: int | None = None  # When the oldest input behind it entered the pipeline, in milliseconds of Unix time.

    @property
    def headers(self) -> list[tuple[str, bytes]]:
        return [] if self.sent is None else [(_SENT, b"%d" % self.sent)]


class Part(NamedTuple):
    number: int
    total: int
    data: memoryview


def sent_time(message: Fetched) -> int:
    """Give the time at which the input behind a message entered the pipeline.

    It travels in a header: as the timestamp, an old one would let retention take a new frame.
    """
    stamp = dict(message.headers).get(_SENT) or b""
    return int(stamp) if stamp.isdigit() and len(stamp) < 20 else message.timestamp


def count_parts(pieces: Sequence[codec.Piece]) -> int:
    return math.ceil(sum(map(len, pieces)) / MESSAGE_BYTES)


def split(pieces: Sequence[codec.Piece]) -> Iterator[bytes]:
    """Join pieces into one message, or if they do not fit, into numbered parts. Each is made when it is asked for."""
    if (total := count_parts(pieces)) <= 1:
        yield b"".join(pieces)
        return
    left = deque(memoryview(piece) for piece in pieces)
    for number in range(total):
        part: list[codec.Piece] = [_PART.pack(_PART_MAGIC, number, total)]
        room = MESSAGE_BYTES
        while left and len(left[0]) <= room:
            room -= len(left[0])
            part.append(left.popleft())
        if left:
            part.append(left[0][:room])
            left[0] = left[0][room:]
        yield b"".join(part)


def as_part(value: bytes) -> Part | None:
    if len(value) < _PART.size or not value.startswith(_PART_MAGIC):
        return None
    _, number, total = _PART.unpack_from(value)
    return Part(number, total, memoryview(value)[_PART.size :])


def to_messages(layout: Layout, origin: str, shard: int, output: Output, sent: int | None = None) -> Iterator[Message]:
    """Encode an output as messages. `origin` is the stage or command that sends it."""
    if output.lane.topic is Topic.NOTES:
        return
    payload, partition = output.payload, layout.partition(output.lane, shard)
    if isinstance(payload, Reject):
        yield Message(layout.partition(Lane(Topic.REJECTED)), _reject_json(payload, origin, shard))
    elif isinstance(payload, Routed):
        for each in range(layout.shards) if payload.shard is None else [payload.shard]:
            yield from to_messages(layout, origin, each, Output(output.lane, payload.frame), sent)
    elif isinstance(payload, Labels | Alert):
        for key, body in (
            [(payload.id, payload.message())] if isinstance(payload, Alert) else _label_rows(payload, shard)
        ):
            value = msgspec.json.encode(body)
            if len(value) <= MESSAGE_BYTES:
                yield Message(partition, value, key.encode()[:_KEY_BYTES] if key else None)
            else:
                reject = Reject(partition.topic, f"the message would be over {MESSAGE_BYTES} bytes", value)
                yield from to_messages(layout, origin, shard, Output(output.lane, reject))
    else:
        yield from (Message(partition, value, sent=sent) for value in split(codec.encode_in_pieces(payload)))


def _label_rows(labels: Labels, shard: int) -> Iterator[tuple[str, dict[str, Any]]]:
    table = labels.table
    if "shard" in table.columns:
        name = "shard" + INPUT_SUFFIX
        while name in table.columns:
            name += INPUT_SUFFIX
        table = table.rename({"shard": name})
    # The order of a batch's columns, and which empty ones a record has, depend on the messages that shared it.
    columns, slots = sorted(table.columns, key=_rank), slots_of(table)
    names, always = list(map(own_name, columns)), [name in _VERDICT or holds_names(name) for name in columns]
    for row in zip(*(table[name].to_list() for name in columns), strict=True):
        body = {name: value for name, value, kept in zip(names, row, always, strict=True) if kept or value is not None}
        if slots:
            body = dict(sorted(unpacked_row(body, slots).items(), key=lambda cell: _rank(cell[0])))
        yield body.get(ENTITY) or "", {"shard": shard, **body}


def _rank(column: str) -> tuple[int, str]:
    return _ORDER.get(column, 0), column


def _reject_json(reject: Reject, origin: str, shard: int) -> bytes:
    raw = reject.raw[:_REJECTED_BYTES]
    try:
        content = {"text": raw.decode()}
    except UnicodeDecodeError:
        content = {"base64": base64.b64encode(raw).decode()}
    place, cause = (text[:4000].encode(errors="replace").decode() for text in (reject.place, reject.cause))
    about = {"stage": origin, "shard": shard, "place": place, "cause": cause, "size": len(reject.raw)}
    return msgspec.json.encode(about | content)
