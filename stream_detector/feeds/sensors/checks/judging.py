"""Takes each record through the three tests: look at all its readings, then judge, report and learn each."""

import math

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.core.kernels import kernel
from stream_detector.feeds.sensors.checks import forecast, level, peers, runs
from stream_detector.feeds.sensors.checks.basics import LONGEST_TAUGHT, STRANGEST, USUAL, WARM_UP, turn
from stream_detector.feeds.sensors.series import HARMONICS, INPUTS, PEERS, Record, Table

JUMP, OFFSET, DRIFT, STUCK, IMPOSSIBLE = range(5)  # An offset is a jump that has lasted.
STRANGENESS, LOW, HIGH, KIND, SIZE = FINDINGS = range(5)

_VANE_LENIENCY = 2  # For angles: a vane swings freely in light air.
_STUCK_REACH = 3  # A stuck value has no range of its own, so it is shown against this many spreads.
_CAPPED = STRANGEST / 10  # A greater jump may have been capped, and so tells nothing of the usual range.
_INTERVAL_MEMORY = 50  # In readings.
_MOST_TINY_MOVES = 6  # So many in a row, early on, show that the first readings were wild and have set every scale.


@kernel
def judge(
    tracks: Table,
    sensors: Table,
    looks: Table,
    start: int,
    slots: Ints,
    first: Bools,
    times: Floats,
    values: Floats,
    out: Floats,
) -> None:
    """Fill `out`, by finding, attribute and record from `start` on, wherever there is a value and enough history."""
    phase = np.zeros(HARMONICS)
    for index in range(len(slots)):
        entity, time, record = tracks[slots[index]], times[index], start + index
        level.set_phase(phase, time)
        for attribute in range(len(looks)):
            track, sensor, look = entity[attribute], sensors[attribute], looks[attribute]
            value, look.present = values[attribute, record], False
            if first[index]:
                track.readings = 0
            if value < sensor.least or value > sensor.greatest:
                beyond = value - min(max(value, sensor.least), sensor.greatest)
                _report(out, attribute, record, STRANGEST, sensor.least, sensor.greatest, IMPOSSIBLE, beyond)
            elif not math.isnan(value):
                _look(track, look, value, time, phase, sensor.circular)
        for attribute in range(len(looks)):
            if looks[attribute].present:
                _test(entity[attribute], looks, attribute, sensors[attribute].circular, time, phase, record, out)


@kernel
def _look(track: Record, look: Record, value: float, time: float, phase: Floats, circular: bool) -> None:
    if track.readings == 0:
        _begin(track, value, time)
        return
    look.present, look.value, look.steps = True, value, forecast.steps_since_anchor(track, time)
    error = forecast.usual_error(track, value)
    level.compare_with_level(track, look, error, phase, circular)
    forecast.compare_with_forecast(track, look, error, circular)


@kernel
def _test(
    track: Record, looks: Table, attribute: int, circular: bool, time: float, phase: Floats, record: int, out: Floats
) -> None:
    look, warm = looks[attribute], track.readings >= WARM_UP
    peer_jump, peer_anomaly, alone = peers.consult_peers(track, looks, attribute)
    step = turn(look.value - track.anchor, circular)
    jump, drift = forecast.jump_of(track, look, step, peer_jump), level.drift_of(look, alone, peer_anomaly)
    if circular:
        jump, drift = jump / _VANE_LENIENCY, drift / _VANE_LENIENCY
    too_far = forecast.is_too_far(track, look, jump)
    drift = level.lasting_drift(track, drift, not too_far)
    stuck = runs.count_run(track, look.value, time)
    if warm:
        kind, size, middle, reach = _nearest_fault(track, look, step, jump, drift, stuck)
        _report(out, attribute, record, max(jump, drift, stuck), middle - reach, middle + reach, kind, size)

    if look.value != track.value and not track.set_aside and not (look.homing and warm):
        forecast.learn_forecast(track, look)
    if too_far:
        forecast.set_aside(track, look)
    else:
        rate = level.learn_level(track, look, phase)
        if rate > 0:
            peers.learn_peers(track, looks, attribute, rate)
        forecast.move_anchor(track, look, time, circular)
    _count_reading(track, look.value, time)


@kernel
def _nearest_fault(
    track: Record, look: Record, step: float, jump: float, drift: float, stuck: float
) -> tuple[int, float, float, float]:
    """Its kind and size, and the middle and reach of the range in which the reading would have been usual."""
    strangest = max(jump, drift, stuck)
    if stuck == strangest and stuck > USUAL:
        return STUCK, track.run + 1, look.value - look.deviation, _STUCK_REACH * track.spread
    # A jump lands far from the level too, and is a drift only if the readings before it were as far.
    if drift == strangest and drift > USUAL and (jump <= USUAL or drift <= track.drift):
        return DRIFT, look.deviation, look.value - look.deviation, USUAL * abs(look.deviation) / drift
    scale = abs(look.miss) / jump if 1 < jump < _CAPPED else look.scale
    return OFFSET if track.set_aside else JUMP, step, look.value - look.miss, USUAL * scale


@kernel
def _report(
    out: Floats, attribute: int, record: int, strangeness: float, low: float, high: float, kind: int, size: float
) -> None:
    out[STRANGENESS, attribute, record] = min(strangeness, STRANGEST)
    out[LOW, attribute, record], out[HIGH, attribute, record] = low, high
    out[KIND, attribute, record], out[SIZE, attribute, record] = kind, size


@kernel
def _count_reading(track: Record, value: float, time: float) -> None:
    gap = abs(time - track.time)
    if gap > 0:
        rate = max(1 / track.readings, 1 / _INTERVAL_MEMORY)
        track.interval += rate * (min(gap, LONGEST_TAUGHT * track.interval) - track.interval) if track.interval else gap
    track.value, track.time = value, time
    track.readings += 1
    if track.tiny_moves >= _MOST_TINY_MOVES and track.moves < 2 * WARM_UP:
        track.readings = 0  # Begin again.


@kernel
def _begin(track: Record, value: float, time: float) -> None:
    """Set every field, since the slot may have been another entity's."""
    track.value = track.anchor = track.recent = track.level = track.least = track.greatest = value
    track.time = track.anchor_time = time
    track.readings = track.level_age = track.unrest = track.above = track.below = 1
    track.moves = track.tiny_moves = track.interval = track.anchor_cycle = track.trend = track.error = track.spread = 0
    track.drift = track.away = track.set_aside = track.run = track.usual_run = track.usual_rest = 0
    track.debt = track.debt_age = track.excursions = 0
    for peer in range(PEERS):
        track.peers[peer] = 0
    for term in range(HARMONICS):
        track.cycle[term] = 0
    for term in range(INPUTS):
        track.weights[term] = term == 0  # The cycle's step is trusted from the start.
    track.tails[0] = track.tails[1] = forecast.USUAL_TAIL
