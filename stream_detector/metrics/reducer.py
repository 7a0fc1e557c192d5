"""Measures the reducer: labels, scores and warm-up, and whatever its feed measures."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from stream_detector.alerts.abandoned import Abandoned
from stream_detector.alerts.incident import IncidentEvent, Severity
from stream_detector.bus.observer import Work
from stream_detector.core.arrays import Floats, Ints
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Counters, Sample
from stream_detector.core.stage import Alert, Labels, Stage
from stream_detector.feeds.base import Judgement
from stream_detector.feeds.registry import FEEDS, feed_named
from stream_detector.fnrof.approximations import Label
from stream_detector.metrics.recent import RECENT_RECORDS, Cause, RecentShares
from stream_detector.metrics.worker import StageMetrics

_MOST_CRITICAL = 200


class ReducerMetrics(StageMetrics):
    changes_silently = False  # So that a tick costs no reading of every station.

    def __init__(self, counters: Counters) -> None:
        super().__init__(counters)
        # Every kind's, since counters must be there at 0 before the first record shows the kind.
        self._of_feed = {name: feed_named(name).metrics(counters) for name in FEEDS}
        self._warming: dict[int, bool] = {}
        self._recent = RecentShares(Cause.WARMING, Cause.EMPTY)
        self._count_labels(np.zeros(0, np.int64), np.zeros(0))

    def count(self, work: Work) -> None:
        shard = work.task.shard
        reducer: Any = work.stage
        feed = reducer.feed
        for _, payload in work.outputs:
            if isinstance(payload, Labels):
                judgement: Judgement = payload.judgement
                self._count_labels(judgement.verdicts.label, judgement.verdicts.score)
                self._note_unjudged(shard, judgement)
                feed = judgement.records.feed
                self._of_feed[feed].count_batch(shard, judgement)
            elif isinstance(payload, Alert) and not isinstance(payload, Abandoned):
                self._of_feed[feed].count_alert(payload)

    def gauges(self, stages: Mapping[int, Stage]) -> Iterator[Sample]:
        states = {shard: stage.snapshot() for shard, stage in stages.items()}
        self._warming = {shard: self._warming.get(shard, state.baseline is None) for shard, state in states.items()}
        yield from (catalogue.WARMING.sample(warming, shard) for shard, warming in self._warming.items())
        yield from self._recent.samples(stages)
        yield from _critical(stages.values())
        for name, metrics in self._of_feed.items():
            yield from metrics.gauges({shard: state.alerter for shard, state in states.items() if state.feed == name})

    def _count_labels(self, labels: Ints, scores: Floats) -> None:
        self.counters.add(catalogue.RECORDS, len(labels))
        for label in Label:
            self.counters.add(catalogue.LABELS, int(np.count_nonzero(labels == label.value)), label.name.lower())
        if not (finite := np.isfinite(scores)).all():
            scores = scores[finite]
        within = [int(np.count_nonzero(scores <= bound)) for bound in catalogue.SCORES.buckets]
        self.counters.observe(catalogue.SCORES, within, len(scores), float(scores.sum()))

    def _note_unjudged(self, shard: int, batch: Judgement) -> None:
        """Note the latest records that got no verdict, and whether the shard as a whole is warming.

        A record with no values is labelled warming too, and says nothing of that.
        """
        warming = batch.verdicts.label[-RECENT_RECORDS:] == Label.WARMING.value
        empty = 0
        if warming.any():
            latest = batch.records.table.tail(RECENT_RECORDS).filter(warming)
            gaps = (pl.col(attribute.name).is_null() for attribute in batch.records.attributes)
            empty = len(latest.filter(pl.all_horizontal(True, *gaps)))
        self._recent.add(shard, len(warming), int(warming.sum()) - empty, empty)
        if empty < len(warming):
            self._warming[shard] = bool(warming.all())


def _critical(reducers: Iterable[Any]) -> Iterator[Sample]:
    alerts = (alert for reducer in reducers for alert in reducer.alerter.open_alerts())
    critical = (each for each in alerts if isinstance(each, IncidentEvent) and each.severity == Severity.CRITICAL)
    for each in itertools.islice(critical, _MOST_CRITICAL):
        began = each.first_time / 1e6 if math.isfinite(each.first_time) else 0
        yield catalogue.CRITICAL.sample(began, each.id, each.entity[:200], each.type, each.reason[:500])
