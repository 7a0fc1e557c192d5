"""Reads an incident's event back from its JSON."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from stream_detector.alerts.summary import SEVERITY_WORDS, AlertSummary, WorstValue, milliseconds

_MOST_NAMED = 3
_CAUSES = {"weather": "the weather, since other readings bear it out", "sensor": "the sensor, since others disagree"}


class _Attribute(Struct, frozen=True):
    attribute: str
    kind: str | None = None
    value: float | None = None
    unit: str | None = None
    usual_low: float | None = None
    usual_high: float | None = None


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
    attributes: list[_Attribute]
    cause: str | None = None

    def summary(self) -> AlertSummary:
        return AlertSummary(
            id=self.id,
            entity=self.entity or "",
            level=SEVERITY_WORDS[self.severity],
            severity=self.severity,
            title=f"{self.entity}: {self._trouble()}" if self.entity else f"The feed: {self._trouble()}",
            reason=self.reason,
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

    def _trouble(self) -> str:
        named, others = self.attributes[:_MOST_NAMED], len(self.attributes) - _MOST_NAMED
        if not named:
            return {"silence": "no readings"}.get(self.type, self.type)
        kinds = dict.fromkeys("no values" if self.type == "silence" else each.kind or self.type for each in named)
        names = ", ".join(each.attribute for each in named) + (f" and {others} more" if others > 0 else "")
        return f"{', '.join(kinds)} in {names}"
