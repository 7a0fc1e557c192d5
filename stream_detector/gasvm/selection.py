"""GA-SVM itself: search for a mask, test it on rows that the search never saw, and fit the SVM."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.gasvm.encoding import Feature, encode
from stream_detector.gasvm.fitness import SampledFitness, soft_macro_f, soft_votes
from stream_detector.gasvm.genetic import GeneticSearch
from stream_detector.gasvm.metric import learn_metric
from stream_detector.gasvm.sample import TrainingRows
from stream_detector.gasvm.solver import fit_svm, hardness
from stream_detector.gasvm.svm import Svm
from stream_detector.settings.training import TrainingSettings

Progress = Callable[[str, float], None]  # What is being done, and the share of the whole that is behind.

_HOLD_OUT_EVERY = 4
_BOOTSTRAPS = 50
# Standard errors that a mask may lose. Rare classes make the measure noisy, so a lean mask is given little slack.
_LEAN_SLACK, _FULL_SLACK = 0.5, 3.0
_NEGLIGIBLE = 0.002  # A loss of F-measure that is no loss, however little noise there is.


@dataclass(frozen=True)
class Selection:
    """The SVM has learnt from every row. The scores are of the held-out rows, by SVMs of the training ones."""

    mask: Bools
    features: tuple[Feature, ...]
    svm: Svm
    training: Bools
    held_out: Bools
    scores: Floats
    unmasked_scores: Floats


def select_and_fit(
    table: pl.DataFrame, classes: Ints, weights: Floats, settings: TrainingSettings, progress: Progress
) -> Selection:
    """Choose a feature mask and fit the SVM on it. `classes` counts from 0, with no number left out."""
    rng = np.random.default_rng(settings.search_seed)
    held_out = _hold_out(classes, rng)
    training = ~held_out
    held_out = held_out if held_out.any() else training  # No class has a row to spare.

    def encoded(columns: pl.DataFrame, fitted_on: Bools) -> tuple[list[Feature], Floats, TrainingRows]:
        features, importance = learn_metric(columns.filter(fitted_on), classes[fitted_on], rng)
        return features, importance, TrainingRows(encode(features, columns), classes, weights, int(classes.max()) + 1)

    progress("Fitting all features", 0)
    _, importance, sample = encoded(table, training)
    training_rows, holdout_rows = sample[training], sample[held_out]
    unmasked = fit_svm(training_rows, importance, rng)
    unmasked_scores = unmasked.scores(holdout_rows.values)
    mask, scores = np.ones(table.width, np.bool_), unmasked_scores
    for finalist, slack in _search(training_rows, importance, unmasked, settings, rng, progress):
        progress(f"Testing a mask of {finalist.sum()} features", 0.8)
        rival = fit_svm(training_rows.masked(finalist), importance[finalist], rng).scores(
            holdout_rows.masked(finalist).values
        )
        if _is_no_worse(rival, unmasked_scores, holdout_rows, slack, rng):
            mask, scores = finalist, rival
            break
    progress("Fitting every row", 0.9)
    features, importance, sample = encoded(table[:, np.flatnonzero(mask)], np.ones(len(classes), np.bool_))
    return Selection(
        mask, tuple(features), fit_svm(sample, importance, rng), training, held_out, scores, unmasked_scores
    )


def _hold_out(classes: Ints, rng: np.random.Generator) -> Bools:
    """Hold out a quarter of each class, rounded down."""
    order = np.lexsort((rng.random(len(classes)), classes))
    turns = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    held_out = np.zeros(len(classes), np.bool_)
    held_out[order] = turns % _HOLD_OUT_EVERY == _HOLD_OUT_EVERY - 1
    return held_out


def _search(
    sample: TrainingRows,
    importance: Floats,
    unmasked: Svm,
    settings: TrainingSettings,
    rng: np.random.Generator,
    progress: Progress,
) -> list[tuple[Bools, float]]:
    """Give masks to try, each with its slack: the best masks' consensus, lean and then large, and the best one."""
    if not settings.generations:
        return []
    hard = hardness(unmasked, sample)
    search = GeneticSearch(importance, settings.population, rng)
    for generation in range(settings.generations):
        done = 0.1 + 0.65 * generation / settings.generations
        progress(f"Generation {generation + 1} of {settings.generations}", done)
        search.advance(SampledFitness(sample, importance, hard, rng))
    best = search.play_off([SampledFitness(sample, importance, hard, rng) for _ in range(settings.generations // 4)])
    lean, full = (search.consensus(best, size) for size in (int(best[0].sum()), search.most_kept))
    return [(lean, _LEAN_SLACK), (full, _FULL_SLACK), (best[0], _FULL_SLACK)]


def _is_no_worse(
    scores: Floats, unmasked_scores: Floats, rows: TrainingRows, slack: float, rng: np.random.Generator
) -> bool:
    """Say whether a mask scores as well as all features, within the noise that a bootstrap of the rows shows."""
    votes, unmasked_votes = soft_votes(scores), soft_votes(unmasked_scores)

    def gain(weights: Floats) -> float:
        return soft_macro_f(votes, rows, weights) - soft_macro_f(unmasked_votes, rows, weights)

    noise = np.std([gain(rows.weights * rng.exponential(size=len(rows))) for _ in range(_BOOTSTRAPS)])
    return bool(gain(rows.weights) >= -max(slack * float(noise), _NEGLIGIBLE))
