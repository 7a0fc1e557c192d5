"""Forecasts each reading from the one before, and learns the usual error.

The forecast starts from the anchor, which is the last reading that was not set aside. It adds three inputs, with
weights that each series learns: the daily cycle's step, the trend, and the way back to a quick mean.
"""

import math

import numpy as np

from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.model.basics import (
    FAR_JUMP,
    LASTING,
    MOST_LEARNED,
    USUAL,
    WARM_UP,
    clip,
    pace_of,
    ratio,
    wrapped,
)
from stream_detector.feeds.sensors.model.level import allow_second_state

INPUTS = 3
USUAL_TAIL = 2.0  # The mean square of drops, or of rises, in usual errors.

_GAP_POWER = 0.8  # Errors grow with a gap faster than a random walk's (0.5), and slower than a trend's (1).
_CONSTANT_READINGS = 16  # The first change in a constant counts as one error for each so many readings before it,
_MOST_FIRST_CHANGE = 50.0  # up to this.
_NEARER_LEVEL = 2  # A drift has ended at a reading that is this many times nearer to the level,
_NEARER_UNDONE = 3  # and an offset at one that undoes it to within one part in this many.
_OFFSET_ERRORS = 9  # An offset is not undone exactly: it counts as this many usual errors at most.
_OFFSET_HOURS = 720  # For this long, it is expected to be.
_LEARNED_HOURS = 24  # After this long, its end is the return from a level.
_DOUBTED_READINGS = 24  # A lesser jump that was doubted is expected to be undone within so many,
_MOST_UNDONE = 1.5  # by a step back towards the level of at most this many times its size.
_STUCK_SPREADS = 2  # While a value was stuck, the true one may have wandered this far.
_MOST_EXCURSIONS = 4  # Lasting offsets that are still faults.

# A rate is the share of each new value in a running mean.
_WEIGHT_RATE = 0.02
_QUICK_RATE = 0.2  # Of the quick mean, and of the recent errors.
_DAMPING = 3  # In squared errors. It keeps inputs that are small beside the noise from swinging the weights.
_ERROR_HOURS = 240  # The usual error's memory,
_ERROR_PACE = 0.25  # in which a move counts for at least this many hours.
_TAIL_PRIOR, _TAIL_MEMORY = 100, 500  # In moves: what `USUAL_TAIL` is worth at first, and one side's memory.
_TINY = 30  # A move is tiny if the usual error is this many times greater.
_MOST_TINY_MOVES = 6

STATE: dict[str, Default] = {
    "moves": 0.0,  # Readings that differed from the one before.
    "tiny_moves": 0.0,  # In a row.
    "anchor": 0.0,
    "anchor_time": 0.0,
    "anchor_cycle": 0.0,  # The daily cycle's part in the anchor.
    "trend": 0.0,
    "quick_mean": 0.0,  # Less the cycle.
    "weights": (1.0, 0.0, 0.0),  # Of the inputs. The cycle's step is trusted from the start.
    "error": 0.0,  # The mean absolute error on moves.
    "recent_error": 1.0,  # In usual errors.
    "tails": (USUAL_TAIL, USUAL_TAIL),  # For drops and for rises.
    "set_aside": 0.0,  # Readings in a row.
    "excursions": 0.0,  # Recent offsets that lasted.
    "offset": 0.0,  # One that the forecast accepted, and so expects to be undone,
    "offset_age": 0.0,  # this many readings ago.
    "routine_offset": np.False_,  # Whether it came on schedule, like the stop for a weekend.
    "doubted_jump": np.float32(0),  # Likewise a lesser one, which was doubted but learned,
    "doubted_for": np.uint8(0),  # for this many more readings.
    "least": 0.0,
    "greatest": 0.0,
}


@inner_kernel
def begin(series: Row, reading: Row) -> None:
    series.anchor = series.quick_mean = series.least = series.greatest = reading.value
    series.anchor_time = reading.time


