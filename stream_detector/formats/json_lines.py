"""Lines of JSON, as objects or as flat columns."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby
from operator import attrgetter
from types import NoneType
from typing import Any, TypeVar

import msgspec
import polars as pl

from stream_detector.formats.base import LINE, LineBlock
from stream_detector.formats.delimited import column_name
from stream_detector.formats.limits import MAX_COLUMNS, MAX_NESTING

_T = TypeVar("_T")
_Object = dict[str, Any]
_Shape = tuple[tuple[str, "_Shape | bool"], ...]
_MAX_CELLS = 2**21  # Objects with few keys in common would make a huge, empty table.
_TOO_DEEP = f"nested more than {MAX_NESTING} deep"
_SLICE_BYTES = 2**19  # Few enough objects at a time to stay in the processor's cache.
_LEAST_SLICE = 256
_CACHED_TYPES = 64
_NUMBER: Any = float | None
_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = lru_cache(_CACHED_TYPES)(msgspec.json.Decoder)


class _TooLargeError(Exception):
    """The objects do not fit in one table."""


def decode_lines(block: LineBlock, expected: type[_T]) -> tuple[list[int], list[_T]]:
    """Decode each line as the expected type, giving line numbers and values. Others are rejected, unless blank."""
    decode = _decoder(expected).decode
    numbers, values = [], []
    for number, line in enumerate(block.raw_lines, block.first_line):
        if not line:
            continue
        try:
            values.append(decode(line))
        except (ValueError, RecursionError):
            if not line.strip():
                continue
            try:
                values.append(msgspec.convert(_decode_loosely(line), expected))
            except RecursionError:
                block.rejects[number] = _TOO_DEEP
                continue
            except ValueError as error:
                kind = "unexpected JSON" if isinstance(error, msgspec.ValidationError) else "not valid JSON"
                block.rejects[number] = f"{kind}: {getattr(error, 'msg', error)}".replace("`", "")
                continue
        numbers.append(number)
    return numbers, values


def _decode_loosely(line: bytes) -> object:
    """Read what Python's own writer gives: NaN and Infinity, which become null."""
    value = json.loads(line.decode("utf-8-sig", "replace"), parse_constant=lambda _: None, parse_float=_finite)
    msgspec.json.encode(value)  # Refuses half of a surrogate pair, as polars would.
    return value


def _finite(text: str) -> float | None:
    return value if math.isfinite(value := float(text)) else None


