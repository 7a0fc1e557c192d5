"""The tracker of incidents, as operators' rules, resolutions and retirements change it.

A resolved incident is closed for everyone else, but is kept here until it would have ended. It takes up the rest of its
fault in silence, and can be opened again.
"""

from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec.structs import replace

from stream_detector.alerts.actions import Resolution, Resolve, Retire, Symptom
from stream_detector.alerts.faults import FaultKind, Stoppage
from stream_detector.alerts.incident import Event, IncidentEvent, IncidentType, Outcome, Severity
from stream_detector.alerts.rules import Rules
from stream_detector.feeds.base import Judgement
from stream_detector.feeds.incidents.incident import Incident
from stream_detector.feeds.incidents.likeness import are_like, is_like_silence, is_no_longer
from stream_detector.feeds.incidents.liveness import Change, Notice
from stream_detector.feeds.incidents.ruled import for_incidents, with_limits
from stream_detector.feeds.incidents.tracker import Events, Found, IncidentTracker, Record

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
                yield self._event(incident, Event.UPDATE, time)
            elif concerned and not action.undo:
                closing = self._event(incident, Event.CLOSE, time, outcome)
                self._keep(closing, action if isinstance(action, Resolve) else _retirement(action.time))
                yield from () if earlier else [closing]

    def _take_outlier(self, record: Record, found: list[Found]) -> Events:
        faults, known = [each.fault for each in found], self._outlying.get(record.slot)
        if known and (resolve := self._state.resolved.get(known.id)):
            if resolve.resolution is not Resolution.FIXED and are_like(faults, resolve):
                self._extend(resolve, known.outliers + 1, 0)
            else:
                self._drop(self._outlying.pop(record.slot))
                self._unsettled.intersection_update({*self._outlying, *self._state.displaced})
                known = None
        if known and any(self._is_beyond_limit(record.slot, fault.attribute) for fault in faults):
            known.quiet = 0  # The records in between were of other attributes.
        outliers = 1 + (known.outliers if known and not known.is_quiet() else 0)
        false_alarms = self._rules.false_alarms_of(self._name(record.slot))
        if any(is_no_longer(outliers, each) and are_like(faults, each) for each in false_alarms):
            record = record._replace(ceiling=Severity.INFO)
        return super()._take_outlier(record, found)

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
                self._extend(resolved.pop(event.id), event.outliers, (event.last_time - event.first_time) / 1e6)

    def _keep(self, event: IncidentEvent, resolve: Resolve) -> None:
        """Mark an incident as resolved. It may have grown since the event that the operator saw."""
        symptoms = msgspec.convert([fault.message() for fault in event.attributes], tuple[Symptom, ...])
        resolve = self._state.resolved[event.id] = replace(resolve, symptoms=symptoms, outliers=event.outliers)
        if resolve.id in self._rules.false_alarms:
            self._rules.add(resolve)

    def _extend(self, resolve: Resolve, outliers: int, seconds: float) -> None:
        """Let a false alarm that goes on excuse as long a one in future."""
        if known := self._rules.false_alarms.get(resolve.id):
            self._rules.add(replace(known, outliers=max(known.outliers, outliers), seconds=max(known.seconds, seconds)))

    def _drop_if_fixed(self, incidents: dict[int, Incident], slot: int) -> None:
        """Make way for a new incident where the trouble that was said to be fixed goes on."""
        resolve = self._state.resolved.get(incidents[slot].id) if slot in incidents else None
        if resolve and resolve.resolution is Resolution.FIXED:
            self._drop(incidents.pop(slot))

    def _drop(self, incident: Incident) -> None:
        del self._state.resolved[incident.id]


def _retirement(time: datetime) -> Resolve:
    """Stand for a retirement among the resolutions. It has no id."""
    return Resolve("", Resolution.NORMAL, time)
