"""Measures the way in: producers, and the ingest stage."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stream_detector.bus.observer import Observer, Work
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.cardinality import Names
from stream_detector.core.metrics.samples import Sample, Tally
from stream_detector.core.records import Records, Reject
from stream_detector.metrics.worker import View

MOST_ATTRIBUTES = 100
_REJECTS_IN_A_ROW = 10  # Fewer are stray messages, not a feed that is lost.

# When a service last answered, the time of its newest observation, and how many of its requests are failing.
Freshness = tuple[float | None, float | None, int]


class ProducerMeter(Observer):
    alive = True

    def __init__(self, services: Mapping[str, Callable[[], Freshness]]) -> None:
        self._services, self._tally = services, Tally()
        self.ready = False
        for counter in (catalogue.RECORDS, catalogue.REJECTS):
            self._tally.add(counter, 0)

    def committed(self, work: Work) -> None:
        for _, payload in work.outputs:
            if isinstance(payload, Records):
                _count(self._tally, payload)
            elif isinstance(payload, Reject):
                self._tally.add(catalogue.REJECTS, 1)

    def samples(self) -> Iterator[Sample]:
        yield from self._tally.samples()
        for service, freshness in self._services.items():
            answered, observed, failing = freshness()
            yield catalogue.FEED_ANSWERED.sample(answered or 0, service)
            yield catalogue.FEED_FAILING.sample(failing, service)
            if observed is not None:
                yield catalogue.FEED_OBSERVED.sample(observed, service)


class IngestView(View):
    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._attributes = Names(MOST_ATTRIBUTES)
        self._known: set[str] = set()
        self._rejects = Counter[int]()  # By shard, since its last accepted record.
        tally.add(catalogue.RECORDS, 0)

    def count(self, work: Work) -> None:
        for _, payload in work.outputs:
            if isinstance(payload, Reject):
                self._rejects[work.task.shard] += 1
            elif records := getattr(payload, "records", None):  # The frame for the reducer.
                self._rejects[work.task.shard] = 0
                _count(self.tally, records)
                self._count_missing(records)

    def look(self, stages: Mapping[int, Any]) -> Iterator[Sample]:
        self._rejects = Counter({shard: self._rejects[shard] for shard in stages})
        for shard, ingest in stages.items():
            yield catalogue.REJECTING.sample(self._rejects[shard] >= _REJECTS_IN_A_ROW, shard)
            roster = ingest.sensors.roster
            yield catalogue.ENTITIES.sample(len(roster.slots), shard)
            yield catalogue.EVICTED.sample(roster.evicted, shard)

    def _count_missing(self, records: Records) -> None:
        """A known attribute that the batch has no column for is missing from all its records."""
        gaps = dict(zip(records.table.columns, records.table.null_count().row(0), strict=True))
        missing = dict.fromkeys(self._known, len(records)) | {each.name: gaps[each.name] for each in records.attributes}
        for name, count in missing.items():
            if count or name not in self._known:
                self.tally.add(catalogue.MISSING, count, self._attributes.label(name))
                if len(self._known) < MOST_ATTRIBUTES:
                    self._known.add(name)


def _count(tally: Tally, records: Records) -> None:
    tally.add(catalogue.RECORDS, len(records))
    tally.set(catalogue.LAST_RECORD, time.time(), records.feed)
