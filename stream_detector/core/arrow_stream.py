"""Tables as Arrow streams. Only the plainest kind is read, in which a few bytes cannot stand for gigabytes."""

import io
import struct

import numpy as np
import polars as pl

_SCHEMA, _BATCH = 1, 3
_FREE_ROWS = 2**20  # A column of nulls takes no bytes.


def write_table(table: pl.DataFrame) -> memoryview:
    # The oldest level copies strings out; the newest would carry every buffer that a slice points into.
    return table.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getbuffer()


def read_table(stream: bytes) -> pl.DataFrame:
    """Read a table, after checking its headers: polars would inflate whatever they ask for."""
    start = rows = size = 0
    while length := _number(stream, start + 4, "I"):
        _, kind, header, body = _fields(stream, start + 8, 4)
        start += 8 + length + (_number(stream, body, "Q") if body else 0)
        if (kind := _number(stream, kind, "B")) == _BATCH:
            height, _, buffers, compression, views = _fields(stream, header, 5)
            if compression or (views and _vector(stream, views, 1)):
                raise ValueError("the table is compressed")
            rows += _number(stream, height, "Q") if height else 0
            size += sum(_vector(stream, buffers, 2)[1::2])
        elif kind != _SCHEMA:
            raise ValueError("the table has a dictionary")
    if size > len(stream) or rows > len(stream) + _FREE_ROWS:
        raise ValueError("the table claims more than it holds")
    return pl.read_ipc_stream(io.BytesIO(stream))


def _number(stream: bytes, offset: int, code: str) -> int:
    if not 0 <= offset <= len(stream) - struct.calcsize(code):
        raise ValueError("the table is cut off")
    return int(struct.unpack_from("<" + code, stream, offset)[0])


def _fields(stream: bytes, pointer: int, count: int) -> list[int]:
    """Find the offsets of a FlatBuffers table's first fields, 0 for those that it lacks."""
    table = pointer + _number(stream, pointer, "I")
    index = table - _number(stream, table, "i")
    present = range(index + 4, index + _number(stream, index, "H"), 2)[:count]
    offsets = [_number(stream, offset, "H") for offset in present] + [0] * (count - len(present))
    return [offset and table + offset for offset in offsets]


def _vector(stream: bytes, pointer: int, words: int) -> list[int]:
    start = pointer + _number(stream, pointer, "I")
    return [*np.frombuffer(stream, np.uint64, _number(stream, start, "I") * words, start + 4).tolist()]
