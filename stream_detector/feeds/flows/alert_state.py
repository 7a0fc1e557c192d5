"""The alerts on flows that are open or lately closed, and what each inside host has done."""

from collections.abc import Iterator

from msgspec import Struct, field

from stream_detector.alerts.hosts import FROM_INSIDE, Activity
from stream_detector.alerts.intrusion import IntrusionAlert
from stream_detector.alerts.mutes import Subject
from stream_detector.feeds.flows.crowds import Crowd
from stream_detector.feeds.flows.flow_clock import FlowClock
from stream_detector.feeds.flows.group import Group
from stream_detector.feeds.flows.rules import GroupKey

_MOST_ACTIVITIES = 4096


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

    def group_near(self, key: GroupKey, since: int | None, end: int | None) -> Group | None:
        for group in self.groups.get(key, ()):
            if group.is_near(since, end):
                return group
        return None

    def forget_gone(self) -> None:
        for key in [key for key, groups in self.groups.items() for group in groups if group.gone]:
            self.size -= 1
            if kept := [group for group in self.groups.get(key, ()) if not group.gone]:
                self.groups[key] = kept
            else:
                self.groups.pop(key, None)

    def note_activity(self, alert: IntrusionAlert) -> None:
        """Keep an alert for the ranking, if it is about an inside host."""
        story, worst, hosts = alert.story, alert.story.worst, self.hosts
        if worst and worst.source and worst.direction in FROM_INSIDE and alert.has_source and story.end:
            key = worst.source, worst.name, story.severity
            hosts.pop(key, None)
            hosts[key] = worst.subject(), story.end
            if len(hosts) > _MOST_ACTIVITIES:
                del hosts[min(hosts, key=lambda each: each[2])]

    def activities(self) -> Iterator[Activity]:
        """Give each inside host's latest alert of each name and severity."""
        return (Activity(*key, end / 1e6) for key, (_, end) in self.hosts.items())

    def now(self) -> float:
        """Give the time that `activities` are to be ranked at, in seconds: the clock's, unless the flows are old."""
        ends = sorted(end for _, end in self.hosts.values()) or [0]
        theirs = self.clock.time or ends[len(ends) // 2]
        return (self.tick if self.tick and self.timed_by_ticks else theirs) / 1e6
