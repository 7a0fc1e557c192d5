"""Judges a view against its own past. A view is one number for each reading, such as a running mean or a residual.

Each view keeps its mean, its mean deviation, and on each side its highest peaks. The deviation ranks readings. The
peaks say what the series does all the time, and only what passes them is evidence for an alarm.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_detector.core.arrays import Floats32, Row
from stream_detector.core.kernels import inner_kernel

PEAK_READINGS = 16  # One peak is taken from this many readings, or from a whole fault.
_PEAKS = 8
_FEWEST_READINGS, _FEWEST_PEAKS = 24, 4  # Before a view ranks, and before it gives evidence.

# Tuned on the sets of `python -m benchmarks.series`.
_MEMORY, _PEAK_MEMORY, _RECORD_MEMORY = 5000, 10_000, 40_000  # In readings.
_SETTLING = 1500  # At first every shape is new, so for this long the peaks of those views fade quickly.
_MOST_LEARNED = 5.0  # In deviations.
_YOUNG = 30  # Readings at which a z-score counts half.
_SCORE_SCALE = 3.0
_HABITUAL_Z = 7.0
_RECORD_MARGIN, _THIRD_MARGIN, _USUAL_MARGIN = 0.2, 0.5, 1.0  # The logarithm beyond which no more counts.
_CHANCE_Z, _SURE_Z = 2.0, 6.0  # Between these z-scores, evidence counts more and more: chance breaks records too.
_LEAST_PEAK = 3.0  # In deviations. A young view may not yet have had one on each side.
_USUAL_SHARE = 0.7  # Passing the usual peak counts for less than passing the third highest.
_FRESH_SHARE, _FRESH, _SETTLED = 0.25, 3.0, 7.0  # A record counts in full at this logarithm of the last one's age.

# A view's state is one array: these, and then those of each side.
_COUNT, _MEAN, _DEVIATION, LAST, _PEAKS_TAKEN, _SIDES = range(6)
_PENDING, _RECORD, _RECORD_AGE, _USUAL, _TOP = range(5)
_SIDE = _TOP + _PEAKS
ONE_SIDED, TWO_SIDED = np.zeros(_SIDES + _SIDE, np.float32), np.zeros(_SIDES + 2 * _SIDE, np.float32)


class Family(IntEnum):
    """The groups of views. The detector's grids see the greatest z-score of each."""

    READING = 0
    LEVEL = 1
    NOISE = 2
    PATTERN = 3
    SHAPE = 4
    RELATION = 5
    NEIGHBOURS = 6


class View(NamedTuple):
    family: int
    score: float  # Its weight in the reading's score,
    record: float  # and in the evidence for an alarm, when it passes its record,
    peaks: float  # and when it passes its usual peaks.
    grain: float = 0.0  # How far it moves when the value moves by the sensor's resolution.
    prompt: bool = False  # Whether it answers to a fault's first reading.
    lasting: bool = True  # Whether a fault keeps it high, so that the whole fault is to be one peak.


@inner_kernel
def observe(state: Floats32, value: float, view: View, reading: Row) -> float:
    """Add a view's part to a reading's score and evidence, and learn it. Give its size in usual peaks, or 0."""
    count = state[_COUNT] + 1.0
    if count == 1:
        _begin(state, value)
    elif reading.takes_peaks or (reading.ends_block and not view.lasting):
        _take_peaks(state, view.family == Family.SHAPE.value and count < _SETTLING)
    distance = value - state[_MEAN]
    side = _SIDES + _SIDE * (distance < 0)
    size = 0.0
    if count > _FEWEST_READINGS and side < len(state):
        floor = view.grain * reading.resolution
        z_score = abs(distance) * count / (max(state[_DEVIATION], 1e-3 * floor, 1e-30) * (count + _YOUNG))
        reading.families[view.family] = max(reading.families[view.family], z_score)
        if view.prompt:
            reading.prompt_score += score_of(z_score, view.score)
        else:
            reading.score += score_of(z_score, view.score)
        if state[_PEAKS_TAKEN] >= _FEWEST_PEAKS:
            size = abs(distance) / (_height(state, side, _USUAL) + floor)
            if size > 1:
                certainty = min(max((z_score - _CHANCE_Z) / (_SURE_Z - _CHANCE_Z), 0.0), 1.0)
                reading.evidence += certainty * _evidence(state, side, abs(distance), floor, view)
                size = min(size, z_score / _LEAST_PEAK)
    _learn(state, value, count)
    return size


@inner_kernel
def score_of(z_score: float, weight: float) -> float:
    """Give a z-score's part in the score. It grows as a logarithm, so that views that agree outrank one alone."""
    return weight * _quick_log(1 + min(z_score * (1 / _SCORE_SCALE), 1e3) ** 2)


@inner_kernel
def _quick_log(number: float) -> float:
    """Give the logarithm to within 0.006, from the number's exponent and a parabola through its mantissa."""
    bits = np.float64(number).view(np.int64)
    fraction = (bits & (2**52 - 1)) * 2.0**-52
    return float(((bits >> 52) - 1023 + fraction * (1.3466 - 0.3466 * fraction)) * math.log(2))


