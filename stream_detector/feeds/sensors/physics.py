"""What is known of weather's quantities by their names: which are measured outdoors, and which bound each other."""

import math
import re
from enum import IntEnum

import polars as pl

from stream_detector.alerts.faults import Cause, FaultKind
from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Row, Structured
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.checks.base import SIDE, SIZE_TEXT
from stream_detector.feeds.sensors.view_history import score_of


class Quantity(IntEnum):
    OTHER = 0
    TEMPERATURE = 1
    DEW_POINT = 2
    WIND = 3
    GUST = 4
    HUMIDITY = 5
    BAROMETER = 6
    PRESSURE = 7  # It may be that of a pipe.
    OUTDOORS = 8  # Any other that only a weather station has.


# The first that matches a name, in lower case with its words joined by `_` and without its unit.
_NAMES = {
    Quantity.TEMPERATURE: r"(air_|outdoor_|outside_)?temp(erature)?(_2m|_c|_f)?|t_?air|atmp|t2m|tmp[cf]",
    Quantity.DEW_POINT: r"dew_?(point|pt)(_temp(erature)?)?(_2m|_c|_f)?|dewp|td|dwp[cf]",
    Quantity.WIND: r"wind(_?(speed|spd))?(_avg|_mean|_10m)?|wspd",
    Quantity.GUST: r"(wind_?)?gusts?(_?speed)?(_10m)?|gst",
    Quantity.HUMIDITY: r"(rel(ative)?_?)?humidity(_2m|_pct|_percent)?|rh|relh",
    Quantity.BAROMETER: r".*((sea_level|station)_pressure|barom|altimeter).*",
    Quantity.PRESSURE: r"(air_)?pressure(_hpa)?|pres|m?slp",
    Quantity.OUTDOORS: r".*(wind_?dir|wave_|sea_level|precip|rain|visibility).*",
}
# What rounding and two instruments' errors may come to.
_DEW_POINT_LEEWAY, _GUST_LEEWAY, _HUMIDITY_LEEWAY = 2.0, 1.0, 5.0
_Z_SCORE = 16.0

WORDING = {FaultKind.INCONSISTENT: pl.format(", which is {} {} {}", SIZE_TEXT, SIDE, "partner")}


def quantity_of(name: str) -> Quantity:
    words = "_".join(
        re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"[(\[].*", "", name)).lower())
    )
    return next((quantity for quantity, pattern in _NAMES.items() if re.fullmatch(pattern, words)), Quantity.OTHER)


@inner_kernel
def is_outdoors(quantity: int) -> bool:
    """Say whether only a weather station has the quantity. Dew points are measured indoors too."""
    return bool(
        quantity in (Quantity.WIND.value, Quantity.GUST.value, Quantity.BAROMETER.value, Quantity.OUTDOORS.value)
    )


@inner_kernel
def is_impossible(quantity: int, value: float) -> bool:
    return bool(quantity == Quantity.HUMIDITY.value and not 0 <= value <= 100 + _HUMIDITY_LEEWAY)


@inner_kernel
def greatest_of(quantity: int, greatest_seen: float) -> float:
    """Give the greatest value that a usual range may have."""
    return max(100.0, greatest_seen) if quantity == Quantity.HUMIDITY.value else math.inf


@inner_kernel
def find_inconsistencies(readings: Structured, columns: Structured) -> None:
    """Fill in `contradicted` for a dew point above the air's temperature, or a gust under the mean wind."""
    temperature = dew_point = wind = gust = -1
    for position in range(len(readings)):
        if readings[position].valued:
            quantity = readings[position].quantity
            temperature = position if quantity == Quantity.TEMPERATURE.value else temperature
            dew_point = position if quantity == Quantity.DEW_POINT.value else dew_point
            wind = position if quantity == Quantity.WIND.value else wind
            gust = position if quantity == Quantity.GUST.value else gust
    if min(temperature, dew_point) >= 0:
        _bound(readings[dew_point], readings[temperature], columns, _DEW_POINT_LEEWAY)
    if min(wind, gust) >= 0 and readings[gust].value > 0:  # Many stations send 0 for no gust.
        _bound(readings[wind], readings[gust], columns, _GUST_LEEWAY)


@inner_kernel
def blame(reading: Row) -> None:
    """Make a contradicted reading an outlier. A reason that says how it is wrong is kept."""
    if not reading.z_score >= _Z_SCORE:
        reading.kind, reading.size = FaultKind.INCONSISTENT.value, reading.excess
        reading.z_score, reading.partner = _Z_SCORE, reading.contradicted
        reading.low, reading.high = (math.nan, math.nan) if not reading.present else (reading.low, reading.high)
    reading.score = max(reading.score, score_of(_Z_SCORE))
    reading.cause, reading.severity = Cause.SENSOR.value, max(reading.severity, Severity.WARNING.value)


@inner_kernel
def _bound(lesser: Row, greater: Row, columns: Structured, leeway: float) -> None:
    """Blame the one that its past or its neighbours contradict more, in the direction that would explain it."""
    excess = lesser.value - greater.value
    if excess > leeway and columns[lesser.column].unit == columns[greater.column].unit:
        if _departure(lesser) >= -_departure(greater):
            lesser.contradicted, lesser.excess = greater.column, excess
        else:
            greater.contradicted, greater.excess = lesser.column, -excess


@inner_kernel
def _departure(reading: Row) -> float:
    if not reading.present:
        return 0.0
    return float(reading.neighbours_off if reading.neighbours else (reading.residual + reading.deviation) / 2)
