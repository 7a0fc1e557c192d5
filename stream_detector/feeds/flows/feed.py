"""The feed of network flows."""

import functools

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.alerts.mutes import Mutes
from stream_detector.core.records import Records
from stream_detector.core.stage import Lane, Output, Task, Topic
from stream_detector.feeds.base import Alerter, Extraction, Extractor, Feed, Judgement, Ranges
from stream_detector.feeds.flows.alerter import OutlierAlerter
from stream_detector.feeds.flows.features import FlowEncoder, FlowEncoderState, FlowFeatures, scale_of
from stream_detector.feeds.flows.metrics import FlowMetrics
from stream_detector.feeds.flows.reasons import flow_reasons
from stream_detector.feeds.flows.record import PROBE
from stream_detector.feeds.flows.traffic import TrafficState, TrafficWindows
from stream_detector.feeds.presentation import FeatureAxis, Presentation
from stream_detector.fnrof.batch import ScoredBatch
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings


class FlowFeed(Feed):
    """All of a probe's flows share a shard, since the traffic windows span its hosts."""

    contents = "flows"
    evidence_type = FlowFeatures
    scores_text = True
    has_floods = True
    classified = True
    metrics = FlowMetrics
    presentation = Presentation(
        record_noun="flow",
        entity_nouns=("host", "hosts"),
        most_entities=200,
        lists_incidents=False,
        logarithmic=True,
        joins_points=False,
        sample_note="A sample of the latest, blurred as the detector sees them.",
    )

    def extractor(self, detector: DetectorSettings, alerts: AlertSettings) -> Extractor:
        return FlowExtractor()

    def judge(self, records: Records, evidence: FlowFeatures, scored: ScoredBatch) -> Judgement:
        verdicts, faults = scored.verdicts(), None
        if (flagged := verdicts.flagged).any():
            faults = scored.faults(evidence.names, evidence.values.__getitem__, flagged)
        usual_ranges = functools.cache(lambda: _usual_ranges(records, evidence, scored))
        return Judgement(records, verdicts, flow_reasons(records, faults), faults, usual_ranges)

    def alerter(self, task: Task, settings: AlertSettings, mutes: Mutes) -> Alerter:
        return OutlierAlerter(task, mutes)

    def origins(self, records: Records) -> pl.Series | None:
        return records.table[PROBE].cast(pl.String) if PROBE in records.table else None

    def fits(self, records: Records, evidence: FlowFeatures) -> bool:
        names = evidence.names
        return len(set(names)) == len(names) and evidence.values.shape == (len(records), len(names))

    def feature_axis(self, name: str, unit: str | None) -> FeatureAxis:
        if unit is None:
            return FeatureAxis("how rare the value is", from_zero=True)
        return FeatureAxis(unit, from_zero=True, to_values=scale_of(name).undo)


class FlowState(Struct, frozen=True):
    traffic: TrafficState
    encoder: FlowEncoderState


class FlowExtractor(Extractor):
    """Adds the traffic windows, hands the flows to the classifier, and encodes them for the detector."""

    state_type = FlowState

    def __init__(self) -> None:
        self._traffic, self._encoder = TrafficWindows(), FlowEncoder()

    def extract(self, records: Records) -> Extraction:
        records = self._traffic.enrich(records)
        features = self._encoder.encode(records)
        for_classifier = Output(Lane(Topic.FLOWS), records)
        return Extraction(records, features.names, features.values, evidence=features, outputs=[for_classifier])

    def snapshot(self) -> FlowState:
        return FlowState(self._traffic.snapshot(), self._encoder.snapshot())

    def restore(self, state: FlowState) -> None:
        self._traffic.restore(state.traffic)
        self._encoder.restore(state.encoder)


def _usual_ranges(records: Records, features: FlowFeatures, scored: ScoredBatch) -> Ranges:
    """Give the numeric attributes' ranges in their own units. The blur reaches below zero where no value does."""
    table, missing = records.table, zip(features.names, np.isnan(features.values.T), strict=True)
    ranges = scored.usual_ranges({name: gaps for name, gaps in missing if table[name].dtype == pl.Float64})
    return {
        name: np.maximum(scale_of(name).undo(usual), np.fmin(table[name].to_numpy(), 0))
        for name, usual in ranges.items()
    }
