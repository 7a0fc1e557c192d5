"""The one binary format of frames, snapshots and models: versioned, checksummed MessagePack."""

import os
import struct
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast, get_args

import msgspec
import numpy as np
import polars as pl
from crc32c import crc32c

from stream_detector.core.arrow_stream import read_table, write_table
from stream_detector.core.decimals import narrowed, restored
from stream_detector.core.errors import UserError
from stream_detector.core.migrations import MIGRATIONS

MAGIC = b"\x89SDF"
VERSION = 2
_HEADER = struct.Struct("<4sHI")  # Magic, version, CRC-32C of the body.
_LARGE_BYTES = 64 << 10  # From here on, a buffer is an extension value, which can be read without a copy.
_EXTENSION, _EXT_32 = struct.Struct(">BIx"), 0xC9  # MessagePack's head of one: its format, its size and type 0.

_NUMBER_CODES = frozenset(np.dtype(code).str for code in "?bBhHiIqQfd")
_POLARS_ERRORS = pl.exceptions.PolarsError, pl.exceptions.PanicException

Piece = bytes | memoryview

_T = TypeVar("_T")
_Field = tuple[str, str, tuple[int, ...]]  # Of a structured array: its name, type code and shape.


class DamagedError(UserError):
    """The bytes are not a whole, valid value of the expected type."""


def encode(value: object) -> bytes:
    """Encode structs, plain values, numeric arrays and polars tables, nested in any way."""
    return b"".join(encode_in_pieces(value))


def encode_in_pieces(value: object) -> list[Piece]:
    """Encode a value without copying its large arrays. The pieces are valid for as long as those do not change."""
    large: list[memoryview] = []
    marker = os.urandom(16)  # No input can know it.

    def set_aside(buffer: memoryview) -> object:
        if len(buffer) < _LARGE_BYTES:
            return buffer
        large.append(buffer)
        return msgspec.Raw(_EXTENSION.pack(_EXT_32, len(buffer)) + marker)

    first, *rest = msgspec.msgpack.encode(value, enc_hook=partial(_flatten, place=set_aside)).split(marker)
    body: list[Piece] = [first, *(piece for pair in zip(large, rest, strict=True) for piece in pair)]
    checksum = 0
    for piece in body:
        checksum = crc32c(piece, checksum)
    return [_HEADER.pack(MAGIC, VERSION, checksum), *body]


def decode(data: bytes, expected: type[_T]) -> _T:
    """Decode and validate a value of the expected type, which may be a union of tagged structs.

    A value of an earlier format version is migrated.
    """
    if len(data) < _HEADER.size or not data.startswith(MAGIC):
        raise DamagedError("not in stream-detector's binary format")
    _, version, checksum = _HEADER.unpack_from(data)
    body = memoryview(data)[_HEADER.size :]
    if not 1 <= version <= VERSION:
        raise DamagedError(f"format version {version} is unknown to this release, which reads up to {VERSION}")
    if crc32c(body) != checksum:
        raise DamagedError("damaged or cut off: the checksum does not match")
    try:
        current = _migrated(body, version)
        return msgspec.msgpack.decode(current, type=expected, dec_hook=_inflate, ext_hook=lambda _, buffer: buffer)
    except (ValueError, UserError, OSError, RecursionError, *_POLARS_ERRORS) as error:
        raise DamagedError(f"invalid content: {error}") from error


def typed(value: object, expected: type[_T]) -> _T:
    """Finish decoding a field that was declared as `Any`, once its type is known. A typed value is left as it is."""
    return msgspec.convert(value, expected, dec_hook=_inflate)


def _migrated(body: memoryview, version: int) -> memoryview | bytes:
    if version == VERSION:
        return body
    value = msgspec.msgpack.decode(body)
    try:
        for step in range(version, VERSION):
            value = MIGRATIONS[step](value)
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"not as format version {version} stored it ({error!r})") from error
    return msgspec.msgpack.encode(value, enc_hook=_flatten)


def _flatten(value: object, place: Callable[[memoryview], object] = memoryview) -> object:
    if isinstance(value, np.ndarray):
        fields = [(name, value.dtype[name].base.str, value.dtype[name].shape) for name in value.dtype.names or ()]
        return fields or value.dtype.str, value.shape, place(value.ravel().view(np.uint8).data)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pl.DataFrame):
        table, decimals = narrowed(value)
        return place(write_table(table)), decimals
    raise NotImplementedError(f"cannot encode {type(value).__name__}")


def _inflate(expected: Any, flat: Any) -> object:
    if expected is pl.DataFrame:
        stream, decimals = msgspec.convert(flat, tuple[bytes, dict[str, int]])
        return restored(read_table(stream), decimals)
    code, shape, raw = flat
    (scalar,) = get_args(get_args(expected)[1])
    if scalar is np.void:
        return np.frombuffer(raw, _structured_type(msgspec.convert(code, list[_Field]))).reshape(shape).copy()
    if code != np.dtype(scalar).str:
        raise ValueError(f"expected an array of {np.dtype(scalar)}")
    array = np.frombuffer(raw, scalar).reshape(shape)
    return cast(object, array.view(np.uint8) != 0 if scalar is np.bool_ else array.copy())  # Kernels add up booleans.


def _structured_type(fields: list[_Field]) -> np.dtype[np.void]:
    """Build the type of an array with named fields. Each field is aligned, as `state.Fields` aligns it."""
    if not fields or not _NUMBER_CODES.issuperset(code for _, code, _ in fields):
        raise ValueError("expected an array with named fields of numbers")
    return np.dtype(fields, align=True)
