"""Users pickle estimators, as River and scikit-learn tell them to. Each sample has rows, and the scores they got."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest

METHODS = {"FNROF": "score_learn_many", "FNROFOutlierDetector": "score_samples", "GASVMClassifier": "decision_function"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", METHODS)
def test_an_estimator_that_the_first_release_pickled_scores_as_it_did(name):
    sample = Path(__file__).parent / "estimators-1" / f"{name}.pickle.gz"
    estimator, rows, scores = pickle.loads(gzip.decompress(sample.read_bytes()))
    np.testing.assert_allclose(getattr(pickle.loads(estimator), METHODS[name])(np.array(rows)), scores, atol=1e-3)


def test_a_wide_detector_of_the_first_release_goes_on_with_no_warm_up():
    """It had learned 140 records of 200 coin flips, in more subsets than such a table now gets."""
    sample = Path(__file__).parent / "estimators-1" / "FNROF-wide.pickle.gz"
    rows = np.random.default_rng(1).integers(2, size=(15, 200)).astype(float)
    rows[3, :20] = 9
    scores = pickle.loads(gzip.decompress(sample.read_bytes())).score_learn_many(rows)
    assert scores.min() > 0
    assert scores.argmax() == 3
