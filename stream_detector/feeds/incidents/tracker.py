"""Opens, updates and closes the incidents of one shard, record by record."""

import functools
import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field

from stream_detector.alerts.faults import Direction, FaultKind
from stream_detector.alerts.incident import Event, IncidentEvent, IncidentType, Outcome, Severity, iso_time
from stream_detector.alerts.mutes import Mutes, Subject
from stream_detector.core.arrays import Ints, Structured
from stream_detector.core.entities import HOUR, EntityIndex, entities, microseconds
from stream_detector.core.stage import Task
from stream_detector.feeds.base import Alerter, Judgement
from stream_detector.feeds.incidents.incident import Fault, Incident
from stream_detector.feeds.incidents.liveness import CLOCK, LIVENESS, Change, Notice, hear, take_tick
from stream_detector.fnrof.approximations import Label
from stream_detector.settings.alerts import AlertSettings

_HISTORY = 12 * HOUR  # An outlier this long before the last tick comes from a backfill, and pages nobody.
_LONG_SILENCE = 4.0  # Times the allowed one.
_FAULT_COLUMNS = "record", "exceedance", "feature", "value", "low", "high", "kind", "unit", "direction", "reason"


class TrackerState(Struct):
    slots: list[tuple[str, int]] = field(default_factory=list)
    liveness: Structured = field(default_factory=lambda: LIVENESS.new(0))
    clock: Structured = field(default_factory=lambda: CLOCK.new(1))
    next_row: int = 0
    open: dict[IncidentType, dict[int, Incident]] = field(default_factory=dict)  # By slot.

    def __post_init__(self) -> None:
        self.liveness, self.clock = LIVENESS.adopt(self.liveness), CLOCK.adopt(self.clock)
        self.open = {type_: self.open.get(type_, {}) for type_ in IncidentType}


class _Found(NamedTuple):
    exceedance: float
    fault: Fault


