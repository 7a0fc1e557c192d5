"""What is usual for each attribute: the scales and cuts that are refitted from the window, and shared by all stages."""

from collections.abc import Callable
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

FARTHEST = 1e6  # In spreads. Beyond it, values are all as far, which keeps cell numbers within 32 bits.
_CONSTANT_BROKEN = 16.0  # The scaled size of any change in an attribute that has never changed.
_TRIMMED_SHARE, _SCALING_ROUNDS = 0.15, 4
_STRAY_SHARE = 0.005  # Of the values at either end, which a curve need not span.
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
        return self.with_distances(values)[0]

    def with_distances(self, values: Floats, slots: slice = slice(None)) -> tuple[Floats32, Floats32]:
        first, end, _ = slots.indices(values.shape[1])
        return scale_values(values, first, end - first, (self.centre, self.gain, self.limit))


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


class _Marginals(NamedTuple):
    """What a sample shows of each attribute alone."""

    centre: Floats  # The median.
    counts: Ints  # Of values.
    central: Floats  # The share of them that are at the median.
    tails: Floats  # The high `Tail` of each attribute, and then the low.
    extremes: Floats  # Low and high, but for a few stray values.


@kernel
def scale_values(
    values: Floats, slot: int, records: int, scales: tuple[Floats, Floats, Floats]
) -> tuple[Floats32, Floats32]:
    """Scale records from a slot on, and give each one's distance: its root mean square, a missing value being 0."""
    attributes, (centre, gain, limit) = len(values), scales
    scaled, distance = np.empty((attributes, records), np.float32), np.empty(records, np.float32)
    for record in range(records):
        distance[record] = 0
    for attribute in range(attributes):
        middle, factor, bound = centre[attribute], gain[attribute], np.float32(limit[attribute])
        for record in range(records):
            scaled[attribute, record] = (values[attribute, np.uint64(slot + record)] - middle) * factor
        for record in range(records):  # Apart, so that it takes twice as many values to a vector.
            value = scaled[attribute, record]
            scaled[attribute, record] = value = bound if value > bound else -bound if value < -bound else value
            distance[record] += value * value if value == value else np.float32(0)
    for record in range(records):
        distance[record] = np.sqrt(distance[record] / np.float32(attributes))
    return scaled, distance


def fit_baseline(
    names: tuple[str, ...], values: Floats, onsets: Callable[[int], Floats], false_alarms: float
) -> tuple[Baseline, Bools]:
    """Fit a baseline to a sample, and say which of its records are the core: all but the farthest.

    Rare values are sought among the `onsets` of an attribute: its values in the whole window, a held run counting once.
    """
    marginals = _Marginals(*_summarise(np.sort(values)))
    centre, counts, central, tails, extremes = marginals
    for low, attribute in zip(*(tails[:, :, 2] < _SPARSE_SHARE * counts).nonzero(), strict=True):
        beyond = (onsets(attribute) - centre[attribute]) * (1 - 2 * low)
        tails[low, attribute] = tail_of(np.sort(beyond[beyond > 0])[: 1 - _FEWEST_ONSETS], 0.0, 1.0)
    # An attribute is scaled by the records that are near the centre on that very scale.
    core, least = np.ones(values.shape[1], np.bool_), np.zeros(len(names))
    for _ in range(_SCALING_ROUNDS):
        scales = Scales(centre, *_fit_gains(values, core, tails, centre, central, least))
        scaled, distance = scales.with_distances(values)
        core, edge = _core_of(distance)
    relations, errors = fit_relations(scaled, core, scales.apply(extremes))
    probability = false_alarms / (2 * len(names) + len(errors) + 1 + subset_count(len(names)))
    value_lines, usual, reach = _value_lines(marginals, scales.gain, independence(scaled), probability)
    one_attribute = reach / len(names) ** 0.5  # What a usual value adds to a distance.
    views = Views(
        value_lines,
        relations,
        exceedance_lines(errors, probability, _LEAST_ERROR),
        exceedance_lines(distance[None], probability, max(one_attribute, _LEAST_EXCESS))[0],
        far=_FAR * max(edge, 1.0),
    )
    return Baseline(names, scales, usual, central > _COARSE_SHARE, views, probability), core


