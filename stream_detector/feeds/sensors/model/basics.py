"""What the model's parts and the checks share: the limits of the usual, a series' pace, and safe arithmetic."""

import numpy as np

from stream_detector.core.arrays import Row
from stream_detector.core.entities import HOUR
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default

WARM_UP = 24  # Readings of a series.
USUAL = 5.0  # The z-score at the edge of the usual range.
GREATEST_Z = 1e6
FAR_JUMP = 14.0  # A greater jump is set aside: it is not learned, and forecasts still start from the reading before.
FAR_LEVEL = 7.0  # Spreads beyond which a level is not learned.
MOST_SPREADS = 100  # The views get a farther reading clipped, or it would stay in their running means for long.
LASTING = 8  # Readings that make an offset last.
MOST_LEARNED = 5.0  # A residual is clipped to this many scales before it is learned.
LONGEST_LEARNED = 3  # Likewise for a run or a gap, in usual ones.

_QUICKEST_PACE, _SLOWEST_PACE = 1 / 128, 4.0  # So that a quick feed still forgets, and a slow one still remembers.
_ADOPTION_HOURS = 20  # A level that has held this long is the new one.
_READINGS_AN_INDEPENDENT_ONE = 10  # Until then, each independent reading at the old level outweighs this many.
_INTERVAL_MEMORY = 50  # In readings.

STATE: dict[str, Default] = {
    "readings": 0.0,  # 0 in a series that has not begun.
    "time": 0.0,  # Of the last reading, in microseconds,
    "value": 0.0,  # and its value.
    "interval": 0.0,
    "resolution": 0.0,  # Its least move.
}


@inner_kernel
def count_reading(series: Row, reading: Row) -> None:
    """Make a reading the series' last, and learn the interval that it came after."""
    gap = abs(reading.time - series.time)
    if gap > 0:
        rate = max(1 / series.readings, 1 / _INTERVAL_MEMORY)
        usual = series.interval
        series.interval += rate * (min(gap, LONGEST_LEARNED * usual) - usual) if usual else gap
    move = abs(reading.value - series.value)
    if move:
        series.resolution = min(series.resolution, move) if series.resolution else move
    series.value, series.time = reading.value, reading.time
    series.readings += 1


@inner_kernel
def pace_of(series: Row) -> float:
    """Give the hours a reading, which turn a memory in hours into one in readings."""
    return float(min(max(series.interval / HOUR, _QUICKEST_PACE), _SLOWEST_PACE))


@inner_kernel
def roughness_of(series: Row) -> float:
    """Give 1 for independent readings, and near 0 for a smooth series."""
    return float(series.error / series.spread if series.spread > series.error > 0 else 1.0)


@inner_kernel
def adoption_readings(series: Row) -> float:
    """Give the readings after which a new level is adopted: fewer where there is little evidence for the old one."""
    evidence = _READINGS_AN_INDEPENDENT_ONE * series.readings * roughness_of(series) ** 2
    return float(min(_ADOPTION_HOURS / pace_of(series), WARM_UP + evidence))


@inner_kernel
def wrapped(difference: float, circular: bool) -> float:
    """Take a difference of angles the short way round. Any other is left as it is."""
    return difference - 360 * np.floor(difference / 360 + 0.5) if circular else difference


@inner_kernel
def clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@inner_kernel
def ratio(size: float, scale: float) -> float:
    """Divide, with a finite result even where there is no scale yet, as in a series that has never changed."""
    return 0.0 if size == 0 else clip(size / scale, GREATEST_Z)


@inner_kernel
def damped(factor: float, share: float) -> float:
    """Move a factor towards 1, so that only the given share of its effect is left."""
    return 1 - share + share * factor
