"""One open incident: how it grows, how severe it is, and when it is over."""

import math
from collections.abc import Callable

from msgspec import Struct, field

from stream_detector.alerts.faults import Direction, FaultKind
from stream_detector.alerts.incident import AttributeFault, Event, IncidentEvent, IncidentType, Outcome, Severity

# Evidence is the sum of the outliers' exceedances: 1 for each at the cut, and more beyond it.
_WARNING_EVIDENCE, _CRITICAL_EVIDENCE = 3.0, 8.0
_LEAST_QUIET, _MOST_QUIET = 5, 24  # Records with no outlier before a recovery is believed.
_SETTLED = 48  # Normal records after which a value that has not come back has a new baseline.
_NOISY_TURNS = 3


class Fault(Struct):
    """One attribute's part in an incident. The value and range are those of its first outlier."""

    attribute: str
    value: float
    low: float
    high: float
    kind: FaultKind
    unit: str
    direction: Direction | None
    reason: str
    outliers: int = 0
    turns: int = 0  # Changes of direction, and relapses.
    last_direction: Direction | None = None
    last_value: float = 0.0
    readings: int = 0  # Since the last outlier,
    inside: int = 0  # and those of them in a row that were inside the range.
    returned: bool = False

    def repeat(self, later: "Fault") -> None:
        self.outliers += 1
        self.turns += self.outliers > 1 and (self.returned or later.direction != self.last_direction)
        self.last_direction, self.last_value = later.direction, later.value
        self.readings, self.inside, self.returned = 0, 0, False
        if later.kind == FaultKind.STUCK and self.kind in (FaultKind.JUMP, FaultKind.DRIFT):
            self.kind, self.reason = later.kind, later.reason

    def observe(self, value: float) -> None:
        if self.returned or math.isnan(value):
            return
        wraps = self.low > self.high
        inside = (value >= self.low or value <= self.high) if wraps else self.low <= value <= self.high
        frozen = self.kind == FaultKind.STUCK and value == self.last_value
        self.readings += 1
        self.inside = self.inside + 1 if inside and not frozen else 0
        self.returned = self.inside >= min(self.outliers, 3)

    def summary(self) -> AttributeFault:
        return AttributeFault(
            self.attribute, self._known_kind(), self.direction, self.value, self.unit, self.low, self.high
        )

    def _known_kind(self) -> FaultKind:
        """Tell a jump's kind from the readings that followed it."""
        if self.kind != FaultKind.JUMP or self.outliers + self.readings == 1:
            return self.kind
        if self.turns >= _NOISY_TURNS:
            return FaultKind.NOISE
        return FaultKind.SPIKE if self.outliers == self.readings == self.inside == 1 else FaultKind.OFFSET


class Incident(Struct):
    """An open incident. Times are in microseconds, or NaN."""

    id: str
    entity: str
    type: IncidentType
    first_row: int
    first_time: float
    last_row: int
    last_time: float
    summary: str = ""  # Where it has no faults to tell.
    severity: Severity = Severity.INFO
    faults: dict[str, Fault] = field(default_factory=dict)
    outliers: int = 0
    evidence: float = 0.0
    quiet: int = 0
    normal: int = 0

    def add(self, row: int, time: float, faults: list[Fault], exceedance: float, ceiling: Severity) -> bool:
        """Take an outlier. Says whether there is news: another attribute, or a higher severity."""
        before = len(self.faults), self.severity
        for fault in faults:
            self.faults.setdefault(fault.attribute, fault).repeat(fault)
        self.last_row, self.last_time, self.quiet, self.normal = row, time, 0, 0
        self.outliers += 1
        self.evidence += max(exceedance, 1.0)
        earned = (self.evidence >= _WARNING_EVIDENCE) + (self.evidence >= _CRITICAL_EVIDENCE)
        if earned > self.severity:
            self.severity = Severity(min(earned, ceiling))
        return before != (len(self.faults), self.severity)

    def outcome(self, normal: bool, value_of: Callable[[str], float]) -> Outcome | None:
        """Take a record that is no outlier. Says how the incident ends, if it does."""
        self.quiet += 1
        self.normal += normal
        away = []
        for fault in self.faults.values():
            fault.observe(value_of(fault.attribute))
            if not fault.returned:
                away.append(fault)
        if not away:
            return Outcome.RECOVERED if self.quiet >= min(_LEAST_QUIET + self.outliers, _MOST_QUIET) else None
        if self.normal >= _SETTLED:
            return Outcome.BASELINE_CHANGED if any(fault.readings for fault in away) else Outcome.NO_MORE_VALUES
        return None

    def event(self, event: Event, shard: int, time: float, outcome: Outcome | None) -> IncidentEvent:
        return IncidentEvent(
            id=self.id,
            event=event,
            time=time,
            type=self.type,
            entity=self.entity,
            severity=self.severity,
            reason=self.summary or "; ".join(fault.reason for fault in self.faults.values()),
            outcome=outcome,
            first_time=self.first_time,
            last_time=self.last_time,
            shard=shard,
            first_row=self.first_row,
            last_row=self.last_row,
            outliers=self.outliers,
            attributes=[fault.summary() for fault in self.faults.values()],
        )
