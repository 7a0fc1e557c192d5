"""The hourly Global Historical Climatology Network, in each of its layouts."""

import polars as pl

from stream_detector.core.records import ENTITY, POSITION, QUALITY_SUFFIX
from stream_detector.formats.base import LINE, LineBlock
from stream_detector.formats.noaa.headed import HeadedFormat
from stream_detector.formats.noaa.lines import calendar_time, unless
from stream_detector.formats.noaa.weather import QUALITY
from stream_detector.formats.values import number

_CLOCK = ("year", "month", "day", "hour", "minute")
_RENAMED = {
    "air_temperature": "temperature",
    "dew_point": "dew_point_temperature",
    "pressure": "sea_level_pressure",
    "station_pressure": "station_level_pressure",
    **{name: name for name in ("altimeter", "wind_speed", "wind_gust", "relative_humidity", "precipitation")},
}
_MISSING = -9999  # Rare: a missing value is mostly an empty cell.
_MEASUREMENTS = (
    *(unless(pl.col(column), _MISSING).alias(name) for name, column in _RENAMED.items()),
    unless(number(pl.col("wind_direction")), _MISSING, 0, 999),  # Or VRB, for variable. North is 360.
    unless(pl.col("visibility"), _MISSING) * 1000,
)
_CODES = {
    name + QUALITY_SUFFIX: f"{column}_quality_code"
    for name, column in (_RENAMED | {"wind_direction": "wind_direction"}).items()
    if name + QUALITY_SUFFIX in QUALITY
}
_CALENDAR_TIME = calendar_time(*map(pl.col, _CLOCK))


class Ghcnh(HeadedFormat):
    name = "ghcnh"
    required = frozenset({"station", "temperature", "temperature_quality_code"})
    texts = ("station", "date", "wind_direction", *_CODES.values())
    numbers = (*_CLOCK, *POSITION, *_RENAMED.values(), "visibility")

    def _convert(self, block: LineBlock, fields: pl.DataFrame) -> pl.DataFrame:
        time = _CALENDAR_TIME if set(_CLOCK) <= set(self._header.names) else self._times(fields["date"])
        return fields.select(
            LINE, pl.col("station").str.strip_chars().alias(ENTITY), time, *POSITION, *_MEASUREMENTS, **_CODES
        )
