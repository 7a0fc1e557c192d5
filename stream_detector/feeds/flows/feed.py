"""The feed of network flows."""

import polars as pl

from stream_detector.alerts.mutes import Mutes
from stream_detector.core.records import Records
from stream_detector.core.stage import Task
from stream_detector.feeds.base import Alerter, Extractor, Feed, Judgement
from stream_detector.feeds.flows.alerter import FlowAlerter
from stream_detector.feeds.flows.extractor import FlowEvidence, FlowExtractor
from stream_detector.feeds.flows.features import scale_of
from stream_detector.feeds.flows.metrics import FlowMetrics
from stream_detector.feeds.flows.record import PROBE
from stream_detector.feeds.flows.verdicts import judge_flows
from stream_detector.feeds.presentation import FeatureAxis, Presentation
from stream_detector.fnrof.batch import ScoredBatch
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings


class FlowFeed(Feed):
    """All of a probe's flows share a shard, since the traffic windows span its hosts."""

    contents = "flows"
    evidence_type = FlowEvidence
    scores_text = True
    takes_rules = False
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
        return FlowExtractor(detector, alerts)

    def judge(self, records: Records, evidence: FlowEvidence, scored: ScoredBatch) -> Judgement:
        return judge_flows(records, evidence, scored)

    def alerter(self, task: Task, settings: AlertSettings, mutes: Mutes) -> Alerter:
        return FlowAlerter(task, mutes)

    def origins(self, records: Records) -> pl.Series | None:
        return records.table[PROBE].cast(pl.String) if PROBE in records.table else None

    def fits(self, records: Records, evidence: FlowEvidence) -> bool:
        names = evidence.names
        return (
            len(set(names)) == len(names)
            and evidence.values.shape == (len(records), len(names))
            and evidence.findings.fit(len(records))
            and all(scores.fits(len(records), names) for scores in evidence.by_direction)
        )

    def feature_axis(self, name: str, unit: str | None) -> FeatureAxis:
        if unit is None:
            return FeatureAxis("how rare the value is", from_zero=True)
        return FeatureAxis(unit, from_zero=True, to_values=scale_of(name).undo)
