"""Tight relations between pairs of attributes: a line or a curve that predicts one from the other."""

from typing import NamedTuple

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints
from stream_detector.core.kernels import fitting_kernel, inner_kernel, kernel
from stream_detector.fnrof.tails import FEWEST_VALUES, count_present, independence

PIECES = 16
_TIGHT_LINE, _TIGHT_CURVE = 0.35, 0.2  # The most of an attribute's variance that each may leave unexplained.
_CURVE_GAIN = 3  # A curve is preferred where it leaves this many times less than the line.
_MOST_CURVED = 128  # With more attributes, only lines are sought: the search grows with their square.
_FEWEST_FOR_CURVES = 256
_BENDS = np.diff(np.eye(PIECES + 1), 2, axis=0)
_PENALTIES = np.array([weight * _BENDS.T @ _BENDS + 1e-4 * np.eye(PIECES + 1) for weight in (1e9, 0.1)])


class Relations(NamedTuple):
    """One row a predicted attribute. All is in scaled units."""

    attribute: Ints
    partner: Ints
    span: Floats  # The partner's values at the first and last knot.
    curved: Bools  # A curve says nothing beyond its span; a line goes on.
    knots: Floats  # The prediction at evenly spaced values of the partner.


def fit_relations(scaled: Floats32, core: Bools) -> tuple[Relations, Floats32]:
    """Find the tight relations, and give the size of each one's error in each record."""
    span, near = _spans(np.sort(scaled)), scaled.compress(core, axis=1)
    centred, counts = _centred(near)
    partner, by_line = _best(_explained_by_lines(centred, near, counts))
    curved = np.zeros(len(scaled), np.bool_)
    if len(scaled) <= _MOST_CURVED and scaled.shape[1] >= _FEWEST_FOR_CURVES:
        curve_partner, by_curve = _best(_explained_by_curves(near, centred.T.copy(), span))
        curved = (by_curve < _TIGHT_CURVE) & (by_curve * _CURVE_GAIN < by_line)
        partner = np.where(curved, curve_partner, partner)
    (tight,) = np.nonzero(curved | (by_line < _TIGHT_LINE))
    knots = np.zeros((len(tight), PIECES + 1))
    relations, errors = Relations(tight, partner[tight], span[partner[tight]], curved[tight], knots), scaled[:0]
    if len(tight):
        # Fitted twice, so that the records which break a relation do not bend it.
        sizes = np.abs(_fit_knots(relations, scaled, core[None].repeat(len(tight), axis=0)))
        usual = _quantiles(np.sort(sizes), 0.9)[:, None]
        errors = _fit_knots(relations, scaled, sizes <= 4 * usual + 1e-3)
        # Any two wandering series look related for a while; then the error wanders too.
        errors[independence(errors) * len(core) < FEWEST_VALUES] = np.nan
    return relations, np.abs(errors)


def _spans(ordered: Floats32) -> Floats:
    low = _quantiles(ordered, 0.005)
    return np.column_stack([low, np.maximum(_quantiles(ordered, 0.995), low + 1e-3)])


@kernel
def _quantiles(ordered: Floats32, share: float) -> Floats:
    """Give a quantile of each sorted row, or 0 where it has no value."""
    found = np.empty(len(ordered))
    for row in range(len(ordered)):
        count = count_present(ordered[row])
        found[row] = ordered[row, int(count * share)] if count else 0.0
    return found


@fitting_kernel
def _centred(scaled: Floats32) -> tuple[Floats, Ints]:
    """Give the values less their attribute's mean, or 0 where missing, and each attribute's count of values."""
    centred, counts = np.empty(scaled.shape), np.empty(len(scaled), np.int64)
    for attribute in range(len(scaled)):
        values, total, count = scaled[attribute], 0.0, 0
        for record in range(len(values)):
            known = values[record] == values[record]
            total, count = total + (values[record] if known else 0.0), count + known
        mean, counts[attribute] = total / count, count
        for record in range(len(values)):
            centred[attribute, record] = values[record] - mean if values[record] == values[record] else 0.0
    return centred, counts


@kernel
def _best(explained: Floats) -> tuple[Ints, Floats]:
    """Give each attribute's best predictor, and the share of its variance that this leaves."""
    partners, left = np.empty(len(explained), np.int64), np.empty(len(explained))
    for attribute in range(len(explained)):
        partners[attribute], left[attribute] = 0, 1
        for partner in range(len(explained)):
            # By a margin, so that equals stay equal when an attribute is rescaled.
            if partner != attribute and 1 - explained[attribute, partner] < left[attribute] - 1e-5:
                partners[attribute], left[attribute] = partner, 1 - explained[attribute, partner]
    return partners, left


