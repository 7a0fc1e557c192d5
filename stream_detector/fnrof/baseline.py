"""What is usual for each attribute: the scales and cuts that are refitted from the window, and shared by all stages."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints
from stream_detector.core.kernels import fitting_kernel, kernel
from stream_detector.fnrof.relations import Relations, fit_relations
from stream_detector.fnrof.subsets import subset_count
from stream_detector.fnrof.tails import (
    count_present,
    cuts,
    exceedance_lines,
    independence,
    line_through,
    median,
    tail_of,
)
from stream_detector.fnrof.window import aligned

FARTHEST = 1e6  # In spreads. Beyond it, values are all as far, which keeps cell numbers within 32 bits.
_CONSTANT_BROKEN = 16.0  # The scaled size of any change in an attribute that has never changed.
_TRIMMED_SHARE = 0.15
_SPARSE_SHARE = 0.1  # A side of the median with fewer of the values is fitted from the whole window.
_FEWEST_ONSETS = 3  # A rare value is learned when it has come this often, a run counting once.
_SPARSE_REACH = 4.0  # Spreads to the usual extreme of an attribute that mostly has one value.
_COARSE_SHARE = 0.25
_LEAST_EXCESS, _LEAST_ERROR = 0.5, 1e-3  # In spreads: the thinnest tails that a value and a prediction are given.
_FAR = 2.0  # Times the distance of the core's edge.


class Scales(Struct, frozen=True):
    """Maps raw values to spreads from the centre."""

    centre: Floats
    gain: Floats  # Negative where the long tail is the low one, so that flipping an attribute changes nothing.
    limit: Floats

    def apply(self, values: Floats) -> Floats32:
        return scale_values(values, self.centre, self.gain, self.limit)


class Views(NamedTuple):
    """A line is the (gain, offset) that turns a view's value into its exceedance."""

    value_lines: Floats  # For each scaled attribute, and then for its negative.
    relations: Relations
    relation_lines: Floats  # For the size of each relation's error.
    distance_line: Floats  # For the distance from the centre over all attributes.
    far: float  # Records more distant are not counted.


class Baseline(Struct, frozen=True):
    """Arrays have one row an attribute."""

    names: tuple[str, ...]
    scales: Scales
    usual: Floats  # Low and high, in raw units.
    coarse: Bools  # Whether one value alone is common, as in flags and counts.
    views: Views
    probability: float  # Each view's share of the false-alarm rate.

    def scaled(self, values: Floats, names: tuple[str, ...]) -> Floats32:
        return self.scales.apply(aligned(values, names, self.names))


@kernel
def scale_values(values: Floats, centre: Floats, gain: Floats, limit: Floats) -> Floats32:
    scaled = np.empty(values.shape, np.float32)
    for attribute in range(len(centre)):
        middle, factor, bound = centre[attribute], gain[attribute], limit[attribute]
        for record in range(values.shape[1]):
            value = (values[attribute, record] - middle) * factor
            scaled[attribute, record] = bound if value > bound else -bound if value < -bound else value
    return scaled


@kernel
def distances(scaled: Floats32) -> Floats32:
    """Give each record's root mean square, a missing value counting as usual."""
    total = np.zeros(scaled.shape[1], np.float32)
    for attribute in range(scaled.shape[0]):
        for record in range(scaled.shape[1]):
            value = scaled[attribute, record]
            total[record] += value * value if value == value else np.float32(0)
    for record in range(scaled.shape[1]):
        total[record] = np.sqrt(total[record] / np.float32(scaled.shape[0]))
    return total


def core_of(distance: Floats32) -> Bools:
    """Give all records but the farthest, which would otherwise set the scales that should expose them."""
    last = int((len(distance) - 1) * (1 - _TRIMMED_SHARE))
    near: Bools = distance <= np.partition(distance, last)[last] * np.float32(1.0001)  # Ties survive rounding.
    return near


