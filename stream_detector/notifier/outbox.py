"""Decides what one destination is told, and when. It does no I/O, and is given the time in Unix seconds."""

import math
from collections import deque
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from stream_detector.alerts.incident import Severity
from stream_detector.alerts.summary import AlertSummary, WorstValue
from stream_detector.notifier.destinations import Route

_QUIET_SECONDS, _LONGEST_WAIT = 2, 10  # Alerts are gathered until they pause, so that a storm is seen whole.
_MOST_A_MINUTE = 5  # Beyond that they go into a digest, of which there is one a minute.
_MOST_WAITING = _MOST_REMEMBERED = 10_000
_MOST_VALUES = 3  # That are remembered of each, to keep the stored state small.
_MINUTE, _LATE_SECONDS = 60, 3600
_MUCH_WORSE, _WORSE_SECONDS = 2, 300  # An alert is sent again when it is so many times as far out, but no sooner.
_LIMIT_SHARE = 0.1  # A value just past a limit counts as this share of the limit past it, or noise would double it.


class Told(NamedTuple):
    level: Severity
    alone: bool  # Or else in a digest.
    entity: str = ""
    values: tuple[WorstValue, ...] = ()
    time: float = 0.0


class OutboxState(Struct):
    since: float  # Alerts from before this destination's first start are stale.
    told: dict[str, Told] = field(default_factory=dict)  # By id, of those that have not ended.
    worse: dict[str, AlertSummary] = field(default_factory=dict)  # Those of them that are to be sent again.


class Outbox:
    """Keeps the latest state of each alert that is news: one that is new, more severe or much worse, or its end."""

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
        told, was_worse = self.state.told.get(alert.id), self.state.worse.pop(alert.id, None)
        if told and not alert.outcome and (was_worse or _is_much_worse(alert, told)):
            alert = replace(alert, remark="worse")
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
        elif alert.remark and delay <= self._stale_seconds:
            self.state.worse[alert.id] = alert

    def due(self, now: float) -> list[AlertSummary]:
        """Give the alerts of the next notification, if it is time for one."""
        for key in list(self.state.worse):
            if not (told := self.state.told.get(key)) or now >= told.time + _WORSE_SECONDS:
                self._queue(self.state.worse.pop(key), now)
        alerts = self._next(now)
        if not any(alert.outcome for alert in alerts):
            return alerts
        # An end must not read as the end of all that is wrong there.
        troubled = {told.entity for key, told in self.state.told.items() if key not in self.waiting}
        troubled |= {alert.entity for alert in self.waiting.values() if not alert.outcome}
        return [
            replace(alert, remark="but another is open") if alert.outcome and alert.entity in troubled else alert
            for alert in alerts
        ]

    def _next(self, now: float) -> list[AlertSummary]:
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
                alone = len(alerts) == 1 or bool(earlier and earlier.alone)
                told[alert.id] = Told(alert.level, alone, alert.entity, alert.values[:_MOST_VALUES], now)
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


def _is_much_worse(alert: AlertSummary, told: Told) -> bool:
    """Compare each value with the one that was told, against the range that was told."""
    values = {each.attribute: each.value for each in alert.values}
    return any(_has_doubled(each, values.get(each.attribute)) for each in told.values)


def _has_doubled(told: WorstValue, value: float | None) -> bool:
    low, high = told.usual_low, told.usual_high
    if value is None or told.value is None:
        return False
    if low is not None and high is not None:
        middle = low / 2 + high / 2
        return low < high and abs(value - middle) >= _MUCH_WORSE * max(abs(told.value - middle), (high - low) / 2)
    limit = high if low is None else low
    return limit is not None and abs(value - limit) > _MUCH_WORSE * max(
        abs(told.value - limit), _LIMIT_SHARE * abs(limit)
    )
