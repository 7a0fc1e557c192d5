"""The last step: merges every view's scores for a record, and gives its memberships of "normal" and its label."""

import functools
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints, Ints32
from stream_detector.core.kernels import inner_kernel, kernel
from stream_detector.fnrof.counts import UNIT, Scores
from stream_detector.fnrof.preprocessor import ViewScores

ALPHA = 0.2  # A record is an outlier where its upper membership is no more than this,
BETA = 0.5  # and else boundary where its lower membership is no more than this.
NO_CLUSTER = -1
_STEEPNESS = 3.0
_EXCEEDANCE_WEIGHT = 0.5  # More ranks a fault in one attribute higher, and most tables' outliers lower.


class Label(IntEnum):
    WARMING = 0
    NORMAL = 1
    BOUNDARY = 2
    OUTLIER = 3


class Merged(NamedTuple):
    """The scores of all views and subsets together: one value a record, and NaN where it was not scored."""

    surprise: Floats  # The mean over all subsets.
    exceedance: Floats  # The greatest of any view: 0 where doubt begins, and 1 where the record is ruled out.
    score: Floats
    cluster: Ints  # The nearest, for a record that no view doubts.

    @classmethod
    def assembled(cls, count: int, parts: Sequence[tuple[Ints, "Merged"]]) -> Self:
        """Put the scores of some rows of a batch in their order."""
        surprise, exceedance, score = np.full((3, count), np.nan)
        whole = cls(surprise, exceedance, score, np.full(count, NO_CLUSTER))
        for rows, part in parts:
            for column, values in zip(whole, part, strict=True):
                column[rows] = values
        return whole


class Verdicts(NamedTuple):
    """One value a record; NaN where it was not judged."""

    exceedance: Floats
    score: Floats
    lower: Floats
    upper: Floats
    label: Ints
    cluster: Ints

    @property
    def flagged(self) -> Bools:
        return self.label >= Label.BOUNDARY.value


def merge(scoring: str, view_scores: ViewScores, groups: Sequence[Scores]) -> Merged:
    """Merge the scores of a block's views and of every group of its subsets."""
    total = functools.reduce(np.add, [scores.total for scores in groups])
    of_grids = functools.reduce(np.maximum, [scores.exceedance for scores in groups])
    subsets = sum(scores.subsets for scores in groups)
    mean, exceedance, score = _merge_all(total, subsets, view_scores.exceedance, of_grids, view_scores.counted)
    if view_scores.cluster is None:
        cluster = np.full(len(mean), NO_CLUSTER)
    else:
        cluster = np.where(
            mean > BETA if scoring == "paper" else exceedance < 0, view_scores.cluster, np.int64(NO_CLUSTER)
        )
    return Merged(mean, exceedance, 1 - mean if scoring == "paper" else score, cluster)


def approximate(merged: Merged, scoring: str = "default") -> Verdicts:
    """Label records. One is surely normal so far as every view accepts it, and possibly so if none rules it out."""
    lower, upper = (merged.surprise,) * 2 if scoring == "paper" else memberships(merged.exceedance)
    label = np.where(np.isnan(lower), Label.WARMING.value, labels_of(lower, upper))
    cluster = np.where(label == Label.NORMAL.value, merged.cluster, NO_CLUSTER)
    return Verdicts(merged.exceedance, merged.score, lower, upper, label, cluster)


def memberships(exceedance: Floats) -> tuple[Floats, Floats]:
    """Give the lower and upper memberships, which are logistic: the lower passes β at 0, and the upper α at 1."""
    odds = np.exp(_STEEPNESS * (np.minimum(exceedance, 100) - 1))
    return 1 / (1 + odds * np.exp(_STEEPNESS) * (1 / BETA - 1)), 1 / (1 + odds * (1 / ALPHA - 1))


def labels_of(lower: Floats, upper: Floats) -> Ints:
    return np.where(upper <= ALPHA, Label.OUTLIER.value, Label.NORMAL.value + (lower <= BETA))


@kernel
def _merge_all(
    total: Ints32, subsets: int, of_views: Floats32, of_grids: Floats32, counted: Bools
) -> tuple[Floats, Floats, Floats]:
    merged = np.empty((3, len(total)))
    for record in range(len(total)):
        scores = merge_one(total[record], subsets, of_views[record], of_grids[record], counted[record])
        merged[0, record], merged[1, record], merged[2, record] = scores
    return merged[0], merged[1], merged[2]


@inner_kernel
def merge_one(total: int, subsets: int, of_views: float, of_grids: float, counted: bool) -> tuple[float, float, float]:
    """Give a record's mean surprise, exceedance and score. A mean hides a lone fault, so the worst view adds."""
    mean = total * (1 / (UNIT * subsets))
    # Where records are not counted, cells are empty by design, and so are no evidence.
    worst = np.float64(max(of_views, of_grids) if counted else of_views)
    return mean, worst, mean + _EXCEEDANCE_WEIGHT * np.log1p(worst) if worst > 0 else mean
