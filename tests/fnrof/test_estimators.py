import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import river.checks
from hypothesis import given, settings
from river import anomaly, preprocessing
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from stream_detector import FNROF, FNROFOutlierDetector
from tests.fnrof.streams import eventful_streams, judge


def labelled(count=1500):
    random = np.random.default_rng(0)
    odd = random.random(count) < 0.02
    return random.normal(size=(count, 4)) * np.where(odd, 8, 1)[:, None], odd


def dicts(records):
    return [dict(zip("abcd", row, strict=True)) for row in records.tolist()]


def test_rivers_checks(monkeypatch):
    records, odd = labelled()
    dataset = list(zip(dicts(records), odd.tolist(), strict=True))
    monkeypatch.setattr(river.checks, "_yield_datasets", lambda *_, **__: iter([dataset]))  # River's is a download.
    river.checks.check_estimator(FNROF())


@parametrize_with_checks([FNROFOutlierDetector()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@settings(max_examples=10)
@given(eventful_streams())
def test_one_by_one_gives_the_scores_of_many_at_once_and_of_the_pipeline(records):
    model, scores = FNROF(window=512), []
    for place, row in enumerate(records[:1500].tolist()):
        x = {column: value for column, value in enumerate(row) if value == value or place % 3}
        if place % 7 == 0:
            model.score_one(dict.fromkeys(x, 99.0))  # Scoring alone teaches nothing.
        scores.append(model.score_one(x))
        model.learn_one(x)
        if place == 1000:
            model = pickle.loads(pickle.dumps(model))
    scores.extend(model.score_learn_many(records[1500:]))
    np.testing.assert_array_equal(scores, FNROF(window=512).score_learn_many(records))
    np.testing.assert_array_equal(scores, np.nan_to_num(judge(records, window=512).score))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_taken_by_column_name(frame):
    records, _ = labelled()
    columns = dict(zip("abcd", records.T, strict=True))
    model = FNROF()
    first = model.score_learn_many(frame({name: values[:700] for name, values in columns.items()}))
    rest = model.score_learn_many(frame({name: columns[name][700:] for name in "dcba"}))
    np.testing.assert_array_equal([*first, *rest], FNROF().score_learn_many(records))


def test_it_works_in_rivers_pipelines_and_filters():
    records, odd = labelled()
    model, flagged = preprocessing.StandardScaler() | anomaly.QuantileFilter(FNROF(), q=0.97), []
    for x in dicts(records):
        flagged.append(model["QuantileFilter"].classify(model.score_one(x)))
        model.learn_one(x)
    assert np.array(flagged)[500:][odd[500:]].mean() > 0.9


def test_it_works_in_a_scikit_learn_pipeline_and_grid_search():
    records, odd = labelled()
    pipeline = make_pipeline(StandardScaler(), FNROFOutlierDetector())
    search = GridSearchCV(pipeline, {"fnrofoutlierdetector__grids": [2, 4]}, scoring="roc_auc", cv=2)
    assert search.fit(records, np.where(odd, -1, 1)).best_score_ > 0.98


def test_a_bad_setting_is_refused():
    with pytest.raises(ValueError, match="window"):
        FNROF(window=3)


def test_every_kind_of_missing_value_and_number_gives_the_same_scores():
    plain = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"]).assign(flag=0.0, count=3.0)
    plain.iloc[::7, [0, 2]] = np.nan
    nullable = plain.astype({"a": "Float64", "flag": "boolean", "count": "Int64"})
    expected, model = FNROF().score_learn_many(plain), FNROF()
    for frame in nullable, nullable.astype(object), pl.DataFrame(nullable.to_dict("list")):
        np.testing.assert_array_equal(FNROF().score_learn_many(frame), expected)
    for (_, row), score in zip(nullable.iterrows(), expected, strict=True):
        assert model.score_one(dict(row)) == score
        model.learn_one(dict(row))


@pytest.mark.parametrize("value", [datetime(2030, 1, 1), timedelta(hours=1), "7"])
@pytest.mark.parametrize("learned", [0, 300])
def test_a_feature_that_is_no_number_is_named_and_nothing_is_learned(value, learned):
    usual = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "when"])
    model, columns = FNROF(), {"a": [1.0], "when": [value]}
    model.score_learn_many(usual[:learned])
    for call, argument in (
        (model.score_learn_many, pd.DataFrame(columns)),
        (model.score_learn_many, pl.DataFrame(columns)),
        (model.learn_one, {"a": 1.0, "when": value}),
    ):
        with pytest.raises(TypeError, match="the feature 'when' holds a"):
            call(argument)
    np.testing.assert_array_equal(model.score_learn_many(usual[learned:]), FNROF().score_learn_many(usual)[learned:])


def test_columns_of_one_name_are_refused():
    with pytest.raises(ValueError, match="two columns are named '1'"):
        FNROF().score_learn_many(pd.DataFrame([[1, 2, 3]], columns=[0, 1, "1"]))
