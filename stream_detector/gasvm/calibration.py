"""Turns the SVM's scores into the chance that its choice is right."""

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Ints


class Calibration(Struct, frozen=True):
    """A logistic curve in the best score and its lead over the second, shifted for each class."""

    slopes: tuple[float, float]
    shifts: Floats

    def confidence(self, scores: Floats) -> Floats:
        odds = (_evidence(scores) * self.slopes).sum(axis=1) + self.shifts[scores.argmax(axis=1)]
        return np.asarray((1 + np.tanh(odds / 2)) / 2)  # The logistic curve, in a form that cannot overflow.


def calibrate(scores: Floats, classes: Ints, weights: Floats) -> Calibration:
    """Fit to rows that the SVM has not seen. The ridge holds a class with few of them to the common curve."""
    from sklearn.linear_model import LogisticRegression  # Here, so that classifying never loads scikit-learn.

    chosen = scores.argmax(axis=1)
    terms = np.column_stack([_evidence(scores), np.eye(scores.shape[1])[chosen]])
    # As Platt did, allow that one more row could have gone either way: no sample then gives certainty.
    right = ((chosen == classes) * len(classes) + 1) / (len(classes) + 2)
    shares = np.concatenate([right, 1 - right]) * np.tile(weights / weights.mean(), 2)
    fitted = LogisticRegression(solver="newton-cholesky")
    fitted.fit(np.vstack([terms, terms]), np.repeat([1, 0], len(terms)), sample_weight=shares)
    best, lead, *shifts = fitted.coef_[0].tolist()
    return Calibration((best, lead), np.array(shifts) + fitted.intercept_[0])


def _evidence(scores: Floats) -> Floats:
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return np.column_stack([best, best - second])
