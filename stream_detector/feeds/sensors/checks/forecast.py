"""The jump test: how far a reading is from its forecast, in usual errors.

The forecast starts from the anchor, which is the last reading that was not set aside. It adds three inputs, with
weights that each track learns: the daily cycle's step, the trend, and the way back to a quick mean.
"""

import math

from stream_detector.core.kernels import kernel
from stream_detector.feeds.sensors.checks.basics import (
    FAR_JUMP,
    MOST_TAUGHT,
    USUAL,
    WARM_UP,
    allowance,
    clip,
    pace_of,
    patience_of,
    ratio,
    turn,
)
from stream_detector.feeds.sensors.series import INPUTS, Record

# Forecasting.
_GAP_POWER = 0.8  # Errors grow with a gap faster than a random walk's (0.5), and slower than a trend's (1).
_CONSTANT_READINGS = 16  # The first change in a constant counts as one error for each so many readings before it,
_MOST_FIRST_CHANGE = 50.0  # up to this.
_NEARER_LEVEL = 2  # A drift has ended at a reading that is this many times nearer to the level,
_NEARER_REPAID = 3  # and an offset at one that undoes it to within one part in this many.
_DEBT_ERRORS = 9  # An offset is not undone exactly: it counts as this many usual errors at most.
_STUCK_SPREADS = 2  # While a value was stuck, the true one may have wandered this far.

# Judging.
USUAL_TAIL = 2.0  # The mean square of drops, or of rises. A side whose tail is longer is judged more leniently,
_TAIL_POWER = 0.75  # by this power of its excess.
_UNREST_SHARE = 0.15  # Of the usual error, the part that follows the track's own recent errors,
_PEER_SHARE = 0.45  # and the part that follows its peers' jumps at the same moment.
_FEW_MOVES = 4  # An error that is known from few moves may be too small: at first it is doubled.
_MOST_OF_STEP = 3  # A value that stays put is no jump, whatever was forecast: a jump is at most so many times its step.
_WILD = 200.0  # During the warm-up only such a jump is set aside, as for a code that stands for a missing value.
_LASTING = 8  # Readings that make an offset last.
_MOST_EXCURSIONS = 4  # Lasting offsets that are still faults.

# Learning. A rate is the share of each new value in a running mean.
_WEIGHT_RATE = 0.02
_QUICK_RATE = 0.2  # Of the quick mean, and of the unrest.
_DAMPING = 3  # In squared errors. It keeps inputs that are small beside the noise from swinging the weights.
_ERROR_HOURS = 240  # The usual error's memory,
_ERROR_PACE = 0.25  # in which a move counts for at least this many hours.
_TAIL_PRIOR, _TAIL_MEMORY = 100, 500  # In moves: what `USUAL_TAIL` is worth at first, and one side's memory.
_TINY = 30  # A move is tiny if the usual error is this many times greater.


@kernel
def steps_since_anchor(track: Record, time: float) -> float:
    """In usual intervals. A time that goes back is a gap too, so a wrong clock only makes two forecasts lenient."""
    steps = abs(time - track.anchor_time) / track.interval
    return float(max(steps if math.isfinite(steps) else 1.0, 1 + track.set_aside))


@kernel
def usual_error(track: Record, value: float) -> float:
    """A series that has never moved has none, so its first change is as strange as the constant was long."""
    if track.error:
        return float(track.error)
    return float(abs(value - track.anchor) / min(max(track.readings / _CONSTANT_READINGS, 1.0), _MOST_FIRST_CHANGE))


@kernel
def compare_with_forecast(track: Record, look: Record, error: float, circular: bool) -> None:
    look.inputs[0] = look.cycle - track.anchor_cycle
    look.inputs[1] = track.trend / look.steps
    look.inputs[2] = turn(track.recent + track.anchor_cycle - track.anchor, circular)
    miss = look.value - track.anchor
    for term in range(INPUTS):
        miss -= track.weights[term] * look.inputs[term]
    look.miss = turn(miss, circular)
    look.scale = error if look.steps == 1 else min(error * look.steps**_GAP_POWER, look.spread)
    look.homing = _expect_return(track, look, circular)
    look.jump = ratio(look.miss, look.scale)


