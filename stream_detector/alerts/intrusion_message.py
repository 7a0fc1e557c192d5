"""Reads an intrusion alert back from its JSON."""

from bisect import bisect
from datetime import datetime

import msgspec
from msgspec import Struct, field

from stream_detector.alerts.actions import Effects, Resolution, Resolve
from stream_detector.alerts.corrections import read_correction
from stream_detector.alerts.incident import Severity
from stream_detector.alerts.summary import AlertSummary, milliseconds

_WORDS = "low", "medium", "high"
_THRESHOLDS = 47, 73  # At which Elastic's medium and high begin.
# An alert whose stage lost its state is never closed, nor is one from the first release.
_LAPSE_SECONDS = {"open": 86_400, None: 3600}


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
    status: str | None = None


class _Rule(Struct, frozen=True):
    name: str = "attack"


class IntrusionMessage(Struct, frozen=True, kw_only=True):
    message: str
    event: _Event
    details: _Details = field(name="stream_detector")
    time: datetime | None = field(name="@timestamp", default=None)
    source: _Endpoint = _Endpoint()
    destination: _Endpoint = _Endpoint()
    related: _Related = _Related()
    rule: _Rule = _Rule()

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
            outcome="over" if self.details.status == "closed" else None,
            lapses_after=_LAPSE_SECONDS.get(self.details.status),
        )

    def resolving(self, json: bytes, resolution: Resolution, now: datetime) -> tuple[Effects, Effects]:
        """Give what resolves the alert, and what undoes that. Unless it was real, it is corrected to benign."""
        close = Resolve(self.event.id, resolution, now)
        if resolution is Resolution.FIXED:
            return Effects((close,)), Effects()
        fields = msgspec.json.decode(json)
        benign, original = (msgspec.json.encode(fields | {"class": name}) for name in ("benign", self.rule.name))
        # The trainer sends these mutes too, but it may run only now and then.
        mute, lift = (read_correction(benign).mute(benign=each) for each in (True, False))
        doing = Effects((close, mute) if mute else (close,), (benign.decode(),))
        return doing, Effects((lift,) if lift else (), (original.decode(),))
