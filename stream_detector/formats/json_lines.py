"""Lines of JSON, as objects or as flat columns."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import chain, compress, count, groupby, pairwise
from operator import attrgetter
from types import NoneType
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import polars as pl

from stream_detector.formats.base import LINE, LineBlock
from stream_detector.formats.delimited import column_name
from stream_detector.formats.limits import MAX_COLUMNS, MAX_NESTING
from stream_detector.formats.packing import packed
from stream_detector.formats.sparse import Cells, spread

_T = TypeVar("_T")
_Object = dict[str, Any]
_Choice = Callable[[str], bool]  # Of keys, by their dotted names.
_Shape = tuple[tuple[str, "_Shape | bool"], ...]
_WIDE = 64  # Tables with fewer columns are joined to their like.
_TOO_WIDE = f"more than {MAX_COLUMNS:,} values"
_TOO_DEEP = f"nested more than {MAX_NESTING} deep"
_SLICE_BYTES = 2**19  # Few enough objects at a time to stay in the processor's cache.
_MIXED_SLICES = 8  # So many make one where keys differ, since each key of a slice takes time.
_KEY = re.compile(rb'"([^"]*)":')
_NAMING_KEYS = ("name", "metric", "parameter", "variable", "type", "key")
_SAMPLE = 16
_MANY_KEYS, _RARE = 32, 8  # Where so many keys are each in under one row of so many, they are packed.
_LEAST_SLICE = 256
_CACHED_TYPES = 64
_NUMBER: Any = float | None
_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = lru_cache(_CACHED_TYPES)(msgspec.json.Decoder)


class _Leaf(NamedTuple):
    """The values that some rows have under one key, and their types."""

    rows: Sequence[int]
    values: list[Any]
    kinds: set[type]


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


def json_tables(
    block: LineBlock, as_text: _Choice = lambda _: False, may_pack: _Choice = lambda _: False
) -> Iterator[pl.DataFrame]:
    """Flatten objects into line numbers and a column for each dotted key: Float64 if all numbers, else String."""
    lines = block.raw_lines if block.raw_lines[-1] else block.raw_lines[:-1]
    size = sum(map(len, lines)) + 1
    is_mixed = size > _SLICE_BYTES and _has_many_keys(lines)
    step = max(_LEAST_SLICE, len(lines) * _SLICE_BYTES * (_MIXED_SLICES if is_mixed else 1) // size)

    def tables_of(start: int, end: int) -> Iterator[pl.DataFrame]:
        part = block.part(start, min(end, len(lines)))
        return _tables(part, *_decoded(part, as_text), as_text, may_pack)

    # A file's keys may be packed only once its first rows have shown their roles.
    head = _LEAST_SLICE if is_mixed and block.first_line == 1 else 0
    yield from tables_of(0, head) if head else ()
    tables = (table for start in range(head, len(lines), step) for table in tables_of(start, start + step))
    for _, alike in groupby(tables, lambda table: (table.columns, table.dtypes) if table.width < _WIDE else object()):
        first, *rest = alike
        yield pl.concat([first, *rest], rechunk=True) if rest else first


def _has_many_keys(lines: list[bytes]) -> bool:
    """Tell from a sample whether the lines differ widely in their keys."""
    keys = _KEY.findall(b"".join(lines[:: len(lines) // _SAMPLE + 1]))
    return len(set(keys)) > len(keys) / 4


def _decoded(block: LineBlock, as_text: _Choice) -> tuple[Sequence[int], list[Any]]:
    """Decode to structs where the first line, or a sample, shows all the keys. That is twice as fast as dicts."""
    lines, decode_object = block.raw_lines, _decoder(dict).decode
    for sample in (lines[:1], lines[:_SAMPLE] + lines[:: len(lines) // _SAMPLE | 1]):
        with suppress(ValueError, RecursionError):
            examples = list(map(decode_object, sample))
            if len(example := reduce(_merged, examples)) <= 3 * len(examples[0]):
                decode = _decoder(_row_type(_shape(example, as_text))).decode
                return range(block.first_line, block.first_line + len(lines)), list(map(decode, lines))
    return decode_lines(block, dict)


def _merged(first: _Object, second: _Object) -> _Object:
    """Give an object whose shape suits both. In it, null stands for any value."""
    merged = {key: None if type(value) is dict else value for key, value in (first | second).items()}
    for key in first.keys() & second.keys():
        kinds = {type(first[key]), type(second[key])}
        merged[key] = _merged(first[key], second[key]) if kinds == {dict} else 0 if kinds <= {int, float} else None
    return merged


def _tables(
    block: LineBlock, lines: Sequence[int], objects: list[Any], as_text: _Choice, may_pack: _Choice
) -> Iterator[pl.DataFrame]:
    """Flatten decoded objects. The work follows their values, however their keys differ."""
    if not objects:
        return
    leaves: dict[str, _Leaf] = {}
    refused: dict[int, str] = {}
    for name, leaf in _flatten(_Leaf(range(len(objects)), objects, set()), refused):
        leaves[name] = _either(leaves[name], leaf) if name in leaves else leaf
    base = pl.Series(LINE, lines, pl.Int64).to_frame()
    texts = [as_text(name) or not leaf.kinds <= {float, int, NoneType} for name, leaf in leaves.items()]
    is_full = all(leaf.rows == range(len(objects)) for leaf in leaves.values())
    if is_full and not refused and len(leaves) <= MAX_COLUMNS:
        yield base.hstack([_column(leaf, text, n) for (n, leaf), text in zip(leaves.items(), texts, strict=True)])
        return
    parts = [_cells(list(leaves.values()), texts, is_text) for is_text in (False, True)]
    widths = np.bincount(np.concatenate([part.rows for part in parts]), minlength=len(objects))
    refused |= dict.fromkeys(np.flatnonzero(widths > MAX_COLUMNS).tolist(), _TOO_WIDE)
    if refused:
        block.rejects.update((lines[row], cause) for row, cause in refused.items())
        if kept := [row for row in range(len(objects)) if row not in refused]:
            yield from _tables(block, [lines[row] for row in kept], [objects[row] for row in kept], as_text, may_pack)
        return
    rare = np.bincount(parts[0].columns, minlength=len(leaves)) * _RARE < len(objects)
    if (rare := rare & ~np.array(texts)).sum() >= _MANY_KEYS:
        base, parts[0] = packed(base, list(leaves), parts[0], rare & np.array([may_pack(name) for name in leaves]))
    yield from spread(base, list(leaves), parts)


def _shape(example: _Object, as_text: _Choice, prefix: str = "") -> _Shape:
    """Describe an object: each key with its value's shape, or with whether it is a number."""
    if len(example) > MAX_COLUMNS:
        raise ValueError(_TOO_WIDE)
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


