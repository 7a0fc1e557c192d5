"""The last step: merges every view's scores for a record, and gives its memberships of "normal" and its label."""

import functools
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints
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
    mean = total.astype(np.float64) * (1 / (UNIT * sum(scores.subsets for scores in groups)))
    of_grids = functools.reduce(np.maximum, [scores.exceedance for scores in groups])
    score, exceedance = _merged_scores(mean, view_scores.exceedance, of_grids, view_scores.counted)
    cluster = np.full(len(mean), NO_CLUSTER)
    if view_scores.cluster is not None:
        cluster = np.where(mean > BETA if scoring == "paper" else exceedance < 0, view_scores.cluster, cluster)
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


@inner_kernel
def merged_score(surprise: float, of_views: float, of_grids: float, counted: bool) -> tuple[float, float]:
    """Give a record's score and exceedance. The mean hides a fault in one attribute, so the worst view adds to it."""
    # Where records are not counted, cells are empty by design, and so are no evidence.
    exceedance = np.float64(max(of_views, of_grids) if counted else of_views)
    return (surprise + _EXCEEDANCE_WEIGHT * np.log1p(exceedance) if exceedance > 0 else surprise), exceedance


@kernel
def _merged_scores(surprise: Floats, views: Floats32, grids: Floats32, counted: Bools) -> tuple[Floats, Floats]:
    score, exceedance = np.empty(len(surprise)), np.empty(len(surprise))
    for record in range(len(surprise)):
        score[record], exceedance[record] = merged_score(
            surprise[record], views[record], grids[record], counted[record]
        )
    return score, exceedance
