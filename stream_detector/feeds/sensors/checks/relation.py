"""The relation test: the error of the line through the attribute that predicts this one best."""

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.checks.base import Check, blame, describe
from stream_detector.feeds.sensors.model.basics import USUAL
from stream_detector.feeds.sensors.views import TWO_SIDED, Family, View, mean_of, observe

_VIEW = View(Family.RELATION.value, score=0.02, record=1.5, peaks=1.0, grain=0.6)
_MEAN_VIEW = View(Family.RELATION.value, score=0.02, record=1.5, peaks=1.0, grain=0.3)
_RATE = 1 / 6
_USUAL_PEAKS, _ALARM_PEAKS = 1.5, 4.0


@inner_kernel
def _score(series: Row, state: Row, reading: Row) -> None:
    if reading.partner < 0:
        return
    error = reading.partner_residual - mean_of(state.relation_view)
    state.relation_mean += _RATE * (reading.partner_residual - state.relation_mean)
    peaks = observe(state.relation_view, reading.partner_residual, _VIEW, reading)
    lasting = observe(state.relation_mean_view, state.relation_mean, _MEAN_VIEW, reading)
    # When the partner jumps, the line breaks for both, and only the partner is to blame.
    if not reading.partner_jumped:
        reading.urgency = max(reading.urgency, min(peaks, lasting) / _ALARM_PEAKS)
        if reading.z_score <= USUAL and blame(reading, USUAL * peaks / _USUAL_PEAKS):
            error *= series.unit
            describe(reading, FaultKind.RELATION, error, reading.value - error, _USUAL_PEAKS * abs(error) / peaks)


CHECK = Check(
    _score,
    state={"relation_view": TWO_SIDED, "relation_mean_view": TWO_SIDED, "relation_mean": np.float32(0)},
    wording={FaultKind.RELATION: " given " + pl.col("partner")},
)
