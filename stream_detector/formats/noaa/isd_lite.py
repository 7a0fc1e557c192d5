"""ISD-Lite: twelve integers an hour, in a file that is named after its station."""

import re
from collections.abc import Iterator

import polars as pl

from stream_detector.core.records import ENTITY, Records
from stream_detector.formats.base import LINE, Format, LineBlock, Origin
from stream_detector.formats.noaa.lines import OPENING_LINES, calendar_time, file_stem, finish, split_cells, unless
from stream_detector.formats.values import parse_numbers

_CLOCK = ("year", "month", "day", "hour")
_NAMES = (*_CLOCK, "air_temperature", "dew_point", "pressure", "wind_direction", "wind_speed", "sky", "1h", "6h")
_IN_TENTHS = ("air_temperature", "dew_point", "pressure", "wind_speed")
_OPENING = re.compile(r"\s*[12]\d{3}\s+[01]\d\s+[0-3]\d\s+[0-2]\d(\s+-?\d{1,5}){8}\s*")
_MISSING = -9999


class IsdLite(Format):
    name = "isd-lite"

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return any(map(_OPENING.fullmatch, origin.lines[:OPENING_LINES]))

    def read(self, block: LineBlock) -> Iterator[Records]:
        fields = parse_numbers(block, split_cells(block, block.lines, _NAMES, len(_NAMES)), _NAMES)
        year, month, day, hour = map(pl.col, _CLOCK)
        table = fields.select(
            LINE,
            pl.lit(_station(self.origin.name)).alias(ENTITY),
            calendar_time(year, month, day, hour, pl.lit(0)),
            *(unless(pl.col(name), _MISSING) / 10 for name in _IN_TENTHS),
            unless(pl.col("wind_direction"), _MISSING, 0),  # North is 360.
            precipitation=unless(pl.col("1h"), _MISSING).clip(0) / 10,  # A trace is -1.
        )
        yield finish(block, table, self.origin)


def _station(file_name: str) -> str:
    stem = file_stem(file_name)
    found = re.search(r"[0-9A-Z]\d{5}-\d{5}", stem)
    return found[0] if found else stem