@kernel
def _expect_return(track: Record, look: Record, circular: bool) -> bool:
    """The end of a fault is no new one: forecast from before the drift, offset or stuck run, where that fits better."""
    astray = abs(turn(track.anchor - track.anchor_cycle - track.level, circular))
    drifted = astray > USUAL * look.spread or track.drift > USUAL
    if drifted and _NEARER_LEVEL * abs(look.deviation) < min(astray, abs(look.miss)):
        look.miss, look.scale = look.deviation, look.spread
        return True
    if track.debt_age < patience_of(track) and _NEARER_REPAID * abs(look.miss + track.debt) < abs(track.debt):
        look.miss, look.scale = look.miss + track.debt, max(look.scale, abs(track.debt) / _DEBT_ERRORS)
        return True
    if look.value != track.value and track.run > USUAL * (max(track.usual_run, track.usual_rest) + 1):
        look.scale = max(look.scale, min(track.error * track.run**_GAP_POWER, _STUCK_SPREADS * look.spread))
        return True
    return False


@kernel
def jump_of(track: Record, look: Record, step: float, peer_jump: float) -> float:
    """The reading's strangeness as a jump. `step` is its distance from the anchor."""
    inexperience = 1 + _FEW_MOVES / (track.moves + _FEW_MOVES)
    leniency = allowance(track.unrest, _UNREST_SHARE) * allowance(peer_jump, _PEER_SHARE) * inexperience
    long_tail = max(track.tails[int(look.jump > 0)] / USUAL_TAIL, 1.0) ** _TAIL_POWER
    return float(min(abs(look.jump) / leniency / long_tail, ratio(_MOST_OF_STEP * abs(step), look.scale)))


@kernel
def is_too_far(track: Record, look: Record, jump: float) -> bool:
    """Whether to set the reading aside. During the warm-up, never two in a row."""
    if track.readings < WARM_UP:
        return bool(not track.set_aside and track.error > 0 and abs(look.jump) > _WILD)
    return jump > FAR_JUMP and track.away < patience_of(track) and not look.resumed


@kernel
def set_aside(track: Record, look: Record) -> None:
    """An offset that keeps coming back is another state, as of a machine that is switched on and off."""
    track.set_aside += 1
    track.away += 1
    if track.set_aside == _LASTING:
        track.excursions += 1
        if track.excursions > _MOST_EXCURSIONS:
            track.spread, track.away = max(track.spread, abs(look.deviation) / 2), 0


@kernel
def learn_forecast(track: Record, look: Record) -> None:
    """Only moves teach the error, so that coarse, resting or stuck values do not shrink it to nothing."""
    track.moves += 1
    track.tiny_moves = track.tiny_moves + 1 if abs(look.value - track.value) < track.error / _TINY else 0
    if track.error == 0:
        track.error = look.scale
        return
    jump = clip(look.jump, MOST_TAUGHT)
    power = look.scale**2 * _DAMPING
    for term in range(INPUTS):
        power += look.inputs[term] ** 2
    for term in range(INPUTS):  # Normalised least mean squares.
        track.weights[term] += _WEIGHT_RATE * ratio(jump * look.scale * look.inputs[term], power)

    error_rate = max(1 / track.moves, max(pace_of(track), _ERROR_PACE) / _ERROR_HOURS)
    track.error *= 1 + error_rate * (abs(jump) - 1)
    side = int(look.jump > 0)
    tail_rate = max(2 / (track.moves + _TAIL_PRIOR), 1 / _TAIL_MEMORY)  # Each side sees half of the moves.
    track.tails[side] += tail_rate * (jump**2 - track.tails[side])
    track.unrest += _QUICK_RATE * (abs(jump) - track.unrest)


@kernel
def move_anchor(track: Record, look: Record, time: float, circular: bool) -> None:
    track.debt_age += 1
    if look.homing:
        track.debt, track.debt_age = 0, 0
    elif track.set_aside and abs(look.miss) > FAR_JUMP * track.error:
        track.debt, track.debt_age = look.miss, 0

    if abs(look.jump) > FAR_JUMP or track.set_aside or look.homing:  # A break in the series is no trend.
        track.trend, track.recent = 0, look.value - look.cycle
    else:
        step = turn(look.value - track.anchor - look.inputs[0], circular)
        track.trend = clip(step, MOST_TAUGHT * max(track.error, abs(track.trend))) / look.steps
        track.recent += _QUICK_RATE * turn(look.value - look.cycle - track.recent, circular)
    track.anchor, track.anchor_time, track.anchor_cycle, track.set_aside = look.value, time, look.cycle, 0
    track.least, track.greatest = min(track.least, look.value), max(track.greatest, look.value)
