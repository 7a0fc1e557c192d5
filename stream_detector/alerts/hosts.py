"""Ranks inside hosts by what they have done lately."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from stream_detector.alerts.intrusion import Severity

FROM_INSIDE = ("outbound", "internal")  # Values of `network.direction`.
REMEMBERED_SECONDS = 3 * 86_400
_HALF_LIFE = 86_400
_POINTS = {Severity.LOW: 1, Severity.MEDIUM: 10, Severity.HIGH: 40}


class Activity(NamedTuple):
    """An alert about an inside host: its `source.address`, `rule.name`, `event.severity` and `event.end` in seconds."""

    host: str
    name: str
    severity: int
    end: float


class HostRisk(NamedTuple):
    host: str
    risk: float
    parts: dict[str, float]  # By the alerts' name, greatest first.


def rank_hosts(activities: Iterable[Activity], now: float) -> list[HostRisk]:
    """Add up each host's points, which halve in a day. Only its worst alert of each name counts.

    A host that beacons and also scans thus outranks one that has scanned a hundred times.
    """
    points: dict[str, dict[str, float]] = defaultdict(dict)
    for host, name, severity, end in activities:
        if (age := abs(now - end)) <= REMEMBERED_SECONDS:
            worth = max((each for level, each in _POINTS.items() if severity >= level), default=0)
            points[host][name] = max(points[host].get(name, 0), worth * 0.5 ** (age / _HALF_LIFE))
    risks = (
        HostRisk(host, sum(parts.values()), dict(sorted(parts.items(), key=lambda part: -part[1])))
        for host, parts in points.items()
    )
    return sorted(risks, key=lambda each: (-each.risk, each.host))
