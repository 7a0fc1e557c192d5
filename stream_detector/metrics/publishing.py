"""Makes a process's metrics known: on a port, and in this machine's directory."""

import contextlib
import itertools
import logging
import math
import socket
from collections.abc import Collection, Iterable, Iterator
from typing import Protocol

from prometheus_client import ProcessCollector

from stream_detector.core.errors import UserError
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Counters, MetricsReport, Sample
from stream_detector.metrics.directory import Listing, listed, listings
from stream_detector.metrics.fetch import fetch_reports
from stream_detector.metrics.health import Readiness, readiness
from stream_detector.metrics.server import serve
from stream_detector.settings.cluster import LOOPBACK, ClusterSettings
from stream_detector.settings.metrics import MetricsSettings

PRODUCER, UP = "producer", "up"

_log = logging.getLogger(__name__)
_process = ProcessCollector(registry=None)


class Meter(Protocol):
    @property
    def alive(self) -> bool: ...

    @property
    def ready(self) -> bool: ...

    def samples(self) -> Iterable[Sample]: ...


@contextlib.contextmanager
def publish(
    meter: Meter, cluster: ClusterSettings, settings: MetricsSettings, stage: str, name: str | None, *, guest: bool
) -> Iterator[str]:
    """Give the URL. A guest takes any port on loopback, and `up` passes its metrics on."""
    worker = name or _free_name(cluster, stage)

    def reports() -> list[MetricsReport]:
        return [_report(cluster, stage, worker, meter.alive and meter.ready, meter.samples())]

    address = (LOOPBACK, 0) if guest else (settings.metrics_host, settings.metrics_port)
    with (
        serve(*address, reports, lambda: meter.alive, lambda: readiness(reports())) as url,
        contextlib.ExitStack() as stack,
    ):
        try:
            stack.enter_context(listed(Listing(cluster.pipeline, cluster.addresses, stage, worker, url, guest)))
        except OSError as error:
            if guest and stage != PRODUCER:
                _log.warning("`up` cannot show the %s's metrics; set XDG_CACHE_HOME: %s", stage, error)
        yield url


@contextlib.contextmanager
def sole_up(cluster: ClusterSettings) -> Iterator[None]:
    """Refuse a second `up` of a pipeline on this machine, whose workers would have the names of the first's."""
    if any(listing.stage == UP for listing in listings(cluster)):
        raise UserError(f"the pipeline {cluster.pipeline} is already up on this machine; add workers with `run`")
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # With no cache folder, Kafka refuses the workers instead.
            stack.enter_context(listed(Listing(cluster.pipeline, cluster.addresses, UP, UP, "", guest=False)))
        yield


class Host:
    """Serves this machine's guests of a pipeline at `up`'s one address."""

    def __init__(self, cluster: ClusterSettings, children: Collection[tuple[str, str]]) -> None:
        """Take the stage and name of each child that should be there."""
        self._cluster, self._children, self._counters = cluster, tuple[tuple[str, str], ...](), Counters()
        for child in children:
            self.expect(*child)

    def expect(self, stage: str, name: str) -> None:
        self._children += ((stage, name),)
        self._counters.add(catalogue.RESTARTS, 0, stage)

    def serve(self, settings: MetricsSettings) -> contextlib.AbstractContextManager[str]:
        return serve(settings.metrics_host, settings.metrics_port, self._reports, lambda: True, self._readiness)

    def count_restart(self, stage: str) -> None:
        self._counters.add(catalogue.RESTARTS, 1, stage)

    def _guests(self) -> dict[tuple[str, str], str]:
        return {(each.stage, each.worker): each.url for each in listings(self._cluster) if each.guest}

    def _reports(self) -> list[MetricsReport]:
        children = self._children
        found = {child: MetricsReport(self._cluster.pipeline, *child, False, []) for child in children}
        for answer in fetch_reports(self._guests().values()).values():
            found |= {(report.stage, report.worker): report for report in answer or ()}
        ready = all(found[child].ready for child in children)
        return [_report(self._cluster, UP, socket.gethostname(), ready, self._counters.samples()), *found.values()]

    def _readiness(self) -> Readiness:
        return readiness([report for report in self._reports() if (report.stage, report.worker) in self._children])


def _report(cluster: ClusterSettings, stage: str, worker: str, ready: bool, samples: Iterable[Sample]) -> MetricsReport:
    usage = (each for family in _process.collect() for each in family.samples if each.name in catalogue.METRICS)
    finite = [sample for sample in samples if math.isfinite(sample.value)]
    return MetricsReport(cluster.pipeline, stage, worker, ready, finite + [Sample(*each[:3]) for each in usage])


def _free_name(cluster: ClusterSettings, stage: str) -> str:
    """Choose a worker's name. Numbers are used again, so that restarts make no new series."""
    taken = {listing.worker for listing in listings(cluster) if listing.stage == stage}
    return next(name for number in itertools.count(1) if (name := f"{socket.gethostname()}-{number}") not in taken)
