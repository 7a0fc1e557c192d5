"""The one set of names and units to which every NOAA format is read."""

from collections.abc import Sequence
from functools import cache

import polars as pl

from stream_detector.core.records import (
    ELEVATION,
    ENTITY,
    LATITUDE,
    LONGITUDE,
    POSITION,
    QUALITY_SUFFIX,
    TIME,
    Attribute,
    Records,
)
from stream_detector.feeds.sensors import SENSORS
from stream_detector.formats.roles import unignored

# The limits lie beyond the world records: weather, however wild, stays inside them.
SCORED = (
    Attribute("air_temperature", "°C", (-95, 65)),
    Attribute("dew_point", "°C", (-100, 40)),
    Attribute("pressure", "hPa", (850, 1110)),  # At sea level.
    Attribute("altimeter", "hPa", (850, 1110)),  # The only pressure that many airports report.
    Attribute("wind_speed", "m/s", (0, 120)),
    Attribute("wind_direction", "°", (0, 360), circular=True),
    Attribute("water_temperature", "°C", (-5, 50)),
    Attribute("wave_height", "m", (0, 30)),
    Attribute("water_level", "m"),
)

# Capped, mostly zero, reported only at times or derived from the above: as series, these would only add false alarms.
CARRIED = (
    Attribute("wind_gust", "m/s"),
    Attribute("station_pressure", "hPa"),
    Attribute("pressure_tendency", "hPa"),
    Attribute("relative_humidity", "%"),
    Attribute("visibility", "m"),
    Attribute("precipitation", "mm"),
    Attribute("dominant_wave_period", "s"),
    Attribute("average_wave_period", "s"),
    Attribute("wave_direction", "°"),
)

MEASUREMENTS = tuple(attribute.name for attribute in SCORED + CARRIED)
COORDINATES = (LATITUDE, LONGITUDE)
QUALITY = tuple(attribute.name + QUALITY_SUFFIX for attribute in SCORED)  # NOAA's own codes, as it spells them.

METRES_PER_FOOT = 0.3048
METRES_PER_MILE = 1609.344
METRES_PER_NAUTICAL_MILE = 1852.0
METRES_A_SECOND_PER_KNOT = METRES_PER_NAUTICAL_MILE / 3600
MILLIMETRES_PER_INCH = 25.4
HECTOPASCALS_PER_INCH_OF_MERCURY = 33.8639


def observations(table: pl.DataFrame, ignore: Sequence[str] = ()) -> Records:
    """Finish a table of `entity`, `time` and Float64 columns that have the catalogue's names and units."""
    names = tuple(name for name in MEASUREMENTS + POSITION + QUALITY if name in table)
    attributes = unignored((attribute for attribute in SCORED if attribute.name in names), ignore)
    return Records(SENSORS, table.select(ENTITY, TIME, *map(_tidied, names)), attributes)


@cache
def _tidied(name: str) -> pl.Expr:
    value = pl.col(name)
    if name in COORDINATES:  # An unknown one is spelt as nines, or as zero and zero.
        latitude, longitude = (pl.col(each).abs() for each in COORDINATES)
        return pl.when(latitude <= 90, longitude <= 180, latitude + longitude > 0).then(value.round(5))
    if name == ELEVATION:
        return pl.when(value.abs() < 9000, value > -999).then(value.round(1))
    if name in QUALITY:  # Of a value that is there.
        code = value.str.strip_chars()
        return pl.when(_tidied(name.removesuffix(QUALITY_SUFFIX)).is_not_null(), code != "").then(code).alias(name)
    known = value.is_finite()
    if name == "wind_direction":  # A calm has none.
        known &= pl.col("wind_speed").ne_missing(0)
    return pl.when(known).then(value.round(3))  # Without the float noise of unit conversions.
