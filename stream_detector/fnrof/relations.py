"""Tight relations between pairs of attributes: a line or a curve that predicts one from the other."""

from typing import NamedTuple

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints
from stream_detector.core.kernels import fitting_kernel, inner_kernel, kernel
from stream_detector.fnrof.tails import FEWEST_VALUES, count_present, independence, nth_least
from stream_detector.fnrof.window import spread_sample

PIECES = 16
_TIGHT_LINE, _TIGHT_CURVE = 0.35, 0.2  # The most of an attribute's variance that each may leave unexplained.
_CURVE_GAIN = 3  # A curve is preferred where it leaves this many times less than the line.
_MARGIN = 1e-5  # By which a later partner must be better, so that equals stay equal when an attribute is rescaled.
_MOST_CURVED = 128  # With more attributes, only lines are sought: the search grows with their square.
_FEWEST_FOR_CURVES = 256
_FIRST_FOR_CURVES = 384  # The search is costly, so it takes all records only if this many show a curve.
_BENDS = np.diff(np.eye(PIECES + 1), 2, axis=0)
# What bending costs a line, which is very much, and a curve.
_PENALTIES = np.array([weight * _BENDS.T @ _BENDS + 1e-4 * np.eye(PIECES + 1) for weight in (1e9, 0.1)])


class Relations(NamedTuple):
    """One row a predicted attribute. All is in scaled units."""

    attribute: Ints
    partner: Ints
    span: Floats  # The partner's values at the first and last knot.
    curved: Bools  # A curve says nothing beyond its span; a line goes on.
    knots: Floats  # The prediction at evenly spaced values of the partner.


def fit_relations(scaled: Floats32, core: Bools, extremes: Floats32) -> tuple[Relations, Floats32]:
    """Find the tight relations, and give the size of each one's error in each record."""
    partner, curved, tight = _find_partners(scaled, core, spans := _spans(extremes))
    partner = partner[tight]
    relations = Relations(tight, partner, spans[partner], curved[tight], np.empty((len(tight), PIECES + 1)))
    if not len(tight):
        return relations, scaled[:0]
    errors = _fit_knots(relations, scaled, core, _PENALTIES)
    # Any two wandering series look related for a while; then the error wanders too.
    errors[independence(errors) < FEWEST_VALUES / len(core)] = np.nan
    return relations, np.abs(errors)


def _spans(extremes: Floats32) -> Floats:
    spans = np.sort(extremes).astype(np.float64)
    spans[:, 1] = np.maximum(spans[:, 1], spans[:, 0] + 1e-3)
    return spans


def _find_partners(scaled: Floats32, core: Bools, spans: Floats) -> tuple[Ints, Bools, Ints]:
    """Give each attribute's best predictor and whether that is by a curve, and the attributes that it predicts well."""
    centred, counts = _centred(scaled, core)
    products, (near,) = centred @ centred.T, core.nonzero()
    # For each pair, the first one's sum of squares over the records that have both.
    squares = centred**2 @ (scaled == scaled).T if counts.min() < len(near) else products.diagonal()[:, None].copy()
    seeks_curves = len(scaled) <= _MOST_CURVED and len(core) >= _FEWEST_FOR_CURVES
    for some in spread_sample(near, _FIRST_FOR_CURVES), near:
        by_curves = np.zeros((0, 0))
        if seeks_curves:
            by_curves = explained_by_curves(scaled.take(some, axis=1), centred.T.take(some, axis=0), spans)
        partner, curved, tight = _choose(products, squares, counts, by_curves)
        if len(some) == len(near) or not curved.any():
            break
    return partner, curved, tight.nonzero()[0]


@fitting_kernel
def _centred(scaled: Floats32, core: Bools) -> tuple[Floats32, Ints]:
    """Give the core's values less their attribute's mean, with 0 for all others, and each attribute's count of them."""
    centred, counts = np.empty(scaled.shape, np.float32), np.empty(len(scaled), np.int64)
    for attribute in range(len(scaled)):
        total, count = np.float32(0), 0
        for record in range(len(core)):
            value = scaled[attribute, record]
            known = core[record] & (value == value)
            total, count = total + (value if known else np.float32(0)), count + known
        mean, counts[attribute] = np.float32(total / count), count
        for record in range(len(core)):
            value = scaled[attribute, record]
            centred[attribute, record] = value - mean if core[record] & (value == value) else np.float32(0)
    return centred, counts


@kernel
def _choose(products: Floats32, squares: Floats32, counts: Ints, by_curves: Floats) -> tuple[Ints, Bools, Bools]:
    """Choose between lines and curves by the share of an attribute's variance that the best of each leaves."""
    width, pairwise = len(counts), squares.shape[1] > 1
    partners, curved, tight = np.empty(width, np.int64), np.empty(width, np.bool_), np.empty(width, np.bool_)
    for attribute in range(width):
        line, curve, by_line, by_curve = 0, 0, 1.0, 1.0
        for other in range(width):
            if other == attribute:
                continue
            own, others = squares[attribute, other * pairwise] + 1e-6, squares[other, attribute * pairwise] + 1e-6
            left = 1 - np.float64(products[attribute, other]) ** 2 / (own * others)
            if left < by_line - _MARGIN and min(counts[attribute], counts[other]) >= FEWEST_VALUES:
                line, by_line = other, left
            if len(by_curves) and 1 - by_curves[attribute, other] < by_curve - _MARGIN:
                curve, by_curve = other, 1 - by_curves[attribute, other]
        curved[attribute] = bends = by_curve < _TIGHT_CURVE and by_curve * _CURVE_GAIN < by_line
        partners[attribute], tight[attribute] = curve if bends else line, bends or by_line < _TIGHT_LINE
    return partners, curved, tight


