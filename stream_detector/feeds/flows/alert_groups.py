"""Groups like flows, so that a flood or a scan is one alert that grows."""

import hashlib
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import zip_longest
from typing import Any

import polars as pl
from msgspec.structs import replace

from stream_detector.alerts.actions import Resolve, Retire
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
from stream_detector.alerts.mutes import Mutes
from stream_detector.alerts.story import Run, Sighting
from stream_detector.core.records import TIME, Records
from stream_detector.core.stage import Task
from stream_detector.feeds.flows.alert_state import AlertGroupsState
from stream_detector.feeds.flows.crowds import is_crowded
from stream_detector.feeds.flows.flow_clock import BLOCK, MINUTE, SAME_ERA
from stream_detector.feeds.flows.group import Group
from stream_detector.feeds.flows.rules import Counted, GroupKey, Rule
from stream_detector.feeds.flows.runs import FlaggedFlows
from stream_detector.feeds.flows.sightings import flow_ends, sightings, unmuted

_FirstFlows = Callable[[Sighting, GroupKey], FirstFlow]

_PORTS, _OPEN = Counted.PORTS, Status.OPEN  # An enum's member is slow to look up.
_MOST_GROUPS = 4096
_CURRENT = 60 * MINUTE  # Live flows that ended this near the clock are timed by it.
_IDLE_ROWS = 100_000  # An alert that no clock can time closes after so many other flows,
_UPDATE_ROWS = 80 * BLOCK  # and is brought up to date this often.
_STOPPED = MINUTE / 2  # A live feed that is silent for so long has paused.


