"""GA-SVM as a scikit-learn classifier."""

from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.gasvm.encoding import encode
from stream_detector.gasvm.selection import select_and_fit
from stream_detector.settings.training import TrainingSettings

_DEFAULTS = TrainingSettings()


class GASVMClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An SVM on the features that a genetic search keeps, as `stream-detector train` fits it.

    Features need no scaling, and NaN and infinity count as missing.

    Parameters
    ----------
    population
        Feature masks in each generation.
    generations
        Generations of the search. With 0, every feature is kept.
    random_state
        Seeds the search and its samples.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> y = np.where(X[:, 0] * X[:, 2] > 0, "benign", "attack")
    >>> classifier = GASVMClassifier(generations=3, random_state=0).fit(X, y)
    >>> classifier.get_support().tolist()
    [True, False, True]
    >>> classifier.predict([[1, 0, 1], [1, 0, -1]]).tolist()
    ['benign', 'attack']
    """

    def __init__(
        self,
        *,
        population: int = _DEFAULTS.population,
        generations: int = _DEFAULTS.generations,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.population = population
        self.generations = generations
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        seed = check_random_state(self.random_state).randint(2**31)
        given = {"population": self.population, "generations": self.generations, "search_seed": seed}
        settings = msgspec.convert(msgspec.to_builtins(given, enc_hook=np.generic.item), TrainingSettings)
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite=False)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and so there is nothing to tell apart")
        selection = select_and_fit(_table(X), classes, np.ones(len(y)), settings, lambda *_: None)
        self.support_, self._features, self._svm = selection.mask.copy(), selection.features, selection.svm
        return self

    def decision_function(self, X: Any) -> Floats:
        """Give a score for each class; or with two, the second's lead over the first."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Any:
        chosen = self._scores(X).argmax(axis=1)
        return self.classes_[chosen]

    def get_support(self, indices: bool = False) -> Bools | Ints:
        """Give the mask of the kept features, or their indices."""
        check_is_fitted(self)
        return np.flatnonzero(self.support_) if indices else self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite=False, reset=False)
        return self._svm.scores(encode(self._features, _table(X)))


def _table(X: Floats) -> pl.DataFrame:
    return pl.DataFrame(X, orient="row")
