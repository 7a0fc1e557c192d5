"""Groups like flows, so that a flood or a scan is one alert that grows."""

import hashlib
import math
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import polars as pl
from msgspec import Struct, field

from stream_detector.alerts.actions import Resolve, Retire
from stream_detector.alerts.hosts import FROM_INSIDE, Activity
from stream_detector.alerts.intrusion import (
    EPOCH,
    Finding,
    FirstFlow,
    FlowVerdict,
    IntrusionAlert,
    Status,
    first_flow_fields,
    spelt,
)
from stream_detector.alerts.mutes import Mutes, Subject
from stream_detector.alerts.story import Sighting
from stream_detector.core.records import Records
from stream_detector.core.stage import Task
from stream_detector.feeds.flows.flow_clock import BLOCK, FlowClock
from stream_detector.feeds.flows.group import MINUTE, Group
from stream_detector.feeds.flows.rules import Counted, GroupBy, Rule
from stream_detector.feeds.flows.sightings import flow_ends, sightings

_PORTS = Counted.PORTS  # An enum's member is slow to look up.
_CROWD = 8  # Alerts of one name against one host, or from one. Further flows share an alert.
_MOST_GROUPS = 4096
_CURRENT = 60 * MINUTE  # Live flows that ended this near the clock are timed by it.
_SAME_ERA = (
    2 * 1440 * MINUTE
)  # Times farther apart belong to a backfill or to a wrong clock, and say nothing of each other.
_IDLE_ROWS = 100_000  # An alert that no clock can time closes after so many other flows,
_UPDATE_ROWS = 80 * BLOCK  # and is brought up to date this often.
_STOPPED = MINUTE / 2  # A live feed that is silent for so long has paused.


class GroupKey(NamedTuple):
    name: str
    source: str | None
    destination: str | None
    attribute: str | None = None  # Outliers of different attributes are unlike each other.


class Crowd(Struct):
    """Counts the alerts that were lately opened against one host, or by one."""

    alerts: int
    end: int | None