class AlertGroups:
    """Sends an alert when it opens, gets graver, grows tenfold and closes, and in between ever more rarely.

    Ticks time the alerts whose flows are live and current. The flows' own times serve for all others, so that a file
    gives the same alerts whenever it is read.
    """

    state_type: Any = AlertGroupsState

    def __init__(self, task: Task, mutes: Mutes, rule_of: Callable[[str], Rule]) -> None:
        self._task, self._mutes, self._rule_of = task, mutes, rule_of
        self._state, self._any_gone = AlertGroupsState(), False

    def raise_alerts(
        self, records: Records, flagged: pl.DataFrame, describe: Callable[[Sighting], Finding]
    ) -> list[IntrusionAlert]:
        """Take a batch, and some of its flows in their order, as `sightings` wants them."""
        state, alerts, ends = self._state, self._apply_mutes(), flow_ends(records.table)
        state.last_batch, readings = state.tick, state.clock.readings(ends)
        flows = FlaggedFlows(unmuted(sightings(records.table, ends, flagged), self._mutes))
        first_flow = _first_flows(records, describe)
        for block, reading in zip_longest(flows.blocks([row for row, _ in readings], self._rule_of), readings):
            may_evict = state.size + BLOCK > _MOST_GROUPS  # Then it matters which flow came first.
            for run in block.runs:
                if may_evict or not self._take_run(run, flows, records.live):
                    block.others.extend(run.members)
            for index in sorted(block.others):
                alerts += self._take(flows[index], records.live, first_flow)
            if reading:
                alerts += self._advance(*reading)
        state.clock.rows += len(records)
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

    def _take(self, flow: Sighting, live: bool, first_flow: _FirstFlows) -> list[IntrusionAlert]:
        state, rule = self._state, self._rule_of(flow.name)
        if not (group := state.group_near(key := rule.own_key(flow), flow.since, flow.end)):
            if (shared := rule.crowd_key(flow)) and is_crowded(state.crowds, shared, flow.end, rule.gap * 1e6):
                key, group = shared, state.group_near(shared, flow.since, flow.end)
            group = group or self._open(key, flow, rule, first_flow(flow, key))
        group.story.add(flow)
        self._note_latest(group, rule, flow.amount, flow.row, live)
        alerts = [self._tell(group, group.heard)] if group.has_news() else []
        return alerts + self._evict() if state.size > _MOST_GROUPS else alerts

    def _take_run(self, run: Run, flows: FlaggedFlows, live: bool) -> bool:
        """Add a run at once, if all its flows belong to one alert and none is news. Say whether it was added."""
        flow = run.telling
        rule = self._rule_of(flow.name)
        group = self._state.group_near(rule.own_key(flow), run.since, run.end)
        if not (group and group.is_near(run.latest_since, run.earliest_end) and group.story.admits(run)):
            return False
        if group.has_news(run.flows, run.sent):
            return False
        group.story.add_run(run, flows)
        self._note_latest(group, rule, flow.amount, run.last_row, live)
        return True

    def _open(self, key: GroupKey, flow: Sighting, rule: Rule, first: FirstFlow) -> Group:
        # The first release made ids just so, and a replay after the upgrade must give the same.
        time = None if flow.start is None else EPOCH + timedelta(microseconds=flow.start)
        seed = repr((*self._task, self._state.clock.rows + flow.row, key[:3], str(time)))
        if technique := (flow.direction == "inbound" and rule.inbound_technique) or rule.technique:
            first.fields["threat"] = technique.fields()
        first.fields["stream_detector"]["shard"] = self._task.shard
        group = Group(hashlib.sha256(seed.encode()).hexdigest()[:20], first, rule.gap * 1e6)
        self._state.groups.setdefault(key, []).append(group)
        self._state.size += 1
        return group

    def _note_latest(self, group: Group, rule: Rule, amount: float, row: int, live: bool) -> None:
        story, tick, clock = group.story, self._state.tick, self._state.clock
        if rule.counts is not None:
            tally = story.ports if rule.counts is _PORTS else story.destinations
            tally.least = max(tally.least, int(amount))
        end, group.live, group.last_row = story.end, live, clock.rows + row
        group.current = live and tick is not None and (end is None or abs(tick - end) <= _CURRENT)
        # A probe may log flows long after they end, so the pause runs from when the last was heard of.
        now = tick if group.current else clock.time
        group.heard = now if end is None or (now is not None and 0 < now - end < SAME_ERA) else end

    def _tell(self, group: Group, now: float | None) -> IntrusionAlert:
        if not group.told.messages and (created := spelt(self._state.tick if group.current else group.story.end)):
            group.first.fields["event"]["created"] = created
        self._state.timed_by_ticks |= group.current
        group.status = _OPEN
        self._state.note_activity(alert := group.tell(now))
        return alert

    def _close(self, group: Group) -> list[IntrusionAlert]:
        if group.status is not _OPEN:
            return []
        alert, group.status = self._tell(group, group.heard), Status.CLOSED
        return [replace(alert, status=group.status)]

    def _drop(self, group: Group) -> list[IntrusionAlert]:
        alerts, group.gone, self._any_gone = self._close(group), True, True
        return alerts

    def _age(self, group: Group, now: float) -> list[IntrusionAlert]:
        """Close or update an alert, if its time has come. A closed one is kept a while, for late flows."""
        idle = now - (group.heard or now)
        if idle > group.gap:
            return self._drop(group) if idle > group.gap + _CURRENT else self._close(group)
        return [self._tell(group, now)] if group.is_due(now) else []

    def _advance(self, row: int, time: float | None) -> list[IntrusionAlert]:
        """Move on to the end of a block of flows."""
        clock, rows, alerts = self._state.clock, self._state.clock.rows + row, list[IntrusionAlert]()
        moved = time is not None and time // MINUTE != (clock.time or 0) // MINUTE
        clock.time, counted = time, rows % _UPDATE_ROWS < BLOCK
        if not (moved or counted):
            return alerts
        for group in self._state.all_groups():
            if group.current:
                continue
            if time is not None and group.heard is not None and abs(time - group.heard) < SAME_ERA:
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
        if self._any_gone:
            self._state.forget_gone()
            self._any_gone = False


def _first_flows(records: Records, describe: Callable[[Sighting], Finding]) -> _FirstFlows:
    """Give a function that describes a flow of this batch as the first of an alert."""
    table, features = records.table, [attribute.name for attribute in records.attributes]
    names = table.columns
    if TIME in names:  # A time with a zone takes longer to fetch than all the rest.
        table = table.clone().replace_column(names.index(TIME), table[TIME].to_physical())

    def first_flow(flow: Sighting, key: GroupKey) -> FirstFlow:
        finding = describe(flow)
        fields = first_flow_fields(dict(zip(names, table.row(flow.row), strict=True)), features, flow.name, finding)
        crowded = key.source is None and flow.source is not None and finding.verdict is not FlowVerdict.BEHAVIOUR
        return FirstFlow(finding.verdict, flow.name, flow.attribute, flow.source, flow.destination, crowded, fields)

    return first_flow
