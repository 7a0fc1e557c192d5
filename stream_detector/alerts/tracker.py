"""Opens, updates and closes the incidents of one shard, record by record."""

import functools
import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np
import polars as pl
from msgspec import Struct, field

from stream_detector.alerts.incident import Fault, Incident, Severity, iso_time
from stream_detector.alerts.liveness import ATTENDANCE, CLOCK, HEARD, SILENT, TIME_WRONG, Notice, attend, new_clock
from stream_detector.alerts.mutes import Mutes
from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.core.entities import HOUR, Roster, entities, microseconds
from stream_detector.core.records import Mute, Records, Tick
from stream_detector.core.stage import Alert, JsonAlert, Task
from stream_detector.fnrof.approximations import Label
from stream_detector.settings.alerts import AlertSettings

OUTLIERS, SILENCE, WRONG_TIME = TYPES = "outliers", "silence", "wrong time"
_HISTORY = 12 * HOUR  # An outlier this long before the last tick comes from a backfill, and pages nobody.
_LONG_SILENCE = 4.0  # Times the allowed one.
_FAULT_COLUMNS = "feature", "value", "low", "high", "kind", "unit", "direction", "reason"


class TrackerState(Struct):
    slots: list[tuple[str, int]] = field(default_factory=list)
    attendance: Floats = field(default_factory=lambda: np.zeros((0, ATTENDANCE.itemsize // 8)))
    clock: Floats = field(default_factory=new_clock)
    next_row: int = 0
    mutes: Mutes = field(default_factory=Mutes)
    open: dict[str, dict[int, Incident]] = field(default_factory=lambda: {name: {} for name in TYPES})  # By slot.


class IncidentTracker:
    """An entity has at most one open incident of each type. A feed with no entities is one entity."""

    def __init__(self, task: Task, settings: AlertSettings) -> None:
        self._task, self._capacity = task, settings.max_entities
        self._harmless = {(name.casefold(), "down") for name in settings.rises_only}
        self._harmless |= {(name.casefold(), "up") for name in settings.drops_only}
        self.restore(TrackerState())

    def process(self, first_row: int, records: Records, labels: Ints, faults: pl.DataFrame | None) -> Iterator[Alert]:
        """Take a batch, with its records' labels and their faults as `reasons.explain` gives them."""
        table, state = records.table, self._state
        slots, first = self._roster.admit(table)
        state.attendance, state.next_row = self._roster.with_room(state.attendance), first_row + len(table)
        times, notices = microseconds(table), defaultdict(list)
        for notice in self._attend(slots, first, times, math.nan):
            notices[notice[0]].append(notice)
        newcomers = dict(zip(np.flatnonzero(first).tolist(), entities(table).filter(first), strict=True))
        outliers = _outliers(labels, faults)
        unsettled = state.open[OUTLIERS]
        attributes = {attribute.name for attribute in records.attributes}
        column = functools.cache(lambda name: table[name].to_numpy() if name in attributes else times * math.nan)

        def value_of(name: str) -> float:
            return float(column(name)[record])

        for record in _of_note(slots, {*notices, *newcomers, *outliers}, unsettled):
            row, slot, time, label = first_row + record, slots.item(record), times.item(record), labels.item(record)
            if record in newcomers:
                yield from self._seat(slot, newcomers[record], time)
            for notice in notices.get(record, ()):
                yield from self._heed(notice, row)
            if record in outliers:
                yield from self._flag(slot, row, time, outliers[record])
            elif slot in unsettled and (outcome := unsettled[slot].outcome(label == Label.NORMAL, value_of)):
                yield self._alert(unsettled.pop(slot), "close", time, outcome)

    def tick(self, tick: Tick) -> Iterator[Alert]:
        none = np.zeros(0, np.int64)
        for notice in self._attend(none, none.astype(bool), none.astype(float), tick.time.timestamp() * 1e6):
            yield from self._heed(notice, self._state.next_row)

    def mute(self, mute: Mute) -> None:
        self._state.mutes.add(mute)

    def snapshot(self) -> TrackerState:
        self._state.slots = list(self._roster.slots.items())
        self._state.attendance = self._state.attendance[: len(self._names)]
        return self._state

    def restore(self, state: TrackerState) -> None:
        self._state, self._roster = state, Roster(self._capacity, state.slots)
        self._names = {slot: name for name, slot in state.slots}

    def _attend(self, slots: Ints, first: Bools, times: Floats, tick: float) -> list[Notice]:
        state = self._state
        return attend(state.attendance.view(ATTENDANCE)[:, 0], state.clock.view(CLOCK), slots, first, times, tick)

    def _seat(self, slot: int, name: str, time: float) -> Iterator[Alert]:
        for incidents in self._state.open.values():
            if incident := incidents.pop(slot, None):
                yield self._alert(incident, "close", time, "evicted")
        self._names[slot] = name

    def _flag(self, slot: int, row: int, time: float, found: list[tuple[float, Fault]]) -> Iterator[Alert]:
        found = [
            (strain, fault)
            for strain, fault in found
            if (fault.attribute.casefold(), fault.direction) not in self._harmless
            and not self._muted(slot, fault.attribute, time)
        ]
        if found:
            known = self._state.open[OUTLIERS].get(slot)
            incident = known or self._open(OUTLIERS, slot, row, time)
            ceiling = Severity.WARNING if time < self._tick - _HISTORY else Severity.CRITICAL
            if incident.add(row, time, [fault for _, fault in found], found[0][0], ceiling):
                yield self._alert(incident, "update" if known else "open", time)

    def _heed(self, notice: Notice, row: int) -> Iterator[Alert]:
        _, slot, what, last, now, overdue = notice
        type_ = SILENCE if what in (SILENT, HEARD) else WRONG_TIME
        now = max(now, last) if what == SILENT else now  # The feed's clock may since have gone back.
        known = self._state.open[type_].get(slot)
        if what not in (SILENT, TIME_WRONG):
            if known:
                known.last_row, known.last_time = row, now
                yield self._alert(self._state.open[type_].pop(slot), "close", now, "recovered")
            return
        severity = Severity.CRITICAL if overdue >= _LONG_SILENCE else Severity.WARNING
        if (not known or severity > known.severity) and not self._muted(slot, None, now):
            incident = known or self._open(type_, slot, row, last)
            incident.severity, incident.last_row, incident.last_time = severity, row, now
            words = "no record since {}" if what == SILENT else "its time {} is far ahead of {}, which came after it"
            incident.summary = words.format(iso_time(last), iso_time(now))
            yield self._alert(incident, "update" if known else "open", now)

    def _open(self, type_: str, slot: int, row: int, time: float) -> Incident:
        entity = self._names[slot]
        seed = f"{self._task.shard} {self._task.epoch} {row} {time} {type_} {entity}"
        digest = hashlib.blake2b(seed.encode(), digest_size=8).hexdigest()
        incident = self._state.open[type_][slot] = Incident(digest, entity, type_, row, time, row, time)
        return incident

    @property
    def _tick(self) -> float:
        return float(self._state.clock[0])

    def _muted(self, slot: int, attribute: str | None, time: float) -> bool:
        now = self._tick if math.isnan(time) or self._tick > time else time
        return self._state.mutes.cover(self._names[slot], attribute, now)

    def _alert(self, incident: Incident, event: str, time: float, outcome: str | None = None) -> Alert:
        return JsonAlert(incident.id, incident.message(event, self._task.shard, time, outcome))


def _of_note(slots: Ints, eventful: set[int], unsettled: Collection[int]) -> Iterator[int]:
    """The eventful records, and those whose entity is unsettled when their turn comes."""
    slot_of = slots.data
    for last, upcoming in pairwise([-1, *sorted(eventful), len(slots)]):
        for record in range(last + 1, upcoming):
            if not unsettled:
                break
            if slot_of[record] in unsettled:
                yield record
        if upcoming < len(slots):
            yield upcoming


def _outliers(labels: Ints, faults: pl.DataFrame | None) -> dict[int, list[tuple[float, Fault]]]:
    """For each outlier, its worst fault and any other that would have made it one, with their strains."""
    outliers: dict[int, list[tuple[float, Fault]]] = {}
    if faults is not None:
        faults = faults.filter(labels[faults["record"].to_numpy()] == Label.OUTLIER)
        for record, strain, *fields in faults["record", "strain", *_FAULT_COLUMNS].rows():
            if strain >= 1 or record not in outliers:
                outliers.setdefault(record, []).append((strain, Fault(*fields)))
    return outliers
