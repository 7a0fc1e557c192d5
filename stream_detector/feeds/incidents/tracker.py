"""Opens, updates and closes the incidents of one shard, record by record."""

import functools
import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
from msgspec import Struct, field

from stream_detector.alerts.actions import Resolution, Resolve
from stream_detector.alerts.faults import Cause, Direction, FaultKind, Stoppage
from stream_detector.alerts.incident import Event, IncidentEvent, IncidentType, Outcome, Severity, iso_time
from stream_detector.alerts.mutes import Mutes, Subject
from stream_detector.core.arrays import Floats, Ints, Structured
from stream_detector.core.entities import NAMELESS, EntityIndex, entities, microseconds
from stream_detector.core.packed import ValueFinder, value_finder
from stream_detector.core.stage import Task
from stream_detector.feeds.base import Alerter, Judgement
from stream_detector.feeds.incidents.fault import Fault
from stream_detector.feeds.incidents.incident import Incident, ValueOf
from stream_detector.feeds.incidents.liveness import (
    CLOCK,
    LIVENESS,
    WHOLE_FEED,
    Age,
    Arrivals,
    Change,
    Notice,
    Watch,
    hear,
    take_tick,
)
from stream_detector.feeds.incidents.visits import Visits
from stream_detector.fnrof.approximations import Label
from stream_detector.settings.alerts import AlertSettings

_LONG_SILENCE = 4.0  # Times the allowed one.
_LONG_STOPPAGE = 16.0  # The same for an attribute, while the entity's others go on.
_MOST_DISPLACED = 4  # Of one entity. Beyond that, the oldest ends.
_FEWEST_SKIPPED, _MOST_SKIPPED = 8, 2048  # Records that are worth searching at once for the end of a displaced one.
_FAULT_COLUMNS = (
    "record",
    "severity",
    "feature",
    "value",
    "low",
    "high",
    "kind",
    "unit",
    "direction",
    "reason",
    "exceedance",
    "cause",
    "previous",
    "level",
)

Events = Iterator[IncidentEvent]
_News = TypeVar("_News", Notice, Stoppage)


class TrackerState(Struct):
    slots: list[tuple[str, int]] = field(default_factory=list)
    liveness: Structured = field(default_factory=lambda: LIVENESS.new(0))
    feed: Structured = field(default_factory=lambda: LIVENESS.new(1))
    clock: Structured = field(default_factory=lambda: CLOCK.new(1))
    next_row: int = 0
    # The open incidents, by slot:
    open: dict[IncidentType, dict[int, Incident]] = field(default_factory=dict)
    stopped: dict[int, Incident] = field(default_factory=dict)  # Silences of attributes.
    displaced: dict[int, list[Incident]] = field(default_factory=dict)  # Critical ones whose new level was learned.
    resolved: dict[str, Resolve] = field(default_factory=dict)  # Those of them that a person has closed, by id.
    former: dict[int, Incident] = field(default_factory=dict)  # As it stood when it was called fixed or normal.

    def __post_init__(self) -> None:
        self.liveness, self.feed = LIVENESS.adopt(self.liveness), LIVENESS.adopt(self.feed)
        self.clock, self.open = CLOCK.adopt(self.clock), {type_: self.open.get(type_, {}) for type_ in IncidentType}

    def incidents(self, *, resolved_too: bool = False) -> Iterator[Incident]:
        """Yield all that are open."""
        groups = *(by_slot.values() for by_slot in (*self.open.values(), self.stopped)), *self.displaced.values()
        return (each for group in groups for each in group if resolved_too or each.id not in self.resolved)


class Found(NamedTuple):
    severity: Severity | None
    fault: Fault


class Record(NamedTuple):
    slot: int
    row: int
    time: float
    ceiling: Severity


