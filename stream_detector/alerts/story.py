"""All that an intrusion alert has gathered of its flows, and what its message says of them."""

import ipaddress
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import astuple

from stream_detector.alerts.mutes import Subject, address
from stream_detector.alerts.tally import Tally

MOST_RELATED = 50  # Of the sources, and of the destinations.
_MOST_PORTS = 10
_EXACT = 2.0**52  # Up to twice this, whole numbers add up to the same in any order.


class Sighting(NamedTuple):
    """A flow that is alerted on. Times are in microseconds."""

    row: int
    name: str
    severity: int
    reason: str
    amount: float  # The flow with the greatest gives the alert its reason,
    weight: float  # and the one with the greatest of this is its worst.
    attribute: str | None  # The one most at fault.
    source: str | None
    destination: str | None
    port: int | None
    service: str | None
    direction: str | None
    flow_id: str | None
    start: int | None
    end: int | None
    source_bytes: float | None
    destination_bytes: float | None
    # What it adds to the alert. The first flow that shows a behaviour brings those that led up to it.
    since: int | None
    flows: int
    sent: float
    received: float
    sent_packets: float
    received_packets: float

    def subject(self) -> Subject:
        return Subject(self.source, self.attribute, self.name, self.destination, self.port, self.service)


class Run(NamedTuple):
    """Flows of one severity that follow each other into an alert. Fields named as in `Sighting` cover them all."""

    members: list[int]  # Their indices among the flagged flows.
    telling: Sighting  # The last with the greatest amount,
    worst: int  # and the index of the first with the greatest weight.
    weight: float
    last_row: int
    since: int | None
    end: int | None
    latest_since: int | None
    earliest_end: int | None
    flows: int
    sent: float
    received: float
    sent_packets: float
    received_packets: float
    sources: list[str | None]
    destinations: list[str | None]
    ports: list[int | None]


class Totals(Struct):
    source_bytes: float = 0
    destination_bytes: float = 0
    source_packets: float = 0
    destination_packets: float = 0


class Summary(Struct, frozen=True):
    """A story as it stands."""

    severity: int
    reason: str
    count: int
    start: int | None
    end: int | None
    totals: dict[str, int]
    distinct: dict[str, int]
    related: list[str]  # The worst flow's hosts, and then the commonest sources and destinations.
    ports: list[str | int]
    subnet: str | None  # One that holds most of many destinations.
    main_source: str | None  # One that sent at least half of the flows.
    worst: Sighting | None


class Story(Struct):
    severity: int = 0
    reason: str = ""
    amount: float = 0
    count: int = 0
    start: int | None = None
    end: int | None = None
    totals: Totals = field(default_factory=Totals)
    sources: Tally = field(default_factory=Tally)
    destinations: Tally = field(default_factory=Tally)
    ports: Tally = field(default_factory=Tally)
    worst: Sighting | None = None

    def add(self, flow: Sighting) -> None:
        self._weigh(flow)
        self._extend(flow)
        self.sources.add(flow.source)
        self.destinations.add(flow.destination)
        self.ports.add(flow.port)

    def admits(self, run: Run) -> bool:
        """Say whether `add_run` would do just what `add` does with each of its flows."""
        same_timing = (self.end is None) == (run.end is None)
        return run.telling.severity <= self.severity and same_timing and max(astuple(self.totals)) < _EXACT

    def add_run(self, run: Run, flows: Mapping[int, Sighting]) -> None:
        if self.worst and run.weight > self.worst.weight:
            self._weigh(flows[run.worst])
        self._weigh(run.telling)
        self._extend(run)
        self.sources.add_all(run.sources)
        self.destinations.add_all(run.destinations)
        self.ports.add_all(run.ports)

    def _weigh(self, flow: Sighting) -> None:
        """Let a flow give the severity or the reason, or be the worst."""
        if flow.severity >= self.severity:
            graver, self.severity = flow.severity > self.severity, flow.severity
            if graver or flow.amount >= self.amount:
                self.amount, self.reason = flow.amount, flow.reason
            if graver or not self.worst or flow.weight > self.worst.weight:
                self.worst = flow

    def _extend(self, part: Sighting | Run) -> None:
        self.count += part.flows
        since, end, totals = part.since, part.end, self.totals
        if since is not None and end is not None:  # Logs are written as flows end, so times are out of order.
            if self.start is None or since < self.start:
                self.start = since
            if self.end is None or end > self.end:
                self.end = end
        totals.source_bytes += part.sent
        totals.destination_bytes += part.received
        totals.source_packets += part.sent_packets
        totals.destination_packets += part.received_packets

    def summary(self) -> Summary:
        sources, worst, totals = self.sources.commonest(MOST_RELATED), self.worst, self.totals
        hosts = [*((worst.source, worst.destination) if worst else ()), *sources]
        hosts += self.destinations.commonest(MOST_RELATED)
        dominates = sources and (len(sources) == 1 or 2 * self.sources.counts[sources[0]] >= self.count)
        return Summary(
            self.severity,
            self.reason,
            self.count,
            self.start,
            self.end,
            dict(zip(totals.__struct_fields__, map(round, astuple(totals)), strict=True)),
            {
                "sources": self.sources.distinct(),
                "destinations": self.destinations.distinct(),
                "ports": self.ports.distinct(),
            },
            list(dict.fromkeys(filter(None, map(standard_address, hosts)))),
            self.ports.commonest(_MOST_PORTS),
            _main_subnet(self.destinations),
            str(sources[0]) if dominates else None,
            worst,
        )


@lru_cache(4096)
def standard_address(host: str | None) -> str | None:
    return str(ip) if (ip := address(host)) else None


@lru_cache(4096)
def _subnet(host: str) -> str | None:
    ip = address(host)
    return str(ipaddress.ip_network((ip, 24 if ip.version == 4 else 64), strict=False)) if ip else None


def _main_subnet(destinations: Tally) -> str | None:
    if len(destinations.counts) < 3:
        return None
    ((subnet, hosts),) = Counter(map(_subnet, destinations.counts)).most_common(1)
    return subnet if 2 * hosts > len(destinations.counts) else None
