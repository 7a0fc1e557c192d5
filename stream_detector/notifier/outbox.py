"""Decides what one destination is told, and when. It does no I/O, and is given the time in Unix seconds."""

import math
from collections import deque
from typing import NamedTuple

from msgspec import Struct, field

from stream_detector.alerts.incident import Severity
from stream_detector.alerts.summary import AlertSummary
from stream_detector.notifier.destinations import Route

_QUIET_SECONDS, _LONGEST_WAIT = 2, 10  # Alerts are gathered until they pause, so that a storm is seen whole.
_MOST_A_MINUTE = 5  # Beyond that they go into a digest, of which there is one a minute.
_MOST_WAITING = _MOST_REMEMBERED = 10_000
_MINUTE, _LATE_SECONDS = 60, 3600


class Told(NamedTuple):
    level: Severity
    alone: bool  # Or else in a digest.


class OutboxState(Struct):
    since: float  # Alerts from before this destination's first start are stale.
    told: dict[str, Told] = field(default_factory=dict)  # By id, of those that have not ended.


class Outbox:
    """Keeps the latest state of each alert that is news: a new one, a more severe one, or the end of a told one."""

    def __init__(self, state: OutboxState, route: Route, stale_seconds: float, *, pages: bool = False) -> None:
        """Take `pages` for an on-call service, which can close only what it was sent alone."""
        self.state, self._route, self._stale_seconds, self._pages = state, route, stale_seconds, pages
        self.waiting: dict[str, AlertSummary] = {}
        self.stale = 0
        self._first_added = self._last_added = self._last_digest = -math.inf
        self._sent_times: deque[float] = deque(maxlen=_MOST_A_MINUTE)

    @property
    def full(self) -> bool:
        return len(self.waiting) >= _MOST_WAITING

    def add(self, alert: AlertSummary, published: float, now: float) -> None:
        """Take an alert, and the time at which it reached its topic."""
        told = self.state.told.get(alert.id)
        delay = 0 if alert.time is None else published - alert.time / 1000
        # An end is of no use if the service cannot close a digest, or if it came long before anyone could be told.
        useless_end = self._pages and not told.alone if told else delay > _LATE_SECONDS
        if alert.outcome and useless_end:
            self.waiting.pop(alert.id, None)
            self.state.told.pop(alert.id, None)
        elif alert.id in self.waiting or (told and alert.outcome):
            self._queue(alert, now)
        elif not alert.outcome and self._route.takes(alert) and (not told or alert.level > told.level):
            if published < self.state.since or delay > self._stale_seconds:
                self.stale += 1
            else:
                self._queue(alert, now)

    def due(self, now: float) -> list[AlertSummary]:
        """Give the alerts of the next notification, if it is time for one."""
        if not self.waiting or now < min(self._last_added + _QUIET_SECONDS, self._first_added + _LONGEST_WAIT):
            return []
        alerts = sorted(self.waiting.values(), key=lambda alert: (bool(alert.outcome), -alert.level))
        ends = [alert for alert in alerts if self._closes_a_page(alert)]
        news = [alert for alert in alerts if not self._closes_a_page(alert)]
        if news and len(news) <= self._allowance(now):
            return news[:1]
        return news if news and now - self._last_digest >= _MINUTE else ends[:1]

    def mark_sent(self, alerts: list[AlertSummary], now: float) -> None:
        if not self._closes_a_page(alerts[0]):
            if len(alerts) > min(self._allowance(now), 1):
                self._last_digest = now
            self._sent_times.append(now)
        told = self.state.told
        for alert in alerts:
            del self.waiting[alert.id]
            earlier = told.pop(alert.id, None)
            if not alert.outcome:
                told[alert.id] = Told(alert.level, len(alerts) == 1 or bool(earlier and earlier.alone))
        for oldest in list(told)[:-_MOST_REMEMBERED]:
            del told[oldest]

    def _allowance(self, now: float) -> int:
        return _MOST_A_MINUTE - sum(now - time < _MINUTE for time in self._sent_times)

    def _closes_a_page(self, alert: AlertSummary) -> bool:
        return self._pages and bool(alert.outcome) and alert.id in self.state.told

    def _queue(self, alert: AlertSummary, now: float) -> None:
        if not self.waiting:
            self._first_added = now
        if alert.id not in self.waiting:
            self._last_added = now
        self.waiting[alert.id] = alert