def _flatten(node: _Leaf, refused: dict[int, str], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, _Leaf]]:
    """Yield each dotted key of some objects with its plain values. `refused` gains the rows that pass a limit."""
    if depth > MAX_NESTING:
        refused.update(dict.fromkeys(node.rows, _TOO_DEEP))
        return
    for key, leaf in _transpose(node, refused):
        name = column_name(f"{prefix}{key}")
        if leaf.kinds == {dict} or isinstance(leaf.values[0], msgspec.Struct):
            yield from _flatten(leaf, refused, f"{name}.", depth + 1)
        elif leaf.kinds & {dict, list}:
            yield from _flatten(leaf._replace(values=list(map(_members, leaf.values))), refused, f"{name}.", depth + 1)
            if (kinds := leaf.kinds - {dict, list}) - {NoneType}:
                values = [None if isinstance(value, dict | list) else value for value in leaf.values]
                yield name, _Leaf(leaf.rows, values, kinds | {NoneType})
        else:
            yield name, leaf


def _members(value: object) -> dict[Any, Any]:
    """Give an object's members, or a list's: by their names if each is a named reading, and else by their indexes."""
    if isinstance(value, list):
        if value and all(type(item) is dict and "value" in item for item in value):
            key = next((key for key in _NAMING_KEYS if type(value[0].get(key)) is str), "")
            if len(named := {str(item.get(key)): item["value"] for item in value if key in item}) == len(value):
                return named
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def _transpose(node: _Leaf, refused: dict[int, str]) -> Iterator[tuple[str, _Leaf]]:
    """Yield each key with the rows that have it, and their values."""
    if isinstance(row := node.values[0], msgspec.Struct):
        for field, key in zip(row.__struct_fields__, row.__struct_encode_fields__, strict=True):
            values = list(map(attrgetter(field), node.values))
            kinds: set[type] = {float} if row.__annotations__[field] is _NUMBER else set(map(type, values))
            yield key, _Leaf(node.rows, values, kinds)
        return
    objects, rows = node.values, np.asarray(node.rows)
    widths = np.fromiter(map(len, objects), np.int64, len(objects))
    if (wide := widths > MAX_COLUMNS).any():
        refused.update(dict.fromkeys(rows[wide].tolist(), _TOO_WIDE))
        objects, rows, widths = list(compress(objects, ~wide)), rows[~wide], widths[~wide]
    numbers: dict[str, int] = defaultdict(count().__next__)
    keys = np.fromiter(map(numbers.__getitem__, chain.from_iterable(objects)), np.int64)
    order = keys.astype(np.min_scalar_type(len(numbers))).argsort(kind="stable")
    cells = np.fromiter(chain.from_iterable(map(dict.values, objects)), object, len(keys))[order].tolist()
    owners, ends = rows.repeat(widths)[order], np.bincount(keys).cumsum().tolist()
    for key, (start, end) in zip(numbers, pairwise([0, *ends]), strict=True):
        values = cells[start:end]
        yield (
            key,
            _Leaf(
                node.rows if len(values) == len(node.rows) else owners[start:end].tolist(),
                values,
                set(map(type, values)),
            ),
        )


