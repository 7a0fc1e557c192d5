"""Calibration: from a view's recent values to the two cuts that judge its next ones.

A view is any one number a record that grows as the record gets stranger. Its *exceedance* is that number on a common
scale: 0 where the view begins to doubt the record, and 1 where it rules the record out.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.core.arrays import Float32, Floats, Floats32
from stream_detector.core.kernels import fitting_kernel, inner_kernel, kernel

Reals = NDArray[np.floating[Any]]
Pair = tuple[float, float]
Tail = tuple[float, float, float]  # Two quantiles of how far values pass their median, and how many values do.

CALM = -8.0  # The least exceedance, and that of a record on which every view abstains.
DOUBT_PER_ALARM = 25  # Clean records that may be boundary, for each that may be an outlier.
FEWEST_VALUES = 64  # A view with fewer abstains.
_INNER, _OUTER = 0.2, 0.04  # Shares of a tail that lie beyond the two points that it is fitted through.
_LIGHTEST_TAIL, _HEAVIEST_TAIL = 0.5, 2.5
_CAUTION = 0.15  # Real tails thicken beyond what was seen of them,
_SMALL_SAMPLE_CAUTION = 3.0  # and a few values show even less.
_FEWEST_INDEPENDENT = 9
_LEAP = 7919  # A prime, so that leaps of it land on unrelated times.


def exceedance_lines(views: Floats32, probability: float, least: float, floors: Pair = (0.0, 0.0)) -> Floats:
    """Calibrate one view a row, to cuts no lower than the floors. A value's exceedance is value * gain + offset."""
    return _exceedance_lines(np.sort(views).astype(np.float64), independence(views), probability, least, floors)


@kernel
def _exceedance_lines(ordered: Floats, worth: Floats, probability: float, least: float, floors: Pair) -> Floats:
    lines = np.empty((len(ordered), 2))
    for view in range(len(ordered)):
        values = ordered[view, : count_present(ordered[view])]
        centre = median(values)
        doubt, reject = cuts(tail_of(values, centre, 1.0), probability, least, worth[view])
        line = line_through(max(centre + doubt, floors[0]), max(centre + reject, floors[1]), len(values))
        lines[view, 0], lines[view, 1] = line
    return lines


@inner_kernel
def count_present(values: Reals) -> int:
    """Count the values that are not missing. Sorting puts the missing ones last."""
    count = 0
    for index in range(len(values)):
        count += values[index] == values[index]
    return count


@inner_kernel
def median(ordered: Floats) -> float:
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2 if len(ordered) else 0.0


@inner_kernel
def nth_least(sizes: Floats32, rank: int) -> Float32:
    """Give what would stand at `rank` if values that are not negative were sorted.

    Their bits are in the same order as they are, so the answer is found a bit at a time, by counts that vectorise.
    """
    bits = np.uint32(0)
    for bit in range(30, -1, -1):
        trial, below = np.uint32(bits | (1 << bit)), np.int32(0)
        for index in range(len(sizes)):
            below = np.int32(below + (sizes[index] < trial.view(np.float32)))
        bits = trial if below <= rank else bits
    return np.uint32(bits).view(np.float32)


@kernel
def tail_of(ordered: Floats, centre: float, side: float) -> Tail:
    """Give the high tail for a side of 1, and the low one for -1."""
    count = 0
    for index in range(len(ordered)):
        count += (ordered[index] - centre) * side > 0
    if not count:
        return 0.0, 0.0, 0.0
    inner, outer = int(count * _INNER), int(count * _OUTER)
    if side > 0:
        return ordered[-1 - inner] - centre, ordered[-1 - outer] - centre, float(count)
    return centre - ordered[inner], centre - ordered[outer], float(count)


@inner_kernel
def cuts(tail: Tail, probability: float, least: float, worth: float) -> Pair:
    """Give the excesses that a clean value passes with the doubting probability, and with the given one.

    The tail is taken to be Weibull, which spans the Gaussian's to the lognormal's, through the two quantiles.
    """
    inner, outer, count = tail
    weight = math.log(outer / inner) / math.log(math.log(_OUTER) / math.log(_INNER)) if inner > 0 else 0.0
    weight += _CAUTION + _SMALL_SAMPLE_CAUTION / math.sqrt(max(count * worth, _FEWEST_INDEPENDENT))
    weight, reach = min(max(weight, _LIGHTEST_TAIL), _HEAVIEST_TAIL), max(outer, least)
    doubting, rejecting = min(probability * DOUBT_PER_ALARM, _OUTER / 3), min(probability, _OUTER / 6)
    return (
        reach * (math.log(2 * doubting) / math.log(_OUTER)) ** weight,
        reach * (math.log(2 * rejecting) / math.log(_OUTER)) ** weight,
    )


@inner_kernel
def line_through(doubt: float, reject: float, values: int) -> Pair:
    """Give the gain and offset that map a view's cuts to 0 and 1. With too few values they are NaN, and it abstains."""
    gain = 1 / (reject - doubt) if values >= FEWEST_VALUES else np.nan
    return gain, -doubt * gain


@fitting_kernel
def independence(series: Floats32) -> Floats:
    """Estimate what each value of a series is worth in independent ones. A wandering series has shown little."""
    worth, unrelated = np.empty(len(series)), np.empty(series.shape[1], np.uint32)
    time, stride = 0, _LEAP % max(len(unrelated), 1)
    for now in range(len(unrelated)):
        unrelated[now], time = time, time + stride - (len(unrelated) if time + stride >= len(unrelated) else 0)
    for row in range(len(series)):
        values, near, far = series[row], np.float32(0), np.float32(0)
        for now in range(len(values) - 1):
            step, leap = abs(values[now + 1] - values[now]), abs(values[now + 1] - values[unrelated[now + 1]])
            known = step + leap == step + leap
            near, far = near + (step if known else np.float32(0)), far + (leap if known else np.float32(0))
        ratio = np.float64(near / far) ** 2 if near < far else 1.0
        worth[row] = ratio / (2 - ratio)
    return worth
