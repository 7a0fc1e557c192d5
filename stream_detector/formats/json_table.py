"""Tables of JSON objects: one a line, or in an array."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records
from stream_detector.formats.base import Format, LineBlock, Origin
from stream_detector.formats.json_lines import json_tables
from stream_detector.formats.limits import MAX_LINE_BYTES
from stream_detector.formats.roles import is_carried, is_plain
from stream_detector.formats.table import Known, open_table

_ROWS_KEY = rb'"(?:data|records|rows|items|results|readings|observations|measurements)"'
_OPENING = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*+(?P<wrapper>\{[^\[]{0,4096}?" + _ROWS_KEY + rb"\s*+:\s*+)?\[(?=\s*+[{\]])"
)
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1
_IS_MARK = bytes(byte in b'[]{},"' for byte in range(256))


class JsonLinesTable(Format):
    name = "jsonl"

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._table = open_table(origin, Known(decimal=".", is_ordered=False, is_json=True))

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return any(re.match(r'\s*\{\s*["}]', line) for line in origin.lines[:10])

    def read(self, block: LineBlock) -> Iterable[Records]:
        settings = self.origin.settings

        def may_pack(name: str) -> bool:
            return self._table.takes_packed and is_plain(name, settings)

        for table in json_tables(block, lambda name: is_carried(name, settings), may_pack):
            yield from self._table.records(block, table)


class JsonArrayTable(JsonLinesTable):
    """An array of any length, alone or under a key such as `data`. Its items are rewritten as lines."""

    name = "json"
    unit = "item"

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        opening = _OPENING.match(origin.start)
        return opening is not None and not (opening["wrapper"] and re.search(rb"\}\s*\n\{", origin.start))

    def cut(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        opening = _OPENING.match(self.origin.start)
        if opening is None:
            raise UserError("not a JSON array of objects")
        data, skipped, closed = b"", opening.end(), False
        for chunk in chunks:
            data, skipped = data + chunk[skipped:], max(0, skipped - len(chunk))
            if not closed:
                lines, data, closed = _items_as_lines(data)
                yield lines
            if len(data) > MAX_LINE_BYTES:
                raise UserError(f"an item of the JSON array is damaged, or longer than {MAX_LINE_BYTES // 2**20} MiB")
        if not closed:
            raise UserError("the JSON array is cut off")
        if re.search(rb"\}\s*\n\{" if opening["wrapper"] else rb"\S", data):
            raise UserError("more follows the end of the JSON array")


def _items_as_lines(data: bytes) -> tuple[bytes, bytes, bool]:
    """Rewrite the whole items as lines. Also return the bytes that remain, and whether the array has ended."""
    unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    offsets = np.flatnonzero(np.frombuffer(unescaped.translate(_IS_MARK), np.bool_))
    marks = np.frombuffer(unescaped, np.uint8)[offsets]
    outside = ~np.logical_xor.accumulate(marks == ord('"'))
    offsets, marks = offsets[outside], marks[outside]
    depths = _DEPTH_CHANGE[marks].cumsum()
    commas, closings = offsets[(depths == 0) & (marks == ord(","))], offsets[depths < 0]
    ends = np.append(commas[commas < closings[0]], closings[0]) if len(closings) else commas
    if not len(ends):
        return b"", data, False
    lines = np.frombuffer(data[: ends[-1] + 1].replace(b"\n", b" "), np.uint8).copy()
    lines[ends] = ord("\n")
    return lines.tobytes(), data[ends[-1] + 1 :], bool(len(closings))
