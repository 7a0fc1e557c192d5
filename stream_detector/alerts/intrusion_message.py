"""Reads an intrusion alert back from its JSON."""

from bisect import bisect
from datetime import datetime

from msgspec import Struct, field

from stream_detector.alerts.incident import Severity
from stream_detector.alerts.summary import AlertSummary, milliseconds

_WORDS = "low", "medium", "high"
_THRESHOLDS = 47, 73  # At which Elastic's medium and high begin.
_LAPSE_SECONDS = 3600


class _Event(Struct, frozen=True):
    id: str
    severity: int
    reason: str
    start: datetime | None = None
    end: datetime | None = None


class _Endpoint(Struct, frozen=True):
    address: str = ""
    port: int | None = None


class _Related(Struct, frozen=True):
    ip: tuple[str, ...] = ()


class _Details(Struct, frozen=True):
    count: int


class IntrusionMessage(Struct, frozen=True, kw_only=True):
    message: str
    event: _Event
    details: _Details = field(name="stream_detector")
    time: datetime | None = field(name="@timestamp", default=None)
    source: _Endpoint = _Endpoint()
    destination: _Endpoint = _Endpoint()
    related: _Related = _Related()

    def summary(self) -> AlertSummary:
        level, target = Severity(bisect(_THRESHOLDS, self.event.severity)), self.destination
        last_time = milliseconds(self.event.end or self.time)
        return AlertSummary(
            id=self.event.id,
            entity=self.source.address or target.address,
            level=level,
            severity=_WORDS[level],
            title=self.message,
            reason=self.event.reason,
            time=last_time,
            first_time=milliseconds(self.event.start or self.time),
            last_time=last_time,
            count=self.details.count,
            counted="flow",
            related=tuple(filter(None, dict.fromkeys([target.address, *self.related.ip]))),
            target=target.address + ("" if target.port is None else f" port {target.port}") or None,
            lapses_after=_LAPSE_SECONDS,
        )