class IncidentTracker(Alerter):
    """Keeps at most one incident of each type that an entity's records can join. A plain table is one entity."""

    state_type = TrackerState

    def __init__(self, task: Task, settings: AlertSettings, mutes: Mutes) -> None:
        self._task, self._capacity, self._mutes = task, settings.max_entities, mutes
        self._harmless = {(name.casefold(), Direction.DOWN) for name in settings.rises_only}
        self._harmless |= {(name.casefold(), Direction.UP) for name in settings.drops_only}
        self.restore(TrackerState())
        if math.isfinite(mutes.clock):
            self._state.clock["tick"] = mutes.clock

    def process(self, first_row: int, judgement: Judgement) -> Events:
        records, labels, state = judgement.records, judgement.verdicts.label, self._state
        table, outlying, displaced = records.table, self._outlying, state.displaced
        slots, first = self._entities.admit(table)
        state.liveness, state.next_row = self._entities.with_room(state.liveness), first_row + len(table)
        times, ages = microseconds(table), np.empty(len(table), np.int64)
        notices = _by_record(hear(self._watch(), Arrivals(slots, first, times, records.live), ages))
        newcomers = dict(zip(np.flatnonzero(first).tolist(), entities(table).filter(first), strict=True))
        outliers, stoppages = _outliers(labels, judgement.faults), _by_record(judgement.stoppages)
        find_value = value_finder(records)

        def value_of(name: str) -> float:
            return float(find_value(index, name))

        visits = Visits(slots, ages != Age.BACKFILL, {*notices, *newcomers, *outliers, *stoppages})
        next_to_follow = functools.partial(self._next_to_follow, find_value, times)
        for slot in visits.present({*outlying, *displaced}):
            visits.ask_for(slot, next_to_follow)
        for index in visits:
            age, slot = ages.item(index), slots.item(index)
            ceiling = Severity.WARNING if age else Severity.CRITICAL
            record = Record(slot, first_row + index, times.item(index), ceiling)
            self._skip(slot, visits.move_past(slot, index), find_value)
            if index in newcomers:
                yield from self._replace_entity(record, newcomers[index])
            for notice in notices.get(index, ()):
                yield from self._take_notice(notice, record.row, ceiling)
            if age == Age.BACKFILL:
                continue
            if index in stoppages:
                yield from self._take_stoppages(record, stoppages[index])
            if slot in displaced:
                yield from self._follow_displaced(record, value_of)
            if index in outliers and (found := self._restated(slot, outliers[index])):
                yield from self._take_outlier(record, found)
            elif slot in outlying:
                yield from self._follow(record, labels.item(index) == Label.NORMAL, value_of)
            if slot in outlying or slot in displaced:
                visits.ask_for(slot, next_to_follow)

    def tick(self, now: datetime) -> Events:
        for notice in take_tick(self._watch(), now.timestamp() * 1e6):
            yield from self._take_notice(notice, self._state.next_row, Severity.CRITICAL)

    def open_alerts(self) -> Events:
        return (self._event(incident, Event.UPDATE, incident.last_time) for incident in self._state.incidents())

    def snapshot(self) -> TrackerState:
        self._state.slots = list(self._entities.slots.items())
        self._state.liveness = self._state.liveness[: len(self._names)]
        return self._state

    def restore(self, state: TrackerState) -> None:
        self._state, self._entities = state, EntityIndex(self._capacity, state.slots)
        self._names = {slot: name for name, slot in state.slots}
        self._outlying = state.open[IncidentType.OUTLIERS]

    def _watch(self) -> Watch:
        return Watch(self._state.liveness, self._state.feed, self._state.clock)

    def _next_to_follow(self, find_value: ValueFinder, times: Floats, slot: int, ahead: Ints) -> int:
        """Give the place of the next of an entity's records to look at. A displaced incident lasts for weeks."""
        if slot in self._outlying or len(ahead) < _FEWEST_SKIPPED:
            return 0
        ahead = ahead[:_MOST_SKIPPED]
        values_of = functools.partial(find_value, ahead)
        return min(each.first_chance_to_end(times[ahead], values_of) for each in self._state.displaced[slot])

    def _skip(self, slot: int, skipped: Ints, find_value: ValueFinder) -> None:
        for incident in self._state.displaced.get(slot, ()) if len(skipped) else ():
            incident.skip(functools.partial(find_value, skipped))

    def _replace_entity(self, record: Record, name: str) -> Events:
        state, slot = self._state, record.slot
        ended = [by_slot.pop(slot, None) for by_slot in (*state.open.values(), state.stopped)]
        for incident in filter(None, [*ended, *state.displaced.pop(slot, ())]):
            yield self._event(incident, Event.CLOSE, record.time, Outcome.EVICTED)
        state.former.pop(slot, None)
        self._names[slot] = name

    def _restated(self, slot: int, found: list[Found]) -> list[Found]:
        """Set outliers against the range from before any fault that goes on, unless a person has accepted its level.

        Leave out those that only show a displaced fault again, or its end.
        """
        outlying = self._outlying.get(slot)
        for incident in filter(None, [*self._state.displaced.get(slot, ()), outlying]):
            resolve = self._state.resolved.get(incident.id)
            if not resolve or resolve.resolution is Resolution.FALSE_ALARM:
                found = [
                    Found(severity, earlier.restated(fault) if earlier else fault)
                    for severity, fault in found
                    for earlier in [None if fault.first_range else incident.faults.get(fault.attribute)]
                    if incident is outlying or not (earlier and earlier.accounts_for(fault))
                ]
        return found

    def _take_outlier(self, record: Record, found: list[Found]) -> Events:
        slot, row, time, ceiling = record
        found = [
            each
            for each in found
            if (each.fault.attribute.casefold(), each.fault.direction) not in self._harmless
            and not self._muted(slot, each.fault.attribute, time)
        ]
        if not found:
            return
        if slot in self._outlying and self._outlying[slot].is_quiet():
            yield from self._end_outliers(record, Outcome.BASELINE_CHANGED)
        known = self._outlying.get(slot)
        incident = self._outlying[slot] = known or self._open(IncidentType.OUTLIERS, slot, row, time)
        severity = max((each.severity for each in found if each.severity is not None), default=None)
        if incident.add(row, time, [each.fault for each in found], severity, ceiling):
            yield self._event(incident, Event.UPDATE if known else Event.OPEN, time)

    def _follow(self, record: Record, normal: bool, value_of: ValueOf) -> Iterable[IncidentEvent]:
        outcome = self._outlying[record.slot].outcome(normal, value_of, record.slot in self._state.stopped)
        return self._end_outliers(record, outcome) if outcome else ()

    def _end_outliers(self, record: Record, outcome: Outcome) -> Events:
        """Close an entity's incident of outliers. Learning a new level ends no critical one, which is set aside."""
        ended = [self._outlying.pop(record.slot)]
        if outcome == Outcome.BASELINE_CHANGED and ended[0].severity == Severity.CRITICAL:
            displaced = self._state.displaced.get(record.slot, []) + ended
            ended, self._state.displaced[record.slot] = displaced[:-_MOST_DISPLACED], displaced[-_MOST_DISPLACED:]
        return (self._event(incident, Event.CLOSE, record.time, outcome) for incident in ended)

    def _follow_displaced(self, record: Record, value_of: ValueOf) -> Events:
        displaced = self._state.displaced[record.slot]
        for incident in displaced.copy():
            recovered = incident.outcome(False, value_of, False) == Outcome.RECOVERED
            if recovered or incident.has_expired(record.time):
                displaced.remove(incident)
                outcome = Outcome.RECOVERED if recovered else Outcome.BASELINE_CHANGED
                yield self._event(incident, Event.CLOSE, record.time, outcome)
        if not displaced:
            del self._state.displaced[record.slot]

    def _take_stoppages(self, record: Record, stoppages: list[Stoppage]) -> Events:
        slot, row, time, ceiling = record
        incident = known = self._state.stopped.get(slot)
        before = (len(known.faults), known.severity) if known else None
        for stoppage in stoppages:
            if not stoppage.overdue:
                if incident and (fault := incident.faults.get(stoppage.attribute or "")):
                    fault.returned = True
            elif not self._muted(slot, stoppage.attribute, time):
                since = time if math.isnan(stoppage.last_time) else stoppage.last_time
                incident = self._state.stopped[slot] = incident or self._open(IncidentType.SILENCE, slot, row, since)
                merely_absent = not stoppage.empty and math.isnan(stoppage.code)
                long = stoppage.overdue >= (_LONG_STOPPAGE if merely_absent else _LONG_SILENCE)
                incident.severity = max(incident.severity, ceiling if long else Severity.WARNING)
                if stoppage.attribute is None:
                    incident.summary = "its records have had no values from the start"
                else:
                    incident.faults[stoppage.attribute] = _stopped(stoppage.attribute, stoppage)
        if not incident:
            return
        incident.last_row, incident.last_time = row, time
        if not any(each.overdue for each in stoppages) and all(each.returned for each in incident.faults.values()):
            yield self._event(self._state.stopped.pop(slot), Event.CLOSE, time, Outcome.RECOVERED)
        elif before != (len(incident.faults), incident.severity):
            yield self._event(incident, Event.UPDATE if known else Event.OPEN, time)

    def _take_notice(self, notice: Notice, row: int, ceiling: Severity) -> Events:
        _, slot, change, last, now, overdue = notice
        type_ = IncidentType.SILENCE if change in (Change.SILENT, Change.HEARD) else IncidentType.WRONG_TIME
        now = max(now, last) if change == Change.SILENT else now  # The feed's clock may since have gone back.
        known = self._state.open[type_].get(slot)
        if change in (Change.HEARD, Change.TIME_RIGHT):
            if known:
                known.last_row, known.last_time = row, now
                yield self._event(self._state.open[type_].pop(slot), Event.CLOSE, now, Outcome.RECOVERED)
            return
        severity = ceiling if overdue >= _LONG_SILENCE else Severity.WARNING
        if (not known or severity > known.severity) and not self._muted(slot, None, now):
            incident = self._state.open[type_][slot] = known or self._open(type_, slot, row, last)
            incident.severity, incident.last_row, incident.last_time = severity, row, now
            words = "its time {} is far ahead of {}, which came after it"
            incident.summary = ("no record since {}" if change == Change.SILENT else words).format(
                iso_time(last), iso_time(now)
            )
            yield self._event(incident, Event.UPDATE if known else Event.OPEN, now)

    def _open(self, type_: IncidentType, slot: int, row: int, time: float) -> Incident:
        entity = self._name(slot)
        seed = f"{self._task.shard} {self._task.epoch} {row} {time} {type_} {entity}"
        digest = hashlib.blake2b(seed.encode(), digest_size=8).hexdigest()
        return Incident(digest, entity, type_, row, time, row, time)

    def _name(self, slot: int) -> str:
        """Name an entity. A whole feed has no name, unless it has only one entity."""
        if slot == WHOLE_FEED:
            return self._names[0] if len(self._names) == 1 else NAMELESS
        return self._names[slot]

    def _muted(self, slot: int, attribute: str | None, time: float) -> bool:
        return bool(self._mutes) and self._mutes.cover(Subject(self._name(slot), attribute), time)

    def _event(self, incident: Incident, event: Event, time: float, outcome: Outcome | None = None) -> IncidentEvent:
        return incident.event(event, self._task.shard, time, outcome)