def json_tables(block: LineBlock, as_text: Callable[[str], bool] = lambda _: False) -> Iterator[pl.DataFrame]:
    """Flatten objects into line numbers and a column for each dotted key: Float64 if all numbers, else String."""
    lines = block.raw_lines if block.raw_lines[-1] else block.raw_lines[:-1]
    step = max(_LEAST_SLICE, len(lines) * _SLICE_BYTES // (len(block.data) + 1))
    slices = (block.part(start, min(start + step, len(lines))) for start in range(0, len(lines), step))
    tables = (table for part in slices for table in _tables(part, as_text))
    for _, alike in groupby(tables, lambda table: (table.columns, table.dtypes)):
        first, *rest = alike
        yield pl.concat([first, *rest], rechunk=True) if rest else first


def _tables(block: LineBlock, as_text: Callable[[str], bool]) -> Iterator[pl.DataFrame]:
    try:
        # Most often all lines have the first one's keys and types, and decoding to a struct is twice as fast.
        decode = _decoder(_row_type(_shape(_decoder(dict).decode(block.raw_lines[0]), as_text))).decode
        numbers = range(block.first_line, block.first_line + len(block.raw_lines))
        pending: list[tuple[Sequence[int], list[Any]]] = [(numbers, list(map(decode, block.raw_lines)))]
    except (ValueError, RecursionError, _TooLargeError):
        pending = [decode_lines(block, dict)]
    while pending:
        lines, objects = pending.pop()
        columns: dict[str, pl.Series] = {}
        try:
            for name, values, kinds in _flatten(objects) if objects else ():
                column = _column(name, values, kinds, as_text(name))
                columns[name] = _either(columns[name], column) if name in columns else column
                _check_size(len(columns), len(objects))
        except _TooLargeError as error:
            if half := len(objects) // 2:
                pending += [(lines[half:], objects[half:]), (lines[:half], objects[:half])]
            else:
                block.rejects[lines[0]] = str(error)
            continue
        if lines:
            yield pl.DataFrame([pl.Series(LINE, lines, pl.Int64), *columns.values()])


def _shape(example: _Object, as_text: Callable[[str], bool], prefix: str = "") -> _Shape:
    """Describe an object: each key with its value's shape, or with whether it is a number."""
    _check_size(len(example), 1)
    shape: list[tuple[str, _Shape | bool]] = []
    for key, value in example.items():
        name = column_name(prefix + key)
        if type(value) is dict:
            shape.append((key, _shape(value, as_text, f"{name}.")))
        else:
            shape.append((key, type(value) in (int, float) and not as_text(name)))
    return tuple(shape)


@lru_cache(_CACHED_TYPES)
def _row_type(shape: _Shape) -> type:
    fields = [
        (f"_{index}", _row_type(kind)) if isinstance(kind, tuple) else (f"_{index}", _NUMBER if kind else Any, None)
        for index, (_, kind) in enumerate(shape)
    ]
    keys = {f"_{index}": key for index, (key, _) in enumerate(shape)}
    return msgspec.defstruct("Row", fields, rename=keys, kw_only=True, forbid_unknown_fields=True, gc=False)


def _check_size(columns: int, rows: int) -> None:
    if columns > MAX_COLUMNS or columns * rows > _MAX_CELLS:
        raise _TooLargeError(f"more than {MAX_COLUMNS:,} values")


def _flatten(objects: list[Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, list[Any], set[type]]]:
    if depth > MAX_NESTING:
        raise _TooLargeError(_TOO_DEEP)
    for key, values, kinds in _transpose(objects):
        name = column_name(f"{prefix}{key}")
        if isinstance(values[0], msgspec.Struct):
            yield from _flatten(values, f"{name}.", depth + 1)
            continue
        if kinds & {dict, list}:
            yield from _flatten(values if kinds == {dict} else list(map(_members, values)), f"{name}.", depth + 1)
            kinds -= {dict, list}
            if kinds <= {NoneType}:
                continue
            values = [None if isinstance(value, dict | list) else value for value in values]
        yield name, values, kinds


def _members(value: object) -> dict[Any, Any]:
    if isinstance(value, list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def _transpose(objects: list[Any]) -> Iterator[tuple[str, list[Any], set[type]]]:
    """Yield each key with its values and their types."""
    if isinstance(row := objects[0], msgspec.Struct):
        for field, key in zip(row.__struct_fields__, row.__struct_encode_fields__, strict=True):
            values = list(map(attrgetter(field), objects))
            yield key, values, {float} if row.__annotations__[field] is _NUMBER else set(map(type, values))
        return
    keys = dict.fromkeys(chain.from_iterable(objects))
    _check_size(len(keys), len(objects))
    for key in keys:
        values = [each.get(key) for each in objects]
        yield key, values, set(map(type, values))


def _column(name: str, values: list[Any], kinds: set[type], as_text: bool) -> pl.Series:
    if not as_text and kinds <= {float, int, NoneType}:
        return pl.Series(name, values, pl.Float64, strict=False)
    if not kinds <= {str, NoneType}:
        values = [value if value is None or type(value) is str else str(value).lower() for value in values]
    return pl.Series(name, values, pl.String)


def _either(first: pl.Series, second: pl.Series) -> pl.Series:
    """Join the columns of `{"a.b": 1}` and `{"a": {"b": 1}}`."""
    return pl.select(pl.coalesce(first, second)).to_series()
