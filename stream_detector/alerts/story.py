"""All that an intrusion alert has gathered of its flows, and what its message says of them."""

import ipaddress
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, field

from stream_detector.alerts.mutes import Subject, address
from stream_detector.alerts.tally import Tally

MOST_RELATED = 50  # Of the sources, and of the destinations.
_MOST_PORTS = 10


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
        """Take a flow. This runs for each flow of a flood."""
        self.count += flow.flows
        if flow.severity >= self.severity:
            graver, self.severity = flow.severity > self.severity, flow.severity
            if graver or flow.amount >= self.amount:
                self.amount, self.reason = flow.amount, flow.reason
            if graver or not self.worst or flow.weight > self.worst.weight:
                self.worst = flow
        if flow.since is not None and flow.end is not None:  # Logs are written as flows end, so times are out of order.
            if self.start is None or flow.since < self.start:
                self.start = flow.since
            if self.end is None or flow.end > self.end:
                self.end = flow.end
        totals = self.totals
        totals.source_bytes += flow.sent
        totals.destination_bytes += flow.received
        totals.source_packets += flow.sent_packets
        totals.destination_packets += flow.received_packets
        self.sources.add(flow.source)
        self.destinations.add(flow.destination)
        self.ports.add(flow.port)

    def summary(self) -> Summary:
        sources, worst = self.sources.commonest(MOST_RELATED), self.worst
        hosts = [*((worst.source, worst.destination) if worst else ()), *sources]
        hosts += self.destinations.commonest(MOST_RELATED)
        tallies = {"sources": self.sources, "destinations": self.destinations, "ports": self.ports}
        dominates = sources and (len(sources) == 1 or 2 * self.sources.counts[sources[0]] >= self.count)
        return Summary(
            self.severity,
            self.reason,
            self.count,
            self.start,
            self.end,
            {name: round(getattr(self.totals, name)) for name in Totals.__struct_fields__},
            {name: tally.distinct() for name, tally in tallies.items()},
            list(dict.fromkeys(filter(None, map(_standard, hosts)))),
            self.ports.commonest(_MOST_PORTS),
            _main_subnet(self.destinations),
            str(sources[0]) if dominates else None,
            worst,
        )


@lru_cache(4096)
def _standard(host: str | None) -> str | None:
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