def _explained_by_lines(centred: Floats, scaled: Floats32, counts: Ints) -> Floats:
    """Give squared correlations, each over the records that have both values."""
    if len(centred) > _MOST_CURVED:  # This product grows with the square too, and is twice as quick in 32 bits.
        centred = centred.astype(np.float32)
    products, enough = centred @ centred.T, counts >= FEWEST_VALUES
    shared = centred**2 @ ~np.isnan(scaled.T) if counts.min() < scaled.shape[1] else products.diagonal()[:, None]
    scaling = enough[:, None] / np.sqrt(shared + 1e-6)
    explained: Floats = products * scaling
    explained *= scaling.T
    return np.square(explained, out=explained)


@kernel
def _explained_by_curves(scaled: Floats32, centred_records: Floats, span: Floats) -> Floats:
    """Give the share of each attribute's variance that its means within the pieces of each other one explain."""
    attributes, records = scaled.shape
    explained, variation = np.zeros((attributes, attributes)), np.full(attributes, 1e-12)
    for record in range(records):
        for attribute in range(attributes):
            variation[attribute] += centred_records[record, attribute] ** 2
    for partner in range(attributes):
        sums, counts = np.zeros((PIECES, attributes)), np.zeros(PIECES)
        low, high = span[partner, 0], span[partner, 1]
        for record in range(records):
            piece, _ = _piece_of(scaled[partner, record], low, high)
            counts[piece] += 1
            for attribute in range(attributes):
                sums[piece, attribute] += centred_records[record, attribute]
        for piece in range(PIECES):
            for attribute in range(attributes):
                if counts[piece] > 2:  # A lone record would explain itself.
                    explained[attribute, partner] += sums[piece, attribute] ** 2 / counts[piece] / variation[attribute]
    return explained


def _fit_knots(relations: Relations, scaled: Floats32, used: Bools) -> Floats32:
    """Fit the knots by least squares, and give the errors. Bending costs a curve little, and a line very much."""
    gram, moments = _normal_equations(scaled, relations, used)
    gram += _PENALTIES.take(relations.curved, axis=0)
    relations.knots[:] = np.linalg.solve(gram, moments[:, :, None])[:, :, 0]
    errors: Floats32 = scaled[relations.attribute] - predictions(scaled, relations)
    return errors


@inner_kernel
def _piece_of(value: float, low: float, high: float) -> tuple[int, float]:
    """Give the piece that holds a value, or the nearest, and how far along it the value lies."""
    coordinate = (value - low) * (PIECES / (high - low))
    piece = int(min(coordinate, PIECES - 1.0)) if coordinate > 0 else 0
    return piece, coordinate - piece


@kernel
def _normal_equations(scaled: Floats32, relations: Relations, used: Bools) -> tuple[Floats, Floats]:
    gram, moments = np.zeros((len(used), PIECES + 1, PIECES + 1)), np.zeros((len(used), PIECES + 1))
    attributes, partners, spans, _, _ = relations
    for row in range(len(used)):
        attribute, partner, low, high = attributes[row], partners[row], spans[row, 0], spans[row, 1]
        for record in range(scaled.shape[1]):
            value = scaled[attribute, record]
            piece, along = _piece_of(scaled[partner, record], low, high)
            if used[row, record] and np.isfinite(value + along):
                gram[row, piece, piece] += (1 - along) ** 2
                gram[row, piece + 1, piece + 1] += along**2
                gram[row, piece, piece + 1] += along * (1 - along)
                gram[row, piece + 1, piece] += along * (1 - along)
                moments[row, piece] += (1 - along) * value
                moments[row, piece + 1] += along * value
    return gram, moments


@kernel
def predictions(scaled: Floats32, relations: Relations) -> Floats32:
    """Predict each relation's attribute for each record, or give NaN where it cannot tell."""
    _, partners, spans, curved, knots = relations
    expected = np.empty((len(partners), scaled.shape[1]), np.float32)
    for row in range(len(partners)):
        partner, low, high = partners[row], spans[row, 0], spans[row, 1]
        for record in range(scaled.shape[1]):
            value = scaled[partner, record]
            piece, along = _piece_of(value, low, high)
            guess = knots[row, piece] + along * (knots[row, piece + 1] - knots[row, piece])
            expected[row, record] = np.nan if curved[row] and not low <= value <= high else guess
    return expected
