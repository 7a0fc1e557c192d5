"""An incident's events, and their message as schemas/incident.json describes it."""

import math
from datetime import UTC, datetime, timedelta
from enum import IntEnum, StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from stream_detector.alerts.faults import Cause, Direction, FaultKind
from stream_detector.core.stage import Alert

MESSAGE_VERSION = 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class IncidentType(StrEnum):
    OUTLIERS = "outliers"
    SILENCE = "silence"
    WRONG_TIME = "wrong time"


class Severity(IntEnum):
    INFO = 0
    WARNING = 1
    CRITICAL = 2  # Worth a page.


class Event(StrEnum):
    OPEN = "open"
    UPDATE = "update"
    CLOSE = "close"


class Outcome(StrEnum):
    RECOVERED = "recovered"
    BASELINE_CHANGED = "baseline changed"
    NO_MORE_VALUES = "no more values"
    EVICTED = "evicted"
    NEW_WARM_UP = "new warm-up"
    FIXED = "fixed"  # This and the rest are an operator's.
    NORMAL = "normal"
    FALSE_ALARM = "false alarm"
    RETIRED = "retired"
    RULE_CHANGED = "rule changed"


class AttributeFault(Struct, frozen=True):
    """One attribute's part in an incident, as people are told of it."""

    attribute: str
    kind: FaultKind
    direction: Direction | None
    value: float
    unit: str
    usual_low: float
    usual_high: float
    latest: float = math.nan

    def message(self) -> dict[str, Any]:
        fields = asdict(self) | {"kind": self.kind.words}
        return {name: None if isinstance(each, float) and math.isnan(each) else each for name, each in fields.items()}


class IncidentEvent(Alert, frozen=True):
    """An incident as it stood at one event. Times are in microseconds, or NaN."""

    event: Event
    time: float
    type: IncidentType
    entity: str
    severity: Severity
    reason: str
    outcome: Outcome | None
    cause: Cause
    first_time: float
    last_time: float
    shard: int
    first_row: int
    last_row: int
    outliers: int
    attributes: list[AttributeFault]

    def message(self) -> dict[str, Any]:
        severity = self.severity.name.lower()
        return {
            "@timestamp": iso_time(self.time),
            "message": f"{self.entity or 'feed'} ({self.outcome or severity}): {self.reason}",
            "version": MESSAGE_VERSION,
            "type": self.type,
            "id": self.id,
            "event": self.event,
            "entity": self.entity or None,
            "severity": severity,
            "reason": self.reason,
            "outcome": self.outcome,
            "cause": self.cause.name.lower() if self.cause else None,
            "first_time": iso_time(self.first_time),
            "last_time": iso_time(self.last_time),
            "shard": self.shard,
            "first_row": self.first_row,
            "last_row": self.last_row,
            "outliers": self.outliers,
            "attributes": [fault.message() for fault in self.attributes],
        }


def iso_time(microseconds: float) -> str | None:
    try:
        return (_EPOCH + timedelta(microseconds=microseconds)).isoformat().replace("+00:00", "Z")
    except (ValueError, OverflowError):  # NaN, or beyond the years 1 to 9999.
        return None
