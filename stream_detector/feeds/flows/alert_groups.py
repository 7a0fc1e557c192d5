"""Groups like flows, so that a flood or a scan is one alert with a growing count."""

import hashlib
import math
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from stream_detector.alerts.intrusion import Finding, FirstFlow, IntrusionAlert, Span, first_flow
from stream_detector.alerts.mutes import Mutes, Subject
from stream_detector.core.arrays import Ints
from stream_detector.core.records import ENTITY, TIME, TIME_TYPE, Records
from stream_detector.core.stage import Task

_GAP = timedelta(minutes=5)  # A longer pause ends a group.
_MOST_SOURCES = 8  # That get an alert each for one attack on one host. Further ones share an alert.
_MOST_OPEN = 4096
_UPDATE_ROWS = 10_000  # Counts are brought up to date this often, even if the flows have no times.
_COLUMNS = {ENTITY: pl.String(), "destination": pl.String(), TIME: TIME_TYPE}


class GroupKey(NamedTuple):
    """A class, and either a source or a destination."""

    name: str
    source: str | None
    destination: str | None


class Group(Struct):
    id: str
    first: FirstFlow
    span: Span
    reported: int = 0  # The count in its latest alert.
    many_targets: bool = False

    def alert(self) -> IntrusionAlert:
        return IntrusionAlert(self.id, self.first, replace(self.span), self.many_targets)


class AlertGroupsState(Struct):
    rows: int = 0
    groups: dict[GroupKey, Group] = field(default_factory=dict)  # The longest idle first.
    sources: dict[GroupKey, Span] = field(default_factory=dict)  # Counts the groups opened against a host.
    minute: int = 0  # The latest of any flow.


class AlertGroups:
    """Alerts at a group's first flow, and again when its count has doubled, at a pause, and as the feed moves on."""

    state_type: Any = AlertGroupsState

    def __init__(self, task: Task, mutes: Mutes) -> None:
        self._task, self._mutes = task, mutes
        self._state = AlertGroupsState()

    def raise_alerts(
        self, records: Records, flagged: pl.DataFrame, describe: Callable[[int], Finding]
    ) -> list[IntrusionAlert]:
        """Take a batch. `flagged` has the `row`, the class's `name` and the `attribute` at fault of some flows."""
        state, table, alerts = self._state, records.table, list[IntrusionAlert]()
        first_row, features = state.rows, [attribute.name for attribute in records.attributes]
        minutes = _latest_minutes(table, state.minute)
        for row, name, attribute, source, destination, time in _with_flow_columns(flagged, table).iter_rows():
            alerts += self._advance(first_row + row, minutes.item(row))
            if self._mutes and self._mutes.cover(Subject(source, attribute, name), _microseconds(time)):
                continue
            key = self._key(name, source, destination, time)
            group = state.groups.pop(key, None)
            if group and _continues(group.span, time):
                _extend(group.span, time)
                group.many_targets |= destination != group.first.destination
            else:
                alerts += _update(group) if group else ()
                seed = repr((*self._task, state.rows, tuple(key), str(time)))
                flow, subject = table.row(row, named=True), Subject(key.source, attribute, name)
                first = first_flow(flow, features, subject, describe(row))
                group = Group(hashlib.sha256(seed.encode()).hexdigest()[:20], first, Span(1, time, time))
            state.groups[key] = group
            if group.span.count.bit_count() == 1:  # It has doubled.
                alerts += _update(group)
            if len(state.groups) > _MOST_OPEN:
                alerts += _update(state.groups.pop(next(iter(state.groups))))
        return alerts + self._advance(first_row + len(table), int(minutes.max(initial=state.minute)))

    def tick(self, now: datetime) -> list[IntrusionAlert]:
        return self.pause()

    def pause(self) -> list[IntrusionAlert]:
        """Bring every count up to date."""
        return [alert for group in self._state.groups.values() for alert in _update(group)]

    def snapshot(self) -> AlertGroupsState:
        return self._state

    def restore(self, state: AlertGroupsState) -> None:
        self._state = state

    def _advance(self, rows: int, minute: int) -> list[IntrusionAlert]:
        """Move on to a row, and update the counts if a minute of the flows' own time or many rows have passed."""
        state = self._state
        passed = rows // _UPDATE_ROWS > state.rows // _UPDATE_ROWS or minute > state.minute
        state.rows, state.minute = rows, minute
        return self.pause() if passed else []

    def _key(self, name: str, source: str | None, destination: str | None, time: datetime | None) -> GroupKey:
        """Group by source, as a scan has many targets; but by target once it has many sources, which may be forged."""
        own, shared, sources = GroupKey(name, source, None), GroupKey(name, None, destination), self._state.sources
        if (group := self._state.groups.get(own)) and _continues(group.span, time):
            return own
        if (opened := sources.pop(shared, None)) and _continues(opened, time):
            _extend(opened, time)
        else:
            opened = Span(1, time, time)
        sources[shared] = opened
        if len(sources) > _MOST_OPEN:
            del sources[next(iter(sources))]
        return shared if opened.count > _MOST_SOURCES else own


def _with_flow_columns(flagged: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    some = table[flagged["row"]]
    columns = (
        some.get_column(name, default=pl.Series(name, dtype=kind).clear(len(some))) for name, kind in _COLUMNS.items()
    )
    return flagged["row", "name", "attribute"].with_columns(columns)


def _microseconds(time: datetime | None) -> float:
    return time.timestamp() * 1e6 if time else math.nan


def _latest_minutes(table: pl.DataFrame, earlier: int) -> Ints:
    minutes = table[TIME].dt.epoch("s").fill_null(0).to_numpy() // 60 if TIME in table else np.zeros(len(table), int)
    return np.maximum.accumulate(minutes.clip(min=earlier))


def _continues(span: Span, time: datetime | None) -> bool:
    return not (time and span.start and span.end) or (span.start - time <= _GAP and time - span.end <= _GAP)


def _extend(span: Span, time: datetime | None) -> None:
    span.count += 1
    if time:  # Logs are written as flows end, so their starts are out of order.
        span.start, span.end = min(span.start or time, time), max(span.end or time, time)


def _update(group: Group) -> Iterator[IntrusionAlert]:
    if group.reported < group.span.count:
        group.reported = group.span.count
        yield group.alert()
