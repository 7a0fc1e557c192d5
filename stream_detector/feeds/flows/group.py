"""One alert's flows, and what has been told of them."""

import math

from msgspec import Struct, field

from stream_detector.alerts.intrusion import FirstFlow, IntrusionAlert, Status
from stream_detector.alerts.mutes import Mutes
from stream_detector.alerts.story import Story
from stream_detector.feeds.flows.flow_clock import MINUTE

_CLOSED = Status.CLOSED  # An enum's member is slow to look up.
_GROWTH = 10  # Of the flows or the bytes, that is told at once.
_FEW_BYTES = 1e6
_BACK_OFF, _LONGEST_WAIT = 10, 360 * MINUTE  # An update waits so many times the age of the alert at the last one.


class Told(Struct, frozen=True):
    """What an alert's latest message said."""

    messages: int = 0
    count: int = 0
    severity: int = 0
    sent: float = 0
    time: float | None = None
    opened: float | None = None


class Group(Struct):
    id: str
    first: FirstFlow
    gap: float
    story: Story = field(default_factory=Story)
    told: Told = Told()
    status: Status = Status.OPEN
    heard: float | None = None  # When its latest flow came,
    last_row: int = 0  # and where.
    live: bool = False
    current: bool = False
    gone: bool = False  # Whether it is about to be forgotten.

    def alert(self) -> IntrusionAlert:
        is_new, new_flows = not self.told.messages, self.story.count - self.told.count
        return IntrusionAlert(self.id, self.first, self.story.summary(), self.status, is_new, new_flows)

    def tell(self, now: float | None) -> IntrusionAlert:
        alert, story = self.alert(), self.story
        messages, opened = self.told.messages + 1, self.told.opened or now
        self.told = Told(messages, story.count, story.severity, story.totals.source_bytes, now, opened)
        return alert

    def is_near(self, since: int | None, end: int | None) -> bool:
        """Say whether a flow belongs here by its times. A long one may have begun hours before the others."""
        story = self.story
        if story.start is None or story.end is None or since is None or end is None:
            return True
        return story.start - self.gap <= end and since <= story.end + self.gap

    def has_news(self, flows: int = 0, sent: float = 0) -> bool:
        """Say whether it must be told at once, or would have to be with so many more flows and bytes."""
        story, told = self.story, self.told
        return (
            story.count + flows >= _GROWTH * told.count
            or story.severity > told.severity
            or story.totals.source_bytes + sent >= _GROWTH * told.sent + _FEW_BYTES
            or self.status is _CLOSED
        )

    def is_behind(self) -> bool:
        return self.told.count < self.story.count

    def is_due(self, now: float) -> bool:
        told = self.told
        if told.count >= self.story.count or (waited := now - (then := told.time or 0)) < MINUTE:
            return False
        return waited >= _LONGEST_WAIT or waited >= _BACK_OFF * (then - (told.opened or then))

    def is_muted(self, mutes: Mutes) -> bool:
        """Say whether the mutes cover all of its flows, as far as that can be told from what they have in common."""
        story = self.story
        if not story.worst:
            return False
        varied = {
            "entity": story.sources,
            "destination": story.destinations,
            "port": story.ports,
            "service": story.ports,
        }
        common = story.worst.subject()._replace(**{name: None for name, each in varied.items() if each.distinct() > 1})
        return mutes.cover(common, math.nan if story.end is None else story.end)
