"""The tracker of incidents, as operators' rules, resolutions and retirements change it.

A resolved incident is closed for everyone else, but is kept here until it would have ended. It takes up the rest of its
fault in silence, and can be opened again.
"""

from collections.abc import Iterable
from copy import deepcopy
from datetime import datetime

import msgspec
from msgspec.structs import replace

from stream_detector.alerts.actions import Resolution, Resolve, Retire, Symptom
from stream_detector.alerts.faults import Direction, FaultKind, Stoppage
from stream_detector.alerts.incident import Event, IncidentEvent, IncidentType, Outcome, Severity
from stream_detector.alerts.rules import Rules
from stream_detector.feeds.base import Judgement
from stream_detector.feeds.incidents.fault import Fault
from stream_detector.feeds.incidents.incident import Incident
from stream_detector.feeds.incidents.likeness import are_like, is_like_silence, is_no_longer
from stream_detector.feeds.incidents.liveness import Change, Notice
from stream_detector.feeds.incidents.ruled import for_incidents, with_limits
from stream_detector.feeds.incidents.tracker import Events, Found, IncidentTracker, Record
from stream_detector.settings.rules import Rule

_LONGEST_LEARNED_SILENCE = 86_400  # In seconds. A night's is a habit, and a longer one an outage.
_OUTCOMES = {
    Resolution.FIXED: Outcome.FIXED,
    Resolution.NORMAL: Outcome.NORMAL,
    Resolution.FALSE_ALARM: Outcome.FALSE_ALARM,
}


