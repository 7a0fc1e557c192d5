"""The drift test: how far readings stay from the level, where the entity's other attributes do not explain it."""

import math

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import kernel
from stream_detector.feeds.sensors.checks.base import ANGLE_LENIENCY, SIDE, SIZE_TEXT, Check, describe
from stream_detector.feeds.sensors.model.basics import FAR_JUMP, USUAL, damped

_WEIGHT = 2.0
_PEER_SHARE = 0.2  # Of the usual distance, the part that follows how far the peers are from their own levels.
_RATE = 0.15  # The share of each reading in the lasting drift,
_MOST = 2 * FAR_JUMP  # and the most that one brings to it.
_LONE_SHARE = 0.45  # One reading alone counts for less than a lasting drift.


@kernel
def _score(series: Row, reading: Row, finding: Row) -> None:
    # A geometric mean: three parts of the distance that the peers leave unexplained, to one of the whole distance.
    distance = math.sqrt(reading.unexplained_z * math.sqrt(reading.unexplained_z * abs(reading.anomaly)))
    drift = _WEIGHT * (distance / damped(reading.peer_anomaly, _PEER_SHARE))
    if reading.circular:
        drift /= ANGLE_LENIENCY
    if not reading.set_aside:
        series.drift += _RATE * (min(drift, _MOST) - series.drift)
    z_score = min(drift, max(series.drift, _LONE_SHARE * drift))  # No more than the readings before it bear out.
    # A jump lands far from the level too, and is a drift only if the readings before it were as far.
    if z_score >= finding.z_score and z_score > USUAL and (finding.z_score <= USUAL or z_score <= series.drift):
        reach = USUAL * abs(reading.deviation) / z_score
        describe(finding, FaultKind.DRIFT, reading.deviation, reading.value - reading.deviation, reach)
    finding.z_score = max(finding.z_score, z_score)


CHECK = Check(_score, state={"drift": 0.0}, wording={FaultKind.DRIFT: pl.format(": {} {} its level", SIZE_TEXT, SIDE)})
