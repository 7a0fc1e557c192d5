import numpy as np
import polars as pl
import pytest
from sklearn.svm import LinearSVC

from stream_detector.gasvm.distances import similarities
from stream_detector.gasvm.fitness import SampledFitness, soft_macro_f, soft_votes
from stream_detector.gasvm.genetic import GeneticSearch
from stream_detector.gasvm.sample import TrainingRows, draw_rows
from stream_detector.gasvm.selection import select_and_fit
from stream_detector.gasvm.solver import fit_svm
from stream_detector.settings.training import TrainingSettings

SHORT = TrainingSettings(population=10, generations=6)


def rings(count, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.random((count, 2), np.float32)
    return TrainingRows(values, (np.hypot(*(values - 0.5).T) > 0.35).astype(np.int64), np.ones(count), 2)


def test_the_search_finds_a_planted_mask_and_judges_twins_once():
    planted, rng, calls = np.arange(20) % 3 == 0, np.random.default_rng(0), []

    def fitness(mask):
        calls.append(mask.tobytes())
        return (mask == planted).mean()

    search = GeneticSearch(np.ones(20), 24, rng)
    for _ in range(25):
        calls.clear()
        search.advance(fitness)
        assert len(set(calls)) == len(calls)
    assert len(calls) < 24
    assert search.play_off([fitness])[0].tolist() == planted.tolist()


def test_the_consensus_takes_the_most_kept_and_then_the_most_promising():
    search = GeneticSearch(np.array([1.0, 2, 3]), 4, np.random.default_rng(0))
    assert search.consensus(np.array([[1, 1, 0], [1, 0, 1]], np.bool_), 2).tolist() == [True, False, True]


def test_a_lucky_mask_loses_the_play_off():
    search = GeneticSearch(np.ones(9), 8, np.random.default_rng(0))
    lucky = search.masks[0].copy()
    search.advance(lambda mask: float((mask == lucky).all()))
    assert (search.play_off([])[0] == lucky).all()
    assert not (search.play_off([lambda mask: -float((mask == lucky).all())] * 2)[0] == lucky).all()


@pytest.mark.parametrize(("needed", "kept"), [([1, 4], [1, 4]), ([0, 1, 2], [0, 1, 2])])
def test_only_features_that_matter_are_dropped(needed, kept):
    values = np.random.default_rng(0).normal(size=(500, 6 if len(needed) == 2 else 3))
    classes = (values[:, needed].prod(axis=1) > 0).astype(np.int64)
    fit = select_and_fit(pl.DataFrame(values), classes, np.ones(500), SHORT, lambda *_: None)
    assert np.flatnonzero(fit.mask).tolist() == kept
    assert not (fit.training & fit.held_out).any()


def test_the_solver_agrees_with_liblinear():
    sample, fresh = rings(300), rings(500, seed=1)
    svm = fit_svm(sample, np.ones(2), np.random.default_rng(0))
    root = np.linalg.cholesky(similarities(svm.landmarks.T.copy(), svm.landmarks, svm.widths).astype(float))

    def points(rows):
        return np.linalg.solve(root, similarities(rows.values, svm.landmarks, svm.widths).T).T

    peer = LinearSVC(C=8, max_iter=10_000).fit(points(sample), sample.classes, sample.rarity() ** 0.5)
    assert np.corrcoef(peer.decision_function(points(fresh)), svm.scores(fresh.values)[:, 1])[0, 1] > 0.99


def test_the_fitness_is_that_of_leaving_each_row_out():
    sample, rng = rings(40), np.random.default_rng(0)
    fitness = SampledFitness(sample, np.ones(2), np.ones(40), rng)
    widths = np.full(2, 2 / fitness._spread.sum(), np.float32)
    kernel, targets, scores = similarities(sample.values, sample.values.T.copy(), widths), sample.signs() + 1, []
    for row in range(40):
        rest = np.arange(40) != row
        scores.append(kernel[row, rest] @ np.linalg.solve(kernel[rest][:, rest] + 0.05 * np.eye(39), targets[rest]))
    expected = soft_macro_f(soft_votes(np.array(scores)), sample, sample.weights)
    assert fitness(np.ones(2, np.bool_)) == pytest.approx(expected, abs=1e-4)


def test_drawn_rows_stand_for_all():
    rng = np.random.default_rng(0)
    rows, chances = draw_rows(2000, rng.exponential(size=20_000) + 0.1, rng)
    assert len(set(rows)) == 2000
    assert (1 / chances).sum() == pytest.approx(20_000, rel=0.1)


def test_redundant_features_stay_and_no_mask_is_fitted_twice():
    values = np.random.default_rng(0).normal(size=(400, 1)) + np.random.default_rng(1).normal(0, 0.001, (400, 9))
    steps = []
    fit = select_and_fit(
        pl.DataFrame(values), (values[:, 0] > 0) * 1, np.ones(400), SHORT, lambda step, _: steps.append(step)
    )
    assert fit.mask.sum() == 6
    assert [step for step in steps if step.startswith("Testing")] == ["Testing a mask of 6 features"]
