"""The detector as a River estimator."""

import math
import operator
import struct
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal

import numpy as np
from river.base import AnomalyDetector

from stream_detector.core.arrays import Floats
from stream_detector.core.codec import decode, encode
from stream_detector.fnrof.detector import Detector, DetectorState
from stream_detector.fnrof.inputs import named_columns, named_numbers
from stream_detector.fnrof.one_by_one import OneByOne
from stream_detector.fnrof.schedule import WARM_UP
from stream_detector.settings.detector import DetectorSettings, checked

_DEFAULTS = DetectorSettings()


class FNROF(AnomalyDetector):
    """The fuzzy neighbourhood rough set outlier factor, over a sliding window.

    It needs no scaling, and features may come and go. Values are numbers; None, NA, NaN and infinities are missing.
    Scores are those of `stream-detector detect`: higher is worse.
    The first 128 records, and records with no value, score 0.

    Parameters
    ----------
    window
        Records that the grids remember.
    grids
        Shifted grids for each subset of the features.
    false_alarm_rate
        Share of clean records that may be ruled out, and so left unlearned.
    scoring
        Ours, or the FNROF paper's as printed.
    seed
        Seed of the subsets and grid shifts.

    Examples
    --------
    >>> import numpy as np
    >>> from stream_detector import FNROF
    >>> model = FNROF()
    >>> for air, dew in np.random.default_rng(0).normal([20, 10], 1, (1000, 2)):
    ...     model.learn_one({"air": air, "dew": dew})
    >>> model.score_one({"air": 35, "dew": 10}) > 2 * model.score_one({"air": 20, "dew": 10})
    True

    Many records at once are much quicker:

    >>> readings = np.random.default_rng(1).normal(size=(5000, 4))
    >>> readings[4321, 2] = 12
    >>> int(FNROF().score_learn_many(readings).argmax())
    4321
    """

    def __init__(
        self,
        window: int = _DEFAULTS.window,
        grids: int = _DEFAULTS.grids,
        false_alarm_rate: float = _DEFAULTS.false_alarm_rate,
        scoring: Literal["default", "paper"] = _DEFAULTS.scoring,
        seed: int | None = _DEFAULTS.seed,
    ) -> None:
        self.window, self.grids, self.false_alarm_rate = window, grids, false_alarm_rate
        self.scoring, self.seed = scoring, seed
        settings = checked(DetectorSettings(false_alarm_rate, window, grids, scoring, seed or 0))
        self._detector = Detector(settings, clustering=False)
        self._one_by_one: OneByOne | None = None
        self._in_order: Callable[[Mapping[Any, Any]], tuple[Any, ...]] = tuple
        self._scored: tuple[Any, ...] | None = None  # The values that the scorer scored last, until learned.
        self._waiting: list[Floats] = []
        self._waiting_names: tuple[str, ...] = ()

    def score_one(self, x: Mapping[Hashable, Any]) -> float:
        if scorer := self._one_by_one or self._start_one_by_one(x):
            try:
                values = self._in_order(x) if len(x) == scorer.width else ()
                score = scorer.score(values)
            except (KeyError, struct.error):  # It has other features, or values that are not plain numbers.
                values, score = self._score_unusual(scorer, x)
            if score == score:
                self._scored = values
                return score
            self._scored = None
            if self._one_by_one:
                return 0.0
        row = _one_row(x)
        score = float(self._detector.score(*row).score[0]) if self._detector.preprocessor.baseline else 0.0
        return score if score == score else 0.0

    def learn_one(self, x: Mapping[Hashable, Any]) -> None:
        try:
            is_scored = self._scored and len(x) == len(self._scored) and self._in_order(x) == self._scored
        except (KeyError, TypeError):  # The missing value of pandas cannot be compared.
            is_scored = False
        if not is_scored and (self._one_by_one or self._start_one_by_one(x)):
            self.score_one(x)
        if not (scorer := self._one_by_one):
            self._learn_later(*_one_row(x))
        elif self._scored:
            self._scored = None
            if not scorer.learn_last():
                self._stop_one_by_one()

    def score_learn_many(self, X: Any) -> Floats:
        """Score each row of a NumPy array, or of a pandas or polars frame, and then learn it.

        An array's features are named by their column numbers.
        """
        names, records = named_columns(X)
        self._stop_one_by_one()
        self._learn_waiting()
        scores = np.zeros(len(records))
        for rows, merged in self._detector.scored_blocks(names, records):
            scores[rows] = merged.score
        return scores

    def _start_one_by_one(self, x: Mapping[Hashable, Any]) -> OneByOne | None:
        self._detector.refit_if_due()
        if OneByOne.suits(self._detector):
            self._one_by_one = OneByOne(self._detector)
            keys = {str(key): key for key in x}
            wanted = [keys.get(name, name) for name in self._one_by_one.names]
            self._in_order = operator.itemgetter(*wanted) if len(wanted) > 1 else lambda x: (x[wanted[0]],)
        return self._one_by_one

    def _score_unusual(self, scorer: OneByOne, x: Mapping[Hashable, Any]) -> tuple[tuple[float, ...], float]:
        """Score by the scorer, or stop it where the record has a feature that the detector has yet to take in."""
        self._scored, named = None, named_numbers(x)
        values = tuple(named.pop(name, math.nan) for name in scorer.names)
        if any(map(math.isfinite, named.values())):
            self._stop_one_by_one()
            return values, math.nan
        return values, scorer.score(values)

    def _learn_later(self, names: tuple[str, ...], row: Floats) -> None:
        """Learn a record. Those of the warm-up wait to be learned together, since nothing is scored until its end."""
        if names != self._waiting_names:
            self._learn_waiting()
        self._waiting_names = names
        self._waiting.append(row)
        if self._detector.preprocessor.state.window.seen + len(self._waiting) >= WARM_UP:
            self._learn_waiting()

    def _learn_waiting(self) -> None:
        if self._waiting:
            self._detector.score_learn(self._waiting_names, np.concatenate(self._waiting))
            self._waiting.clear()

    def _stop_one_by_one(self) -> None:
        if self._one_by_one:
            self._one_by_one.close()
        self._one_by_one, self._scored, self._in_order = None, None, tuple

    def __getstate__(self) -> dict[str, Any]:
        self._stop_one_by_one()
        self._learn_waiting()
        return {"parameters": self._get_params(), "detector": encode(self._detector.snapshot())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        FNROF.__init__(self, **state["parameters"])
        self._detector.restore(decode(state["detector"], DetectorState))


def _one_row(x: Mapping[Hashable, Any]) -> tuple[tuple[str, ...], Floats]:
    named = named_numbers(x)
    return tuple(named), np.array([list(named.values())])
