"""The test for wrong units: a far reading that would be usual in °F, in kelvins, or with the point moved.

Once that has lasted, the model sees the converted readings. It so follows the true value, and never adopts the fault.
"""

import math

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.reasons import SIZE
from stream_detector.feeds.sensors.checks.base import CERTAIN, Check
from stream_detector.feeds.sensors.model import forecast, level
from stream_detector.feeds.sensors.model.basics import USUAL

# A wrong reading is the true one times a factor, plus a zero. The first is no conversion.
_FACTORS = 1.0, 1.8, 1.0, 10.0, 100.0, 1000.0, 0.1, 0.01, 0.001
_ZEROS = 0.0, 32.0, 273.15, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
_FAHRENHEIT, _KELVIN = 1, 2
_FROZEN = -5.0  # Below this, °F cannot be told from a thaw: -18 °C is 0 °F.
_LASTING = 8  # Readings.
_NARROW = 0.5  # A wider range, as a share of its values, would hold some power of ten by chance.
_LIKE = 3.0  # The converted readings move as the series does, within this factor.


@inner_kernel
def converted(series: Row, value: float) -> float:
    """Give the value that the model is to see, and notice when the units are right again."""
    if series.wrong_readings < _LASTING:
        return value
    true = _convert(value, series.conversion)
    if abs(value - series.anchor) < abs(true - series.anchor):
        series.conversion = series.wrong_readings = 0
        return value
    return true


@inner_kernel
def _score(series: Row, _: Row, reading: Row) -> None:
    if series.wrong_readings >= _LASTING:
        reading.z_score, reading.urgency = CERTAIN, max(reading.urgency, 1.0)
        _name(series, reading)
    elif series.conversion:
        _follow(series, reading)
    elif reading.z_score > USUAL and reading.kind <= FaultKind.DRIFT.value and _came_at_once(reading):
        series.conversion, series.gross = _fitting_conversion(reading), reading.set_aside
        series.wrong_readings, series.wrong_moves, series.true_value = 1, 0.0, (reading.low + reading.high) / 2
    if series.conversion == _FAHRENHEIT or series.conversion == _KELVIN:
        _name(series, reading)


@inner_kernel
def _came_at_once(reading: Row) -> bool:
    """Say whether the reading jumped from sound ones. The end of a slow drift may also look like other units."""
    return bool(abs(reading.jump) > USUAL and not reading.recovering)


@inner_kernel
def _fitting_conversion(reading: Row) -> int:
    narrow = reading.high - reading.low < _NARROW * abs(reading.high + reading.low) / 2
    for conversion in range(1, len(_FACTORS)):
        possible = reading.celsius if conversion <= _KELVIN else narrow and reading.set_aside
        possible &= conversion != _FAHRENHEIT or reading.high > _FROZEN
        if possible and reading.low <= _convert(reading.value, conversion) <= reading.high:
            return conversion
    return 0


@inner_kernel
def _follow(series: Row, reading: Row) -> None:
    """Count another reading that needs the conversion, or give up. After enough, turn the model to converted ones."""
    true = _convert(reading.value, series.conversion)
    series.wrong_moves += abs(reading.value - series.value) / _FACTORS[series.conversion] / (_LASTING - 1)
    series.wrong_readings += 1
    series.gross &= reading.set_aside
    moves_alike = series.error / _LIKE < series.wrong_moves < _LIKE * (series.error + level.cycle_step(series))
    fits = abs(true - series.true_value) < abs(reading.value - series.true_value)
    series.true_value = true
    beyond_doubt = (moves_alike or series.conversion <= _KELVIN) and series.gross
    if not fits or (series.wrong_readings == _LASTING and not beyond_doubt):
        series.conversion = series.wrong_readings = 0
    elif series.wrong_readings == _LASTING:
        reading.value, reading.set_aside = true, True
        forecast.restart(series, reading)
        series.away = series.drift = 0


@inner_kernel
def _name(series: Row, reading: Row) -> None:
    reading.kind = FaultKind.WRONG_UNITS.value
    reading.size = math.copysign(series.conversion, _FACTORS[series.conversion] - 1)


@inner_kernel
def _convert(value: float, conversion: int) -> float:
    return (value - _ZEROS[conversion]) / _FACTORS[conversion]


_NAMES = [
    "",
    "like °F",
    "like kelvins",
    *(f"{10**power} times too {size}" for size in ("large", "small") for power in (1, 2, 3)),
]
_NAME = SIZE.abs().replace_strict(dict(enumerate(_NAMES)), default="", return_dtype=pl.String)

CHECK = Check(
    _score,
    state={
        "conversion": np.uint8(0),
        "wrong_readings": np.uint8(0),
        "gross": np.False_,
        "wrong_moves": 0.0,
        "true_value": 0.0,
    },
    wording={FaultKind.WRONG_UNITS: ": it looks " + _NAME},
)
