"""NOAA's delimited formats, whose columns are found by name."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import TIME, Records
from stream_detector.formats.base import LINE, TEXT, Format, LineBlock, Origin
from stream_detector.formats.delimited import column_names, sections, split_fields, split_line
from stream_detector.formats.noaa.lines import OPENING_LINES, finish
from stream_detector.formats.time_column import DAY_FIRST
from stream_detector.formats.times import UNORDERED_DATE, parse_times
from stream_detector.formats.values import parse_numbers

_SEPARATORS = "|,;\t"


class _Header(NamedTuple):
    separator: str
    names: list[str]


class HeadedFormat(Format):
    """Reads columns by their lower-case names, `station_id` as `station`. One that a file lacks is all missing."""

    required: ClassVar[frozenset[str]]
    texts: ClassVar[tuple[str, ...]]
    numbers: ClassVar[tuple[str, ...]]  # A word in one of these makes a bad line.

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        found = self._first_header(origin)
        if found is None:
            raise UserError(f"no {self.name} header was found")
        line, self._header = found
        self._first_line = origin.number_of(line)

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return cls._first_header(origin) is not None

    def read(self, block: LineBlock) -> Iterator[Records]:
        lines = block.lines.filter(pl.col(LINE) >= self._first_line)
        candidates = lines.filter(~pl.col(TEXT).str.contains("[0-9]{4}"))  # Every record has a year.
        is_header = pl.Series([bool(self._as_header(line)) for line in candidates[TEXT]], dtype=pl.Boolean)
        for header, body in sections(lines, candidates.filter(is_header)):
            self._header = self._as_header(header or "") or self._header
            if len(body):
                yield finish(block, self._convert(block, self._fields(block, body)), self.origin)

    @abstractmethod
    def _convert(self, block: LineBlock, fields: pl.DataFrame) -> pl.DataFrame:
        """Convert the fields to the catalogue's names and units, keeping the line numbers."""

    def _fields(self, block: LineBlock, lines: pl.DataFrame) -> pl.DataFrame:
        separator, names = self._header
        wanted = (*self.texts, *self.numbers)
        kept = [name for name in wanted if name in names]
        fields = split_fields(block, lines, names, separator, quoted=separator != "|", keep=kept)
        fields = fields.filter(pl.any_horizontal(pl.col(kept).is_not_null()))  # A spreadsheet's blank rows.
        fields = fields.with_columns(pl.lit(None, pl.String).alias(name) for name in wanted if name not in kept)
        if separator in ";\t":  # A spreadsheet's doing, as are decimal commas.
            fields = fields.with_columns(pl.col(self.numbers).str.replace(",", ".", literal=True))
        return parse_numbers(block, fields, self.numbers)

    def _times(self, text: pl.Series) -> pl.Series:
        times = parse_times(text, DAY_FIRST[self.origin.settings.date_order])
        unread = text.filter(times.is_null())
        if not self.origin.settings.date_order and len(unclear := unread.filter(unread.str.contains(UNORDERED_DATE))):
            raise UserError(f"day and month could be either way round in '{unclear[0]}'; give --date-order dmy or mdy")
        is_day_count = text.str.contains(r"^\s*\d{1,5}([.,]\d*)?\s*$")  # A spreadsheet's, which would pass for 1970.
        return pl.select(pl.when(~is_day_count).then(times).alias(TIME)).to_series()

    @classmethod
    def _first_header(cls, origin: Origin) -> tuple[str, _Header] | None:
        return next(((line, header) for line in origin.lines[:OPENING_LINES] if (header := cls._as_header(line))), None)

    @classmethod
    def _as_header(cls, line: str) -> _Header | None:
        lowered = line.lower().lstrip("\N{BYTE ORDER MARK}")
        if not all(name in lowered for name in cls.required):
            return None
        separator = max(_SEPARATORS, key=line.count)
        names = column_names("station" if cell == "station_id" else cell for cell in split_line(lowered, separator))
        return _Header(separator, names) if cls.required <= set(names) else None
