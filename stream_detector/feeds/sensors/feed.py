"""The feed of sensors."""

import functools

import polars as pl

from stream_detector.alerts.mutes import Mutes
from stream_detector.core.entities import entities
from stream_detector.core.records import ENTITY, Records
from stream_detector.core.stage import Task
from stream_detector.feeds.base import Alerter, Extractor, Feed, Judgement
from stream_detector.feeds.incidents.guided import GuidedTracker
from stream_detector.feeds.presentation import FeatureAxis, Presentation
from stream_detector.feeds.reasons import reasons
from stream_detector.feeds.sensors.features import SensorExtractor
from stream_detector.feeds.sensors.findings import Findings
from stream_detector.feeds.sensors.metrics import SensorMetrics
from stream_detector.feeds.sensors.reasons import explain
from stream_detector.feeds.sensors.verdicts import combined_verdicts, sensor_faults
from stream_detector.fnrof.batch import ScoredBatch
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings


class SensorFeed(Feed):
    contents = "records that name a sensor"
    evidence_type = Findings
    scores_text = takes_packed = True
    metrics = SensorMetrics
    presentation = Presentation(
        draws_scores=False,  # A sensor's fault always shows in one of its readings.
        band_has_gaps=True,
        live_stride=1,
        warm_up_advice="Each entity needs some history of its own: give it a longer run.",
        outside_note="Ruled out by the grids.",
        slice_note="A reading's final label also weighs its entity's own history.",
    )

    def extractor(self, detector: DetectorSettings, alerts: AlertSettings) -> Extractor:
        return SensorExtractor(alerts.max_entities, alerts.memory_budget * 10**6, detector.false_alarm_rate)

    def judge(self, records: Records, evidence: Findings, scored: ScoredBatch) -> Judgement:
        verdicts, faults = combined_verdicts(scored, evidence), None
        if (flagged := verdicts.flagged).any():
            faults = explain(records, sensor_faults(records, evidence, flagged, scored.settings.false_alarm_rate))
        usual_ranges = functools.cache(functools.partial(evidence.usual_ranges, records))
        return Judgement(
            records, verdicts, reasons(len(records), faults), faults, usual_ranges, None, evidence.stoppages
        )

    def alerter(self, task: Task, settings: AlertSettings, mutes: Mutes) -> Alerter:
        return GuidedTracker(task, settings, mutes)

    def shard_keys(self, records: Records) -> pl.Series | None:
        return entities(records.table) if ENTITY in records.table else None

    def fits(self, records: Records, evidence: Findings) -> bool:
        return evidence.describes(records)

    def feature_axis(self, name: str, unit: str | None) -> FeatureAxis:
        return FeatureAxis("how strange for its entity", from_zero=True)
