"""Measures the reducer: labels, scores and warm-up, with its stations, incidents and flow alerts."""

from collections.abc import Iterator, Mapping

import numpy as np

from stream_detector.bus.observer import Work
from stream_detector.core.arrays import Floats, Ints
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Sample, Tally
from stream_detector.core.stage import Alert, Judged, Labels, Stage
from stream_detector.feeds.flows.alerter import OUTLIER
from stream_detector.feeds.incident_metrics import IncidentBoard
from stream_detector.feeds.station_metrics import StationBoard
from stream_detector.fnrof.approximations import Label
from stream_detector.metrics.intrusions import AlertBoard
from stream_detector.metrics.worker import View


class ReducerView(View):
    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._incidents, self._stations, self._alerts = IncidentBoard(tally), StationBoard(), AlertBoard(tally)
        self._warming: dict[int, bool] = {}
        self._alerts.expect(OUTLIER, OUTLIER)
        self._count_labels(np.zeros(0, np.int64), np.zeros(0))

    def count(self, work: Work) -> None:
        shard = work.task.shard
        for _, payload in work.outputs:
            if isinstance(payload, Labels) and (batch := payload.judged):
                self._count_labels(batch.labels, batch.scores)
                self._note_warming(shard, batch)
                self._stations.add(shard, batch)
            elif isinstance(payload, Alert) and "ecs" in payload.message():
                self._alerts.add(payload)
            elif isinstance(payload, Alert):
                self._incidents.add(payload.message())

    def look(self, stages: Mapping[int, Stage]) -> Iterator[Sample]:
        states = {shard: stage.snapshot() for shard, stage in stages.items()}
        self._warming = {shard: self._warming.get(shard, state.baseline is None) for shard, state in states.items()}
        yield from (catalogue.WARMING.sample(warming, shard) for shard, warming in self._warming.items())
        trackers = {shard: state.incidents for shard, state in states.items()}
        yield from self._incidents.samples(trackers)
        yield from self._stations.samples(trackers)
        yield from self._alerts.samples([state.floods for state in states.values()])

    def _count_labels(self, labels: Ints, scores: Floats) -> None:
        self.tally.add(catalogue.RECORDS, len(labels))
        for label in Label:
            self.tally.add(catalogue.LABELS, int(np.count_nonzero(labels == label.value)), label.name.lower())
        if not (finite := np.isfinite(scores)).all():
            scores = scores[finite]
        within = [int(np.count_nonzero(scores <= bound)) for bound in catalogue.SCORES.buckets]
        self.tally.observe(catalogue.SCORES, within, len(scores), float(scores.sum()))

    def _note_warming(self, shard: int, batch: Judged) -> None:
        """A record with no values is labelled warming too, and says nothing of its shard."""
        if batch.labels.any():
            self._warming[shard] = False
        elif any(batch.records.table[attribute.name].count() for attribute in batch.records.attributes):
            self._warming[shard] = True
