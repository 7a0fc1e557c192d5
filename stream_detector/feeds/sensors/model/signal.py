"""Gives the views their input: the value, or a counter's rise, on a scale that single precision holds."""

import numpy as np

from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.model.basics import MOST_SPREADS, clip

_FIRST_RISES, _COUNTER_RISES = 16, 64
_RISES_A_FALL = 1000  # A counter may start again this seldom.
_GREATEST = 1e9

STATE: dict[str, Default] = {
    "origin": 0.0,
    "unit": 0.0,  # 0 until a scale is chosen.
    "rises": np.int32(0),
    "falls": np.int32(0),
    "counter": np.False_,
    "was_clipped": np.False_,  # Whether the views have learned a second state at less than its size.
    "last_signal": np.float32(0),
}


@inner_kernel
def changes_kind(series: Row) -> bool:
    """Say whether the series has become or ceased to be a counter, or has gained a state that was clipped.

    Either outdates all that the views know.
    """
    if series.counter:
        counter = series.falls <= 1 + series.rises // _COUNTER_RISES
    else:
        counter = series.rises >= _COUNTER_RISES and series.falls <= series.rises // _RISES_A_FALL
    changed = counter != series.counter or series.was_clipped
    series.counter, series.was_clipped = counter, False
    if changed:
        series.unit = 0
    return bool(changed)


@inner_kernel
def only_rises(series: Row) -> bool:
    """Say whether the series is a counter, or is young and has so far been like one."""
    return bool(series.counter or (series.rises >= _FIRST_RISES and not series.falls))


@inner_kernel
def take(series: Row, reading: Row) -> None:
    """Fill in a reading's `signal`, `origin` and `resolution`."""
    move = reading.value - series.value
    if not series.unit:
        series.origin = 0.0 if series.counter else series.value
        series.unit = series.error or abs(series.origin) or 1.0
        series.last_signal = 0
    value, reading.origin = reading.value, series.origin
    if series.counter:
        value, reading.origin = move / reading.steps, series.value
    elif series.spread:
        value -= reading.deviation - clip(reading.deviation, MOST_SPREADS * reading.spread)
    if not (series.counter and (move < 0 or series.set_aside or reading.recovering)):
        series.last_signal = clip((value - series.origin) / series.unit, _GREATEST)
    reading.signal, reading.resolution = series.last_signal, series.resolution / series.unit


@inner_kernel
def learn(series: Row, reading: Row) -> None:
    if not reading.set_aside or not series.set_aside:
        series.rises = min(series.rises + (reading.value > series.value), 2**30)
        series.falls = min(series.falls + (reading.value < series.value), 2**30)


@inner_kernel
def value_of(series: Row, reading: Row, signal: float) -> float:
    return float(reading.origin + signal * series.unit)
