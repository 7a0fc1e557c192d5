"""Measures the way in: producers, and the ingest stage."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stream_detector.bus.observer import Observer, Work
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Counters, Sample
from stream_detector.core.records import Records, Reject, StageNote
from stream_detector.metrics.missing import MissingValues
from stream_detector.metrics.recent import REJECTS_IN_A_ROW, Arrivals, Cause, RecentShares
from stream_detector.metrics.worker import StageMetrics

_MOST_NOTES = 10

# When a service last answered, the time of its newest observation, and how many of its requests are failing.
Freshness = tuple[float | None, float | None, int]


class ProducerMeter(Observer):
    alive = True

    def __init__(self, services: Mapping[str, Callable[[], Freshness]]) -> None:
        self._services, self._counters = services, Counters()
        self.ready = False
        for counter in (catalogue.RECORDS, catalogue.REJECTS):
            self._counters.add(counter, 0)

    def committed(self, work: Work) -> None:
        for _, payload in work.outputs:
            if isinstance(payload, Records):
                _count(self._counters, payload)
            elif isinstance(payload, Reject):
                self._counters.add(catalogue.REJECTS, 1)

    def samples(self) -> Iterator[Sample]:
        yield from self._counters.samples()
        for service, freshness in self._services.items():
            answered, observed, failing = freshness()
            yield catalogue.FEED_ANSWERED.sample(answered or 0, service)
            yield catalogue.FEED_FAILING.sample(failing, service)
            if observed is not None:
                yield catalogue.FEED_OBSERVED.sample(observed, service)


class IngestMetrics(StageMetrics):
    def __init__(self, counters: Counters) -> None:
        super().__init__(counters)
        self._missing = MissingValues(counters)
        self._notes: dict[str, Sample] = {}  # By subject, the latest last.
        self._rejects = Counter[int]()  # By shard, since its last commit with an accepted record.
        self._evicted: dict[int, int] = {}
        self._recent, self._arrivals = RecentShares(Cause.REJECTED, Cause.EVICTED), Arrivals(time.monotonic())
        counters.add(catalogue.RECORDS, 0)

    def count(self, work: Work) -> None:
        shard, accepted, rejected = work.task.shard, 0, 0
        ingest: Any = work.stage
        for _, payload in work.outputs:
            if isinstance(payload, Reject):
                rejected += 1
            elif isinstance(payload, StageNote):
                self._keep(payload)
            elif records := getattr(payload, "records", None):  # The frame for the reducer.
                accepted += len(records)
                _count(self.counters, records)
                self._missing.count(records)
        self._rejects[shard] = 0 if accepted else self._rejects[shard] + rejected
        evicted = ingest.extractor.entity_counts().evicted
        newly, self._evicted[shard] = max(evicted - self._evicted.get(shard, evicted), 0), evicted
        self._recent.add(shard, accepted + rejected, rejected, newly)
        if accepted:
            self._arrivals.note(time.monotonic())

    def gauges(self, stages: Mapping[int, Any]) -> Iterator[Sample]:
        self._rejects = Counter({shard: self._rejects[shard] for shard in stages})
        yield from self._recent.samples(stages)
        if stages:
            yield catalogue.OVERDUE.sample(self._arrivals.overdue(time.monotonic()))
            yield catalogue.GAPS_KNOWN.sample(self._arrivals.known)
        yield from self._notes.values()
        for shard, ingest in stages.items():
            yield catalogue.REJECTING.sample(self._rejects[shard] >= REJECTS_IN_A_ROW, shard)
            known, self._evicted[shard] = ingest.extractor.entity_counts()
            yield catalogue.ENTITIES.sample(known, shard)
            yield catalogue.EVICTED.sample(self._evicted[shard], shard)

    def _keep(self, note: StageNote) -> None:
        self._notes.pop(note.subject, None)
        self._notes[note.subject] = catalogue.NOTE.sample(time.time(), note.text[:500])
        if len(self._notes) > _MOST_NOTES:
            del self._notes[next(iter(self._notes))]


def _count(counters: Counters, records: Records) -> None:
    counters.add(catalogue.RECORDS, len(records))
    counters.set(catalogue.LAST_RECORD, time.time(), records.feed)