class IncidentTracker(Alerter):
    """Keeps at most one open incident of each type for an entity. A feed with no entities is one entity."""

    state_type = TrackerState

    def __init__(self, task: Task, settings: AlertSettings, mutes: Mutes) -> None:
        self._task, self._capacity, self._mutes = task, settings.max_entities, mutes
        self._harmless = {(name.casefold(), Direction.DOWN) for name in settings.rises_only}
        self._harmless |= {(name.casefold(), Direction.UP) for name in settings.drops_only}
        self.restore(TrackerState())
        if math.isfinite(mutes.clock):
            self._state.clock["tick"] = mutes.clock

    def process(self, first_row: int, judgement: Judgement) -> Iterator[IncidentEvent]:
        records, labels, state = judgement.records, judgement.verdicts.label, self._state
        table = records.table
        slots, first = self._entities.admit(table)
        state.liveness, state.next_row = self._entities.with_room(state.liveness), first_row + len(table)
        times, notices = microseconds(table), defaultdict(list)
        for notice in hear(state.liveness, state.clock, slots, first, times):
            notices[notice.record].append(notice)
        newcomers = dict(zip(np.flatnonzero(first).tolist(), entities(table).filter(first), strict=True))
        outliers = _outliers(labels, judgement.faults)
        unsettled = state.open[IncidentType.OUTLIERS]
        attributes = {attribute.name for attribute in records.attributes}
        column = functools.cache(lambda name: table[name].to_numpy() if name in attributes else times * math.nan)

        def value_of(name: str) -> float:
            return float(column(name)[record])

        for record in _records_to_visit(slots, {*notices, *newcomers, *outliers}, unsettled):
            row, slot, time, label = first_row + record, slots.item(record), times.item(record), labels.item(record)
            if record in newcomers:
                yield from self._replace_entity(slot, newcomers[record], time)
            for notice in notices.get(record, ()):
                yield from self._take_notice(notice, row)
            if record in outliers:
                yield from self._take_outlier(slot, row, time, outliers[record])
            elif slot in unsettled and (outcome := unsettled[slot].outcome(label == Label.NORMAL, value_of)):
                yield self._event(unsettled.pop(slot), Event.CLOSE, time, outcome)

    def tick(self, now: datetime) -> Iterator[IncidentEvent]:
        for notice in take_tick(self._state.liveness, self._state.clock, now.timestamp() * 1e6):
            yield from self._take_notice(notice, self._state.next_row)

    def open_alerts(self) -> Iterator[IncidentEvent]:
        for incidents in self._state.open.values():
            yield from (self._event(incident, Event.UPDATE, incident.last_time) for incident in incidents.values())

    def snapshot(self) -> TrackerState:
        self._state.slots = list(self._entities.slots.items())
        self._state.liveness = self._state.liveness[: len(self._names)]
        return self._state

    def restore(self, state: TrackerState) -> None:
        self._state, self._entities = state, EntityIndex(self._capacity, state.slots)
        self._names = {slot: name for name, slot in state.slots}

    def _replace_entity(self, slot: int, name: str, time: float) -> Iterator[IncidentEvent]:
        for incidents in self._state.open.values():
            if incident := incidents.pop(slot, None):
                yield self._event(incident, Event.CLOSE, time, Outcome.EVICTED)
        self._names[slot] = name

    def _take_outlier(self, slot: int, row: int, time: float, found: list[_Found]) -> Iterator[IncidentEvent]:
        found = [
            each
            for each in found
            if (each.fault.attribute.casefold(), each.fault.direction) not in self._harmless
            and not self._muted(slot, each.fault.attribute, time)
        ]
        if found:
            known = self._state.open[IncidentType.OUTLIERS].get(slot)
            incident = known or self._open(IncidentType.OUTLIERS, slot, row, time)
            ceiling = Severity.WARNING if time < self._state.clock["tick"][0] - _HISTORY else Severity.CRITICAL
            if incident.add(row, time, [each.fault for each in found], found[0].exceedance, ceiling):
                yield self._event(incident, Event.UPDATE if known else Event.OPEN, time)

    def _take_notice(self, notice: Notice, row: int) -> Iterator[IncidentEvent]:
        _, slot, change, last, now, overdue = notice
        type_ = IncidentType.SILENCE if change in (Change.SILENT, Change.HEARD) else IncidentType.WRONG_TIME
        now = max(now, last) if change == Change.SILENT else now  # The feed's clock may since have gone back.
        known = self._state.open[type_].get(slot)
        if change in (Change.HEARD, Change.TIME_RIGHT):
            if known:
                known.last_row, known.last_time = row, now
                yield self._event(self._state.open[type_].pop(slot), Event.CLOSE, now, Outcome.RECOVERED)
            return
        severity = Severity.CRITICAL if overdue >= _LONG_SILENCE else Severity.WARNING
        if (not known or severity > known.severity) and not self._muted(slot, None, now):
            incident = known or self._open(type_, slot, row, last)
            incident.severity, incident.last_row, incident.last_time = severity, row, now
            words = "its time {} is far ahead of {}, which came after it"
            incident.summary = ("no record since {}" if change == Change.SILENT else words).format(
                iso_time(last), iso_time(now)
            )
            yield self._event(incident, Event.UPDATE if known else Event.OPEN, now)

    def _open(self, type_: IncidentType, slot: int, row: int, time: float) -> Incident:
        entity = self._names[slot]
        seed = f"{self._task.shard} {self._task.epoch} {row} {time} {type_} {entity}"
        digest = hashlib.blake2b(seed.encode(), digest_size=8).hexdigest()
        incident = self._state.open[type_][slot] = Incident(digest, entity, type_, row, time, row, time)
        return incident

    def _muted(self, slot: int, attribute: str | None, time: float) -> bool:
        return bool(self._mutes) and self._mutes.cover(Subject(self._names[slot], attribute), time)

    def _event(self, incident: Incident, event: Event, time: float, outcome: Outcome | None = None) -> IncidentEvent:
        return incident.event(event, self._task.shard, time, outcome)


def _records_to_visit(slots: Ints, eventful: set[int], unsettled: Collection[int]) -> Iterator[int]:
    """Yield the eventful records, and those whose entity is unsettled when their turn comes."""
    slot_of = slots.data
    for last, upcoming in pairwise([-1, *sorted(eventful), len(slots)]):
        for record in range(last + 1, upcoming):
            if not unsettled:
                break
            if slot_of[record] in unsettled:
                yield record
        if upcoming < len(slots):
            yield upcoming


def _outliers(labels: Ints, faults: pl.DataFrame | None) -> dict[int, list[_Found]]:
    """Give each outlier's worst fault, and any other that would have made it one."""
    outliers: dict[int, list[_Found]] = {}
    if faults is not None:
        rows = faults.filter(labels[faults["record"].to_numpy()] == Label.OUTLIER)[_FAULT_COLUMNS].rows()
        for record, exceedance, attribute, value, low, high, kind, unit, direction, reason in rows:
            if exceedance >= 1 or record not in outliers:
                direction = direction and Direction(direction)
                fault = Fault(attribute, value, low, high, FaultKind(kind), unit, direction, reason)
                outliers.setdefault(record, []).append(_Found(exceedance, fault))
    return outliers