class AlertGroupsState(Struct):
    clock: FlowClock = field(default_factory=FlowClock)
    groups: dict[GroupKey, list[Group]] = field(default_factory=dict)  # A key has several if their times are far apart.
    size: int = 0
    crowds: dict[GroupKey, Crowd] = field(default_factory=dict)
    hosts: dict[tuple[str, str, int], tuple[Subject, int]] = field(default_factory=dict)  # For `activities`.
    tick: float | None = None
    last_batch: float | None = None  # The tick before it.
    timed_by_ticks: bool = False  # Whether any alert has been.
    mutes_seen: int = 0

    def all_groups(self) -> list[Group]:
        return [group for groups in self.groups.values() for group in groups]

    def activities(self) -> Iterator[Activity]:
        """Give each inside host's latest alert of each name and severity."""
        return (Activity(*key, end / 1e6) for key, (_, end) in self.hosts.items())

    def now(self) -> float:
        """Give the time that `activities` are to be ranked at, in seconds: the clock's, unless the flows are old."""
        ends = sorted(end for _, end in self.hosts.values()) or [0]
        theirs = self.clock.time or ends[len(ends) // 2]
        return (self.tick if self.tick and self.timed_by_ticks else theirs) / 1e6


class AlertGroups:
    """Sends an alert when it opens, gets graver, grows tenfold and closes, and in between ever more rarely.

    Ticks time the alerts whose flows are live and current. The flows' own times serve for all others, so that a file
    gives the same alerts whenever it is read.
    """

    state_type: Any = AlertGroupsState

    def __init__(self, task: Task, mutes: Mutes, rule_of: Callable[[str], Rule]) -> None:
        self._task, self._mutes, self._rule_of = task, mutes, rule_of
        self._state = AlertGroupsState()

    def raise_alerts(
        self, records: Records, flagged: pl.DataFrame, describe: Callable[[Sighting], Finding]
    ) -> list[IntrusionAlert]:
        """Take a batch, and some of its flows in their order, as `sightings` wants them."""
        state, alerts, ends = self._state, self._apply_mutes(), flow_ends(records.table)
        first_row, readings = state.clock.rows, state.clock.readings(ends)[::-1]
        state.last_batch, muting = state.tick, bool(self._mutes)
        known: dict[tuple[str | None, ...], tuple[Rule, GroupKey]] = {}
        for flow in sightings(records.table, ends, flagged):
            while readings and readings[-1][0] <= flow.row:
                alerts += self._advance(first_row, *readings.pop())
            if muting and self._mutes.cover(flow.subject(), math.nan if flow.start is None else flow.start):
                continue
            kind = flow.name, flow.source, flow.destination, flow.attribute
            rule, key = known.get(kind) or known.setdefault(kind, self._own_key(flow))
            if not (group := self._near(key, flow)):
                key, group = self._join_crowd(key, flow, rule)
                group = group or self._open(key, flow, rule, _first_flow(records, flow, key, describe(flow)), first_row)
            self._add(group, flow, rule, records.live)
            group.last_row = first_row + flow.row
            if group.has_news():
                alerts.append(self._tell(group, group.heard))
            if state.size > _MOST_GROUPS:
                alerts += self._evict()
        while readings:
            alerts += self._advance(first_row, *readings.pop())
        state.clock.rows = first_row + len(records)
        return alerts

    def tick(self, now: datetime) -> list[IntrusionAlert]:
        state, alerts = self._state, self._apply_mutes()
        state.tick = time = now.timestamp() * 1e6
        state.last_batch = state.last_batch or time
        stopped = time - state.last_batch >= _STOPPED
        for group in state.all_groups():
            if group.current:
                alerts += self._age(group, time)
            elif stopped and group.live and group.is_behind():
                alerts.append(self._tell(group, group.heard))
        self._forget()
        return alerts

    def pause(self) -> list[IntrusionAlert]:
        """Bring alerts up to date. A live source pauses after every few flows, so its alerts are left to the ticks."""
        ticking = self._state.tick is not None
        groups = (group for group in self._state.all_groups() if not (group.live and ticking))
        return self._apply_mutes() + [self._tell(group, group.heard) for group in groups if group.is_behind()]

    def act(self, action: Resolve | Retire) -> list[IntrusionAlert]:
        return self.resolve(action.id) if isinstance(action, Resolve) and not action.undo else []

    def resolve(self, alert_id: str) -> list[IntrusionAlert]:
        """Close an alert for good, and take it out of its host's ranking. Further flows open a new one."""
        alerts = []
        for group in self._state.all_groups():
            if group.id == alert_id:
                alerts += self._drop(group)
                first, hosts = group.first, self._state.hosts
                self._state.hosts = {key: each for key, each in hosts.items() if key[:2] != (first.source, first.name)}
        self._forget()
        return alerts

    def open_alerts(self) -> list[IntrusionAlert]:
        return [group.alert() for group in self._state.all_groups() if group.status is Status.OPEN]

    def snapshot(self) -> AlertGroupsState:
        return self._state

    def restore(self, state: AlertGroupsState) -> None:
        self._state = state

    def _own_key(self, flow: Sighting) -> tuple[Rule, GroupKey]:
        by = (rule := self._rule_of(flow.name)).group_by
        source = None if by is GroupBy.DESTINATION or by is GroupBy.NAME else flow.source
        destination = flow.destination if by is GroupBy.DESTINATION or by is GroupBy.PAIR else None
        return rule, GroupKey(flow.name, source, destination, flow.attribute if by is GroupBy.SOURCE_OR_CROWD else None)

    def _join_crowd(self, key: GroupKey, flow: Sighting, rule: Rule) -> tuple[GroupKey, Group | None]:
        """Give the key for a flow that has no alert of its own, and the shared alert if there is one yet."""
        if (by := rule.group_by) not in (GroupBy.PAIR, GroupBy.SOURCE_OR_CROWD):
            return key, None
        shared = (
            key._replace(destination=None)
            if by is GroupBy.PAIR
            else key._replace(source=None, destination=flow.destination)
        )
        if self._crowd_size(shared, flow, rule) <= _CROWD:
            return key, None
        return shared, self._near(shared, flow)

    def _near(self, key: GroupKey, flow: Sighting) -> Group | None:
        for group in self._state.groups.get(key, ()):
            if group.is_near(flow):
                return group
        return None

    def _crowd_size(self, key: GroupKey, flow: Sighting, rule: Rule) -> int:
        crowds = self._state.crowds
        crowd = crowds.pop(key, None) or Crowd(0, flow.end)
        if flow.end is None or crowd.end is None or abs(flow.end - crowd.end) <= rule.gap * 1e6:
            crowd = Crowd(crowd.alerts + 1, flow.end)
        elif 0 < flow.end - crowd.end < _SAME_ERA or crowd.alerts <= _CROWD:
            crowd = Crowd(1, flow.end)
        else:  # Late, or dated wrongly: it says nothing of whether the crowd goes on. Many such flows wear it down.
            crowd = Crowd(min(crowd.alerts, 2 * _CROWD) - 1, crowd.end)
        crowds[key] = crowd
        if len(crowds) > _MOST_GROUPS:
            del crowds[next(iter(crowds))]
        return crowd.alerts

    def _open(self, key: GroupKey, flow: Sighting, rule: Rule, first: FirstFlow, first_row: int) -> Group:
        # The first release made ids just so, and a replay after the upgrade must give the same.
        time = None if flow.start is None else EPOCH + timedelta(microseconds=flow.start)
        seed = repr((*self._task, first_row + flow.row, key[:3], str(time)))
        if technique := (flow.direction == "inbound" and rule.inbound_technique) or rule.technique:
            first.fields["threat"] = technique.fields()
        first.fields["stream_detector"]["shard"] = self._task.shard
        group = Group(hashlib.sha256(seed.encode()).hexdigest()[:20], first, rule.gap * 1e6)
        self._state.groups.setdefault(key, []).append(group)
        self._state.size += 1
        return group

    def _add(self, group: Group, flow: Sighting, rule: Rule, live: bool) -> None:
        story, tick, clock = group.story, self._state.tick, self._state.clock.time
        story.add(flow)
        if rule.counts is not None:
            tally = story.ports if rule.counts is _PORTS else story.destinations
            tally.least = max(tally.least, int(flow.amount))
        end = story.end
        group.live = live
        group.current = live and tick is not None and (end is None or abs(tick - end) <= _CURRENT)
        self._state.timed_by_ticks |= group.current
        # A probe may log flows long after they end, so the pause runs from when the last was heard of.
        now = tick if group.current else clock
        group.heard = now if end is None or (now is not None and 0 < now - end < _SAME_ERA) else end

    def _tell(self, group: Group, now: float | None) -> IntrusionAlert:
        if not group.told.messages and (created := spelt(self._state.tick if group.current else group.story.end)):
            group.first.fields["event"]["created"] = created
        group.status, story, hosts = Status.OPEN, group.story, self._state.hosts
        alert = group.tell(now)
        if (
            (worst := story.worst)
            and worst.source
            and worst.direction in FROM_INSIDE
            and alert.has_source
            and story.end
        ):
            key = worst.source, worst.name, story.severity
            hosts.pop(key, None)
            hosts[key] = worst.subject(), story.end
            if len(hosts) > _MOST_GROUPS:
                del hosts[min(hosts, key=lambda each: each[2])]
        return alert

    def _close(self, group: Group) -> list[IntrusionAlert]:
        if group.status is not Status.OPEN:
            return []
        self._tell(group, group.heard)
        group.status = Status.CLOSED
        return [group.alert()]

    def _drop(self, group: Group) -> list[IntrusionAlert]:
        alerts, group.gone = self._close(group), True
        return alerts

    def _age(self, group: Group, now: float) -> list[IntrusionAlert]:
        """Close or update an alert, if its time has come. A closed one is kept a while, for late flows."""
        idle = now - (group.heard or now)
        if idle > group.gap:
            return self._drop(group) if idle > group.gap + _CURRENT else self._close(group)
        return [self._tell(group, now)] if group.is_due(now) else []

    def _advance(self, first_row: int, row: int, time: float | None) -> list[IntrusionAlert]:
        """Move on to the end of a block of flows."""
        clock, rows, alerts = self._state.clock, first_row + row, list[IntrusionAlert]()
        moved = time is not None and time // MINUTE != (clock.time or 0) // MINUTE
        clock.time, counted = time, rows % _UPDATE_ROWS < BLOCK
        if not (moved or counted):
            return alerts
        for group in self._state.all_groups():
            if group.current:
                continue
            if time is not None and group.heard is not None and abs(time - group.heard) < _SAME_ERA:
                alerts += self._age(group, time)
            elif rows - group.last_row > _IDLE_ROWS:
                alerts += self._drop(group)
            elif counted and group.is_behind():
                alerts.append(self._tell(group, group.heard))
        self._forget()
        return alerts

    def _apply_mutes(self) -> list[IntrusionAlert]:
        """Close the alerts that new mutes cover, and take them out of the ranking of hosts."""
        state, mutes, alerts = self._state, self._mutes, list[IntrusionAlert]()
        if state.mutes_seen != mutes.added:
            state.mutes_seen = mutes.added
            for group in state.all_groups():
                if group.is_muted(mutes):
                    alerts += self._drop(group)
            state.hosts = {key: each for key, each in state.hosts.items() if not mutes.cover(*each)}
            self._forget()
        return alerts

    def _evict(self) -> list[IntrusionAlert]:
        """Make room, at the cost of the closed alerts, and then of the mildest and longest idle."""
        ranked = sorted(self._state.all_groups(), key=lambda g: (g.status is Status.OPEN, g.story.severity, g.last_row))
        alerts = [alert for group in ranked[: _MOST_GROUPS // 8] for alert in self._drop(group)]
        self._forget()
        return alerts

    def _forget(self) -> None:
        state = self._state
        if any(group.gone for groups in state.groups.values() for group in groups):
            kept = ((key, [group for group in groups if not group.gone]) for key, groups in state.groups.items())
            state.groups = {key: groups for key, groups in kept if groups}
            state.size = sum(map(len, state.groups.values()))


def _first_flow(records: Records, flow: Sighting, key: GroupKey, finding: Finding) -> FirstFlow:
    features = [attribute.name for attribute in records.attributes]
    fields = first_flow_fields(records.table.row(flow.row, named=True), features, flow.name, finding)
    crowded = key.source is None and flow.source is not None and finding.verdict is not FlowVerdict.BEHAVIOUR
    return FirstFlow(finding.verdict, flow.name, flow.attribute, flow.source, flow.destination, crowded, fields)
