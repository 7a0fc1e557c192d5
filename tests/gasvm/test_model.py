import contextlib
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_rel
from sklearn.metrics import precision_recall_fscore_support

from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.gasvm.distances import Landmarks, nearest_distances
from stream_detector.gasvm.model import Classifier
from stream_detector.gasvm.report import confusions, evaluate, t_test
from stream_detector.gasvm.reservoir import CLASS, ORDER, PRIORITY, Reservoir
from stream_detector.gasvm.training import train
from tests.traffic import NO_SEARCH, enriched, model_file


def trained(features, labels, **options):
    return Classifier(codec.encode(train(pl.DataFrame(features), pl.Series(labels), NO_SEARCH, **options)))


def test_known_attacks_are_named_and_others_are_suspicious():
    table = enriched(("port_scan", "syn_flood", "exfiltration"), seed=1).table
    results = Classifier(model_file()).classify(table).with_columns(table["class"])
    by_class = results.partition_by("class", as_dict=True)
    for name in "port_scan", "syn_flood", "benign":
        assert (by_class[name,]["predicted"] == name).mean() > 0.97
    assert (by_class["benign",]["verdict"] == "benign").mean() > 0.96
    assert set(by_class["exfiltration",]["verdict"]) == {"suspicious"}


@given(st.integers(0, 1500), st.integers(0, 200))
def test_a_flows_result_does_not_depend_on_its_batch(start, count):
    classifier, table = Classifier(model_file()), enriched(seed=1).table[start : start + 300]
    assert classifier.classify(table[1 : 1 + count]).equals(classifier.classify(table)[1 : 1 + count])


