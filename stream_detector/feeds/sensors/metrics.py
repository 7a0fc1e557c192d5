"""Measures sensors: their incidents, and each station's latest readings."""

from collections.abc import Iterator, Mapping

from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Sample
from stream_detector.feeds.base import Judgement
from stream_detector.feeds.incidents.metrics import IncidentMetrics
from stream_detector.feeds.incidents.tracker import TrackerState


class SensorMetrics(IncidentMetrics):
    def count_batch(self, shard: int, judgement: Judgement) -> None:
        self.stations.add(shard, judgement)

    def gauges(self, states: Mapping[int, TrackerState]) -> Iterator[Sample]:
        yield from super().gauges(states)
        known = sum(len(state.slots) for state in states.values())
        yield catalogue.UNLISTED.sample(max(known - len(self.stations), 0))
