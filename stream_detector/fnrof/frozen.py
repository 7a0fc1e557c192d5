"""A detector that is fitted once to a table, and then only scores."""

from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_detector.core.arrays import Floats, as_floats
from stream_detector.fnrof.approximations import Verdicts
from stream_detector.fnrof.detector import Detector
from stream_detector.fnrof.values import with_values
from stream_detector.fnrof.window import numbered_names, spread_sample
from stream_detector.settings.detector import DetectorSettings


class FrozenState(Struct, frozen=True):
    """The fitted records themselves: all else follows from them."""

    settings: DetectorSettings
    records: Floats


class FrozenFNROF:
    """Judges each record against the same table, of which it keeps a window's worth."""

    def __init__(self, state: FrozenState) -> None:
        self.state, self._names = state, numbered_names(state.records.shape[1])
        self._detector = Detector(replace(state.settings, window=len(state.records)), clustering=False)
        window = self._detector.preprocessor.state.window
        window.set_names(self._names)
        window.append(self._names, as_floats(state.records), np.arange(len(state.records)))
        self._detector.counter.refit(self._detector.preprocessor.refit())

    def __reduce__(self) -> tuple[type[Self], tuple[FrozenState]]:
        return type(self), (self.state,)

    @classmethod
    def fit(cls, records: Floats, settings: DetectorSettings) -> Self:
        records = as_floats(records)
        kept = spread_sample(np.flatnonzero(with_values(records)), settings.window)
        return cls(FrozenState(settings, records[kept]))

    def verdicts(self, records: Floats) -> Verdicts:
        return self._detector.score(self._names, as_floats(records))

    def score(self, records: Floats) -> Floats:
        """Score records. Higher is worse."""
        return self.verdicts(records).score
