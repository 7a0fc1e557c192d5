"""Measures the classifier and its model, and the trainer."""

from collections.abc import Iterator, Mapping
from typing import Any

from stream_detector.alerts.intrusion import IntrusionAlert, Severity
from stream_detector.bus.observer import Work
from stream_detector.core.codec import MAGIC
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.cardinality import OTHER, NameLimit
from stream_detector.core.metrics.samples import Counters, Sample
from stream_detector.core.records import Reject
from stream_detector.core.stage import Stage
from stream_detector.feeds.flows.metrics import MOST_CLASSES, IntrusionMetrics
from stream_detector.feeds.flows.model_alerts import MISMATCH
from stream_detector.gasvm.model import ATTACK, BENIGN, SUSPICIOUS, Classifier
from stream_detector.metrics.recent import REJECTS_IN_A_ROW
from stream_detector.metrics.worker import StageMetrics

MOST_FEATURES = 500


class ClassifierMetrics(StageMetrics):
    def __init__(self, counters: Counters) -> None:
        super().__init__(counters)
        self._alerts = IntrusionMetrics(counters)
        self._classes, self._features = NameLimit(MOST_CLASSES), NameLimit(MOST_FEATURES)
        self._alerts.expect(SUSPICIOUS, Severity.LOW)
        self._alerts.expect(MISMATCH.name, Severity.MEDIUM)

    def count(self, work: Work) -> None:
        for _, payload in work.outputs:
            if isinstance(payload, IntrusionAlert):
                self._alerts.count_alert(payload)

    def gauges(self, stages: Mapping[int, Any]) -> Iterator[Sample]:
        states = {shard: stage.snapshot() for shard, stage in stages.items()}
        yield from self._alerts.gauges({shard: state.alerts for shard, state in states.items()})
        for shard, state in states.items():
            yield catalogue.REJECTING.sample(stages[shard].rejecting, shard)
            yield catalogue.UNFAMILIAR.sample(state.fit.unfamiliar_share, shard)
            for verdict in (BENIGN, SUSPICIOUS, ATTACK):
                yield catalogue.VERDICTS.sample(state.verdicts.get(verdict, 0), shard, verdict)
        if armed := [shard for shard, stage in stages.items() if stage.classifier]:
            newest = max(armed, key=lambda shard: states[shard].published)
            yield catalogue.MODEL_TIME.sample(states[newest].published.timestamp())
            yield from self._describe(stages[newest].classifier)

    def _describe(self, classifier: Classifier) -> Iterator[Sample]:
        model, summary = classifier.model, classifier.model.summary
        for name in model.classes:
            if name != model.benign:
                self._alerts.expect(name, Severity.HIGH)
        yield catalogue.MODEL.sample(1, classifier.version)
        yield catalogue.MODEL_F.sample(summary.with_search.macro_f_measure)
        for name, measures in summary.with_search.classes.items():
            if (shown := self._classes.label(name)) != OTHER:
                yield catalogue.MODEL_CLASS_F.sample(measures.f_measure, shown)
        for name in (*summary.features, *summary.dropped):
            if (shown := self._features.label(name)) != OTHER:
                yield catalogue.MODEL_MASK.sample(name in summary.features, shown)


class TrainerMetrics(StageMetrics):
    _rejects = _news = 0  # Rejects since it last took a label, and its count of labels as of the last commit.

    def count(self, work: Work) -> None:
        news = work.stage.snapshot().news if work.stage else 0
        for _, payload in work.outputs:
            if isinstance(payload, Reject):  # A frame is a whole batch of flows.
                self._rejects += REJECTS_IN_A_ROW if payload.raw.startswith(MAGIC) else 1
        self._rejects, self._news = 0 if news > self._news else self._rejects, news

    def gauges(self, stages: Mapping[int, Stage]) -> Iterator[Sample]:
        for state in (stage.snapshot() for stage in stages.values()):
            yield catalogue.REJECTING.sample(self._rejects >= REJECTS_IN_A_ROW, 0)
            yield catalogue.NEW_LABELS.sample(state.news)
            yield catalogue.DRIFT.sample(state.drifted)
            if state.trained:
                yield catalogue.TRAINED.sample(state.trained.timestamp())
