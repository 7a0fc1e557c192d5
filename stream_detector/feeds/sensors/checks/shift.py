"""The shift test: the value and its running means, each against the range that it has had."""

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.checks.base import SIDE, SIZE_TEXT, Check, blame, describe, suspect
from stream_detector.feeds.sensors.model.basics import USUAL
from stream_detector.feeds.sensors.model.signal import value_of
from stream_detector.feeds.sensors.view_history import over_record, score_of, share_of_record, usual_range
from stream_detector.feeds.sensors.views import CHANGE, QUICK_MEAN, SLOW_MEAN, VALUE

_MEMORIES = 3.5, 12.0, 48.0, 400.0  # In readings.
_ALARM_OVER_RECORD, _RECORD_Z = 6.0, 12.0  # A value that is so far past its record is an alarm, with this z-score.
_EXTREME_EVIDENCE, _MOST_SIZE = 0.5, 2.0  # An unusual reading counts for more near the edge of the series' range.


@inner_kernel
def _score(series: Row, state: Row, reading: Row) -> None:
    signal, means = reading.signal, state.means
    state.mean_count = min(state.mean_count + 1, _MEMORIES[-1])
    for index in range(len(_MEMORIES)):
        means[index] += (signal - means[index]) / min(state.mean_count, _MEMORIES[index])
    reading.views[VALUE], reading.views[CHANGE] = signal, means[1] - means[3]
    reading.views[QUICK_MEAN], reading.views[SLOW_MEAN] = means[0], means[2]


@inner_kernel
def _explain(series: Row, _: Row, history: Row, reading: Row) -> None:
    nearness = min(share_of_record(history, reading, VALUE), 1.0) ** 2
    reading.evidence += _EXTREME_EVIDENCE * nearness * min(score_of(reading.z_score), _MOST_SIZE)
    level = history.view_means[VALUE]
    suspect(reading, VALUE, FaultKind.OUT_OF_RANGE, (reading.signal - level) * series.unit)
    for view in QUICK_MEAN, SLOW_MEAN:
        suspect(reading, view, FaultKind.SHIFT, (reading.views[view] - level) * series.unit)
    suspect(reading, CHANGE, FaultKind.SHIFT, reading.views[CHANGE] * series.unit)
    low, high = usual_range(history, VALUE)
    reading.far_low, reading.far_high = value_of(series, reading, low), value_of(series, reading, high)
    beyond = over_record(history, reading, VALUE) / _ALARM_OVER_RECORD
    if beyond > 1:  # A machine that is switched on and off has a wide spread, and yet a sharp limit.
        reading.urgency, unexplained = max(reading.urgency, 1.0), reading.z_score <= USUAL
        if blame(reading, _RECORD_Z) and unexplained:
            middle, reach = (reading.far_low + reading.far_high) / 2, (reading.far_high - reading.far_low) / 2
            describe(reading, FaultKind.OUT_OF_RANGE, reading.value - middle, middle, reach)


CHECK = Check(
    _score,
    state={
        "means": np.zeros(len(_MEMORIES), np.float32),
        "mean_count": np.float32(0),
    },
    wording={
        FaultKind.OUT_OF_RANGE: pl.lit(""),
        FaultKind.SHIFT: pl.format(": of late {} {} its level on average", SIZE_TEXT, SIDE),
    },
    explain=_explain,
)