class GuidedTracker(IncidentTracker):
    _rules = Rules()

    def follow(self, rules: Rules) -> None:
        self._rules = rules

    def review(self, judgement: Judgement) -> Judgement:
        return with_limits(judgement, self._rules) if self._rules.rules else judgement

    def process(self, first_row: int, judgement: Judgement) -> Events:
        judgement = for_incidents(judgement, self._rules) if self._rules.rules else judgement
        return self._unresolved(super().process(first_row, judgement))

    def tick(self, now: datetime) -> Events:
        return self._unresolved(super().tick(now))

    def reconsider(self) -> Events:
        return self._unresolved(self._end_lifted_limits())

    def act(self, action: Resolve | Retire) -> Events:
        resolved, time = self._state.resolved, action.time.timestamp() * 1e6
        for incident in list(self._state.incidents(resolved_too=True)):
            earlier = resolved.get(incident.id)
            if isinstance(action, Resolve):
                concerned, outcome = incident.id == action.id, _OUTCOMES[action.resolution]
            else:
                concerned = incident.entity.casefold() == action.entity.casefold() and not (earlier and earlier.id)
                outcome = Outcome.RETIRED
            if concerned and action.undo and earlier:
                del resolved[incident.id]
                if _goes_on(incident, earlier):
                    yield self._event(incident, Event.UPDATE, time)
                else:
                    self._remove(incident)
            elif concerned and not action.undo:
                closing = self._event(incident, Event.CLOSE, time, outcome)
                resolve = action if isinstance(action, Resolve) else _retirement(action.time)
                self._keep(closing, resolve, incident.earlier_outliers)
                self._keep_former(incident, outcome)
                yield from () if earlier else [closing]
        if isinstance(action, Resolve) and action.undo:
            self._state.former = {slot: each for slot, each in self._state.former.items() if each.id != action.id}

    def _end_lifted_limits(self) -> Events:
        """End each breach of a limit that no longer holds. If the value is still wrong, it opens another incident."""
        for incident in list(self._state.incidents(resolved_too=True)):
            faults = {name: each for name, each in incident.faults.items() if not self._is_lifted(incident, each)}
            if len(faults) < len(incident.faults):
                time = max(incident.last_time, self._mutes.clock)
                if faults:
                    incident.faults = faults
                    yield self._event(incident, Event.UPDATE, time)
                else:
                    self._remove(incident)
                    yield self._event(incident, Event.CLOSE, time, Outcome.RULE_CHANGED)

    def _is_lifted(self, incident: Incident, fault: Fault) -> bool:
        if fault.kind != FaultKind.LIMIT:
            return False
        low, high = (self._rules.rule_for(incident.entity, fault.attribute) or Rule(fault.attribute)).limits
        return high != fault.high if fault.direction == Direction.UP else low != fault.low

    def _take_outlier(self, record: Record, found: list[Found]) -> Events:
        faults, known = [each.fault for each in found], self._outlying.get(record.slot)
        so_far = known.earlier_outliers + known.outliers if known and not known.is_quiet() else 0
        continued = 0
        if known and (resolve := self._state.resolved.get(known.id)):
            is_false = resolve.resolution is Resolution.FALSE_ALARM
            too_long = is_false and not is_no_longer(so_far + 1, resolve)
            if too_long or resolve.resolution is Resolution.FIXED or not are_like(faults, resolve):
                self._drop(known)
                self._remove(known)
                known, so_far = None, so_far if is_false else 0
                continued = so_far
        if known and any(self._is_beyond_limit(record.slot, fault.attribute) for fault in faults):
            known.quiet = 0  # The records in between were of other attributes.
        false_alarms = self._rules.false_alarms_of(self._name(record.slot))
        excused = any(is_no_longer(so_far + 1, each) and are_like(faults, each) for each in false_alarms)
        if excused or self._is_return(record, faults):
            record = record._replace(ceiling=Severity.INFO)
        yield from super()._take_outlier(record, found)
        if continued and record.slot in self._outlying:
            self._outlying[record.slot].earlier_outliers = continued

    def _end_outliers(self, record: Record, outcome: Outcome) -> Events:
        """Tell of a fixed fault that comes again. A sensor that learned it afresh takes that for a recovery."""
        ended, former = self._outlying[record.slot].faults, self._state.former.get(record.slot)
        yield from super()._end_outliers(record, outcome)
        if outcome == Outcome.RECOVERED and former and former.was_fixed and not former.has_expired(record.time):
            faults = (each.relapse(ended[name]) for name, each in former.faults.items() if name in ended)
            yield from super()._take_outlier(record, [Found(former.severity, each) for each in faults if each])

    def _is_return(self, record: Record, faults: list[Fault]) -> bool:
        """Say whether values are only going back to where they were before a fault that was called fixed or normal."""
        former = self._state.former.get(record.slot)
        if not former or former.has_expired(record.time):
            return False
        return all(
            each.attribute in former.faults and former.faults[each.attribute].is_undone_by(each) for each in faults
        )

    def _keep_former(self, incident: Incident, outcome: Outcome) -> None:
        slot = self._entities.slots.get(incident.entity)
        if slot is None or incident.type != IncidentType.OUTLIERS or outcome not in (Outcome.FIXED, Outcome.NORMAL):
            return
        former = self._state.former.pop(slot, None)
        # If this incident is itself the return, the level that it left is the faulty one.
        earlier = former.faults if former else {}
        if not any(earlier[name].is_usual(each.latest) for name, each in incident.faults.items() if name in earlier):
            self._state.former[slot] = replace(deepcopy(incident), was_fixed=outcome == Outcome.FIXED)

    def _take_notice(self, notice: Notice, row: int, ceiling: Severity) -> Events:
        if notice.change == Change.SILENT:
            self._drop_if_fixed(self._state.open[IncidentType.SILENCE], notice.slot)
            if self._is_excused(notice.slot, None, notice.now - notice.last_time):
                return iter(())
        return super()._take_notice(notice, row, ceiling)

    def _take_stoppages(self, record: Record, stoppages: list[Stoppage]) -> Events:
        def matters(each: Stoppage) -> bool:
            excused = self._is_excused(record.slot, each.attribute, record.time - each.last_time)
            return not each.overdue or not (excused or self._is_beyond_limit(record.slot, each.attribute))

        if not (stoppages := list(filter(matters, stoppages))):
            return iter(())
        known = self._state.stopped.get(record.slot)
        overdue = {each.attribute for each in stoppages if each.overdue}
        if known and known.id in self._state.resolved and overdue - {None, *known.faults}:  # Another has stopped.
            self._drop(self._state.stopped.pop(record.slot))
        elif overdue:
            self._drop_if_fixed(self._state.stopped, record.slot)
        return super()._take_stoppages(record, stoppages)

    def _is_beyond_limit(self, slot: int, attribute: str | None) -> bool:
        """Say whether the detector misses an attribute's values only because they are kept from it."""
        fault = self._outlying[slot].faults.get(attribute or "") if slot in self._outlying else None
        return bool(fault and fault.kind == FaultKind.LIMIT and not fault.readings)

    def _is_excused(self, slot: int, attribute: str | None, gap: float) -> bool:
        return any(is_like_silence(attribute, gap, each) for each in self._rules.false_alarms_of(self._name(slot)))

    def _unresolved(self, events: Iterable[IncidentEvent]) -> Events:
        """Hold back the events of resolved incidents, and of a retired entity's silence."""
        resolved = self._state.resolved
        for event in events:
            if (
                event.event == Event.OPEN
                and event.type == IncidentType.SILENCE
                and self._rules.is_retired(event.entity)
            ):
                self._keep(event, _retirement(datetime.min))
            if event.id not in resolved:
                yield event
            elif event.event == Event.CLOSE:
                self._extend(resolved.pop(event.id), event)

    def _keep(self, event: IncidentEvent, resolve: Resolve, earlier_outliers: int = 0) -> None:
        """Mark an incident as resolved. It may have grown since the event that the operator saw."""
        symptoms = msgspec.convert([fault.message() for fault in event.attributes], tuple[Symptom, ...])
        outliers = earlier_outliers + event.outliers
        resolve = self._state.resolved[event.id] = replace(resolve, symptoms=symptoms, outliers=outliers)
        if resolve.id in self._rules.false_alarms:
            self._rules.add(resolve)

    def _extend(self, resolve: Resolve, end: IncidentEvent) -> None:
        """Let a silence that was a false alarm, and went on, excuse as long a one in future, within a bound."""
        if end.type == IncidentType.SILENCE and (known := self._rules.false_alarms.get(resolve.id)):
            seconds = min((end.last_time - end.first_time) / 1e6, _LONGEST_LEARNED_SILENCE)
            self._rules.add(replace(known, seconds=max(known.seconds, seconds)))

    def _drop_if_fixed(self, incidents: dict[int, Incident], slot: int) -> None:
        """Make way for a new incident where the trouble that was said to be fixed goes on."""
        resolve = self._state.resolved.get(incidents[slot].id) if slot in incidents else None
        if resolve and resolve.resolution is Resolution.FIXED:
            self._drop(incidents.pop(slot))

    def _drop(self, incident: Incident) -> None:
        del self._state.resolved[incident.id]

    def _remove(self, incident: Incident) -> None:
        """Forget an incident of outliers."""
        slot, displaced = self._entities.slots[incident.entity], self._state.displaced
        if self._outlying.get(slot) is incident:
            del self._outlying[slot]
        if others := [each for each in displaced.pop(slot, ()) if each is not incident]:
            displaced[slot] = others


def _goes_on(incident: Incident, resolve: Resolve) -> bool:
    """Say whether a resolved incident's trouble is still there. A level that was taught to the detector is none."""
    if incident.type != IncidentType.OUTLIERS:
        return True
    if resolve.id and resolve.resolution is not Resolution.FALSE_ALARM:
        return not incident.quiet
    return not all(fault.returned for fault in incident.faults.values())


def _retirement(time: datetime) -> Resolve:
    """Stand for a retirement among the resolutions. It has no id."""
    return Resolve("", Resolution.NORMAL, time)
