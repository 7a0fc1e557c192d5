import numpy as np
import polars as pl
import pytest
from sklearn.svm import LinearSVC

from stream_detector.gasvm.distances import Landmarks, nearest_distances
from stream_detector.gasvm.encoding import MISSING, Number, signed_log
from stream_detector.gasvm.fitness import SampledFitness, soft_macro_f, soft_votes
from stream_detector.gasvm.genetic import GeneticSearch
from stream_detector.gasvm.sample import TrainingRows, draw_rows
from stream_detector.gasvm.selection import _is_no_worse, select_and_fit
from stream_detector.gasvm.similarity import similarities, weighted_sums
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
    root = np.linalg.cholesky(
        similarities(svm.landmarks.T.copy(), Landmarks.of(svm.landmarks, svm.widths)).astype(float)
    )

    def points(rows):
        return np.linalg.solve(root, similarities(rows.values, Landmarks.of(svm.landmarks, svm.widths)).T).T

    peer = LinearSVC(C=8, max_iter=10_000).fit(points(sample), sample.classes, sample.rarity() ** 0.5)
    assert np.corrcoef(peer.decision_function(points(fresh)), svm.scores(fresh.values)[:, 1])[0, 1] > 0.99


def test_the_fitness_is_that_of_leaving_each_row_out(monkeypatch):
    sample, rng = rings(40), np.random.default_rng(0)
    fitness = SampledFitness(sample, np.ones(2), np.ones(40), rng)
    widths = np.full(2, 2 / fitness._spread.sum(), np.float32)
    kernel, targets, scores = (
        similarities(sample.values, Landmarks.of(sample.values.T.copy(), widths)),
        sample.signs() + 1,
        [],
    )
    for row in range(40):
        rest = np.arange(40) != row
        scores.append(kernel[row, rest] @ np.linalg.solve(kernel[rest][:, rest] + 0.05 * np.eye(39), targets[rest]))
    expected = soft_macro_f(soft_votes(np.array(scores)), sample, sample.weights)
    assert fitness(np.ones(2, np.bool_)) == pytest.approx(expected, abs=1e-4)
    monkeypatch.delattr("stream_detector.gasvm.fitness.inverse_root")  # The same mask is not fitted again.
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


@pytest.mark.parametrize("marks", [1, 37, 700])
def test_distances_are_those_of_their_definition(marks):
    rng = np.random.default_rng(marks)

    def flows(count, wild):
        mostly_zero = rng.random((count, 9)) * (rng.random((count, 9)) < 0.4)
        columns = [
            mostly_zero,
            1 - mostly_zero[:, :2],
            rng.integers(-1, 6, (count, 2)),
            rng.integers(2, size=(count, 1)),
        ]
        values = np.hstack([*columns, rng.normal(size=(count, 1))])
        odd = rng.choice([-1, -0.25, 0.5, 1.5, 3, 9, 1e6], values.shape)
        return np.where(rng.random(values.shape) < wild, odd, values).astype(np.float32)

    known, widths = flows(marks, 0), rng.random(15).astype(np.float32) / 2
    rows, landmarks = (
        np.vstack([flows(50, 0.1)[rng.integers(50, size=70)], known[-1:]]),
        Landmarks.of(known.T.copy(), widths),
    )
    distances = np.abs(rows[:, None] - known).clip(max=1) @ widths.astype(float)
    assert similarities(rows, landmarks) == pytest.approx(np.exp(-distances), rel=1e-5)
    nearest = nearest_distances(rows, landmarks, np.zeros(len(rows), np.float32))
    assert nearest == pytest.approx(distances.min(axis=1), rel=1e-5, abs=0)
    coefficients = rng.normal(size=(marks, 5)).astype(np.float32)
    sums = weighted_sums(rows, landmarks, coefficients)
    assert sums == pytest.approx(np.exp(-distances) @ coefficients, abs=1e-4)
    assert (sums == np.vstack([weighted_sums(row[None], landmarks, coefficients) for row in rows])).all()


@pytest.mark.parametrize("knots", [[2.0], [MISSING, 0, 0.5, 3, 7], [-2, 1]])
def test_a_number_is_encoded_along_its_curve(knots):
    rng = np.random.default_rng(0)
    numbers = rng.choice([0, -0.0, np.nan, np.inf, np.e**3 - 1, *rng.normal(0, 5, 5000) ** 3], 20_000)
    column, curve = pl.Series([None, 0, *numbers], dtype=pl.Float64), (np.array(knots, float), rng.random(len(knots)))
    assert Number("size", *curve).encode(column) == pytest.approx(np.interp(signed_log(column), *curve), rel=1e-12)


@pytest.mark.parametrize(("others", "size", "no_worse"), [(50, 2, True), (50, 40, False), (2, 6, False)])
def test_a_mask_may_lose_a_class_only_if_that_has_few_rows_and_is_one_of_many(others, size, no_worse):
    classes = np.repeat(np.arange(others + 1), [50] * others + [size])
    rows = TrainingRows(np.zeros((len(classes), 1), np.float32), classes, np.ones(len(classes)), others + 1)
    right, without_the_last = (2 * np.eye(others + 1)[each] - 1 for each in (classes, classes % others))
    assert _is_no_worse(without_the_last, right, rows, 3, np.random.default_rng(0)) == no_worse
