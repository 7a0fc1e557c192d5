"""The detector as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from stream_detector.core.arrays import Floats, Ints
from stream_detector.fnrof.frozen import FrozenFNROF
from stream_detector.settings.detector import DetectorSettings, checked

_DEFAULTS = DetectorSettings()


class FNROFOutlierDetector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """The fuzzy neighbourhood rough set outlier factor, fitted once to a table. NaN is missing.

    Parameters
    ----------
    contamination : float in (0, 0.5], default=0.01
        Share of the training rows that `predict` calls outliers.
    window : int, default=16384
        The most training rows to keep, picked evenly.
    grids : int, default=4
        Shifted grids for each subset of the features.
    random_state : int, RandomState instance or None, default=0
        Seed of the subsets and grid shifts.

    Attributes
    ----------
    offset_ : float
        `decision_function` is `score_samples` less this.

    Examples
    --------
    >>> import numpy as np
    >>> from stream_detector import FNROFOutlierDetector
    >>> usual = np.random.default_rng(0).normal(size=(1000, 2))
    >>> FNROFOutlierDetector().fit(usual).predict([[0, 0], [0, 9]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        contamination: float = 0.01,
        window: int = _DEFAULTS.window,
        grids: int = _DEFAULTS.grids,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.contamination, self.window, self.grids, self.random_state = contamination, window, grids, random_state

    def fit(self, X: Any, y: object = None) -> Self:
        if not 0 < self.contamination <= 0.5:
            raise ValueError(f"contamination must be above 0 and at most 0.5, not {self.contamination}")
        records = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        seed = int(check_random_state(self.random_state).randint(2**31))
        self.detector_ = FrozenFNROF.fit(
            records, checked(DetectorSettings(window=self.window, grids=self.grids, seed=seed))
        )
        self.offset_ = float(np.quantile(self._normality(records), self.contamination))
        return self

    def score_samples(self, X: Any) -> Floats:
        """Score rows. Higher is more normal, as everywhere in scikit-learn."""
        check_is_fitted(self)
        return self._normality(validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False))

    def decision_function(self, X: Any) -> Floats:
        """Score rows so that outliers are negative."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """Give -1 for outliers, and 1 for the rest."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _normality(self, records: Floats) -> Floats:
        return -np.nan_to_num(self.detector_.score(records))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
