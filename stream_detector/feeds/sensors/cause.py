"""Tells weather from a sensor's fault, by what the neighbours and the entity's other attributes say.

Only a weather station has weather. The same change in every freezer of a building is left as it was judged.
"""

import math

import numpy as np

from stream_detector.alerts.faults import Cause, FaultKind
from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Row, Structured
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.model.basics import FAR_JUMP, USUAL
from stream_detector.feeds.sensors.physics import Quantity
from stream_detector.feeds.sensors.urgency import DOUBTED

# Tuned on the network of `python -m benchmarks.neighbours`, and on buoys' hurricanes.
_AGREES, _CONTRADICTS, _LOCAL, _LASTING = 4.0, 6.0, 20.0, 3.5  # z-scores of the neighbours' residuals.
_FAR_LEVEL, _FAR_JUMP = 2.0, 2.5  # Another attribute that is this far out bears a reading out,
_SUPPORTERS = 2  # if so many do,
_GROSS_JUMP = 30.0  # though no weather makes such a jump.
_GALE = 3.0  # Spreads above the wind's level.
_STORM_READINGS = 24  # For which a storm's support lasts.
_GROSS = 20.0  # A z-score under which such a reading is no outlier.
_ALMOST, _DOUBTED_Z = 0.99, 6.0  # The urgency and the z-score of a doubted reading that is no outlier.

_PRESSURES, _WINDS = (Quantity.BAROMETER.value, Quantity.PRESSURE.value), (Quantity.WIND.value, Quantity.GUST.value)

STATE: dict[str, Default] = {
    "outdoors": np.False_,  # Whether its quantity shows the entity to be a weather station.
    "storm": np.uint8(0),  # Readings for which the other attributes still bear it out.
}


@inner_kernel
def is_stormy(readings: Structured) -> bool:
    """Say whether the pressure is low and the wind high."""
    low = windy = False
    for position in range(len(readings)):
        reading = readings[position]
        if reading.present and abs(reading.jump) < _GROSS_JUMP:
            low |= reading.quantity in _PRESSURES and reading.anomaly < -_FAR_LEVEL
            windy |= reading.quantity in _WINDS and reading.anomaly > _GALE
    return low and windy


@inner_kernel
def follow_storm(series: Row, stormy: bool) -> None:
    series.storm = _STORM_READINGS if stormy else max(np.int64(series.storm) - 1, 0)


@inner_kernel
def decide(series: Row, readings: Structured, position: int, outdoors: bool) -> None:
    """Fill in a reading's `cause`. Weather is never critical, and is an outlier only if it is gross."""
    reading = readings[position]
    if not (reading.z_score > USUAL or reading.urgency > DOUBTED):
        return
    kind, outdoors = reading.kind, outdoors or reading.outdoors
    lasting = kind == FaultKind.NEIGHBOURS.value and not math.isnan(reading.since)
    outright = lasting or kind == FaultKind.WRONG_UNITS.value or reading.contradicted >= 0
    # A thunderstorm may pass over one station alone, and a low is deepest at one.
    near = not reading.neighbours or reading.neighbours_z < _LOCAL or not abs(reading.jump) > FAR_JUMP
    shared = (
        kind != FaultKind.NEIGHBOURS.value
        and reading.neighbours > 0
        and reading.neighbours_z < _AGREES
        and reading.neighbours_lasting_z < _LASTING
    )
    jumped_alone = outdoors and reading.set_aside and len(readings) > _SUPPORTERS
    contradicted = kind == FaultKind.NEIGHBOURS.value or (reading.neighbours and reading.neighbours_z > _CONTRADICTS)
    wind_rose = reading.quantity in _WINDS and reading.deviation > 0 and not reading.set_aside
    may_be_weather = outdoors and (reading.parted_slowly or wind_rose) and kind != FaultKind.STUCK.value
    if outright:
        reading.cause = Cause.SENSOR.value
    elif outdoors and shared:
        reading.cause, reading.set_aside = Cause.WEATHER.value, False
        reading.urgency, reading.z_score = _ALMOST, min(reading.z_score, USUAL)
        if kind == FaultKind.STUCK.value:
            reading.severity = Severity.INFO.value
    elif outdoors and near and kind != FaultKind.STUCK.value and _is_borne_out(series, readings, position):
        reading.cause = Cause.WEATHER.value
        if not reading.set_aside and reading.z_score < _GROSS:
            reading.urgency, reading.z_score = min(reading.urgency, _ALMOST), min(reading.z_score, _DOUBTED_Z)
    elif not (reading.first_to_report or may_be_weather) and (jumped_alone or contradicted):
        reading.cause = Cause.SENSOR.value
    if reading.cause == Cause.WEATHER.value or (may_be_weather and not reading.cause):
        reading.severity, series.burden = min(reading.severity, Severity.WARNING.value), min(series.burden, 1.0)


@inner_kernel
def _is_borne_out(series: Row, readings: Structured, position: int) -> bool:
    supporters = 0
    for other in range(len(readings)):
        peer = readings[other]
        if other != position and peer.present and abs(peer.jump) < _GROSS_JUMP:
            supporters += abs(peer.anomaly) > _FAR_LEVEL or abs(peer.jump) > _FAR_JUMP
    if supporters >= _SUPPORTERS:
        series.storm = _STORM_READINGS
    return bool(series.storm and (abs(readings[position].jump) < _GROSS_JUMP))