@inner_kernel
def over_third_peak(state: Floats32, value: float) -> float:
    """Give the logarithm of a value in its view's third highest peak, or 0."""
    known = state[_PEAKS_TAKEN] >= _FEWEST_PEAKS
    return _log_excess(value - state[_MEAN], _height(state, _SIDES, _TOP + 2)) if known else 0.0


@inner_kernel
def habit_of(state: Floats32) -> float:
    """Give the factor by which a view of z-scores overstates: what a series often reaches is only just unusual."""
    return max(usual_peak(state, 1) / _HABITUAL_Z, 1.0) if state[_PEAKS_TAKEN] >= _FEWEST_PEAKS else 1.0


@inner_kernel
def usual_peak(state: Floats32, sign: int) -> float:
    """Give the height that a view often reaches, upward or downward."""
    return float(sign * state[_SIDES + _SIDE * (sign < 0) + _USUAL])


@inner_kernel
def mean_of(state: Floats32) -> float:
    return float(state[_MEAN])


@inner_kernel
def _usual_rank(state: Floats32) -> int:
    """Say which peak is the usual one. Never the first or second, so that the second of two like faults is told."""
    return min(max(int(state[_PEAKS_TAKEN]) // 6, 2), _PEAKS - 1)


@inner_kernel
def _height(state: Floats32, side: int, peak: int) -> float:
    """Give a peak's distance from the mean."""
    return float(max(state[side + peak] - (state[_MEAN] if side == _SIDES else -state[_MEAN]), 1e-30))


@inner_kernel
def _evidence(state: Floats32, side: int, distance: float, floor: float, view: View) -> float:
    """Weigh a value beyond the usual peak. A record counts most, and more if the one before it had stood long."""
    over_usual = min(_log_excess(distance, _height(state, side, _USUAL) + floor), _USUAL_MARGIN)
    over_third = min(_log_excess(distance, _height(state, side, _TOP + 2) + floor), _THIRD_MARGIN)
    over_record = min(_log_excess(distance, _height(state, side, _RECORD) + floor) / _RECORD_MARGIN, 1.0)
    age = min(max((_quick_log(state[side + _RECORD_AGE] + 1.0) - _FRESH) / (_SETTLED - _FRESH), 0.0), 1.0)
    over_record *= _FRESH_SHARE + (1 - _FRESH_SHARE) * age
    return view.peaks * (_USUAL_SHARE * over_usual + over_third) + view.record * over_record


@inner_kernel
def _log_excess(value: float, bound: float) -> float:
    return _quick_log(value / bound) if value > bound else 0.0


@inner_kernel
def _begin(state: Floats32, value: float) -> None:
    state[_MEAN], state[_DEVIATION] = value, 0
    for side in range(_SIDES, len(state), _SIDE):
        for index in range(side, side + _SIDE):
            state[index] = value if side == _SIDES else -value
        state[side + _RECORD_AGE] = 0


@inner_kernel
def _learn(state: Floats32, value: float, count: float) -> None:
    distance, deviation = value - state[_MEAN], state[_DEVIATION]
    if count > _FEWEST_READINGS and deviation > 0:
        distance = min(max(distance, -_MOST_LEARNED * deviation), _MOST_LEARNED * deviation)
    rate = 1 / min(count, _MEMORY)
    state[_COUNT], state[LAST] = count, value
    state[_MEAN] += rate * distance
    state[_DEVIATION] += rate * (abs(distance) - deviation)
    state[_SIDES + _PENDING] = max(state[_SIDES + _PENDING], value)
    if len(state) > _SIDES + _SIDE:
        state[_SIDES + _SIDE + _PENDING] = max(state[_SIDES + _SIDE + _PENDING], -value)


@inner_kernel
def _take_peaks(state: Floats32, settling: bool) -> None:
    """Put the highest value since the last time among the peaks, which fade towards the mean."""
    state[_PEAKS_TAKEN] += 1
    fading = PEAK_READINGS / max(state[_COUNT], 4 * PEAK_READINGS) if settling else 0.0
    for side in range(_SIDES, len(state), _SIDE):
        mean, peak = state[_MEAN] if side == _SIDES else -state[_MEAN], state[side + _PENDING]
        record = mean + _height(state, side, _RECORD) * (1 - fading - PEAK_READINGS / _RECORD_MEMORY)
        state[side + _RECORD_AGE] = 0 if peak > record else state[side + _RECORD_AGE] + PEAK_READINGS
        state[side + _RECORD], state[side + _PENDING] = max(record, peak), mean
        for rank in range(_TOP, _SIDE):
            faded = mean + _height(state, side, rank) * (1 - fading - PEAK_READINGS / _PEAK_MEMORY)
            state[side + rank], peak = max(faded, peak), min(faded, peak)
        state[side + _USUAL] = state[side + _TOP + _usual_rank(state)]
