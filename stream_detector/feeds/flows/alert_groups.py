"""Groups like flows, so that a flood is one alert with a growing count."""

import hashlib
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct, field

from stream_detector.alerts.intrusion import Finding, Span, counted, first_alert
from stream_detector.core.arrays import Ints
from stream_detector.core.records import ENTITY, TIME, TIME_TYPE, Mute, Records, Tick
from stream_detector.core.stage import Alert, JsonAlert, Task
from stream_detector.feeds.flows.mutes import FlowMutes

_GAP = timedelta(minutes=5)  # A longer pause ends a flood.
_CROWD = 8  # Sources that get an alert each for one attack on one host. Further ones share an alert.
_MOST_OPEN = 4096
_UPDATE_ROWS = 10_000  # Counts are brought up to date this often, even if the flows have no times.
_PLACES = {ENTITY: pl.String(), "destination": pl.String(), TIME: TIME_TYPE}

_Key = tuple[str, str | None, str | None]  # A name, and either a source or a destination.


class Flood(Struct):
    alert: dict[str, Any]
    span: Span
    reported: int = 0
    many_targets: bool = False


class FloodState(Struct):
    rows: int = 0
    floods: dict[_Key, Flood] = field(default_factory=dict)  # The longest idle first.
    crowds: dict[_Key, Span] = field(default_factory=dict)  # Counts the alerts opened against a host.
    mutes: FlowMutes = field(default_factory=FlowMutes)
    minute: int = 0  # The latest of any flow.


class Floods:
    """Alerts at a flood's first flow, and again when its count has doubled, at a tick, and as the feed moves on."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._state = FloodState()

    def raise_alerts(self, records: Records, flagged: pl.DataFrame, describe: Callable[[int], Finding]) -> list[Alert]:
        """`flagged` has the `place` in the batch, the `name` and the `attribute` at fault of each flow to alert on."""
        state, table, alerts = self._state, records.table, list[Alert]()
        first, features = state.rows, [attribute.name for attribute in records.attributes]
        minutes = _latest_minutes(table, state.minute)
        some = table[flagged["place"]]
        places = (
            some.get_column(name, default=pl.Series(name, dtype=kind).clear(len(some)))
            for name, kind in _PLACES.items()
        )
        for place, name, attribute, source, destination, time in flagged.with_columns(places).iter_rows():
            alerts += self._advance(first + place, minutes.item(place))
            if state.mutes.mutes and state.mutes.cover(source, name, attribute, time):
                continue
            key = self._key(name, source, destination, time)
            flood = state.floods.pop(key, None)
            if flood and _continues(flood.span, time):
                _extend(flood.span, time)
                flood.many_targets |= destination != flood.alert.get("destination", {}).get("address")
            else:
                alerts += _update(flood) if flood else ()
                alert_id = hashlib.sha256(repr((*self._task, state.rows, key, str(time))).encode()).hexdigest()[:20]
                flow, shared = table.row(place, named=True), key[1] != source
                alert = first_alert(alert_id, flow, features, describe(place), many_sources=shared)
                flood = Flood(alert, Span(1, time, time))
            state.floods[key] = flood
            if flood.span.count.bit_count() == 1:  # It has doubled.
                alerts += _update(flood)
            if len(state.floods) > _MOST_OPEN:
                alerts += _update(state.floods.pop(next(iter(state.floods))))
        return alerts + self._advance(first + len(table), int(minutes.max(initial=state.minute)))

    def tick(self, tick: Tick) -> list[Alert]:
        self._state.mutes.expire(tick.time)
        return self._update_all()

    def mute(self, mute: Mute) -> None:
        self._state.mutes.add(mute)

    def snapshot(self) -> FloodState:
        return self._state

    def restore(self, state: FloodState) -> None:
        self._state = state

    def _advance(self, rows: int, minute: int) -> list[Alert]:
        """A shipper sends no ticks, so every count is also brought up to date each minute of the flows' own time."""
        state = self._state
        passed = rows // _UPDATE_ROWS > state.rows // _UPDATE_ROWS or minute > state.minute
        state.rows, state.minute = rows, minute
        return self._update_all() if passed else []

    def _update_all(self) -> list[Alert]:
        return [alert for flood in self._state.floods.values() for alert in _update(flood)]

    def _key(self, name: str, source: str | None, destination: str | None, time: datetime | None) -> _Key:
        """By source, as a scan has many targets; but by target once it has a crowd of sources, which may be forged."""
        own, shared, crowds = (name, source, None), (name, None, destination), self._state.crowds
        if (flood := self._state.floods.get(own)) and _continues(flood.span, time):
            return own
        if (crowd := crowds.pop(shared, None)) and _continues(crowd, time):
            _extend(crowd, time)
        else:
            crowd = Span(1, time, time)
        crowds[shared] = crowd
        if len(crowds) > _MOST_OPEN:
            del crowds[next(iter(crowds))]
        return shared if crowd.count > _CROWD else own


def _latest_minutes(table: pl.DataFrame, earlier: int) -> Ints:
    minutes = table[TIME].dt.epoch("s").fill_null(0).to_numpy() // 60 if TIME in table else np.zeros(len(table), int)
    return np.maximum.accumulate(minutes.clip(min=earlier))


def _continues(span: Span, time: datetime | None) -> bool:
    return not (time and span.start and span.end) or (span.start - time <= _GAP and time - span.end <= _GAP)


def _extend(span: Span, time: datetime | None) -> None:
    span.count += 1
    if time:  # Logs are written as flows end, so their starts are out of order.
        span.start, span.end = min(span.start or time, time), max(span.end or time, time)


def _update(flood: Flood) -> Iterator[Alert]:
    if flood.reported < flood.span.count:
        flood.reported = flood.span.count
        yield JsonAlert(flood.alert["event"]["id"], counted(flood.alert, flood.span, many_targets=flood.many_targets))
