"""Writes a table's rows as CSV in which text stays text.

polars would take twice as long over a flow's row, since it spells each number anew and most are repeats.
"""

import io
from collections.abc import Sequence
from enum import IntEnum
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl
from numba.core import cgutils, types
from numba.extending import intrinsic

from stream_detector.core.arrays import Bools, Ints
from stream_detector.core.columns import is_present, whole_numbers
from stream_detector.core.kernels import inner_kernel, kernel
from stream_detector.core.spelling import TIMES, Bytes, Word, spell_float, spell_integer, spell_time

ISO_8601 = "%Y-%m-%dT%H:%M:%S%.fZ"
_CONTROL = r"[\p{Cc}\u202a-\u202e\u2066-\u2069]"  # With those that reverse the direction of text.
_FORMULA = r"^\s*[-+=@]"
_HARMLESS = r"^\s*(?:-+|[-+][\d.,]+(?:[eE][-+]?\d+)?)\s*$"
_INNER_FORMULA = r'(;[\s"]*)([=@]|[-+][^;]*[(|])'  # Where the semicolon is the separator, this starts a cell.

_COMMA, _BREAK, _MINUS = b",\n-"
_WIDTH = 32  # Bytes that any number or time fits in. They are copied in one move, and the excess is overwritten.
_SLOT_BITS = 10
_SLOTS = 3 << _SLOT_BITS  # Each kind of number has a third.
_MIXER = 0x61C8864680B583EB
_TILE_BYTES, _BUFFER_BYTES = 2**17, 2**20


class _Kind(IntEnum):
    FLOAT = 0
    INTEGER = 1
    TIME = 2
    TEXT = 3


_TIME = pl.Datetime("us")
_KINDS: dict[type, _Kind] = {pl.Float64: _Kind.FLOAT, pl.Int64: _Kind.INTEGER, pl.Datetime: _Kind.TIME}


class _Cells(NamedTuple):
    """A table, with one row a column."""

    kinds: Ints
    values: Ints  # A float's bits, an integer, a time in microseconds, or a text's start times 2**32 and its length.
    present: Bools
    text: Bytes
    widest: int  # No row has more bytes.


class _Cache(NamedTuple):
    """The numbers that were spelt lately."""

    keys: Ints
    spelt: Bytes  # `_WIDTH` bytes for each, of which the last is its length.