def _cells(leaves: list[_Leaf], texts: list[bool], is_text: bool) -> Cells:
    """Gather the cells of the text columns, or of the others."""
    indexes = [index for index, text in enumerate(texts) if text == is_text]
    chosen = [leaves[index] for index in indexes]
    lengths = [len(leaf.rows) for leaf in chosen]
    rows = np.fromiter(chain.from_iterable(leaf.rows for leaf in chosen), np.int64, sum(lengths))
    values = [value for leaf in chosen for value in (_as_text(leaf) if is_text else leaf.values)]
    return Cells(rows, np.repeat(np.array(indexes, np.int64), lengths), _column(_Leaf((), values, {str}), is_text))


def _column(leaf: _Leaf, is_text: bool, name: str = "") -> pl.Series:
    if is_text:
        return pl.Series(name, _as_text(leaf), dtype=pl.String)
    return pl.Series(name, leaf.values, dtype=pl.Float64, strict=False)


def _as_text(leaf: _Leaf) -> list[Any]:
    if leaf.kinds <= {str, NoneType}:
        return leaf.values
    return [value if value is None or type(value) is str else str(value).lower() for value in leaf.values]


def _either(first: _Leaf, second: _Leaf) -> _Leaf:
    """Join the values of `{"a.b": 1}` and `{"a": {"b": 1}}`. Where a row has both, the greater as text counts."""
    cells = [*zip(first.rows, first.values, strict=True), *zip(second.rows, second.values, strict=True)]
    values = dict(sorted(cells, key=lambda cell: (cell[1] is not None, str(cell[1]))))
    return _Leaf(list(values), list(values.values()), first.kinds | second.kinds)
