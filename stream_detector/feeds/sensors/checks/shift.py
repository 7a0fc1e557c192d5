"""The shift test: the value and its running means, each against the range that it has had."""

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.checks.base import SIDE, SIZE_TEXT, Check, suspect
from stream_detector.feeds.sensors.model.signal import value_of
from stream_detector.feeds.sensors.views import TWO_SIDED, Family, View, mean_of, observe, usual_peak

_LEVEL = Family.LEVEL.value
_MEMORIES = 3.5, 12.0, 48.0, 400.0  # In readings.
_VALUE = View(_LEVEL, score=0.0, record=7.0, peaks=0.0, grain=1.0)
_QUICK = View(_LEVEL, score=0.035, record=1.5, peaks=0.0, grain=0.3)
_SLOW = View(_LEVEL, score=0.075, record=1.5, peaks=0.0, grain=0.06)
_CHANGE = View(_LEVEL, score=0.0, record=3.0, peaks=2.5, grain=0.15)


@inner_kernel
def _score(series: Row, state: Row, reading: Row) -> None:
    signal, means = reading.signal, state.means
    state.mean_count = min(state.mean_count + 1, _MEMORIES[-1])
    for index in range(len(_MEMORIES)):
        means[index] += (signal - means[index]) / min(state.mean_count, _MEMORIES[index])
    level = mean_of(state.value_view)
    peaks = observe(state.value_view, signal, _VALUE, reading)
    suspect(reading, peaks, FaultKind.OUT_OF_RANGE, (signal - level) * series.unit)
    peaks = observe(state.quick_view, means[0], _QUICK, reading)
    suspect(reading, peaks, FaultKind.SHIFT, (means[0] - level) * series.unit)
    peaks = observe(state.slow_view, means[2], _SLOW, reading)
    suspect(reading, peaks, FaultKind.SHIFT, (means[2] - level) * series.unit)
    peaks = observe(state.change_view, means[1] - means[3], _CHANGE, reading)
    suspect(reading, peaks, FaultKind.SHIFT, (means[1] - means[3]) * series.unit)
    reading.far_low = value_of(series, reading, usual_peak(state.value_view, -1))
    reading.far_high = value_of(series, reading, usual_peak(state.value_view, 1))


CHECK = Check(
    _score,
    state={
        "means": np.zeros(len(_MEMORIES), np.float32),
        "mean_count": np.float32(0),
        **dict.fromkeys(("value_view", "quick_view", "slow_view", "change_view"), TWO_SIDED),
    },
    wording={
        FaultKind.OUT_OF_RANGE: pl.lit(""),
        FaultKind.SHIFT: pl.format(": of late {} {} its level on average", SIZE_TEXT, SIDE),
    },
)