def write_rows(file: IO[bytes], columns: Sequence[pl.Series]) -> None:
    """Write columns of one length, with no header. Times are in UTC."""
    if not columns or columns[0].is_empty():
        return
    cells, row = _cells(columns), 0
    tile = np.empty((_TILE_BYTES // cells.widest + 1, cells.widest), np.uint8)
    buffer = np.empty(_BUFFER_BYTES + tile.size, np.uint8)
    cache = _Cache(np.zeros(_SLOTS, np.int64), np.zeros(_SLOTS * _WIDTH, np.uint8))
    while row < len(columns[0]):
        row, size = _write(cells, row, cache, tile, buffer)
        file.write(buffer.data[:size])


def _cells(columns: Sequence[pl.Series]) -> _Cells:
    values = np.empty((len(columns), len(columns[0])), np.int64)
    present, kinds, texts, size = np.empty(values.shape, np.bool_), list[_Kind](), list[Bytes](), 0
    widest = _WIDTH * (len(columns) + 1)
    for column, own, is_filled in zip(columns, values, present, strict=True):
        column = column.cast(_TIME) if isinstance(column.dtype, pl.Datetime) else column
        is_filled[:], kind = is_present(column), _KINDS.get(type(column.dtype), _Kind.TEXT)
        if kind is not _Kind.TEXT:
            own[:] = column.to_numpy().view(np.int64) if kind is _Kind.FLOAT else whole_numbers(column)
        if kind is _Kind.TEXT or (kind is _Kind.TIME and not TIMES.start <= own.min() <= own.max() < TIMES.stop):
            kind = _Kind.TEXT
            text, ends, lengths = _texts(column)
            own[:] = size + ends - lengths << 32 | lengths
            texts.append(text)
            size, widest = size + len(text), widest + int(lengths.max())
        kinds.append(kind)
    return _Cells(np.array(kinds), values, present, np.concatenate([*texts, np.zeros(_WIDTH, np.uint8)]), widest)


def _texts(column: pl.Series) -> tuple[Bytes, Ints, Ints]:
    """Give a column's cells as they are to be written: their bytes, and each one's end and length."""
    if isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        column = column.cast(pl.String)
        text, lengths = (
            np.frombuffer(column.str.join().cast(pl.Binary).item(), np.uint8),
            whole_numbers(column.str.len_bytes()),
        )
        ends = lengths.cumsum()
        if np.count_nonzero(lengths) == column.count() and _are_words(text, ends):
            return text, ends, lengths
        column = _inert(column)
    column.to_frame().write_csv(written := io.BytesIO(), include_header=False, datetime_format=ISO_8601)
    text = np.frombuffer(written.getbuffer(), np.uint8)
    ends = np.flatnonzero(text == _BREAK)  # No cell holds one.
    return text, ends, np.diff(ends, prepend=-1) - 1


def _are_words(text: Bytes, ends: Ints) -> bool:
    """Say whether the cells are like names and addresses, which need neither quotes nor `_inert`."""
    if not len(text):
        return True
    if text.min() < _MINUS or text.max() > ord("z") or (text - ord(";") <= ord("@") - ord(";")).any():
        return False
    return not ((text == _MINUS).any() and (text.take(ends, mode="wrap") == _MINUS).any())


def _inert(text: pl.Series) -> pl.Series:
    """Keep text from being a formula to a spreadsheet or a command to a terminal."""
    if not text.str.contains(f"{_FORMULA}|{_INNER_FORMULA}|{_CONTROL}").any():
        return text
    cell = pl.first().str.replace_all(r"[\t\r\n]+", " ").str.replace_all(_CONTROL, "\N{REPLACEMENT CHARACTER}")
    cell = cell.str.replace_all(_INNER_FORMULA, "${1}'${2}")
    is_formula = cell.str.contains(_FORMULA) & ~cell.str.contains(_HARMLESS)
    return text.to_frame().select(pl.when(is_formula).then("'" + cell).otherwise(cell)).to_series()


@intrinsic  # type: ignore[untyped-decorator]
def _copy(_: Any, target: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy bytes from one array to another, many at a time. numba's slices move one at a time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, origin = (
            builder.gep(
                context.make_array(signature.args[index])(context, builder, arguments[index]).data,
                [arguments[index + 1]],
            )
            for index in (0, 2)
        )
        cgutils.raw_memcpy(builder, to, origin, arguments[4], 1)

    return types.void(target, types.intp, source, types.intp, types.intp), generate


@kernel
def _write(cells: _Cells, top: int, cache: _Cache, tile: Bytes, out: Bytes) -> tuple[int, int]:
    """Write rows until there are `_BUFFER_BYTES`. Give the next row, and how many bytes were written.

    A few rows are made side by side, a column at a time, since the processor cannot read ahead in all columns at once.
    """
    kinds, values, present, text, _ = cells
    size, ends, width = 0, np.empty(len(tile), np.int64), tile.shape[1]
    while size < _BUFFER_BYTES and top < values.shape[1]:
        rows = min(len(tile), values.shape[1] - top)
        for row in range(rows):
            ends[row] = 0
        for column in range(len(kinds)):
            kind = kinds[column]
            for row in range(rows):
                value, at = values[column, Word(top + row)], ends[row]
                if not present[column, Word(top + row)]:
                    pass
                elif kind == _Kind.TEXT:
                    length = value & 2**32 - 1
                    _copy(tile, row * width + at, text, value >> 32, _WIDTH)
                    if length > _WIDTH:
                        _copy(tile, row * width + at, text, value >> 32, length)
                    at += length
                else:
                    start = _spell(cache, kind, value)
                    _copy(tile, row * width + at, cache.spelt, start, _WIDTH)
                    at += cache.spelt[Word(start + _WIDTH - 1)]
                tile[Word(row), Word(at)], ends[Word(row)] = _COMMA, at + 1
        for row in range(rows):
            _copy(out, size, tile, row * width, ends[row])
            size += ends[row]
            out[size - 1] = _BREAK
        top += rows
    return top, size


@inner_kernel
def _spell(cache: _Cache, kind: int, value: int) -> int:
    """Give where a value's text starts in the cache."""
    keys, spelt = cache
    slot = kind << _SLOT_BITS | value * _MIXER >> 64 - _SLOT_BITS & (1 << _SLOT_BITS) - 1
    start, last = slot * _WIDTH, Word(slot * _WIDTH + _WIDTH - 1)
    if keys[Word(slot)] != value or not spelt[last]:
        if kind == _Kind.FLOAT:
            end = spell_float(spelt, start, value)
        else:
            end = spell_time(spelt, start, value) if kind == _Kind.TIME else spell_integer(spelt, start, value)
        keys[Word(slot)], spelt[last] = value, end - start
    return start