@kernel
def _summarise(ordered: Floats) -> tuple[Floats, Ints, Floats, Floats, Floats]:
    width = len(ordered)
    centre, counts, central = np.empty(width), np.empty(width, np.int64), np.empty(width)
    tails, extremes = np.empty((2, width, 3)), np.empty((width, 2))
    for attribute in range(width):
        counts[attribute] = count = count_present(ordered[attribute])
        values, strays = ordered[attribute, :count], int(count * _STRAY_SHARE)
        centre[attribute] = median(values)
        for low in range(2):
            inner, outer, beyond = tail_of(values, centre[attribute], 1.0 - 2 * low)
            tails[low, attribute, 0], tails[low, attribute, 1], tails[low, attribute, 2] = inner, outer, beyond
            extremes[attribute, 1 - low] = values[strays if low else -1 - strays] if count else 0.0
        central[attribute] = (count - tails[0, attribute, 2] - tails[1, attribute, 2]) / max(count, 1)
    return centre, counts, central, tails, extremes


@fitting_kernel
def _fit_gains(
    values: Floats, core: Bools, tails: Floats, centre: Floats, central: Floats, least: Floats
) -> tuple[Floats, Floats]:
    """Give the gains that scale each attribute by its mean absolute deviation in the core, and the limits.

    The first round, which has all records, fills in the least spread that later ones may give.
    """
    gain, limit = np.empty(len(values)), np.empty(len(values))
    for attribute in range(len(values)):
        high, low, middle = tails[0, attribute, 1], tails[1, attribute, 1], centre[attribute]
        longer, total, count = max(high, low), 0.0, 0
        for record in range(len(core)):
            deviation = abs(values[attribute, record] - middle)
            counts = core[record] & (deviation == deviation)
            total, count = total + (min(deviation, 10 * longer) if counts else 0.0), count + counts
        spread = total / max(count, 1)
        if not least[attribute]:
            sparse = longer / _SPARSE_REACH if central[attribute] > 1 - 2 * _SPARSE_SHARE else 0.0
            rounding = max(abs(middle) * 1e-13, 1e-150)
            least[attribute] = max(max(sparse, spread / 10), rounding)
        gain[attribute] = (-1 if low > high * 1.000001 else 1) / max(spread, least[attribute])
        limit[attribute] = FARTHEST if longer else _CONSTANT_BROKEN
    return gain, limit


def _core_of(distance: Floats32) -> tuple[Bools, float]:
    """Give all records but the farthest, which would set the scales that should expose them, and how far that is."""
    rank = int((len(distance) - 1) * (1 - _TRIMMED_SHARE))
    edge = float(np.partition(distance, rank)[rank])
    return distance <= edge * 1.0001, edge  # Ties survive rounding.


@kernel
def _value_lines(
    marginals: _Marginals, gains: Floats, worth: Floats, probability: float
) -> tuple[Floats, Floats, float]:
    """Give the lines of the attributes' views, their usual ranges, and the most spreads that any of those reaches."""
    centre, counts, _, tails, _ = marginals
    lines, usual, reach = np.empty((2, len(gains), 2)), np.empty((len(gains), 2)), 0.0
    for low in range(2):
        for attribute in range(len(gains)):
            gain, outer = gains[attribute], tails[low, attribute, 1]
            scaled = tails[low, attribute, 0] * abs(gain), outer * abs(gain), tails[low, attribute, 2]
            doubt, reject = cuts(scaled, probability, _LEAST_EXCESS, worth[attribute])
            side = low if gain > 0 else 1 - low
            lines[side, attribute, 0], lines[side, attribute, 1] = line_through(doubt, reject, counts[attribute])
            usual[attribute, 1 - low], reach = centre[attribute] + (1 - 2 * low) * outer, max(reach, scaled[1])
    return lines, usual, reach
