"""Judges a series' views against their own past.

Each view keeps its mean, its mean deviation, and on each side its highest peaks. The deviation ranks readings. The
peaks say what the series does all the time, and only what passes them is evidence for an alarm.

The loops over views are in single precision and have no branches, so that they compile to vector instructions.
"""

import math

import numpy as np
from numpy import float32, int32, uint64

from stream_detector.core.arrays import Float32, Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.views import FAMILY_RUNS, Family, column

PEAK_READINGS = 16  # One peak is taken from this many readings, or from a whole fault.
_PEAKS = 8
_FEWEST_READINGS, _FEWEST_PEAKS = float32(24), float32(4)  # Before a view ranks, and before it gives evidence.

# Tuned on the sets of `python -m benchmarks.series`.
_MEMORY, _PEAK_MEMORY, _RECORD_MEMORY = float32(5000), 10_000, 40_000  # In readings.
_SETTLING = float32(1500)  # At first every shape is new, so for this long the peaks of those views fade quickly.
_MOST_LEARNED = float32(5)  # In deviations.
_YOUNG = float32(30)  # Readings at which a z-score counts half.
_SCORE_SCALE = 3.0
_HABITUAL_Z = 7.0
_RECORD_MARGIN, _THIRD_MARGIN, _USUAL_MARGIN = 0.2, 0.5, 1.0  # The logarithm beyond which no more counts.
_CHANCE_Z, _SURE_Z = 2.0, 6.0  # Between these z-scores, evidence counts more and more: chance breaks records too.
_LEAST_PEAK = 3.0  # In deviations. A young view may not yet have had one on each side.
_LEAST_GAP = 0.03  # Between the record and the usual peak, as a share of the record.
_USUAL_SHARE = 0.7  # Passing the usual peak counts for less than passing the third highest.
_FRESH_SHARE, _FRESH, _SETTLED = 0.25, 3.0, 7.0  # A record counts in full at this logarithm of the last one's age.

_UP, _DOWN = range(2)  # Peaks of the lower side are stored negated.
_PENDING, _USUAL, _RECORD, _RECORD_AGE, _TOP = range(5)
_THIRD = _TOP + 2
_ZERO, _ONE, _TINY, _NO_PEAK = float32(0), float32(1), float32(1e-30), float32(-math.inf)
_WHOLE = 2**20  # Scores are added as integers in this unit, since a sum of floats is not vectorised.

_GRAINS, _TWO_SIDED, _LASTING = map(column, ("grain", "two_sided", "lasting"))
_SCORES, _PROMPT_SCORES = column("score") * _WHOLE, column("score") * column("prompt") * _WHOLE
_RECORD_WEIGHTS, _PEAK_WEIGHTS, _FAMILIES = column("record"), column("peaks"), column("family").astype(np.uint8)
_SETTLES = np.equal(_FAMILIES, Family.SHAPE.value).astype(float32)


def state(views: int) -> dict[str, Default]:
    """Give the fields that hold the history of so many views."""
    peaks = np.full((_TOP + _PEAKS, 2, views), _NO_PEAK)
    peaks[_RECORD_AGE] = 0
    numbers = "view_counts", "view_means", "view_deviations", "peaks_taken"
    return {**dict.fromkeys(numbers, np.zeros(views, float32)), "peaks": peaks}


@inner_kernel
def observe(history: Row, reading: Row) -> bool:
    """Add the views to a reading's score and evidence, and learn them. Say whether any is beyond its usual peak."""
    if reading.ends_block:
        _take_peaks(history, reading)
    beyond = _compare_learn(history, reading)
    for family, first, end in FAMILY_RUNS:
        if end <= len(history.view_counts):
            greatest = reading.view_z[first]
            for view in range(first + 1, end):
                greatest = max(greatest, reading.view_z[view])
            reading.families[family] = max(reading.families[family], greatest)
    if beyond:
        for view in range(len(history.view_counts)):
            reading.view_evidence[view] = _evidence(history, reading, view) if reading.view_sizes[view] > 1 else 0.0
            reading.evidence += reading.view_evidence[view]
    return beyond


@inner_kernel
def forget(history: Row, family: int) -> None:
    for view in range(len(history.view_counts)):
        if _FAMILIES[view] == family:
            history.view_counts[view] = history.peaks_taken[view] = 0
            for row in range(_TOP + _PEAKS):
                history.peaks[row, _UP, view] = history.peaks[row, _DOWN, view] = 0 if row == _RECORD_AGE else _NO_PEAK


@inner_kernel
def size_of(reading: Row, view: int) -> float:
    """Give an observed view's distance from its mean in usual peaks, or 0."""
    size = reading.view_sizes[view]
    return float(min(size, reading.view_z[view] / _LEAST_PEAK) if size > 1 else size)


