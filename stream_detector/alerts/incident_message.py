"""Reads an incident's event back from its JSON."""

import re
from datetime import datetime
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from stream_detector.alerts.actions import Effects, Resolution, Resolve, Symptom
from stream_detector.alerts.summary import SEVERITY_WORDS, AlertSummary, WorstValue, milliseconds

_MOST_NAMED = 3
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.\d+)?Z")
_WORDINGS = {  # Of the kinds that do not fit "KIND in ATTRIBUTE".
    "silence": "no values of {}",
    "stuck": "{} is stuck",
    "impossible": "{} is impossible",
    "out of range": "{} is out of range",
    "limit": "{} is beyond its limit",
    "ran backward": "{} ran backward",
    "never moved": "{} has never moved",
    "neighbours": "{} is unlike its neighbours",
    "inconsistent": "{} is inconsistent",
    **{kind: f"unusual {kind} of {{}}" for kind in ("shape", "relation", "combination")},
    **{f"{each} pattern": f"{{}} is off its {each} pattern" for each in ("daily", "weekly", "yearly")},
}
_CAUSES = {
    "weather": "the weather, since other readings bear it out",
    "sensor": "this sensor or its place alone, since others disagree",
}


class IncidentMessage(Struct, frozen=True, kw_only=True):
    id: str
    type: str
    entity: str | None
    severity: Literal["info", "warning", "critical"]
    reason: str
    outcome: str | None
    time: datetime | None = field(name="@timestamp")
    first_time: datetime | None
    last_time: datetime | None
    first_row: int
    last_row: int
    outliers: int
    attributes: tuple[Symptom, ...]
    cause: str | None = None

    def summary(self) -> AlertSummary:
        return AlertSummary(
            id=self.id,
            entity=self.entity or "",
            level=SEVERITY_WORDS[self.severity],
            severity=self.severity,
            title=f"{self.entity}: {self._trouble()}" if self.entity else f"The feed: {self._trouble()}",
            reason=_ISO_TIME.sub(r"\1 \2", self.reason),
            hindsight=_ISO_TIME.sub(r"\1 \2", self._looking_back()) if self.outcome else "",
            time=milliseconds(self.time),
            first_time=milliseconds(self.first_time),
            last_time=milliseconds(self.last_time),
            count=self.outliers,
            counted="outlier",
            rows=(self.first_row, self.last_row),
            values=tuple(
                WorstValue(each.attribute, each.value, each.unit or "", each.usual_low, each.usual_high)
                for each in self.attributes
            ),
            cause=self.cause and _CAUSES.get(self.cause, self.cause),
            outcome=self.outcome,
        )

    def resolving(self, json: bytes, resolution: Resolution, now: datetime) -> tuple[Effects, Effects]:
        """Give what resolves the incident, and what undoes that."""
        first, last = milliseconds(self.first_time), milliseconds(self.last_time)
        seconds = 0 if first is None or last is None else (last - first) / 1000
        resolve = Resolve(
            self.id, resolution, now, self.entity or "", self.type, self.attributes, self.outliers, seconds
        )
        return Effects((resolve,)), Effects((replace(resolve, undo=True),))

    def _looking_back(self) -> str:
        """Put an ended incident's reason in the past, after the latest values."""
        if self.type != "outliers":
            return f"Was: {self.reason}"
        latest = ", ".join(
            f"{each.attribute} {each.latest:.7g} {each.unit or ''}".rstrip()
            for each in self.attributes[:_MOST_NAMED]
            if each.latest is not None
        )
        return f"{latest and f'At the end: {latest}. '}At its worst: {self.reason.replace(': still ', ': ')}"

    def _trouble(self) -> str:
        named, others = self.attributes[:_MOST_NAMED], len(self.attributes) - _MOST_NAMED
        if not named:
            return {"silence": "no readings"}.get(self.type, self.type)
        by_kind: dict[str, list[str]] = {}
        for each in named:
            by_kind.setdefault(self.type if self.type == "silence" else each.kind or self.type, []).append(
                each.attribute
            )
        parts = (
            _WORDINGS.get(kind, f"{kind} in {{}}").replace("{}", ", ".join(names)) for kind, names in by_kind.items()
        )
        return "; ".join(parts) + (f"; and {others} more" if others > 0 else "")
