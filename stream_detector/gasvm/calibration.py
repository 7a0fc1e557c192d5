"""Turns the SVM's scores into the chance that its choice is right."""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Ints
from stream_detector.core.kernels import kernel


class Leaders(NamedTuple):
    """Each row's two classes with the best scores. Of equals, the earlier class leads."""

    chosen: Ints
    second: Ints
    best: Floats  # The chosen class's score,
    lead: Floats  # and how far it is ahead.

    @classmethod
    def of(cls, scores: Floats) -> Self:
        chosen, second = ranked = np.empty((2, len(scores)), np.int64)
        _rank(scores, chosen, second)
        best, next_best = scores[np.arange(len(scores)), ranked]
        return cls(chosen, second, best, best - next_best)


class Calibration(Struct, frozen=True):
    """A logistic curve in the best score and its lead over the second, shifted for each class."""

    slopes: tuple[float, float]
    shifts: Floats

    def confidence(self, leaders: Leaders) -> Floats:
        odds = leaders.best * self.slopes[0] + leaders.lead * self.slopes[1] + self.shifts[leaders.chosen]
        return np.asarray((1 + np.tanh(odds / 2)) / 2)  # The logistic curve, in a form that cannot overflow.


def calibrate(scores: Floats, classes: Ints, weights: Floats) -> Calibration:
    """Fit to rows that the SVM has not seen. The ridge holds a class with few of them to the common curve."""
    from sklearn.linear_model import LogisticRegression  # Here, so that classifying never loads scikit-learn.

    chosen, _, *evidence = Leaders.of(scores)
    terms = np.column_stack([*evidence, np.eye(scores.shape[1])[chosen]])
    # As Platt did, allow that one more row could have gone either way: no sample then gives certainty.
    right = ((chosen == classes) * len(classes) + 1) / (len(classes) + 2)
    shares = np.concatenate([right, 1 - right]) * np.tile(weights / weights.mean(), 2)
    fitted = LogisticRegression(solver="newton-cholesky")
    fitted.fit(np.vstack([terms, terms]), np.repeat([1, 0], len(terms)), sample_weight=shares)
    best, lead, *shifts = fitted.coef_[0].tolist()
    return Calibration((best, lead), np.array(shifts) + fitted.intercept_[0])


@kernel
def _rank(scores: Floats, chosen: Ints, second: Ints) -> None:
    for row in range(len(scores)):
        one, two, best, next_best = 0, 1, scores[row, 0], -np.inf
        for label in range(1, scores.shape[1]):
            score = scores[row, label]
            if score > best:
                one, two, best, next_best = label, one, score, best
            elif score > next_best:
                two, next_best = label, score
        chosen[row], second[row] = one, two