def test_confidence_is_the_share_that_is_right():
    rng = np.random.default_rng(0)
    attack = rng.random(12_000) < 0.3
    table, labels = pl.DataFrame({"x": rng.normal(2 * attack)}), np.where(attack, "attack", "benign")
    results = trained(table[:3000], labels[:3000]).classify(table[3000:]).with_columns(truth=labels[3000:])
    thirds = results.group_by(pl.col("confidence").rank("ordinal") * 3 // 9001)
    shares = thirds.agg(said=pl.col("confidence").mean(), right=(pl.col("predicted") == pl.col("truth")).mean())
    assert shares["said"].to_numpy() == pytest.approx(shares["right"].to_numpy(), abs=0.06)
    assert shares["said"].max() - shares["said"].min() > 0.1


def test_tiny_classes_text_and_odd_values():
    size = [*np.linspace(-5, 5, 40), np.inf, None, 1e308, 9e3, 9.1e3]
    kinds, labels = ["a", None] * 21 + ["rare", "a", "a"], ["Normal"] * 42 + ["one", "two", "two"]
    classifier = trained({"size": size, "kind": kinds, "same": [1.0] * 45, "id": list(map(str, range(45)))}, labels)
    assert "id" not in classifier.needs
    fresh = {"size": [1e308, 9.05e3, -np.inf, 0.0], "kind": ["rare", "a", None, "never seen"], "same": [1.0] * 4}
    results = classifier.classify(pl.DataFrame(fresh))
    assert results["predicted"].to_list() == ["one", "two", "Normal", "Normal"]
    assert results["confidence"].is_between(0, 1).all()


def test_two_rows_are_enough():
    assert trained({"x": [0.0, 9.0]}, ["benign", "bad"]).classify(pl.DataFrame({"x": [8.0]}))[0, 0] == "bad"


def test_training_is_seeded():
    assert model_file.__wrapped__() == model_file()


@pytest.mark.parametrize(
    ("labels", "benign", "cause"),
    [
        ("aaaa", None, "all rows are a"),
        ("abab", None, "name one of a, b with --benign"),
        ("abab", "c", "no row has the benign class c"),
    ],
)
def test_unusable_classes(labels, benign, cause):
    with pytest.raises(UserError, match=cause):
        trained({"x": [1.0, 2, 3, 4]}, list(labels), benign=benign)


def test_lacking_features_are_refused_by_name():
    table = enriched().table.drop("state").with_columns(duration=pl.lit("long"))
    with pytest.raises(UserError, match=r"needs: state, duration\."):
        Classifier(model_file()).classify(table)


@settings(max_examples=150)
@given(st.data())
def test_a_model_with_a_valid_checksum_and_any_part_wrong_is_refused_or_works(data):
    plain = place = msgspec.msgpack.decode(model_file()[10:])
    while True:
        key = data.draw(st.sampled_from(sorted(place) if isinstance(place, dict) else range(min(len(place), 4))))
        if not (isinstance(place[key], dict | list) and place[key] and data.draw(st.integers(0, 4))):
            break
        place = place[key]
    arrays = [[kind, shape, bytes(int(np.prod(shape)) * int(kind[2]))] for kind in ("<f4", "<f8") for shape in SHAPES]
    place[key] = data.draw(st.sampled_from([None, 0, -1, "x", [], float("nan"), *arrays]))
    with contextlib.suppress(UserError):
        assert len(Classifier(codec.encode(plain)).classify(FEW_FLOWS)) == len(FEW_FLOWS)


SHAPES = [], [0], [3], [32, 0], [1, 32], [3, 3]
FEW_FLOWS = enriched().table[:20]


def test_measures_and_t_test_agree_with_scikit_learn_and_scipy():
    actual, first, second = np.random.default_rng(0).choice(list("abcd"), (3, 200)).tolist()
    found = [evaluate(confusions(actual, predicted)) for predicted in (first, second)]
    peers = [precision_recall_fscore_support(actual, predicted) for predicted in (first, second)]
    ours = [found[0].classes[name] for name in "abcd"]
    assert np.allclose([[m.precision, m.recall, m.f_measure, m.rows] for m in ours], np.transpose(peers[0]))
    assert t_test(*found).p_value == pytest.approx(ttest_rel(peers[0][2], peers[1][2]).pvalue)
    assert t_test(found[0], found[0]) is None


@given(st.integers(1, 700))
def test_the_reservoir_keeps_rare_classes_whole_and_the_newest_of_the_rest(batch):
    classes = np.random.default_rng(0).choice(["big", "middle", "rare"], 3000, p=[0.79, 0.2, 0.01])
    rows, reservoir = pl.DataFrame({CLASS: classes, PRIORITY: range(3000)}), Reservoir(300)
    for part in rows.iter_slices(batch + 20):
        reservoir.add(part)
        assert sum(map(len, reservoir.parts)) <= 450
    quota = (300 - (classes == "rare").sum()) // 2
    assert reservoir.rows().equals(rows.group_by(CLASS).tail(quota).sort(PRIORITY))
    weights = reservoir.weights(pl.Series(["big", "rare"]))
    assert weights[0] / weights[1] == pytest.approx((classes == "big").sum() / quota)


def test_a_stored_model_of_the_first_format_still_works():
    classifier = Classifier.open(Path(__file__).with_name("format-1.model"))
    results = classifier.classify(pl.DataFrame({"size": [5.0, 900.0], "kind": ["web", "scan"]}))
    assert results["predicted", "verdict"].rows() == [("benign", "benign"), ("probe", "attack")]


def test_confidence_falls_for_flows_unlike_those_of_training():
    classifier, table = Classifier(model_file()), enriched(seed=1).table
    elsewhere = table.with_columns(
        pl.col("^.*_(bytes|packets|100)$") * 1000, service=pl.lit("irc"), direction=pl.lit("x")
    )
    at_home, away = classifier.classify(table), classifier.classify(elsewhere)
    assert at_home["confidence"].median() > 0.95
    assert (away["confidence"].max(), away["unfamiliar"].mean()) == (pytest.approx(0.5, abs=0.1), 1)


def test_held_out_rows_are_other_hosts_so_that_twins_give_nothing_away():
    rng = np.random.default_rng(0)
    hosts = rng.integers(0, 80, 1600)  # Each has a value of its own, and a class that has nothing to do with that.
    features, labels = {"x": rng.permutation(80)[hosts] * 1.0}, np.where(hosts % 2, "benign", "bad")
    order = dict(zip(ORDER, (hosts, np.arange(len(hosts))), strict=True))
    by_rows, by_hosts = (trained(each, labels).model.summary.with_search for each in (features, features | order))
    assert by_hosts.macro_f_measure < 0.75 < 0.95 < by_rows.macro_f_measure


def test_the_kernel_and_the_scores_agree_with_numpy():
    svm = Classifier(model_file()).model.svm
    values = svm.landmarks.T[::7] + np.random.default_rng(0).normal(0, 0.3, len(svm.widths)).astype(np.float32)
    distances = np.einsum("rfl,f->rl", np.abs(values[:, :, None] - svm.landmarks).clip(max=1), svm.widths.astype(float))
    assert svm.scores(values) == pytest.approx(np.exp(-distances) @ svm.coefficients - 1, abs=1e-4)
    nearest = nearest_distances(values, Landmarks.of(svm.landmarks, svm.widths), np.zeros(len(values), np.float32))
    assert nearest == pytest.approx(distances.min(axis=1), rel=1e-5)
