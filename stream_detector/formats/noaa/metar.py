"""aviationweather.gov's decoded METAR reports: the API's JSON, and the CSV of all stations."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar

import msgspec
import polars as pl

from stream_detector.core.records import ENTITY, TIME, TIME_TYPE
from stream_detector.formats.base import LINE, LineBlock, Origin
from stream_detector.formats.noaa import weather
from stream_detector.formats.noaa.documents import DocumentFormat
from stream_detector.formats.noaa.headed import HeadedFormat
from stream_detector.formats.noaa.lines import unless
from stream_detector.formats.values import number

_TRACE_INCHES = 0.005

# Our name, then the JSON key and the CSV column.
_NUMBERS = {
    "air_temperature": ("temp", "temp_c"),
    "dew_point": ("dewp", "dewpoint_c"),
    "pressure": ("slp", "sea_level_pressure_mb"),
    "altimeter": ("altim", "altim_in_hg"),
    "wind_speed": ("wspd", "wind_speed_kt"),
    "wind_gust": ("wgst", "wind_gust_kt"),
    "pressure_tendency": ("presTend", "three_hr_pressure_tendency_mb"),
    "precipitation": ("precip", "precip_in"),
    "latitude": ("lat", "latitude"),
    "longitude": ("lon", "longitude"),
    "elevation": ("elev", "elevation_m"),
}
_TEXTS = {"wind_direction": ("wdir", "wind_dir_degrees"), "visibility": ("visib", "visibility_statute_mi")}


def _to_metric(table: pl.DataFrame) -> pl.DataFrame:
    rain = pl.col("precipitation")
    return table.with_columns(
        pl.col("wind_speed", "wind_gust") * weather.METRES_A_SECOND_PER_KNOT,
        unless(pl.col("altimeter"), 0),
        unless(number(pl.col("wind_direction")), 0),  # A variable wind is VRB or 0. North is 360.
        number(pl.col("visibility").str.strip_suffix("+").str.replace(",", ".")) * weather.METRES_PER_MILE,
        rain * (rain > _TRACE_INCHES) * weather.MILLIMETRES_PER_INCH,
    )


class MetarCsv(HeadedFormat):
    name = "metar-csv"
    required = frozenset({"station", "observation_time", "temp_c", "wind_speed_kt"})
    texts = ("station", "observation_time", *(column for _, column in _TEXTS.values()))
    numbers = tuple(column for _, column in _NUMBERS.values())
    whole = reorders = True  # Newest first.

    def _convert(self, block: LineBlock, fields: pl.DataFrame) -> pl.DataFrame:
        table = fields.select(
            LINE,
            pl.col("station").str.strip_chars().alias(ENTITY),
            self._times(fields["observation_time"]),
            **{name: column for name, (_, column) in (_NUMBERS | _TEXTS).items()},
        )
        table = table.with_columns(pl.col("altimeter") * weather.HECTOPASCALS_PER_INCH_OF_MERCURY)
        return _to_metric(table).sort(TIME, maintain_order=True)


_Report = msgspec.defstruct(
    "Reporter",
    [
        ("icaoId", Annotated[str, msgspec.Meta(min_length=1)]),
        ("obsTime", Annotated[int, msgspec.Meta(ge=0, lt=10**11)]),  # reportTime is rounded to the hour.
        *((key, float | None, None) for key, _ in _NUMBERS.values()),
        *((key, float | str | None, None) for key, _ in _TEXTS.values()),
    ],
    gc=False,
)
_REPORT = msgspec.json.Decoder(_Report, strict=False)


class MetarJson(DocumentFormat):
    name = "metar-json"
    schema: ClassVar = {
        ENTITY: pl.String,
        TIME: pl.Int64,
        **dict.fromkeys(_NUMBERS, pl.Float64),
        **dict.fromkeys(_TEXTS, pl.String),
    }

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        is_json = re.match(r"\s*(\[\s*)?\{", origin.head) is not None
        return is_json and '"icaoId"' in origin.head and '"obsTime"' in origin.head

    def _items(self, document: bytes) -> Iterable[msgspec.Raw]:
        if document.lstrip().startswith(b"{"):
            return [msgspec.json.decode(document, type=msgspec.Raw)]
        return msgspec.json.decode(document, type=list[msgspec.Raw])

    def _row(self, item: msgspec.Raw) -> tuple[Any, ...]:
        return msgspec.structs.astuple(_REPORT.decode(item))

    def _convert(self, table: pl.DataFrame) -> pl.DataFrame:
        return _to_metric(table).with_columns((pl.col(TIME) * 10**6).cast(TIME_TYPE))
