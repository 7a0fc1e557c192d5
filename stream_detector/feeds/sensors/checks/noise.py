"""The noise test: the size of the steps between readings, one by one and on average."""

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.reasons import SIZE
from stream_detector.feeds.sensors.checks.base import Check, suspect
from stream_detector.feeds.sensors.model.basics import ratio
from stream_detector.feeds.sensors.views import TWO_SIDED, Family, View, mean_of, observe

_NOISE = Family.NOISE.value
_MEMORIES = 2.0, 6.0, 32.0  # In readings.
_STEP = View(_NOISE, score=0.0, record=1.5, peaks=1.0, grain=1.0)
_QUICK = View(_NOISE, score=0.055, record=0.5, peaks=0.4, grain=0.6, prompt=True)
_MIDDLE = View(_NOISE, score=0.0, record=0.5, peaks=0.4, grain=0.3)
_SLOW = View(_NOISE, score=0.0, record=0.5, peaks=0.4, grain=0.1)


@inner_kernel
def _score(series: Row, state: Row, reading: Row) -> None:
    step, noises = (reading.signal - state.noise_signal) if state.noise_count else 0.0, state.noises
    if not series.set_aside:
        step /= reading.steps
    state.noise_signal, state.noise_count = reading.signal, min(state.noise_count + 1, _MEMORIES[-1])
    for index in range(len(_MEMORIES)):
        noises[index] += (abs(step) - noises[index]) / min(state.noise_count, _MEMORIES[index])
    usual = mean_of(state.slow_noise_view)
    suspect(reading, observe(state.step_view, step, _STEP, reading), FaultKind.JUMP, step * series.unit)
    peaks = observe(state.quick_noise_view, noises[0], _QUICK, reading)
    suspect(reading, peaks, FaultKind.NOISE, ratio(noises[0], usual))
    peaks = observe(state.noise_view, noises[1], _MIDDLE, reading)
    suspect(reading, peaks, FaultKind.NOISE, ratio(noises[1], usual))
    peaks = observe(state.slow_noise_view, noises[2], _SLOW, reading)
    suspect(reading, peaks, FaultKind.NOISE, ratio(noises[2], usual))


CHECK = Check(
    _score,
    state={
        "noises": np.zeros(len(_MEMORIES), np.float32),
        "noise_signal": np.float32(0),
        "noise_count": np.float32(0),
        **dict.fromkeys(("step_view", "quick_noise_view", "noise_view", "slow_noise_view"), TWO_SIDED),
    },
    wording={FaultKind.NOISE: pl.format(": of late {} times as noisy as usual", SIZE.round_sig_figs(2))},
)
