"""The one binary format of frames, snapshots and models: versioned, checksummed MessagePack."""

import struct
from typing import Any, TypeVar, cast, get_args

import msgspec
import numpy as np
import polars as pl
from crc32c import crc32c

from stream_detector.arrow_stream import read_table, write_table
from stream_detector.decimals import narrowed, restored
from stream_detector.errors import UserError

MAGIC = b"\x89SDF"
VERSION = 1
_HEADER = struct.Struct("<4sHI")  # Magic, version, CRC-32C of the body.

_T = TypeVar("_T")


class DamagedError(UserError):
    """The bytes are not a whole, valid value of the expected type."""


def encode(value: object) -> bytes:
    """Encode structs, plain values, numeric arrays and polars tables, nested in any way."""
    body = msgspec.msgpack.encode(value, enc_hook=_flatten)
    return _HEADER.pack(MAGIC, VERSION, crc32c(body)) + body


def decode(data: bytes, expected: type[_T]) -> _T:
    """Decode and validate a value of the expected type, which may be a union of tagged structs."""
    if len(data) < _HEADER.size or not data.startswith(MAGIC):
        raise DamagedError("not in stream-detector's binary format")
    _, version, checksum = _HEADER.unpack_from(data)
    body = memoryview(data)[_HEADER.size :]
    if version != VERSION:
        raise DamagedError(f"format version {version} is unknown to this release, which reads version {VERSION}")
    if crc32c(body) != checksum:
        raise DamagedError("damaged or cut off: the checksum does not match")
    try:
        return msgspec.msgpack.decode(body, type=expected, dec_hook=_inflate)
    except (ValueError, OSError, RecursionError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DamagedError(f"invalid content: {error}") from error


def _flatten(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.ravel().view(np.uint8).data
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pl.DataFrame):
        table, decimals = narrowed(value)
        return write_table(table), decimals
    raise NotImplementedError(f"cannot encode {type(value).__name__}")


def _inflate(expected: Any, flat: Any) -> object:
    if expected is pl.DataFrame:
        stream, decimals = msgspec.convert(flat, tuple[bytes, dict[str, int]])
        return restored(read_table(stream), decimals)
    code, shape, raw = flat
    (scalar,) = get_args(get_args(expected)[1])
    if code != np.dtype(scalar).str:
        raise ValueError(f"expected an array of {np.dtype(scalar)}")
    array = np.frombuffer(raw, scalar).reshape(shape)
    return cast(object, array.view(np.uint8) != 0 if scalar is np.bool_ else array.copy())  # Kernels add up booleans.