@inner_kernel
def restart(series: Row, reading: Row) -> None:
    """Forecast from this reading on, as though it had come after no fault."""
    series.anchor, series.anchor_time, series.anchor_cycle = reading.value, reading.time, reading.cycle
    series.quick_mean, series.trend, series.offset, series.set_aside = reading.value - reading.cycle, 0, 0, -1


@inner_kernel
def steps_since_anchor(series: Row, time: float) -> float:
    """Count usual intervals. A time that goes back is a gap too, so a wrong clock only makes two forecasts lenient."""
    steps = abs(time - series.anchor_time) / series.interval
    return float(max(steps if math.isfinite(steps) else 1.0, 1 + series.set_aside))


@inner_kernel
def usual_error(series: Row, value: float) -> float:
    """Give the usual error. In a series that has never moved, a change is as unusual as the constant was long."""
    if series.error:
        return float(series.error)
    errors = min(max(series.readings / _CONSTANT_READINGS, 1.0), _MOST_FIRST_CHANGE)
    return float(abs(value - series.anchor) / errors)


@inner_kernel
def compare(series: Row, reading: Row, error: float) -> None:
    """Fill in a reading's `step`, `residual`, `scale` and `jump`."""
    reading.step = wrapped(reading.value - series.anchor, reading.circular)
    reading.inputs[0] = reading.cycle - series.anchor_cycle
    reading.inputs[1] = series.trend / reading.steps
    reading.inputs[2] = wrapped(series.quick_mean + series.anchor_cycle - series.anchor, reading.circular)
    residual = reading.value - series.anchor
    for term in range(INPUTS):
        residual -= series.weights[term] * reading.inputs[term]
    reading.residual = wrapped(residual, reading.circular)
    reading.scale = error if reading.steps == 1 else min(error * reading.steps**_GAP_POWER, reading.spread)
    reading.recovering = _expect_recovery(series, reading)
    reading.jump = ratio(reading.residual, reading.scale)


@inner_kernel
def _expect_recovery(series: Row, reading: Row) -> bool:
    """Forecast from before a drift, offset or stuck run where that fits better: the end of a fault is no new one."""
    astray = abs(wrapped(series.anchor - series.anchor_cycle - series.level, reading.circular))
    drifted = astray > USUAL * reading.spread or series.drift > USUAL or reading.returned
    # A young series' spread is too wide to show a drift, which has then been told by other tests.
    told = series.burden > 0 and not series.set_aside and astray > FAR_JUMP * series.error
    if (drifted or told) and _NEARER_LEVEL * abs(reading.deviation) < min(astray, abs(reading.residual)):
        reading.residual, reading.scale = reading.deviation, reading.spread if drifted else astray / (3 * USUAL)
        return True
    left = reading.residual + series.offset
    if series.offset_age * pace_of(series) < _OFFSET_HOURS and _NEARER_UNDONE * abs(left) < abs(series.offset):
        reading.residual, reading.scale = left, max(reading.scale, abs(series.offset) / _OFFSET_ERRORS)
        reading.returned |= series.offset_age * pace_of(series) > _LEARNED_HOURS and not series.routine_offset
        return True
    undone = -ratio(reading.residual, series.doubted_jump) if series.doubted_for else 0.0
    if 0 < undone < _MOST_UNDONE and abs(reading.residual) > USUAL * series.error and abs(reading.deviation) < astray:
        reading.scale = max(reading.scale, abs(series.doubted_jump) / _NEARER_UNDONE)
        return True
    if reading.value != series.value and series.run > USUAL * (max(series.usual_run, series.usual_rest) + 1):
        wandered = min(series.error * series.run**_GAP_POWER, _STUCK_SPREADS * reading.spread)
        reading.scale = max(reading.scale, wandered)
        return True
    return False


