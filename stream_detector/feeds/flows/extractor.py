"""Ingest's part of the feed of flows."""

from enum import StrEnum

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from stream_detector.core.arrays import Floats16
from stream_detector.core.records import Records
from stream_detector.core.stage import Lane, Output, Topic
from stream_detector.feeds.base import Extraction, Extractor
from stream_detector.feeds.flows.baselines import OWN_BASELINE, DirectionBaselines, DirectionScores
from stream_detector.feeds.flows.behaviours import BEHAVIOURS
from stream_detector.feeds.flows.features import FlowEncoder, FlowEncoderState
from stream_detector.feeds.flows.history import Findings, FlowHistory, HistoryState
from stream_detector.feeds.flows.record import BEHAVIOUR, PART, Part, counted
from stream_detector.fnrof.detector import DetectorState
from stream_detector.settings.alerts import NetworkSettings
from stream_detector.settings.detector import DetectorSettings


class FlowEvidence(Struct, frozen=True):
    """What ingest tells the reducer of a batch."""

    names: tuple[str, ...]
    values: Floats16  # The features. They are blurred by far more than 16 bits lose.
    findings: Findings = field(default_factory=Findings)
    by_direction: list[DirectionScores] = []


class Upgrade(StrEnum):
    """How far a pipeline is from the first release, whose one baseline learned all flows."""

    NONE = "none"
    REPLAYING = "replaying"  # The mappers have counted these flows as that release encoded them.
    DONE = "done"  # The main baseline stands in for the others while they warm up.


class FlowState(Struct, frozen=True):
    history: HistoryState
    encoder: FlowEncoderState
    baselines: dict[str, DetectorState] = {}
    upgrade: Upgrade = Upgrade.NONE


class FlowExtractor(Extractor):
    """Adds each flow's history, hands the flows to the classifier, and encodes them for the detectors."""

    state_type = FlowState

    def __init__(self, detector: DetectorSettings, network: NetworkSettings) -> None:
        self._settings, self._upgrade = detector, Upgrade.NONE
        self._history, self._encoder = FlowHistory(network.home_network), FlowEncoder()
        self._baselines = DirectionBaselines(detector, {})

    def extract(self, records: Records) -> Extraction:
        records, directions, findings, text_keys = self._history.observe(records)
        if self._upgrade is Upgrade.REPLAYING:
            return self._replay(records)
        # No baseline sees a flow that is known for an attack, so none can come to take attacks for normal.
        unnamed = np.ones(len(records), np.bool_)
        unnamed[findings.rows[findings.found["decisive"]]] = False
        if PART in records.table:
            unnamed &= records.table[PART].cast(pl.String).ne_missing(Part.REPEAT.value).to_numpy()
        chosen = {name: unnamed & (directions == direction) for name, direction in OWN_BASELINE.items()}
        main = unnamed & ~np.logical_or.reduce(list(chosen.values()))
        features = self._encoder.encode(records, {"": main} | chosen, text_keys)
        by_direction = self._baselines.score_learn(features, chosen)
        if self._upgrade is Upgrade.DONE:
            main = unnamed
            for scores in by_direction:
                main[scores.rows] = False
        evidence = FlowEvidence(features.names, features.values.astype(np.float16), findings, by_direction)
        outputs = [Output(Lane(Topic.FLOWS), flows)] if (flows := counted(records)) else []
        return Extraction(records, *features, evidence, withheld=~main, outputs=outputs)

    def reconfigure(self) -> bool:
        if replayed := self._upgrade is Upgrade.REPLAYING:
            self._upgrade = Upgrade.DONE
        return replayed

    def snapshot(self) -> FlowState:
        return FlowState(self._history.snapshot(), self._encoder.snapshot(), self._baselines.snapshot(), self._upgrade)

    def restore(self, state: FlowState) -> None:
        self._history.restore(state.history)
        self._encoder.restore(state.encoder)
        self._baselines, self._upgrade = DirectionBaselines(self._settings, state.baselines), state.upgrade

    def _replay(self, records: Records) -> Extraction:
        later = {behaviour.measure for behaviour in BEHAVIOURS}
        attributes = tuple(each for each in records.attributes if each not in later)
        earlier = replace(records, table=records.table.drop(BEHAVIOUR, strict=False), attributes=attributes)
        features = self._encoder.encode(earlier, {"": np.ones(len(records), np.bool_)})
        evidence = FlowEvidence(features.names, features.values.astype(np.float16))
        return Extraction(records, *features, evidence, outputs=[Output(Lane(Topic.FLOWS), records)])
