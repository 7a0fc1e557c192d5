"""Learns a series' slow level, its daily cycle, and the usual distance from them."""

import math

from stream_detector.core.arrays import Row
from stream_detector.core.entities import HOUR
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.model.basics import (
    FAR_LEVEL,
    LASTING,
    MOST_LEARNED,
    MOST_SPREADS,
    USUAL,
    WARM_UP,
    adoption_readings,
    clip,
    pace_of,
    ratio,
    roughness_of,
    wrapped,
)

HARMONICS = 4  # Of the daily cycle: a sine and a cosine, once and twice a day.
Phase = tuple[float, float, float, float]

# A young series has not yet shown its whole spread. Until it has had all of these, the spread counts at least double:
_YOUNG_READINGS = 60
_YOUNG_INDEPENDENT_READINGS = 10  # A smooth series takes many readings to give one,
_YOUNG_SMOOTH_HOURS = 100  # and needs days besides.
_LONG_GAP_HOURS = 96  # After a longer gap, the level is taken afresh,
_GAP_SPREADS = 2  # and the first reading is allowed this many spreads more.

# Memories, in hours.
_LEVEL_HOURS, _SPREAD_HOURS, _CYCLE_HOURS = 240, 2000, 200
_FORMER_HOURS = 720  # Of the level before an adopted one,
_BACK_SPREADS = 3  # which holds again at a reading within this many of its spreads,
_NEARLY_BACK = 6  # or this many times nearer to it, as in a freezer that cools again.
_CYCLE_PRIOR_HOURS = 24  # A day of no cycle, so that the first few readings do not make one up.

STATE: dict[str, Default] = {
    "level": 0.0,
    "level_age": 1.0,
    "cycle": (0.0,) * HARMONICS,
    "spread": 0.0,  # The mean absolute deviation from the level.
    "former_level": math.nan,  # From before a new one was adopted.
    "former_spread": 0.0,
    "away": 0.0,  # Recent readings that the level has not learned, less those that it has.
}


@inner_kernel
def phase_of(time: float) -> Phase:
    """Give the first two harmonics of the day, or zeros where there is no time."""
    angle = time / (24 * HOUR) % 1 * 2 * math.pi
    sine, cosine = (0.0, 0.0) if math.isnan(time) else (math.sin(angle), math.cos(angle))
    return sine, cosine, 2 * sine * cosine, cosine * cosine - sine * sine


@inner_kernel
def cycle_step(series: Row) -> float:
    """Give the mean move from one reading to the next that the daily cycle makes."""
    amplitude = math.hypot(series.cycle[0], series.cycle[1])
    return float(4 * amplitude * min(series.interval / (24 * HOUR), 0.5))


@inner_kernel
def compare(series: Row, reading: Row, error: float, phase: Phase) -> None:
    """Fill in a reading's `cycle`, `deviation`, `spread` and `anomaly`."""
    cycle = 0.0
    for term in range(HARMONICS):
        cycle += series.cycle[term] * phase[term]
        reading.phase[term] = phase[term]
    reading.returned = _return_to_former_level(series, reading, cycle)
    roughness, pace = roughness_of(series), pace_of(series)
    needed = _YOUNG_READINGS + _YOUNG_INDEPENDENT_READINGS / roughness + _YOUNG_SMOOTH_HOURS * (1 - roughness) / pace
    reading.cycle, reading.youth = cycle, needed / series.readings
    reading.resumed = (reading.steps - series.set_aside) * pace > _LONG_GAP_HOURS
    reading.spread = max(series.spread, error) * (1 + reading.youth + _GAP_SPREADS * reading.resumed)
    reading.deviation = wrapped(reading.value - cycle - series.level, reading.circular)
    reading.anomaly = ratio(reading.deviation, reading.spread)


@inner_kernel
def learn(series: Row, reading: Row) -> float:
    """Learn a reading. Give the rate at which the spread did, which is 0 for a far one and for a new level's first."""
    if series.away >= adoption_readings(series) or reading.resumed:
        _adopt(series, reading)
        return 0.0
    if abs(reading.anomaly) > FAR_LEVEL and series.readings >= WARM_UP:
        series.away += 1
        if series.on_schedule and series.away >= LASTING:
            allow_second_state(series, reading)
        return 0.0
    pace, deviation = pace_of(series), clip(reading.deviation, MOST_LEARNED * reading.spread)
    # An alarm that lasts leads to a new level too, or a moderate step would be doubted for days.
    series.away = series.away + 1 if series.burden and series.drift > USUAL else max(series.away - 1, 0)
    series.excursions *= 1 - pace / _LEVEL_HOURS
    series.level_age += 1
    series.level += max(1 / series.level_age, pace / _LEVEL_HOURS) * deviation
    spread_rate = max(1 / series.readings, pace / _SPREAD_HOURS)
    series.spread += spread_rate * (abs(deviation) - series.spread)
    cycle_hours = min(series.readings * pace + _CYCLE_PRIOR_HOURS, _CYCLE_HOURS)
    cycle_rate = 0.0 if series.storm else 2 * pace / cycle_hours  # A sine's mean square is a half.
    for term in range(HARMONICS):
        series.cycle[term] += cycle_rate * deviation * reading.phase[term]
    return float(spread_rate)


@inner_kernel
def allow_second_state(series: Row, reading: Row) -> None:
    """Widen the spread to hold a far reading, as of a machine that is on. Each run would otherwise be a new level."""
    series.was_clipped = abs(reading.anomaly) > MOST_SPREADS and not series.counter
    series.spread, series.away = max(series.spread, abs(reading.deviation) / 2), 0


@inner_kernel
def _adopt(series: Row, reading: Row) -> None:
    if reading.resumed:
        series.former_level = math.nan
    else:
        if math.isnan(series.former_level):
            series.former_level, series.former_spread = series.level, series.spread
        series.spread *= 2  # A level that has moved once may move again.
    series.level, series.level_age, series.away, series.drift = reading.value - reading.cycle, 1, 0, 0


@inner_kernel
def _return_to_former_level(series: Row, reading: Row, cycle: float) -> bool:
    """Undo an adoption when the value comes back, since the new level was a fault after all."""
    if series.level_age * pace_of(series) > _FORMER_HOURS:
        series.former_level = math.nan
    from_former = abs(wrapped(reading.value - cycle - series.former_level, reading.circular))
    from_level = abs(wrapped(reading.value - cycle - series.level, reading.circular))
    # A slow swing may pass by the former level, so it must come nearer than a step does.
    nearer = 2 if abs(reading.value - series.value) > from_level / 2 else 4
    reach = max(_BACK_SPREADS * series.former_spread, from_level / _NEARLY_BACK)
    if not from_former < min(reach, from_level / nearer):
        return False
    series.level, series.spread, series.former_level = series.former_level, series.former_spread, math.nan
    series.level_age, series.away, series.drift = series.readings, 0, 0
    return True
