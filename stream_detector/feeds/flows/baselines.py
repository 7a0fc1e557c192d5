"""The baselines of inbound and of internal flows, so that neither makes outbound traffic look odd.

The pipeline's detector keeps the baseline of all other flows. These two are detectors of the same kind, kept at ingest.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints
from stream_detector.feeds.flows.directions import Direction
from stream_detector.feeds.flows.features import FlowFeatures
from stream_detector.fnrof.approximations import approximate
from stream_detector.fnrof.detector import Detector, DetectorState
from stream_detector.fnrof.faults import FAULTS, find_faults
from stream_detector.fnrof.values import indices_of
from stream_detector.settings.detector import DetectorSettings

OWN_BASELINE = {direction.name.lower(): direction.value for direction in (Direction.INBOUND, Direction.INTERNAL)}


class DirectionScores(Struct, frozen=True):
    """What one baseline made of some rows of a batch."""

    rows: Ints
    scores: Floats32  # Three rows: the first three fields of `Merged`.
    usual: Floats  # For each feature, its usual low and high value.
    faults: pl.DataFrame | None

    def fits(self, records: int, names: tuple[str, ...]) -> bool:
        faults, rows = self.faults, self.rows
        if rows.ndim != 1 or not rows.size or rows.min() < 0 or rows.max() >= records:
            return False
        if faults is not None and not (
            faults.schema == FAULTS and faults["record"].is_in(rows).all() and faults["feature"].is_in(names).all()
        ):
            return False
        return self.scores.shape == (3, len(rows)) and self.usual.shape == (len(names), 2)


class DirectionBaselines:
    def __init__(self, settings: DetectorSettings, states: Mapping[str, DetectorState]) -> None:
        self._settings = settings
        self._detectors: dict[str, Detector] = {}
        for name, state in states.items():
            self._detector(name).restore(state)

    def score_learn(self, features: FlowFeatures, chosen: Mapping[str, Bools]) -> list[DirectionScores]:
        """Score and learn each baseline's flows. Those that come during its warm-up are left out of the result."""
        return [
            scores
            for name in OWN_BASELINE
            if len(rows := np.flatnonzero(chosen[name]))
            for scores in self._scores(self._detector(name), features, rows)
        ]

    def snapshot(self) -> dict[str, DetectorState]:
        return {name: self._detectors[name].snapshot() for name in sorted(self._detectors)}

    def _detector(self, name: str) -> Detector:
        if name not in self._detectors:
            self._detectors[name] = Detector(self._settings, clustering=False)
        return self._detectors[name]

    def _scores(self, detector: Detector, features: FlowFeatures, rows: Ints) -> Iterator[DirectionScores]:
        names, values = features.names, features.values[rows]
        for here, merged in detector.scored_blocks(names, values, floods=True):
            baseline = detector.preprocessor.baseline
            assert baseline
            flagged = here[approximate(merged, self._settings.scoring).flagged]
            faults = find_faults(baseline, names, values[flagged], rows[flagged]) if len(flagged) else None
            usual = np.vstack([baseline.usual, [np.nan, np.nan]])[indices_of(names, baseline.names)]
            yield DirectionScores(rows[here], np.array(merged[:3], np.float32), usual, faults)