@inner_kernel
def learn(series: Row, reading: Row) -> None:
    """Learn a reading, unless it is set aside.

    Only moves teach the error, so that coarse, resting or stuck values do not shrink it to nothing.
    """
    recovering = reading.recovering and series.readings >= WARM_UP
    if reading.value != series.value and not series.set_aside and not recovering:
        _learn_error(series, reading)
    if reading.set_aside:
        _count_set_aside(series, reading)
    else:
        _move_anchor(series, reading)


@inner_kernel
def began_wildly(series: Row) -> bool:
    """Say whether the first readings were wild and have set every scale, as many tiny moves early on show."""
    return bool(series.tiny_moves >= _MOST_TINY_MOVES and series.moves < 2 * WARM_UP)


@inner_kernel
def _count_set_aside(series: Row, reading: Row) -> None:
    """Count a reading as an offset. One that keeps coming back is another state, as of a machine that is switched."""
    series.set_aside += 1
    series.away += 1
    if series.set_aside == LASTING:
        series.excursions += 1
        if series.excursions > _MOST_EXCURSIONS:
            allow_second_state(series, reading)


@inner_kernel
def _learn_error(series: Row, reading: Row) -> None:
    series.moves += 1
    series.tiny_moves = series.tiny_moves + 1 if abs(reading.value - series.value) < series.error / _TINY else 0
    if series.error == 0:
        series.error = reading.scale
        return
    jump = clip(reading.jump, MOST_LEARNED)
    power = reading.scale**2 * _DAMPING
    for term in range(INPUTS):
        power += reading.inputs[term] ** 2
    for term in range(INPUTS):  # Normalised least mean squares.
        series.weights[term] += _WEIGHT_RATE * ratio(jump * reading.scale * reading.inputs[term], power)

    error_rate = max(1 / series.moves, max(pace_of(series), _ERROR_PACE) / _ERROR_HOURS)
    series.error *= 1 + error_rate * (abs(jump) - 1)
    side = int(reading.jump > 0)
    tail_rate = max(2 / (series.moves + _TAIL_PRIOR), 1 / _TAIL_MEMORY)  # Each side sees half of the moves.
    series.tails[side] += tail_rate * (jump**2 - series.tails[side])
    series.recent_error += _QUICK_RATE * (abs(jump) - series.recent_error)


@inner_kernel
def _move_anchor(series: Row, reading: Row) -> None:
    value, circular = reading.value, reading.circular
    series.offset_age += 1
    may_step = series.set_aside or series.on_schedule or value > reading.previous
    if reading.recovering:
        series.offset, series.offset_age = 0, 0
    elif may_step and abs(reading.residual) > FAR_JUMP * series.error:
        series.offset, series.offset_age, series.routine_offset = reading.residual, 0, series.on_schedule
    _remember_doubted_jump(series, reading)

    if abs(reading.jump) > FAR_JUMP or series.set_aside or reading.recovering:  # A break in the series is no trend.
        series.trend, series.quick_mean = 0, value - reading.cycle
    else:
        step = wrapped(value - series.anchor - reading.inputs[0], circular)
        series.trend = clip(step, MOST_LEARNED * max(series.error, abs(series.trend))) / reading.steps
        series.quick_mean += _QUICK_RATE * wrapped(value - reading.cycle - series.quick_mean, circular)
    series.anchor, series.anchor_time, series.anchor_cycle, series.set_aside = value, reading.time, reading.cycle, 0
    series.least, series.greatest = min(series.least, value), max(series.greatest, value)


@inner_kernel
def _remember_doubted_jump(series: Row, reading: Row) -> None:
    doubted = reading.z_score > USUAL or series.set_aside > 0
    if reading.recovering:
        series.doubted_for = 0
    elif doubted and abs(reading.residual) > USUAL * series.error:
        series.doubted_jump, series.doubted_for = reading.residual, _DOUBTED_READINGS
    elif series.doubted_for:
        series.doubted_for -= 1
