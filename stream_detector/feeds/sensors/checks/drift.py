"""The drift test: how far readings stay from the level, where the entity's other attributes do not explain it."""

import math

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.checks.base import ANGLE_LENIENCY, SIDE, SIZE_TEXT, Check, blame, describe
from stream_detector.feeds.sensors.model.basics import FAR_JUMP, USUAL, WARM_UP, damped
from stream_detector.feeds.sensors.view_history import habit_of
from stream_detector.feeds.sensors.views import DRIFT

_WEIGHT = 2.0
_PEER_SHARE = 0.2  # Of the usual distance, the part that follows how far the peers are from their own levels.
_RATE = 0.15  # The share of each reading in the lasting drift,
_MOST = 2 * FAR_JUMP  # and the most that one brings to it.
_LONE_SHARE = 0.45  # One reading alone counts for less than a lasting drift.


@inner_kernel
def _score(series: Row, _: Row, reading: Row) -> None:
    # A geometric mean: three parts of the distance that the peers leave unexplained, to one of the whole distance.
    distance = math.sqrt(reading.unexplained_z * math.sqrt(reading.unexplained_z * abs(reading.anomaly)))
    drift = _WEIGHT * (distance / damped(reading.peer_anomaly, _PEER_SHARE))
    if reading.circular:
        drift /= ANGLE_LENIENCY
    if not reading.set_aside:
        series.drift += _RATE * (min(drift, _MOST) - series.drift)
    z_score = min(drift, max(series.drift, _LONE_SHARE * drift))  # No more than the readings before it bear out.
    if series.readings >= WARM_UP:
        reading.views[DRIFT] = z_score
    # A jump lands far from the level too, and is a drift only if the readings before it were as far.
    lasting = reading.z_score <= USUAL or z_score <= series.drift
    z_score = 0.0 if series.on_schedule else z_score / habit_of(series, DRIFT)
    if blame(reading, z_score) and lasting:
        reach = USUAL * abs(reading.deviation) / z_score
        describe(reading, FaultKind.DRIFT, reading.deviation, reading.value - reading.deviation, reach)


CHECK = Check(
    _score,
    state={"drift": 0.0},
    wording={FaultKind.DRIFT: pl.format(": {} {} its level", SIZE_TEXT, SIDE)},
)