def _by_record(items: Iterable[_News]) -> dict[int, list[_News]]:
    grouped = defaultdict(list)
    for item in items:
        grouped[item.record].append(item)
    return grouped


def _outliers(labels: Ints, faults: pl.DataFrame | None) -> dict[int, list[Found]]:
    """Give each outlier's worst fault, and any other that would have made it one.

    Weather that its neighbours share is no outlier, and is told all the same.
    """
    outliers: dict[int, list[Found]] = {}
    if faults is not None:
        weather = (faults["cause"] == Cause.WEATHER.value) & (faults["severity"] > 0)
        told = faults.filter(weather | pl.Series(labels[faults["record"].to_numpy()] == Label.OUTLIER))
        for record, severity, attribute, value, low, high, kind, unit, *rest in told[_FAULT_COLUMNS].rows():
            direction, reason, exceedance, cause, *series = rest
            if exceedance >= 1 or severity > 0 or record not in outliers:
                kind, direction, cause = FaultKind(kind), direction and Direction(direction), Cause(cause)
                fault = Fault(attribute, value, low, high, kind, unit, direction, reason, exceedance, cause, *series)
                outliers.setdefault(record, []).append(Found(None if severity < 0 else Severity(severity), fault))
    return outliers


def _stopped(attribute: str, stoppage: Stoppage) -> Fault:
    coded = not math.isnan(stoppage.code)
    words = f"{attribute} has sent the error code {stoppage.code:g}" if coded else f"{attribute} has had no value"
    since = f" since {time}" if (time := iso_time(stoppage.last_time)) else ""
    kind = FaultKind.ERROR_CODE if coded else FaultKind.MISSING
    return Fault(attribute, stoppage.code, math.nan, math.nan, kind, "", None, words + since)
