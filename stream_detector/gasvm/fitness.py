"""What a feature mask is worth: the macro F-measure of an SVM that sees only those features."""

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Floats32
from stream_detector.gasvm.cholesky import inverse_root
from stream_detector.gasvm.distances import Landmarks
from stream_detector.gasvm.sample import TrainingRows, draw_rows
from stream_detector.gasvm.similarity import similarities, weighted_sums
from stream_detector.gasvm.solver import kernel_widths, spreads

_FIT_ROWS, _TEST_ROWS = 768, 3_000
_RIDGE = 0.05
_SHARPNESS = 6.0  # Of the softmax that shares out a vote.
_EASY_APPEAL = 0.1  # Beside 1 for a row on the wrong side of a border.
_HANDFUL = 5  # A class with this many rows counts half.


class SampledFitness:
    """A least-squares SVM on one small sample of the rows near a border, which are all that a real SVM rests on.

    Where rows have no hosts or times, its leave-one-out scores have a closed form, so each row of a rare class both
    teaches and tests. More rows of the common classes are only tested, to count the false alarms that a small sample
    would miss. Where they have, only the rows that are `apart` test, since a row's twins would give it away.
    """

    def __init__(
        self,
        sample: TrainingRows,
        importance: Floats,
        hardness: Floats,
        rng: np.random.Generator,
        apart: Bools | None = None,
    ) -> None:
        self._importance, self._spread, self._leaves_out = importance, spreads(sample, rng), apart is None
        appeal = (hardness + _EASY_APPEAL) * sample.rarity() ** 0.3 * sample.weights
        teaching = np.arange(len(sample)) if apart is None else np.flatnonzero(~apart)
        fitted = teaching[draw_rows(_FIT_ROWS, appeal[teaching], rng)[0]]
        others = np.delete(np.arange(len(sample)), fitted) if apart is None else np.flatnonzero(apart)
        tested, chances = draw_rows(_TEST_ROWS, appeal[others], rng)
        self._rows = sample[np.concatenate([fitted, others[tested]])]
        self._targets = sample[fitted].signs() + 1
        # Under the root, no one false alarm that stands for a hundred can decide a mask's fate.
        self._weights = np.sqrt(self._rows.weights / np.concatenate([np.ones(len(fitted)), chances]))
        self._known: dict[bytes, float] = {}

    def __call__(self, mask: Bools) -> float:
        if (key := mask.tobytes()) not in self._known:
            self._known[key] = self._fit_and_test(mask)
        return self._known[key]

    def _fit_and_test(self, mask: Bools) -> float:
        values, fitted = self._rows.masked(mask).values, len(self._targets)
        widths = kernel_widths(self._importance[mask], self._spread[mask])
        landmarks = Landmarks.of(np.ascontiguousarray(values[:fitted].T), widths)
        root = inverse_root(similarities(values[:fitted], landmarks), _RIDGE)
        duals = root.T @ (root @ self._targets)
        left_out = self._targets - duals / np.einsum("ij,ij->j", root, root)[:, None]
        judged = np.arange(0 if self._leaves_out else fitted, len(values))
        scores = np.vstack([left_out, weighted_sums(values[fitted:], landmarks, duals)])[judged]
        return soft_macro_f(soft_votes(scores), self._rows[judged], self._weights[judged])


def soft_votes(scores: Floats | Floats32) -> Floats:
    """Share each row's vote among the classes that come close. A near miss then counts, which steadies the measure."""
    votes = np.exp(_SHARPNESS * (scores.T - scores.T.copy().max(axis=0)), order="C")  # Short rows are slow to reduce.
    return np.asarray((votes / votes.sum(axis=0)).T, np.float64)


def soft_macro_f(votes: Floats, rows: TrainingRows, weights: Floats) -> float:
    """Give the mean F-measure of the classes.

    One with a handful of rows counts for less, as its measure is mostly luck.
    """
    hits = np.bincount(rows.classes, weights * votes[np.arange(len(rows)), rows.classes], rows.class_count)
    sizes = np.bincount(rows.classes, weights, rows.class_count)
    counts = np.bincount(rows.classes, minlength=rows.class_count)
    return float(np.average(2 * hits / (sizes + weights @ votes + 1e-12), weights=counts / (counts + _HANDFUL)))