@inner_kernel
def score_of(z_score: Float32) -> Float32:
    """Give a z-score's part in the score. It grows as a logarithm, so that views that agree outrank one alone."""
    scaled = min(float32(z_score) * float32(1 / _SCORE_SCALE), float32(1e3))
    square: Float32 = scaled * scaled
    return quick_log(_ONE + square)


@inner_kernel
def quick_log(number: float) -> Float32:
    """Give the logarithm to within 0.006, from the number's exponent and a parabola through its mantissa."""
    bits = float32(number).view(int32)
    fraction, exponent = float32(int32(bits & (2**23 - 1))) * float32(2.0**-23), float32(int32((bits >> 23) - 127))
    return (exponent + fraction * (float32(1.3466) - float32(0.3466) * fraction)) * float32(math.log(2))


@inner_kernel
def over_third_peak(history: Row, reading: Row, view: int) -> float:
    """Give the logarithm of an observed view in its third highest peak, or 0."""
    return _log_excess(reading.view_distances[view], _height(history, _THIRD, _UP, view))


@inner_kernel
def share_of_record(history: Row, reading: Row, view: int) -> float:
    """Give an observed view's distance from its mean, over that of its record on the same side."""
    distance = reading.view_distances[view]
    return (
        float(abs(distance) / _height(history, _RECORD, int(distance < 0), view)) if reading.view_sizes[view] else 0.0
    )


@inner_kernel
def over_record(history: Row, reading: Row, view: int) -> float:
    """Give how far an observed view is past its record, in the distance between that and its usual peak."""
    distance = reading.view_distances[view]
    if history.peaks_taken[view] < 6 * _PEAKS or reading.view_sizes[view] <= 1:
        return 0.0
    record, usual = (
        _height(history, _RECORD, int(distance < 0), view),
        _height(history, _USUAL, int(distance < 0), view),
    )
    return float((abs(distance) - record) / (max(record - usual, _LEAST_GAP * record) + reading.resolution))


@inner_kernel
def habit_of(history: Row, view: int) -> float:
    """Give the factor by which a view of z-scores overstates: what a series often reaches is only just unusual."""
    known = history.peaks_taken[view] >= _FEWEST_PEAKS
    return float(max(history.peaks[_USUAL, _UP, view] * (1 / _HABITUAL_Z), 1.0)) if known else 1.0


@inner_kernel
def usual_range(history: Row, view: int) -> tuple[float, float]:
    """Give the lowest and the highest value that a view often reaches."""
    mean = history.view_means[view]
    return mean - _height(history, _USUAL, _DOWN, view), mean + _height(history, _USUAL, _UP, view)


@inner_kernel
def _compare_learn(history: Row, reading: Row) -> bool:
    resolution, score, prompt_score, beyond = float32(reading.resolution), int32(0), int32(0), False
    for view in range(uint64(len(history.view_counts))):
        value, mean, deviation = reading.views[view], history.view_means[view], history.view_deviations[view]
        present = value == value
        count = history.view_counts[view] + float32(present)
        distance, floor = value - mean if present else _ZERO, _GRAINS[view] * resolution
        grown, below = count > _FEWEST_READINGS, distance < _ZERO
        ranks = present & grown & ((distance >= _ZERO) | (_TWO_SIDED[view] > _ZERO))
        scale = max(max(deviation, float32(1e-3) * floor), _TINY) * (count + _YOUNG)
        z_score = abs(distance) * count / scale if ranks else _ZERO
        part = score_of(z_score)
        score = int32(score + int32(part * _SCORES[view]))
        prompt_score = int32(prompt_score + int32(part * _PROMPT_SCORES[view]))

        up, down = history.peaks[_USUAL, _UP, view] - mean, history.peaks[_USUAL, _DOWN, view] + mean
        size = abs(distance) / (max(down if below else up, _TINY) + floor)
        size = size if ranks & (history.peaks_taken[view] >= _FEWEST_PEAKS) else _ZERO
        beyond |= bool(size > _ONE)
        reading.view_distances[view], reading.view_sizes[view] = distance, size
        reading.view_z[view] = z_score if ranks else -_ONE

        most = _MOST_LEARNED * deviation
        distance = min(max(distance, -most), most) if grown & (deviation > _ZERO) else distance
        rate = _ONE / min(count, _MEMORY) if present else _ZERO
        history.view_counts[view], history.view_means[view] = count, mean + rate * distance
        history.view_deviations[view] = deviation + rate * (abs(distance) - deviation) if count > _ONE else _ZERO
        highest, lowest = history.peaks[_PENDING, _UP, view], history.peaks[_PENDING, _DOWN, view]
        history.peaks[_PENDING, _UP, view] = value if value > highest else highest
        history.peaks[_PENDING, _DOWN, view] = -value if -value > lowest else lowest
    reading.score += (score - prompt_score) * (1 / _WHOLE)
    reading.prompt_score += prompt_score * (1 / _WHOLE)
    return beyond


