"""Delimited text with any separator, as people and spreadsheets save it."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import ClassVar

import polars as pl
from msgspec.structs import replace

from stream_detector.core.records import Records
from stream_detector.formats.base import LINE, TEXT, Format, LineBlock, NoDataError, Origin
from stream_detector.formats.delimited import split_fields, split_tidy
from stream_detector.formats.layout import SPACES, CsvLayout, find_layout
from stream_detector.formats.notes import NoteKind
from stream_detector.formats.table import Known, Table
from stream_detector.formats.zones import label_in_title

_MARKUP = re.compile(r'\s*(\{\s*"|\[\s*[\[{]|<[!?]|<html)', re.IGNORECASE)
_TOTAL = re.compile(r'\W*(grand )?totals?[":]*[,;|\t]', re.IGNORECASE)
_MAX_CELL_LINES = 100
_CELLS = rb'(?:(?:"(?:[^"]|"")*+"|[^",;|\t]*+)[,;|\t])*+'
_ENDS_INSIDE_QUOTES = re.compile(_CELLS + rb'"(?:[^"]|"")*+')
_WELL_FORMED = re.compile(_CELLS + rb'(?:"(?:[^"]|"")*+"\s*|[^"]*+)')
_NEITHER_QUOTE_NOR_BREAK = bytes(set(range(256)) - set(b'"\n'))


class CsvTable(Format):
    name = "csv"
    missing_codes: ClassVar[tuple[str, ...]] = ()  # The numbers that its writer puts for a failed reading.
    least_fields: ClassVar[int | None] = None  # Of a row, if its writer leaves off empty ones at the end.

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        if self.missing_codes:
            codes = (*origin.settings.missing_values, *self.missing_codes)
            origin.settings = replace(origin.settings, missing_values=codes)
        layout = self._layout = self._find_layout()
        above = origin.head.split("\n")[: layout.first_line - 1]
        known = Known(
            "," if layout.separator == ";" else None, self._entity(), layout.units, zone=label_in_title(above)
        )
        self._table = Table(origin, known._replace(carried=self._carried()))
        if not known.entity and any(line.strip(" \r,;\t") for line in above):
            origin.note(NoteKind.TITLE, f"the table starts at line {layout.first_line}")

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return not _MARKUP.match(origin.head) and _layout(origin.start) is not None

    def cut(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        return _join_quoted_lines(super().cut(chunks))

    def read(self, block: LineBlock) -> Iterable[Records]:
        separator, names, *_ = self._layout
        if (table := self._tidy_rows(block)) is None:
            table = split_fields(block, self._record_lines(block), names, separator)
        padding = [name for name in names if name.startswith("unnamed") and not table[name].count()]
        return self._table.records(block, table.drop(padding) if padding else table)

    def _find_layout(self) -> CsvLayout:
        if (layout := _layout(self.origin.start)) is None:
            raise NoDataError("no table was found in the first lines")
        return layout

    def _entity(self) -> str | None:
        """Give the sensor's name, where a logger writes one above its table."""
        return None

    def _carried(self) -> list[str]:
        """List the columns that a logger writes about itself, which are not scored."""
        return []

    def _tidy_rows(self, block: LineBlock) -> pl.DataFrame | None:
        """Read a block in one pass, if all its lines are plainly records."""
        separator, names, *_ = self._layout
        if _TOTAL.match(block.data[-1000:].rstrip().rpartition(b"\n")[2].decode(errors="replace")):
            return None
        if (table := split_tidy(block, names, separator, self._table.plain_numbers)) is None:
            return None
        if (doubted := table.filter(pl.all_horizontal(pl.col(pl.Float64).is_null()))[LINE]).is_empty():
            return table
        records = block.lines.filter(pl.col(LINE).is_in(doubted.implode())).filter(self._is_record())
        return table if len(records) == len(doubted) else None

    def _is_record(self) -> pl.Expr:
        separator, _, header, first_line, skipped, _ = self._layout
        text, gap = pl.col(TEXT), re.escape(separator)
        is_blank_or_comment = text.str.contains(rf'^(?:[\s{gap}"\x1a]*$|#\s|#[^{gap}]*$)')
        repeated = [*filter(None, [header]), *skipped]  # By files that were joined.
        is_header = text.str.strip_chars_start("\N{BYTE ORDER MARK}").is_in(pl.lit(repeated, pl.List(pl.String)))
        return (pl.col(LINE) >= first_line) & ~is_header & ~is_blank_or_comment

    def _record_lines(self, block: LineBlock) -> pl.DataFrame:
        separator, names, *_ = self._layout
        text, lines = pl.col(TEXT), block.lines.filter(self._is_record())
        if len(lines) > 1 and _TOTAL.match(lines[-1, TEXT]) and not any(map(_TOTAL.match, self.origin.lines[:-1])):
            block.rejects[lines[-1, LINE]], lines = "a total, not a record", lines[:-1]
        if separator == SPACES:
            lines = lines.with_columns(text.str.strip_chars().str.replace_all(r"\s\s+|\t", SPACES))
        if self.least_fields:
            fields = text.str.replace_all('"[^"]*"', "").str.count_matches(separator, literal=True).cast(pl.Int64) + 1
            lacking = pl.when(fields >= self.least_fields).then(len(names) - fields).otherwise(0).clip(0)
            lines = lines.with_columns(text.str.pad_end(text.str.len_chars() + lacking, separator))
        return lines


@lru_cache(1)
def _layout(start: bytes) -> CsvLayout | None:
    return find_layout(b"".join(_join_quoted_lines([start])).decode("utf-8-sig", "replace"))


def _join_quoted_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Put a row whose quoted cell has line breaks on one line, with blank ones after it so that numbering holds."""
    waiting: list[bytes] = []
    for data in blocks:
        if not waiting and not _has_odd_quotes(data):
            yield data
            continue
        lines, waiting = waiting + data.removesuffix(b"\n").split(b"\n"), []
        for start, line in enumerate(lines):
            if line.count(b'"') % 2 and _ENDS_INSIDE_QUOTES.fullmatch(line):
                following = range(start + 1, min(start + _MAX_CELL_LINES, len(lines)))
                end = next((end for end in following if lines[end].count(b'"') % 2), None)
                if end is None and len(lines) < start + _MAX_CELL_LINES:
                    lines, waiting = lines[:start], lines[start:]
                    break
                if end is not None:
                    row = b" ".join(part.rstrip(b"\r") for part in lines[start : end + 1])
                    if _WELL_FORMED.fullmatch(row):
                        lines[start : end + 1] = [row] + [b""] * (end - start)
        yield b"".join(line + b"\n" for line in lines)
    if waiting:
        yield b"\n".join(waiting)


def _has_odd_quotes(data: bytes) -> bool:
    return b'"' in data and b'"' in data.translate(None, _NEITHER_QUOTE_NOR_BREAK).replace(b'""', b"")
