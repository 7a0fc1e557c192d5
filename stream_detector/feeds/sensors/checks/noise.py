"""The noise test: the size of the steps between readings, one by one and on average."""

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.reasons import SIZE
from stream_detector.feeds.sensors.checks.base import Check, suspect
from stream_detector.feeds.sensors.model.basics import ratio
from stream_detector.feeds.sensors.views import NOISES, STEP

_MEMORIES = 2.0, 6.0, 32.0  # In readings.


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
    usual = history.view_means[NOISES + len(_MEMORIES) - 1]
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
