"""Reads a batch of ordinary messages at once. The client takes several times as long, message by message.

The layout of a record is that of Kafka's message format 2.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_detector.core.arrays import Ints
from stream_detector.core.kernels import inner_kernel, kernel

_Bytes = NDArray[np.uint8]
_SMALLEST_RECORD = 7  # Bytes.
_LONGEST_VARINT = 9  # So that it fits 63 bits.
_BAD = 1 << 62  # In place of a position: beyond any data.


class PlainMessage(Struct, gc=False):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes
    headers: tuple[()] = ()


class BatchHeader(NamedTuple):
    records: int
    base_offset: int
    timestamp: int
    has_own_times: bool  # Or else the broker gave all the same one.


def read_plain(data: bytes, header: BatchHeader) -> list[PlainMessage] | None:
    """Read a batch's records. Give None if any has headers or no value, or is damaged."""
    if not 0 < header.records <= len(data) // _SMALLEST_RECORD:
        return None
    fields = np.empty((6, header.records), np.int64)
    if not _find_fields(np.frombuffer(data, np.uint8), fields):
        return None
    times, offsets, key_starts, key_ends, starts, ends = fields
    keys: list[bytes | None] = [None] * header.records
    if (key_ends >= key_starts).any():
        spans = zip(key_starts.tolist(), key_ends.tolist(), strict=True)
        keys = [data[start:end] if end >= start else None for start, end in spans]
    values = [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    times = times * header.has_own_times + header.timestamp
    return list(map(PlainMessage, (offsets + header.base_offset).tolist(), times.tolist(), keys, values))


def precompile() -> None:
    """Compile the kernel. The container image's build does, since it has no broker to read from."""
    read_plain(bytes(_SMALLEST_RECORD), BatchHeader(1, 0, 0, has_own_times=True))


@kernel
def _find_fields(data: _Bytes, fields: Ints) -> bool:
    """Fill in each record's time and offset, less the batch's, and where its key and its value start and end."""
    at = 0
    for record in range(fields.shape[1]):
        length, body = _varint(data, at)
        _, at = _varint(data, body)  # Its attributes, which are unused.
        fields[0, record], at = _varint(data, at)
        fields[1, record], at = _varint(data, at)
        key_size, at = _varint(data, at)
        if not -1 <= key_size <= len(data):
            return False
        fields[2, record], fields[3, record] = at, at + key_size
        size, at = _varint(data, at + max(key_size, 0))
        if not 0 <= size <= len(data):
            return False
        fields[4, record], fields[5, record] = at, at + size
        headers, at = _varint(data, at + size)
        if headers or at > len(data) or at - body != length:
            return False
    return True


@inner_kernel
def _varint(data: _Bytes, at: int) -> tuple[int, int]:
    """Read a zigzag varint, and give the position after it."""
    value = 0
    for index in range(min(_LONGEST_VARINT, len(data) - at)):
        byte = int(data[at + index])
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1), at + index + 1
    return 0, _BAD
