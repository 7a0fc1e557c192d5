"""One open incident: how it grows, how severe it is, and when it is over."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct, field

from stream_detector.alerts.faults import Cause
from stream_detector.alerts.incident import Event, IncidentEvent, IncidentType, Outcome, Severity
from stream_detector.core.arrays import Floats
from stream_detector.core.entities import DAY
from stream_detector.feeds.incidents.fault import Fault
from stream_detector.feeds.reasons import joined

# Evidence is the sum of the outliers' exceedances: 1 for each at the cut, and more beyond it.
_WARNING_EVIDENCE, _CRITICAL_EVIDENCE = 3.0, 8.0
_LEAST_QUIET, _MOST_QUIET = 5, 24  # Records with no outlier before a recovery is believed.
_SETTLED = 48  # Normal records after which a value that has not come back has a new baseline.
_DOUBTFUL_CAUSE = 3  # Outliers after which a fault of the sensor stays one.
_MUCH_WORSE = 1.25  # A fault that has grown by this factor is news at once,
_MANY_MORE = 1.25  # and one that is any worse is once the outliers have grown by this.
_LONG_ABSENT = 4096  # Records without its attributes that end it in any case.
_LONGEST, _LONGEST_UNTIMED = 30 * DAY, 100_000  # For which a critical one then stays open, in time or in records.

ValueOf = Callable[[str], float]
ValuesOf = Callable[[str], Floats]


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
    absent: int = 0  # Records in a row with none of its attributes.
    cause: Cause = Cause.UNKNOWN
    told_outliers: int = 0  # At the last news.
    earlier_outliers: int = 0  # Of the false alarms that it goes on from.
    was_fixed: bool = False  # Set on the copy that is kept when a person resolves it.

    def add(self, row: int, time: float, faults: list[Fault], severity: Severity | None, ceiling: Severity) -> bool:
        """Take an outlier, with its severity if its feed gives one. Say whether there is news to tell."""
        before = len(self.faults), self.severity, self.cause
        for fault in faults:
            self.faults.setdefault(fault.attribute, fault).repeat(fault)
        self.last_row, self.last_time, self.quiet, self.normal = row, time, 0, 0
        self.outliers += 1
        self.evidence += max(faults[0].exceedance, 1.0)
        if severity is None:
            severity = Severity((self.evidence >= _WARNING_EVIDENCE) + (self.evidence >= _CRITICAL_EVIDENCE))
        # Later readings know better, as more neighbours have reported. What has paged is not called weather.
        cause = max(fault.cause for fault in faults) or self.cause
        if cause != Cause.WEATHER or not (self.severity == Severity.CRITICAL or self._is_sensors_fault()):
            self.cause = cause
        if self.cause == Cause.WEATHER:
            ceiling = min(ceiling, Severity.WARNING)
        self.severity = max(self.severity, min(severity, ceiling))
        worsening = max(self.faults[fault.attribute].worsening() for fault in faults)
        worse = worsening >= _MUCH_WORSE or (worsening > 1 and self.outliers >= _MANY_MORE * self.told_outliers)
        if news := worse or before != (len(self.faults), self.severity, self.cause):
            self.told_outliers = self.outliers
            for fault in self.faults.values():
                fault.mark_told()
        return news

    def outcome(self, normal: bool, value_of: ValueOf, stopped: bool) -> Outcome | None:
        """Take a record that is no outlier, and say how the incident ends, if it does.

        A record that has none of its attributes says nothing of them, unless some are known to have `stopped`.
        """
        valued = [fault.observe(value_of(fault.attribute)) for fault in self.faults.values()]
        self.absent = 0 if any(valued) else self.absent + 1
        if self.absent:
            return Outcome.NO_MORE_VALUES if self.absent >= (_SETTLED if stopped else _LONG_ABSENT) else None
        self.quiet += 1
        self.normal += normal
        away = [fault for fault in self.faults.values() if not fault.returned]
        if not away:
            return Outcome.RECOVERED if self.is_quiet() else None
        if self.normal >= _SETTLED:
            return Outcome.BASELINE_CHANGED if any(fault.readings for fault in away) else Outcome.NO_MORE_VALUES
        return None

    def first_chance_to_end(self, times: Floats, values_of: ValuesOf) -> int:
        """Give the place of the first of some records that may end a displaced incident, or else that of the last."""
        away, ages = [fault for fault in self.faults.values() if not fault.returned], times - self.first_time
        quiet = self.quiet + np.arange(1, len(times) + 1)
        chances = np.where(np.isnan(ages), quiet >= _LONGEST_UNTIMED, ages >= _LONGEST) | (not away)
        for fault in away:
            chances |= fault.are_back(values_of(fault.attribute))
        chances[-1] = True
        return int(chances.argmax())

    def skip(self, values_of: ValuesOf) -> None:
        """Take the records before that one."""
        valued = np.any([fault.observe_many(values_of(fault.attribute)) for fault in self.faults.values()], axis=0)
        self.quiet += int(valued.sum())

    def _is_sensors_fault(self) -> bool:
        return self.cause == Cause.SENSOR and self.outliers > _DOUBTFUL_CAUSE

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
