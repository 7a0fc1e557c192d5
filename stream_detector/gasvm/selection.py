"""GA-SVM itself: search for a mask, test it on rows that the search never saw, and fit the SVM."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import polars as pl
from scipy.stats.contingency import chi2_contingency

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.gasvm import holdout
from stream_detector.gasvm.cores import one_task_a_core
from stream_detector.gasvm.encoding import Feature, encode
from stream_detector.gasvm.fitness import SampledFitness, soft_macro_f, soft_votes
from stream_detector.gasvm.genetic import GeneticSearch
from stream_detector.gasvm.metric import learn_metric
from stream_detector.gasvm.sample import TrainingRows
from stream_detector.gasvm.solver import fit_svm, hardness
from stream_detector.gasvm.svm import Svm
from stream_detector.settings.training import TrainingSettings

Progress = Callable[[str, float], None]  # What is being done, and the share of the whole that is behind.

_WORTH_DROPPING = 0.005  # The gain in fitness for which a lean mask is preferred.
_BINS, _CHANCE = 8, 0.001
_SHUFFLES = 50
# Standard errors that a mask may lose. Rare classes make the measure noisy, so a lean mask is given little slack.
_LEAN_SLACK, _FULL_SLACK = 0.5, 3.0
_NEGLIGIBLE = 0.002  # A loss of F-measure that is no loss, however little noise there is,
_MOST_LOST = 0.03  # and one that is too great, however few rows there are to prove it. Not tuned.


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
    table: pl.DataFrame,
    classes: Ints,
    weights: Floats,
    settings: TrainingSettings,
    progress: Progress,
    order: pl.DataFrame | None = None,
) -> Selection:
    """Choose a feature mask and fit the SVM on it. `classes` counts from 0, with no number left out.

    `order` has the columns by which rows that are alike lie together, as `holdout.positions` wants them.
    """
    rng = np.random.default_rng(settings.search_seed)
    line = holdout.positions(classes, order, rng)
    held_out = holdout.stretch(line, 0)
    training = ~held_out
    held_out = held_out if held_out.any() else training  # No class has a row to spare.

    def encoded(mask: Bools, fitted_on: Bools, rng: np.random.Generator) -> tuple[list[Feature], Floats, TrainingRows]:
        columns = table[:, np.flatnonzero(mask)]
        features, importance = learn_metric(columns.filter(fitted_on), classes[fitted_on], rng)
        return features, importance, TrainingRows(encode(features, columns), classes, weights, int(classes.max()) + 1)

    def final_fit(mask: Bools) -> tuple[tuple[Feature, ...], Svm]:
        rng = np.random.default_rng([settings.search_seed, 1])  # Its own, since it runs beside other work.
        features, importance, sample = encoded(mask, np.ones(len(classes), np.bool_), rng)
        return tuple(features), fit_svm(sample, importance, rng)

    progress("Fitting all features", 0)
    everything = np.ones(table.width, np.bool_)
    _, importance, sample = encoded(everything, training, rng)
    training_rows, holdout_rows = sample[training], sample[held_out]
    unmasked = fit_svm(training_rows, importance, rng)
    unmasked_scores = unmasked.scores(holdout_rows.values)
    hard = functools.cache(lambda: hardness(unmasked, training_rows))

    def fitness() -> SampledFitness:
        if order is not None:
            apart = holdout.stretch(line[training] / (1 - holdout.SHARE), rng.random())
            if apart.any() and not apart.all():
                return SampledFitness(training_rows, importance, hard(), rng, apart)
        return SampledFitness(training_rows, importance, hard(), rng)

    def held_out_scores(mask: Bools) -> Floats:
        return fit_svm(training_rows.masked(mask), importance[mask], rng).scores(holdout_rows.masked(mask).values)

    finalists = _search(training_rows, fitness, importance, settings, rng, progress) if settings.generations else []
    with one_task_a_core() as pool:
        for mask, slack in takewhile(lambda finalist: not finalist[0].all(), finalists):
            progress(f"Testing a mask of {mask.sum()} features", 0.8)
            test, final = pool.submit(held_out_scores, mask), pool.submit(final_fit, mask)  # Most masks pass.
            if _is_no_worse(scores := test.result(), unmasked_scores, holdout_rows, slack, rng):
                progress("Fitting every row", 0.9)
                return Selection(mask, *final.result(), training, held_out, scores, unmasked_scores)
    progress("Fitting every row", 0.9)
    return Selection(everything, *final_fit(everything), training, held_out, unmasked_scores, unmasked_scores)


def _search(
    sample: TrainingRows,
    fitness: Callable[[], SampledFitness],
    importance: Floats,
    settings: TrainingSettings,
    rng: np.random.Generator,
    progress: Progress,
) -> list[tuple[Bools, float]]:
    """Give the distinct masks to try, each with its slack: the best masks' consensus, and then the best one.

    Features that are redundant here may not be on another network, so the consensus takes in as many as a mask may
    have, unless a lean one is plainly fitter.
    """
    with one_task_a_core() as pool:
        search = GeneticSearch(importance, settings.population, rng, pool.map)
        for generation in range(settings.generations):
            done = 0.1 + 0.65 * generation / settings.generations
            progress(f"Generation {generation + 1} of {settings.generations}", done)
            search.advance(fitness())
        judges = [fitness() for _ in range(max(settings.generations // 4, 1))]
        best = search.play_off(judges)
    lean, full = (search.consensus(best, size) for size in (int(best[0].sum()), search.most_kept))
    full &= lean | _tells_alone(sample)
    pays = (lean != full).any() and np.mean([judge(lean) - judge(full) for judge in judges]) > _WORTH_DROPPING
    finalists = [(lean, _LEAN_SLACK)] * bool(pays) + [(full, _FULL_SLACK)]
    return finalists + [(best[0], _FULL_SLACK)] * all((best[0] != mask).any() for mask, _ in finalists)


def _tells_alone(sample: TrainingRows) -> Bools:
    """Say of each feature whether it goes with the class, by a chi-squared test. Noise does not."""
    chances = []
    for column in sample.values.T:
        bins = (column * _BINS).round().astype(np.int64)
        cells = (bins - bins.min()) * sample.class_count + sample.classes
        counts = np.bincount(cells, minlength=(np.ptp(bins) + 1) * sample.class_count).reshape(-1, sample.class_count)
        counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
        chances.append(chi2_contingency(counts).pvalue)
    return np.array(chances) < _CHANCE


def _is_no_worse(
    scores: Floats, unmasked_scores: Floats, rows: TrainingRows, slack: float, rng: np.random.Generator
) -> bool:
    """Say whether a mask scores as well as all features, within the noise of swapping their answers at random.

    A bootstrap would miss the noise of a class of two rows, which it always finds both right or both wrong.
    """
    votes, unmasked_votes = soft_votes(scores), soft_votes(unmasked_scores)
    difference = unmasked_votes - votes

    def gain(swapped: Bools) -> float:
        moved = difference * swapped[:, None]
        return soft_macro_f(votes + moved, rows, rows.weights) - soft_macro_f(
            unmasked_votes - moved, rows, rows.weights
        )

    noise = np.std([gain(rng.random(len(rows)) < 0.5) for _ in range(_SHUFFLES)])
    return bool(gain(np.zeros(len(rows), np.bool_)) >= -np.clip(slack * noise, _NEGLIGIBLE, _MOST_LOST))