@inner_kernel
def _take_peaks(history: Row, reading: Row) -> None:
    """Put each view's highest value since the last time among its peaks, which fade towards the mean."""
    peaks, views, free = history.peaks, uint64(len(history.view_counts)), reading.takes_peaks
    # These hold, for now, whether each view takes its peaks and how far they fade.
    takes, fading = reading.view_sizes, reading.view_distances
    for view in range(views):
        count, value = history.view_counts[view], reading.views[view]
        takes[view] = float32((count > _ZERO) & (value == value) & (free | (_LASTING[view] == _ZERO)))
        settling = _SETTLES[view] if count < _SETTLING else _ZERO
        fading[view] = settling * float32(PEAK_READINGS) / max(count, float32(4 * PEAK_READINGS))
        history.peaks_taken[view] += takes[view]
    for side in range(uint64(2)):
        sign = _ONE if side == _UP else -_ONE
        for view in range(views):
            mean, peak, taking = sign * history.view_means[view], peaks[_PENDING, side, view], takes[view] > _ZERO
            record, age = peaks[_RECORD, side, view], peaks[_RECORD_AGE, side, view]
            faded = _faded(record, mean, fading[view] + float32(PEAK_READINGS / _RECORD_MEMORY))
            peaks[_RECORD, side, view] = max(faded, peak) if taking else record
            peaks[_RECORD_AGE, side, view] = (
                (_ZERO if peak > faded else age + float32(PEAK_READINGS)) if taking else age
            )
        for row in range(uint64(_TOP), uint64(_TOP + _PEAKS)):
            for view in range(views):
                mean, peak, taking = sign * history.view_means[view], peaks[_PENDING, side, view], takes[view] > _ZERO
                faded = _faded(peaks[row, side, view], mean, fading[view] + float32(PEAK_READINGS / _PEAK_MEMORY))
                kept = peaks[row, side, view] = max(faded, peak) if taking else peaks[row, side, view]
                left = mean if row == _TOP + _PEAKS - 1 else min(faded, peak)
                peaks[_PENDING, side, view] = left if taking else peak
                # The usual peak is never the first or second, so that the second of two like faults is told.
                is_usual = (row <= _THIRD) | (history.peaks_taken[view] >= float32(6 * (row - _TOP)))
                peaks[_USUAL, side, view] = kept if is_usual else peaks[_USUAL, side, view]


@inner_kernel
def _faded(peak: Float32, mean: Float32, share: Float32) -> Float32:
    return mean + max(peak - mean, _TINY) * (_ONE - share)


@inner_kernel
def _height(history: Row, peak: int, side: int, view: int) -> float:
    """Give a peak's distance from the mean."""
    return float(max(history.peaks[peak, side, view] + (2 * side - 1) * history.view_means[view], 1e-30))


@inner_kernel
def _evidence(history: Row, reading: Row, view: int) -> float:
    """Weigh a value beyond the usual peak. A record counts most, and more if the one before it had stood long."""
    distance, floor = abs(reading.view_distances[view]), _GRAINS[view] * reading.resolution
    side = int(reading.view_distances[view] < 0)
    over_usual = min(quick_log(reading.view_sizes[view]), _USUAL_MARGIN)
    over_third = min(_log_excess(distance, _height(history, _THIRD, side, view) + floor), _THIRD_MARGIN)
    past_record = min(_log_excess(distance, _height(history, _RECORD, side, view) + floor) / _RECORD_MARGIN, 1.0)
    age = (quick_log(history.peaks[_RECORD_AGE, side, view] + _ONE) - _FRESH) / (_SETTLED - _FRESH)
    past_record *= _FRESH_SHARE + (1 - _FRESH_SHARE) * min(max(age, 0.0), 1.0)
    certainty = min(max((reading.view_z[view] - _CHANCE_Z) / (_SURE_Z - _CHANCE_Z), 0.0), 1.0)
    evidence = _PEAK_WEIGHTS[view] * (_USUAL_SHARE * over_usual + over_third) + _RECORD_WEIGHTS[view] * past_record
    return float(certainty * evidence)


@inner_kernel
def _log_excess(value: float, bound: float) -> float:
    return float(quick_log(value / bound)) if value > bound else 0.0
