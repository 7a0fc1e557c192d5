"""The relation test: the error of the line through the attribute that predicts this one best."""

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.checks.base import Check, blame, describe
from stream_detector.feeds.sensors.model.basics import USUAL
from stream_detector.feeds.sensors.view_history import size_of
from stream_detector.feeds.sensors.views import LASTING_RELATION, RELATION

_RATE = 1 / 6
_USUAL_PEAKS, _ALARM_PEAKS = 1.5, 4.0


@inner_kernel
def _score(series: Row, state: Row, reading: Row) -> None:
    # When the partner jumps, the line breaks for both, and only the partner is to blame.
    if reading.partner >= 0 and not reading.partner_jumped:
        state.relation_mean += _RATE * (reading.partner_residual - state.relation_mean)
        reading.views[RELATION], reading.views[LASTING_RELATION] = reading.partner_residual, state.relation_mean


@inner_kernel
def _explain(series: Row, _state: Row, _history: Row, reading: Row) -> None:
    if not reading.view_sizes[RELATION]:
        return
    peaks, error = size_of(reading, RELATION), reading.view_distances[RELATION] * series.unit
    reading.urgency = max(reading.urgency, min(peaks, size_of(reading, LASTING_RELATION)) / _ALARM_PEAKS)
    if reading.z_score <= USUAL and blame(reading, USUAL * peaks / _USUAL_PEAKS):
        describe(reading, FaultKind.RELATION, error, reading.value - error, _USUAL_PEAKS * abs(error) / peaks)


CHECK = Check(
    _score,
    state={"relation_mean": np.float32(0)},
    wording={FaultKind.RELATION: " given " + pl.col("partner")},
    explain=_explain,
)
