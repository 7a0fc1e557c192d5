"""The National Data Buoy Center's standard meteorological text: historical, realtime2 and latest_obs."""

import re
from collections.abc import Iterator

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.formats.base import LINE, TEXT, Format, LineBlock, Origin
from stream_detector.formats.delimited import column_names, sections
from stream_detector.formats.noaa.lines import OPENING_LINES, calendar_time, file_stem, finish, split_cells, unless
from stream_detector.formats.noaa.weather import METRES_PER_FOOT, METRES_PER_NAUTICAL_MILE
from stream_detector.formats.values import parse_numbers

_HEADER = r"(?i)^\W*(STN|YY|YYYY)\b.*\bhh\b.*\bWSPD\b.*\bATMP\b"
_ALIASES = {"YYYY": "YY", "WD": "WDIR", "BAR": "PRES", "BARO": "PRES"}
_MINUTE = "MINUTE"

# Each column has a sentinel of its own: 999.0 hPa and a direction of 99° are real.
_MEASUREMENTS = {
    "air_temperature": unless(pl.col("ATMP"), 999),
    "dew_point": unless(pl.col("DEWP"), 999),
    "pressure": unless(pl.col("PRES"), 9999),
    "wind_speed": unless(pl.col("WSPD"), 99),
    "wind_direction": unless(pl.col("WDIR"), 999),
    "water_temperature": unless(pl.col("WTMP"), 999),
    "wave_height": unless(pl.col("WVHT"), 99),
    "water_level": unless(pl.col("TIDE"), 99) * METRES_PER_FOOT,
    "wind_gust": unless(pl.col("GST"), 99),
    "pressure_tendency": unless(pl.col("PTDY"), 99),
    "visibility": unless(pl.col("VIS"), 99) * METRES_PER_NAUTICAL_MILE,
    "dominant_wave_period": unless(pl.col("DPD"), 99),
    "average_wave_period": unless(pl.col("APD"), 99),
    "wave_direction": unless(pl.col("MWD"), 999),
}
_COLUMNS = ("YY", "MM", "DD", "HH", *(value.meta.root_names()[0] for value in _MEASUREMENTS.values()))


class Ndbc(Format):
    name = "ndbc"

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        header = _first_header(origin)
        if header is None:
            raise UserError("no NDBC header was found")
        self._header = header
        self._first_line = origin.number_of(header)
        # Only the live files have this column, and they do not run oldest first.
        self.whole = self.reorders = "PTDY" in _names(header)

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return _first_header(origin) is not None

    def read(self, block: LineBlock) -> Iterator[Records]:
        lines = block.lines.filter(pl.col(LINE) >= self._first_line)
        tables = []
        for header, body in sections(lines, lines.filter(pl.col(TEXT).str.contains(_HEADER))):
            self._header = header or self._header
            if len(rows := body.filter(~pl.col(TEXT).str.contains(r"^\s*#"))):
                tables.append(self._convert(block, rows))
        if tables:
            table = pl.concat(tables, how="diagonal")
            yield finish(block, table.sort(TIME, maintain_order=True) if self.whole else table, self.origin)

    def _convert(self, block: LineBlock, lines: pl.DataFrame) -> pl.DataFrame:
        names, separator = _names(self._header), next((mark for mark in ";," if mark in self._header), " ")
        required = len(names) - (names[-1] == "TIDE" and not self.whole)
        fields = split_cells(block, lines, names, required, separator)
        fields = parse_numbers(block, fields, [name for name in names if name != "STN"])
        fields = fields.with_columns(pl.lit(None, pl.Float64).alias(name) for name in _COLUMNS if name not in names)
        year = pl.when(pl.col("YY") < 100).then(pl.col("YY") + 1900).otherwise("YY")
        minute = pl.col(_MINUTE) if _MINUTE in names else pl.lit(0)
        station = pl.col("STN").str.to_uppercase() if "STN" in names else pl.lit(_station(self.origin.name))
        coordinates = {"latitude": pl.col("LAT"), "longitude": pl.col("LON")} if {"LAT", "LON"} <= set(names) else {}
        time = calendar_time(year, pl.col("MM"), pl.col("DD"), pl.col("HH"), minute)
        return fields.select(LINE, station.alias(ENTITY), time, **_MEASUREMENTS, **coordinates)


def _first_header(origin: Origin) -> str | None:
    return next((line for line in origin.lines[:OPENING_LINES] if re.match(_HEADER, line)), None)


def _names(header: str) -> list[str]:
    """Map a header to today's column names. Only their order tells the minute from the month."""
    words = re.findall(r"\w+", re.sub(r"HH\W+MM\b", f"HH {_MINUTE}", header.upper()))
    names = column_names(_ALIASES.get(word, word) for word in words)
    # TIDE came in during 2000, so that year's rows and header need not agree on it.
    return names if "TIDE" in names else [*names, "TIDE"]


def _station(file_name: str) -> str:
    """Find the id in names such as 44005h2011.txt, tplm2b2024.txt (a month) and 41002_5day.txt."""
    stem = file_stem(file_name).upper()
    found = re.search(r"(?<![0-9A-Z])([0-9A-Z]{4}\d)([1-9ABCH]\d{4})?(?![0-9A-Z])", stem)
    return found[1] if found else re.sub(r"(?<=.)H\d{4}$", "", stem)