def fit_baseline(names: tuple[str, ...], history: Floats, sample: Ints, onsets: Bools, false_alarms: float) -> Baseline:
    """Fit to the sampled records of a history. Rare values are sought among the onsets, which may be any record."""
    values = history.take(sample, axis=1)
    centre, counts, central, tails = _summarise(np.sort(values))
    _fit_rare_tails(tails, counts, history, centre, onsets)
    reach = tails[:, :, 1]
    scales = _fit_scales(values, centre, reach, sparse=central > 1 - 2 * _SPARSE_SHARE)
    scaled = scales.apply(values)
    distance = distances(scaled)
    core = core_of(distance)
    relations, errors = fit_relations(scaled, core)
    probability = false_alarms / (2 * len(names) + len(relations.partner) + 1 + subset_count(len(names)))
    one_attribute = np.abs(reach * scales.gain).max() / len(names) ** 0.5  # What a usual value adds to a distance.
    views = Views(
        _value_lines(tails, counts, scales.gain, independence(scaled), probability),
        relations,
        exceedance_lines(errors, probability, _LEAST_ERROR),
        exceedance_lines(distance[None], probability, max(one_attribute, _LEAST_EXCESS))[0],
        far=_FAR * max(float(distance[core].max()), 1.0),
    )
    usual = np.array([centre - reach[1], centre + reach[0]]).T.copy()
    return Baseline(names, scales, usual, central > _COARSE_SHARE, views, probability)


@kernel
def _summarise(ordered: Floats) -> tuple[Floats, Ints, Floats, Floats]:
    """Give each attribute's median, count of values, share of values at the median, and high and low tails."""
    width = len(ordered)
    centre, counts, central, tails = (
        np.empty(width),
        np.empty(width, np.int64),
        np.empty(width),
        np.empty((2, width, 3)),
    )
    for attribute in range(width):
        values = ordered[attribute, : count_present(ordered[attribute])]
        centre[attribute], counts[attribute] = median(values), len(values)
        for low in range(2):
            tail = tails[low, attribute]
            tail[0], tail[1], tail[2] = tail_of(values, centre[attribute], 1.0 - 2 * low)
        central[attribute] = (len(values) - tails[0, attribute, 2] - tails[1, attribute, 2]) / max(len(values), 1)
    return centre, counts, central, tails


def _fit_rare_tails(tails: Floats, counts: Ints, history: Floats, centre: Floats, onsets: Bools) -> None:
    for low, attribute in zip(*np.nonzero(tails[:, :, 2] < _SPARSE_SHARE * counts), strict=True):
        beyond = history[attribute] < centre[attribute] if low else history[attribute] > centre[attribute]
        rare = np.sort(np.abs(history[attribute, beyond & onsets] - centre[attribute]))
        tails[low, attribute] = tail_of(rare[: 1 - _FEWEST_ONSETS], 0.0, 1.0)


@kernel
def _value_lines(tails: Floats, counts: Ints, gains: Floats, worth: Floats, probability: float) -> Floats:
    lines = np.empty((2, len(gains), 2))
    for low in range(2):
        for attribute, gain in enumerate(gains):
            tail, line = tails[low, attribute], lines[low if gain > 0 else 1 - low, attribute]
            scaled = tail[0] * abs(gain), tail[1] * abs(gain), tail[2]
            doubt, reject = cuts(scaled, probability, _LEAST_EXCESS, worth[attribute])
            line[0], line[1] = line_through(doubt, reject, counts[attribute])
    return lines


def _fit_scales(values: Floats, centre: Floats, reach: Floats, sparse: Bools) -> Scales:
    """Scale by the mean absolute deviation of the records that are near the centre on that very scale."""
    longer = np.maximum(reach[0], reach[1])
    limit, cap = np.where(longer == 0, _CONSTANT_BROKEN, FARTHEST), 10 * longer
    rounding = np.maximum(np.abs(centre) * 1e-13, 1e-150)
    spread = _mean_deviations(values, centre, cap, np.ones(values.shape[1], np.bool_))
    least = np.maximum(np.maximum(sparse * longer / _SPARSE_REACH, spread / 10), rounding)
    for _ in range(3):
        core = core_of(distances(scale_values(values, centre, 1 / np.maximum(spread, least), limit)))
        spread = _mean_deviations(values, centre, cap, core)
    return Scales(centre, np.where(reach[1] > reach[0] * 1.000001, -1, 1) / np.maximum(spread, least), limit)


@fitting_kernel
def _mean_deviations(values: Floats, centre: Floats, cap: Floats, used: Bools) -> Floats:
    means = np.empty(len(values))
    for attribute in range(len(values)):
        total, count, middle, most = 0.0, 0, centre[attribute], cap[attribute]
        for record in range(len(used)):
            deviation = abs(values[attribute, record] - middle)
            counts = used[record] & (deviation == deviation)
            total, count = total + (min(deviation, most) if counts else 0.0), count + counts
        means[attribute] = total / max(count, 1)
    return means
