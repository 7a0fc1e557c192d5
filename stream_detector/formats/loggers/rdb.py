"""The US Geological Survey's RDB: tab-separated, with a line of field types under each site's header."""

import re
from collections.abc import Iterator

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import QUALITY_SUFFIX, Records
from stream_detector.formats.base import TEXT, Format, LineBlock, Origin
from stream_detector.formats.delimited import sections, split_fields, split_header
from stream_detector.formats.table import Known, Table
from stream_detector.formats.values import number

_TYPES = r"^\d+[sdnSDN](?:\t\d+[sdnSDN])+\s*$"
_HEADER = "agency_cd\t"
# A comment that describes a series: its id, its parameter, perhaps a statistic, and a text that ends in the unit.
_SERIES = re.compile(r"(?m)^#\s+(\d+)\s+(\d{5})\s+(?:(\d{5})\s+)?.*?, ([^,\n(]+?)(?: *[(\[].*)?\r?$")
_UNITS = {"degrees Celsius": "°C", "cubic feet per second": "ft³/s", "feet": "ft", "inches": "in"}
_UNITS |= {"degrees Fahrenheit": "°F", "milligrams per liter": "mg/L", "percent": "%"}
_ZONE = "tz_cd"


class Rdb(Format):
    name = "rdb"

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        rows = [line for line in origin.lines if not line.startswith("#")]
        self._opening = rows[0].partition("\t")[0] + "\t" if rows else _HEADER
        self._names = split_header(rows[0], "\t") if rows else []
        self._numeric = _numeric(self._names, rows[1] if rows[1:] else "")
        self._units: dict[str, str] = {}
        self._table = Table(origin, Known(decimal=".", units=self._units, is_ordered=False))

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        rows = [line for line in origin.lines if not line.startswith("#")]
        if not rows:  # The comments on many sites fill the head.
            return "U.S. Geological Survey" in origin.head
        return len(rows) > 1 and re.match(_TYPES, rows[1]) is not None

    def read(self, block: LineBlock) -> Iterator[Records]:
        text = pl.col(TEXT)
        for comment in block.lines.filter(text.str.starts_with("#"))[TEXT]:
            if (found := _SERIES.match(comment)) and found[4] in _UNITS:
                self._units["_".join(filter(None, found.groups()[:3]))] = _UNITS[found[4]]
        lines = block.lines.filter(~text.str.starts_with("#"))
        for header, body in sections(lines, lines.filter(text.str.starts_with(self._opening))):
            self._names = split_header(header, "\t") if header else self._names
            if len(body) and re.match(_TYPES, body[0, TEXT]):
                self._numeric, body = _numeric(self._names, body[0, TEXT]), body[1:]
            if len(body):
                yield from self._read_rows(block, body)

    def _read_rows(self, block: LineBlock, lines: pl.DataFrame) -> Iterator[Records]:
        if not self._names:
            raise UserError("no RDB header was found")
        table = split_fields(block, lines, self._names, "\t", quoted=False)
        table = table.with_columns(number(pl.col(self._numeric)))  # A word, such as Ice or Eqp, says why none is there.
        codes = {f"{name}_cd": name + QUALITY_SUFFIX for name in self._numeric}
        for records in self._table.records(block, table.rename(codes, strict=False)):
            yield Records(records.feed, records.table.drop(_ZONE, strict=False), records.attributes)


def _numeric(names: list[str], types: str) -> list[str]:
    return [name for name, kind in zip(names, types.lower().split(), strict=False) if kind.endswith("n")]
