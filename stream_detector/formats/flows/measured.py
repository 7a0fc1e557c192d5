"""What the formats share that hold a flow's features, already measured, as delimited text."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import ENTITY, TIME, Attribute, Records
from stream_detector.feeds.flows import FLOWS
from stream_detector.formats.base import LINE, TEXT, Format, LineBlock, Origin
from stream_detector.formats.delimited import column_names, split_fields, split_line
from stream_detector.formats.flows.classes import benign_spelling, known_class
from stream_detector.formats.roles import unignored
from stream_detector.formats.values import DECIMAL, decimal_mark, reject_words, split_numbers

_SAMPLE_LINES = 80  # Enough to pass an ARFF file's declarations.


class FlowColumns(NamedTuple):
    """A file's columns by our names. Those that are neither numbers nor words are carried."""

    names: list[str]
    numbers: list[str]
    words: list[str]
    class_column: str | None
    benign_class: str
    is_header: bool  # Whether the line that this was learned from is a header, or else a row.


class MeasuredFlows(Format):
    """Reads from the first line that gives a layout, under any usual separator."""

    hint: ClassVar[str]  # A quick pattern that the line must have, since every input is tried.
    expected: ClassVar[str]  # For the user who names the format of a file that is not in it.

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        found = self._find_layout(origin)
        if found is None:
            raise UserError(f"not {self.name}: found no {self.expected}")
        self.layout, self._separator, line = found
        self._benign_class = self.layout.benign_class
        cells = [cell for row in origin.lines[:_SAMPLE_LINES] for cell in split_line(row, self._separator)]
        self._decimal = DECIMAL[origin.settings.decimal] or decimal_mark(pl.Series(cells))
        self._header = line if self.layout.is_header else None
        # What comes before a header is a title. With no header, it may be a damaged row.
        self._titles = origin.lines[: origin.lines.index(line)] if self.layout.is_header else []

    @classmethod
    @abstractmethod
    def layout_of(cls, cells: list[str]) -> FlowColumns | None:
        """The layout, if these cells are the format's header or one of its rows."""

    def tidy(self, table: pl.DataFrame) -> pl.DataFrame:
        """Give the columns that are still text their values and types."""
        return table

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return cls._find_layout(origin) is not None

    @classmethod
    def _find_layout(cls, origin: Origin) -> tuple[FlowColumns, str, str] | None:
        for line in filter(re.compile(cls.hint, re.IGNORECASE).search, origin.lines[:_SAMPLE_LINES]):
            separator = next((each for each in "\t;|" if line.count(each) > line.count(",") / 2), ",")
            if not line.lstrip().startswith(("{", "[")) and (layout := cls.layout_of(split_line(line, separator))):
                return layout, separator, line
        return None

    def read(self, block: LineBlock) -> Iterable[Records]:
        layout, line = self.layout, pl.col(TEXT).str.strip_prefix("\N{BYTE ORDER MARK}")
        is_row = ~line.is_in([*self._titles, self._header or ""]) & line.str.contains(r"^[,;|\s]*[^,;|\s@%#]")
        text = split_fields(block, block.lines.filter(is_row), layout.names, self._separator)
        numbers, words = split_numbers(text[layout.numbers], self._decimal)
        others = text.drop(layout.numbers).with_columns(pl.exclude(LINE).str.strip_chars().replace("", None))
        table = self.tidy(reject_words(block, text, words, others.hstack(numbers)))
        if layout.class_column:
            table = table.with_columns(known_class(pl.col(layout.class_column)))
            self._benign_class = benign_spelling(table[layout.class_column], self._benign_class)
        leading = [name for name in (ENTITY, TIME) if name in layout.names]
        scored = (Attribute(name) for name in layout.names if name in layout.numbers or name in layout.words)
        ignore = self.origin.settings.ignore
        yield Records(
            FLOWS,
            table[[*leading, *(name for name in layout.names if name not in leading), LINE]],
            unignored(scored, [*ignore, *map(snake_case, ignore)]),  # By our name or the header's.
            layout.class_column,
            self._benign_class if layout.class_column else None,
        )


def snake_case(name: str) -> str:
    """`Flow Bytes/s` becomes `flow_bytes_per_s`."""
    return re.sub(r"[\W_]+", "_", name.lower().replace("/s", " per s")).strip("_")


def header_names(cells: list[str], renamed: dict[str, str]) -> list[str]:
    """Our names for a header's cells, whatever their case and spacing."""
    return column_names(renamed.get(name, name) for name in map(snake_case, cells))
