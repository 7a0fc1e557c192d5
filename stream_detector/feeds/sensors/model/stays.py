"""Learns how long a series stays in a state, such as a pump that is off, a door that is open, or a dry spell."""

import math

import numpy as np

from stream_detector.core.arrays import Floats32, Row
from stream_detector.core.entities import DAY
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.view_history import quick_log

_COUNT, _MEAN, _SQUARE, _LONGEST, _SECOND, _LIMIT = range(6)  # The mean and the mean square are of logarithms.
_FEWEST, _MEMORY = 20, 500  # In stays.
_FADING = 40_000  # Readings over which the longest ones are forgotten.
_SEASONED = 15 * DAY  # A younger series may not yet have shown a weekend, so the first of each pair below is for it.
# A stay is too long when it is both of these:
_DEVIATIONS, _LEAST_DEVIATION = 4.5, (0.5, 0.15)  # far out among the logarithms, which allows for rain's long tail,
_TIMES_SECOND = 6.0, 2.0  # and far longer than the second longest.


def new(states: int) -> Floats32:
    return np.zeros((states, _LIMIT + 1), np.float32)


@inner_kernel
def learn(series: Row, stays: Floats32, state: int, readings: float) -> None:
    """Take a stay that has ended."""
    seasoned = int(series.readings * series.interval > _SEASONED)
    count = stays[state, _COUNT] = min(stays[state, _COUNT] + 1, _MEMORY)
    size, kept = quick_log(readings), 1 - min(readings / _FADING, 0.5)
    stays[state, _MEAN] += (size - stays[state, _MEAN]) / count
    stays[state, _SQUARE] += (size * size - stays[state, _SQUARE]) / count
    longest, second = stays[state, _LONGEST] * kept, stays[state, _SECOND] * kept
    stays[state, _LONGEST], stays[state, _SECOND] = max(longest, readings), max(second, min(longest, readings))
    if count >= _FEWEST:
        deviation = math.sqrt(max(stays[state, _SQUARE] - stays[state, _MEAN] ** 2, _LEAST_DEVIATION[seasoned] ** 2))
        far = math.exp(stays[state, _MEAN] + _DEVIATIONS * deviation)
        stays[state, _LIMIT] = max(far, _TIMES_SECOND[seasoned] * stays[state, _SECOND])


@inner_kernel
def limit_of(stays: Floats32, state: int) -> float:
    """Give the readings at which a stay is too long, or 0 if too few are known."""
    return float(stays[state, _LIMIT])
