"""The noise test: the size of the steps between readings, one by one and on average."""

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.reasons import SIZE
from stream_detector.feeds.sensors.checks.base import Check, suspect
from stream_detector.feeds.sensors.model.basics import ratio
from stream_detector.feeds.sensors.view_history import usual_range
from stream_detector.feeds.sensors.views import NOISES, STEP

_MEMORIES = 2.0, 6.0, 32.0  # In readings.
_SLOWEST = NOISES + len(_MEMORIES) - 1
_QUIET = 4.0  # So many times less noise than at its usual quietest is an alarm,
_STEADY = 0.13  # in a series whose noise varies by less than this share.


@inner_kernel
def _score(series: Row, state: Row, reading: Row) -> None:
    step, noises = (reading.signal - state.noise_signal) if state.noise_count else 0.0, state.noises
    if not series.set_aside:
        step /= reading.steps
    state.noise_signal, state.noise_count = reading.signal, min(state.noise_count + 1, _MEMORIES[-1])
    for index in range(len(_MEMORIES)):
        noises[index] += (abs(step) - noises[index]) / min(state.noise_count, _MEMORIES[index])
        reading.views[NOISES + index] = noises[index]
    reading.views[STEP] = step


@inner_kernel
def _explain(series: Row, _: Row, history: Row, reading: Row) -> None:
    suspect(reading, STEP, FaultKind.JUMP, reading.views[STEP] * series.unit)
    usual = history.view_means[_SLOWEST]
    if reading.view_sizes[_SLOWEST] > 1 and history.view_deviations[_SLOWEST] < _STEADY * usual:
        quiet = usual_range(history, _SLOWEST)[0] > _QUIET * reading.views[_SLOWEST]
        if quiet and not series.run:  # Noise cannot fall below 0, so the views give little evidence of it.
            reading.urgency = max(reading.urgency, 1.0)
    for view in range(NOISES, NOISES + len(_MEMORIES)):
        suspect(reading, view, FaultKind.NOISE, ratio(float(reading.views[view]), float(usual)))


CHECK = Check(
    _score,
    state={
        "noises": np.zeros(len(_MEMORIES), np.float32),
        "noise_signal": np.float32(0),
        "noise_count": np.float32(0),
    },
    wording={FaultKind.NOISE: pl.format(": of late {} times as noisy as usual", SIZE.round_sig_figs(2))},
    explain=_explain,
)
