"""One open incident: how it grows, how severe it is, and when it is over."""

from collections.abc import Callable

from msgspec import Struct, field

from stream_detector.alerts.incident import Cause, Event, IncidentEvent, IncidentType, Outcome, Severity
from stream_detector.core.entities import DAY
from stream_detector.feeds.incidents.fault import Fault
from stream_detector.feeds.reasons import joined

# Evidence is the sum of the outliers' exceedances: 1 for each at the cut, and more beyond it.
_WARNING_EVIDENCE, _CRITICAL_EVIDENCE = 3.0, 8.0
_LEAST_QUIET, _MOST_QUIET = 5, 24  # Records with no outlier before a recovery is believed.
_SETTLED = 48  # Normal records after which a value that has not come back has a new baseline.
_LONGEST, _LONGEST_UNTIMED = 30 * DAY, 100_000  # For which a critical one then stays open, in time or in records.

ValueOf = Callable[[str], float]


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
    cause: Cause | None = None

    def add(self, row: int, time: float, faults: list[Fault], severity: Severity | None, ceiling: Severity) -> bool:
        """Take an outlier, with its severity if its feed gives one. Say whether that or an attribute is news."""
        before = len(self.faults), self.severity
        for fault in faults:
            self.faults.setdefault(fault.attribute, fault).repeat(fault)
        self.last_row, self.last_time, self.quiet, self.normal = row, time, 0, 0
        self.outliers += 1
        self.evidence += max(faults[0].exceedance, 1.0)
        if severity is None:
            severity = Severity((self.evidence >= _WARNING_EVIDENCE) + (self.evidence >= _CRITICAL_EVIDENCE))
        self.severity = max(self.severity, min(severity, ceiling))
        return before != (len(self.faults), self.severity)

    def outcome(self, normal: bool, value_of: ValueOf) -> Outcome | None:
        """Take a record that is no outlier. Says how the incident ends, if it does."""
        self.quiet += 1
        self.normal += normal
        away = []
        for fault in self.faults.values():
            fault.observe(value_of(fault.attribute))
            if not fault.returned:
                away.append(fault)
        if not away:
            return Outcome.RECOVERED if self.is_quiet() else None
        if self.normal >= _SETTLED:
            return Outcome.BASELINE_CHANGED if any(fault.readings for fault in away) else Outcome.NO_MORE_VALUES
        return None

    def is_quiet(self) -> bool:
        """Say whether another outlier would be another fault."""
        return self.quiet >= min(_LEAST_QUIET + self.outliers, _MOST_QUIET)

    def has_expired(self, time: float) -> bool:
        age = time - self.first_time
        return age >= _LONGEST if age == age else self.quiet >= _LONGEST_UNTIMED

    def event(self, event: Event, shard: int, time: float, outcome: Outcome | None) -> IncidentEvent:
        return IncidentEvent(
            id=self.id,
            event=event,
            time=time,
            type=self.type,
            entity=self.entity,
            severity=self.severity,
            reason=self.summary or joined([fault.reason for fault in self.faults.values()]),
            outcome=outcome,
            cause=self.cause,
            first_time=self.first_time,
            last_time=self.last_time,
            shard=shard,
            first_row=self.first_row,
            last_row=self.last_row,
            outliers=self.outliers,
            attributes=[fault.summary() for fault in self.faults.values()],
        )