def explained_by_curves(scaled: Floats32, centred_records: Floats32, spans: Floats) -> Floats:
    """Give the share of each attribute's variance that its means within the pieces of each other one explain."""
    sums, counts = np.zeros((len(scaled), PIECES, len(scaled)), np.float32), np.zeros((len(scaled), PIECES))
    _sum_pieces(scaled, centred_records, spans, sums, counts)
    weights = (counts > 2) / np.maximum(counts, 1)  # A lone record would explain itself.
    variation = np.einsum("ra,ra->a", centred_records, centred_records) + 1e-12
    explained: Floats = np.einsum("pk,pka->ap", weights, sums * sums, order="C") / variation[:, None]
    return explained


@kernel
def _sum_pieces(scaled: Floats32, centred_records: Floats32, spans: Floats, sums: Floats32, counts: Floats) -> None:
    """Count the records in each piece of each partner, and sum every attribute over them."""
    for partner in range(len(scaled)):
        low, high = spans[partner, 0], spans[partner, 1]
        for record in range(len(centred_records)):
            piece, _ = _piece_of(scaled[partner, record], low, high)
            counts[partner, piece] += 1
            for attribute in range(len(scaled)):
                sums[partner, piece, attribute] += centred_records[record, attribute]


@kernel
def _fit_knots(relations: Relations, scaled: Floats32, core: Bools, penalties: Floats) -> Floats32:
    """Fill in the knots by least squares, and give the errors.

    Each is fitted to the core, and again to the records that it then fits, so that those which break it do not bend it.
    """
    attributes, partners, spans, curved, knots = relations
    errors, sizes = np.empty((len(knots), len(core)), np.float32), np.empty(len(core), np.float32)
    for row in range(len(knots)):
        values, given, most = scaled[attributes[row]], scaled[partners[row]], 0.0
        for again in range(2):
            sums = np.zeros((PIECES + 1, 5))
            for record in range(len(core)):
                value, (piece, along) = values[record], _piece_of(given[record], spans[row, 0], spans[row, 1])
                if (sizes[record] <= most if again else core[record]) and np.isfinite(value + along):
                    sums[piece, 0] += 1
                    sums[piece, 1] += along
                    sums[piece, 2] += along * along
                    sums[piece, 3] += value
                    sums[piece, 4] += along * value
            _solve(sums, penalties[np.int64(curved[row])], np.empty((PIECES + 1, PIECES + 1)), knots[row])
            predict(relations, row, given, errors[row])
            for record in range(len(core)):
                errors[row, record] = error = values[record] - errors[row, record]
                sizes[record] = abs(error)
            if not again:
                count = count_present(sizes)
                most = 4 * nth_least(sizes, int(count * 0.9)) + 1e-3 if count else 0.0
    return errors


@inner_kernel
def _solve(sums: Floats, penalty: Floats, gram: Floats, knots: Floats) -> None:
    """Solve the normal equations by elimination. A knot is tied only to the two on either side of it."""
    last = len(knots) - 1
    for i in range(last + 1):
        for j in range(i, min(i + 2, last) + 1):
            gram[i, j] = penalty[i, j]
        # A knot weighs 1 - along in the piece that it begins, and along in that before. The last begins an empty one.
        gram[i, i] += sums[i, 0] - 2 * sums[i, 1] + sums[i, 2] + sums[i - 1, 2]
        gram[i, min(i + 1, last)] += sums[i, 1] - sums[i, 2]
        knots[i] = sums[i, 3] - sums[i, 4] + sums[i - 1, 4]
        for above in range(max(i - 2, 0), i):
            factor = gram[above, i] / gram[above, above]
            knots[i] -= factor * knots[above]
            for j in range(i, min(above + 2, last) + 1):
                gram[i, j] -= factor * gram[above, j]
    for i in range(last, -1, -1):
        for j in range(i + 1, min(i + 2, last) + 1):
            knots[i] -= gram[i, j] * knots[j]
        knots[i] /= gram[i, i]


@inner_kernel
def _piece_of(value: float, low: float, high: float) -> tuple[np.uint64, float]:
    """Give the piece that holds a value, or the nearest, and how far along it the value lies."""
    coordinate = (value - low) * (PIECES / (high - low))
    piece = int(min(coordinate, PIECES - 1.0) if coordinate > 0 else 0.0)
    return np.uint64(piece), coordinate - piece


@inner_kernel
def predict(relations: Relations, row: int, given: Floats32, expected: Floats32) -> None:
    """Fill in what one relation expects beside its partner's values, or NaN where it cannot tell."""
    knots, low, high = relations.knots, relations.span[row, 0], relations.span[row, 1]
    if relations.curved[row]:
        for record in range(len(given)):
            piece, along = _piece_of(given[record], low, high)
            left, right = knots[row, piece], knots[row, piece + np.uint64(1)]
            expected[record] = left + along * (right - left) if low <= given[record] <= high else np.nan
    else:
        first, slope = knots[row, 0], (knots[row, PIECES] - knots[row, 0]) / (high - low)
        for record in range(len(given)):
            expected[record] = first + (given[record] - low) * slope
