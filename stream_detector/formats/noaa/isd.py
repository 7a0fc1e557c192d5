"""The Integrated Surface Database, in fixed-width lines and as CSV. Both hold the same coded groups."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from stream_detector.core.records import ENTITY, POSITION, QUALITY_SUFFIX, Records
from stream_detector.formats.base import LINE, TEXT, Format, LineBlock, Origin
from stream_detector.formats.noaa.headed import HeadedFormat
from stream_detector.formats.noaa.lines import OPENING_LINES, calendar_time, finish, unless
from stream_detector.formats.noaa.weather import QUALITY

_MANDATORY_LENGTH = 105
_OPENING = re.compile(r"\d{4}\w{11}[12]\d{11}.[-+]\d{5}[-+]\d{6}")


class _Field(NamedTuple):
    group: str  # The CSV column.
    item: int  # Among the group's comma-separated items.
    start: int  # In the line, or after the tag of an optional group.
    width: int
    missing: int
    divisor: int = 10


_MANDATORY = {
    "wind_direction": _Field("wnd", 0, 60, 3, 999, divisor=1),
    "wind_speed": _Field("wnd", 3, 65, 4, 9999),
    "visibility": _Field("vis", 0, 78, 6, 999_999, divisor=1),
    "air_temperature": _Field("tmp", 0, 87, 5, 9999),
    "dew_point": _Field("dew", 0, 93, 5, 9999),
    "pressure": _Field("slp", 0, 99, 5, 99_999),
}
_OPTIONAL = {
    "altimeter": _Field("ma1", 0, 0, 5, 99_999),
    "station_pressure": _Field("ma1", 2, 6, 5, 99_999),
    "wind_gust": _Field("oc1", 0, 0, 4, 9999),
}
_OPTIONAL_GROUPS = {
    group: pl.col("optional").str.slice(pl.col("optional").str.find(pattern) + len(group), 12)
    for group, pattern in {"ma1": "MA1[0-9]{5}.[0-9]{5}.", "oc1": "OC1[0-9]{4}."}.items()
}
_FIELDS = _MANDATORY | _OPTIONAL
_MEASUREMENTS = [(unless(pl.col(name), field.missing) / field.divisor).alias(name) for name, field in _FIELDS.items()]
_FLAGGED = {name + QUALITY_SUFFIX: field for name, field in _FIELDS.items() if name + QUALITY_SUFFIX in QUALITY}


def _integer(text: pl.Expr, start: int = 0, width: int | None = None) -> pl.Expr:
    return text.str.slice(start, width).cast(pl.Int32, strict=False)


class Isd(Format):
    name = "isd"

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return any(map(_OPENING.match, origin.lines[:OPENING_LINES]))

    def read(self, block: LineBlock) -> Iterator[Records]:
        text = pl.col(TEXT)
        tail = text.str.slice(_MANDATORY_LENGTH)
        # Remarks are free text, in which a tag can stand by chance.
        optional = tail.str.head(tail.str.find("REM|EQD|QNN").fill_null(2**16))
        lines = block.lines.with_columns(optional=optional).with_columns(**_OPTIONAL_GROUPS)
        table = lines.select(
            LINE,
            pl.concat_str(text.str.slice(4, 6), text.str.slice(10, 5), separator="-").alias(ENTITY),
            calendar_time(_integer(text, 15, 4), *(_integer(text, start, 2) for start in (19, 21, 23, 25))),
            *(_integer(text, field.start, field.width).alias(name) for name, field in _MANDATORY.items()),
            *(_integer(pl.col(field.group), field.start, field.width).alias(name) for name, field in _OPTIONAL.items()),
            *(_code_after(field).alias(name) for name, field in _FLAGGED.items()),
            elevation=_integer(text, 46, 5).cast(pl.Float64),
            latitude=_integer(text, 28, 6) / 1000,
            longitude=_integer(text, 34, 7) / 1000,
            length=text.str.len_bytes(),
        )
        table = block.reject(table, table["length"] < _MANDATORY_LENGTH, "too short for an ISD record")
        for name in _MANDATORY:
            table = block.reject(table, table[name].is_null(), f"{name} is not a number")
        yield finish(block, table.with_columns(_MEASUREMENTS), self.origin)


class IsdCsv(HeadedFormat):
    name = "isd-csv"
    required = frozenset({"station", "date", "tmp"})
    texts = ("station", "date", *dict.fromkeys(field.group for field in _FIELDS.values()))
    numbers = POSITION

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        """Recognise ISD by its values with quality codes, since anyone's table may have its columns."""
        return super().recognises(origin) and re.search(r"[-+]\d{4},\w\b", origin.head) is not None

    def _convert(self, block: LineBlock, fields: pl.DataFrame) -> pl.DataFrame:
        station = pl.col("station").str.strip_chars().str.strip_suffix(".0")
        station = pl.when(station.str.contains("^[0-9A-Z]{1,11}$")).then(station.str.zfill(11))  # Zeros get lost.
        table = fields.with_columns(
            pl.concat_str(station.str.head(6), station.str.slice(6), separator="-").alias(ENTITY),
            self._times(fields["date"]),
            *(_integer(_item(field)).alias(name) for name, field in _FIELDS.items()),
            *(_item(field._replace(item=field.item + 1)).alias(name) for name, field in _FLAGGED.items()),
        )
        for name, field in _MANDATORY.items():
            unread = table[name].is_null() & table[field.group].is_not_null()
            table = block.reject(table, unread, f"{name} is not a number")
        return table.with_columns(_MEASUREMENTS)


def _item(field: _Field) -> pl.Expr:
    return pl.col(field.group).str.split_exact(",", field.item).struct[field.item].str.strip_chars()


def _code_after(field: _Field) -> pl.Expr:
    """The quality code, which follows each value of a fixed-width line."""
    return pl.col(field.group if field.group in _OPTIONAL_GROUPS else TEXT).str.slice(field.start + field.width, 1)
