"""The last step: merge every view's word on a record into its memberships of "normal", and label it."""

import functools
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints
from stream_detector.core.kernels import kernel
from stream_detector.fnrof.counts import UNIT, Scores
from stream_detector.fnrof.preprocessor import Screening
from stream_detector.settings.detector import DetectorSettings

ALPHA = 0.2  # A record is an outlier where its upper membership is no more than this,
BETA = 0.5  # and else boundary where its lower membership is no more than this.
_STEEPNESS = 3.0
_STRAIN_WEIGHT = 0.5  # More ranks a fault in one attribute higher, and most tables' outliers lower.


class Label(IntEnum):
    WARMING = 0
    NORMAL = 1
    BOUNDARY = 2
    OUTLIER = 3


class Verdicts(NamedTuple):
    """One value a record; NaN where it was not judged."""

    surprise: Floats  # The mean over all subsets.
    strain: Floats  # The greatest of any view: 0 where doubt begins, and 1 where the record is ruled out.
    score: Floats
    lower: Floats
    upper: Floats
    label: Ints
    cluster: Ints  # Or -1.

    @classmethod
    def unjudged(cls, count: int) -> Self:
        surprise, strain, score, lower, upper = np.full((5, count), np.nan)
        return cls(surprise, strain, score, lower, upper, np.full(count, Label.WARMING), np.full(count, -1))

    def put(self, places: Ints | slice, part: "Verdicts") -> None:
        for whole, values in zip(self, part, strict=True):
            whole[places] = values


class Merged(NamedTuple):
    surprise: Floats
    strain: Floats
    score: Floats


def merge(settings: DetectorSettings, screening: Screening, groups: Sequence[Scores]) -> Merged:
    total = functools.reduce(np.add, [scores.total for scores in groups])
    mean = total.astype(np.float64) * (1 / (UNIT * sum(scores.subsets for scores in groups)))
    grid_strain = functools.reduce(np.maximum, [scores.strain for scores in groups])
    score, strain = _merged_scores(mean, screening.strain, grid_strain, screening.counted)
    return Merged(mean, strain, 1 - mean if settings.scoring == "paper" else score)


def approximate(settings: DetectorSettings, screening: Screening, groups: Sequence[Scores]) -> Verdicts:
    """A record is surely normal so far as every view accepts it, and possibly normal so far as none rules it out."""
    merged = merge(settings, screening, groups)
    lower, upper = (merged.surprise,) * 2 if settings.scoring == "paper" else memberships(merged.strain)
    label = labels_of(lower, upper)
    cluster = np.where(label == Label.NORMAL.value, -1 if screening.cluster is None else screening.cluster, -1)
    return Verdicts(*merged, lower, upper, label, cluster)


def memberships(strain: Floats) -> tuple[Floats, Floats]:
    """Logistic in the strain: the lower passes β at 0, and the upper passes α at 1."""
    odds = np.exp(_STEEPNESS * (np.minimum(strain, 100) - 1))
    return 1 / (1 + odds * np.exp(_STEEPNESS) * (1 / BETA - 1)), 1 / (1 + odds * (1 / ALPHA - 1))


def labels_of(lower: Floats, upper: Floats) -> Ints:
    return np.where(upper <= ALPHA, Label.OUTLIER.value, Label.NORMAL.value + (lower <= BETA))


@kernel
def merged_score(surprise: float, screen_strain: float, grid_strain: float, counted: bool) -> tuple[float, float]:
    """A record's score and strain. The mean surprise hides a fault in one attribute, so the worst view adds to it."""
    # Where records are not counted, cells are empty by design, and so are no evidence.
    strain = np.float64(max(screen_strain, grid_strain) if counted else screen_strain)
    return (surprise + _STRAIN_WEIGHT * np.log1p(strain) if strain > 0 else surprise), strain


@kernel
def _merged_scores(surprise: Floats, screen: Floats32, grids: Floats32, counted: Bools) -> tuple[Floats, Floats]:
    score, strain = np.empty(len(surprise)), np.empty(len(surprise))
    for record in range(len(surprise)):
        score[record], strain[record] = merged_score(surprise[record], screen[record], grids[record], counted[record])
    return score, strain
