"""The drift test: how far a reading is from a slow level and its daily cycle, in usual distances."""

import math

from stream_detector.core.arrays import Floats
from stream_detector.core.entities import HOUR
from stream_detector.core.kernels import kernel
from stream_detector.feeds.sensors.checks.basics import (
    FAR_JUMP,
    FAR_LEVEL,
    MOST_TAUGHT,
    WARM_UP,
    allowance,
    clip,
    pace_of,
    patience_of,
    ratio,
    roughness_of,
    turn,
)
from stream_detector.feeds.sensors.series import HARMONICS, Record

# A young series has not yet shown its whole spread. Until it has had all of these, the spread counts at least double:
_YOUNG_READINGS = 60
_YOUNG_INDEPENDENT_READINGS = 10  # A smooth series takes many readings to give one,
_YOUNG_SMOOTH_HOURS = 100  # and needs days besides.
_LONG_GAP_HOURS = 96  # After a longer gap, the level is taken afresh,
_GAP_SPREADS = 2  # and the first reading is allowed this many spreads more.

_DRIFT_WEIGHT = 2.0  # It brings this test's false alarms on real stations to the rate of the others.
_PEER_SHARE = 0.2  # Of the usual distance, the part that follows how far the peers are from their own levels.
_DRIFT_RATE = 0.15  # The share of each reading in the lasting drift,
_MOST_DRIFT = 2 * FAR_JUMP  # and the most that one brings to it.
_LONE_SHARE = 0.45  # One reading alone counts for less than a lasting drift.

# Memories, in hours.
_LEVEL_HOURS, _SPREAD_HOURS, _CYCLE_HOURS = 240, 2000, 200
_CYCLE_PRIOR_HOURS = 24  # A day of no cycle, so that the first few readings do not make one up.


@kernel
def set_phase(phase: Floats, time: float) -> None:
    """The first two harmonics of the day."""
    angle = time / (24 * HOUR) % 1 * 2 * math.pi
    sine, cosine = (0.0, 0.0) if math.isnan(time) else (math.sin(angle), math.cos(angle))
    phase[0], phase[1], phase[2], phase[3] = sine, cosine, 2 * sine * cosine, cosine * cosine - sine * sine


@kernel
def compare_with_level(track: Record, look: Record, error: float, phase: Floats, circular: bool) -> None:
    cycle = 0.0
    for term in range(HARMONICS):
        cycle += track.cycle[term] * phase[term]
    roughness, pace = roughness_of(track), pace_of(track)
    needed = _YOUNG_READINGS + _YOUNG_INDEPENDENT_READINGS / roughness + _YOUNG_SMOOTH_HOURS * (1 - roughness) / pace
    look.cycle, look.youth = cycle, needed / track.readings
    look.resumed = (look.steps - track.set_aside) * pace > _LONG_GAP_HOURS
    look.spread = max(track.spread, error) * (1 + look.youth + _GAP_SPREADS * look.resumed)
    look.deviation = turn(look.value - cycle - track.level, circular)
    look.anomaly = ratio(look.deviation, look.spread)


@kernel
def drift_of(look: Record, alone: float, peer_anomaly: float) -> float:
    """A geometric mean: three parts of the distance that the peers leave unexplained, to one of the whole distance."""
    distance = math.sqrt(alone * math.sqrt(alone * abs(look.anomaly)))
    return _DRIFT_WEIGHT * (distance / allowance(peer_anomaly, _PEER_SHARE))


@kernel
def lasting_drift(track: Record, drift: float, learn: bool) -> float:
    """The reading's strangeness as a drift: no more than the readings before it bear out."""
    if learn:
        track.drift += _DRIFT_RATE * (min(drift, _MOST_DRIFT) - track.drift)
    return float(min(drift, max(track.drift, _LONE_SHARE * drift)))


@kernel
def learn_level(track: Record, look: Record, phase: Floats) -> float:
    """Give the rate at which the spread learned the reading, which is 0 for a far one and for a new level's first."""
    if track.away >= patience_of(track) or look.resumed:
        track.level, track.level_age, track.away, track.drift = look.value - look.cycle, 1, 0, 0
        track.spread *= 1 if look.resumed else 2  # A level that has moved once may move again.
        return 0.0
    if abs(look.anomaly) > FAR_LEVEL and track.readings >= WARM_UP:
        track.away += 1
        return 0.0
    pace, deviation = pace_of(track), clip(look.deviation, MOST_TAUGHT * look.spread)
    track.away = max(track.away - 1, 0)
    track.excursions *= 1 - pace / _LEVEL_HOURS
    track.level_age += 1
    track.level += max(1 / track.level_age, pace / _LEVEL_HOURS) * deviation
    spread_rate = max(1 / track.readings, pace / _SPREAD_HOURS)
    track.spread += spread_rate * (abs(deviation) - track.spread)
    cycle_hours = min(track.readings * pace + _CYCLE_PRIOR_HOURS, _CYCLE_HOURS)
    for term in range(HARMONICS):
        track.cycle[term] += 2 * deviation * phase[term] * pace / cycle_hours  # A sine's mean square is a half.
    return float(spread_rate)
