"""Puts alerts into the plain text of notifications."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

from stream_detector.alerts.incident import Severity
from stream_detector.alerts.summary import AlertSummary, one_line

_MOST_LISTED = 10
_LONGEST_TITLE = 160


class Notification(NamedTuple):
    title: str
    body: str
    level: Severity | None  # None where all that it tells of has ended.
    constant_title: str = ""  # One that is the same from an alert's start to its end.


def about_one(alert: AlertSummary, console: str | None) -> Notification:
    link = f"\n{console.rstrip('/')}/#alert={quote(alert.id)}" if console else ""
    constant_title = f"{one_line(alert.entity or 'The feed', 36)} ({one_line(alert.id, 20)})"
    return Notification(_title(alert), alert.text + link, None if alert.outcome else alert.level, constant_title)


def digest(alerts: Sequence[AlertSummary], console: str | None) -> Notification:
    """Count the alerts, and list the worst."""
    worst = sorted(alerts, key=lambda alert: (bool(alert.outcome), -alert.level, -alert.count))
    states = Counter("ended" if alert.outcome else alert.severity for alert in worst)
    title = f"{len(alerts):,} alerts: " + ", ".join(f"{count:,} {state}" for state, count in states.items())
    lines = [
        f"{_title(each)}. {_ending(each)}{one_line(each.hindsight or each.reason, 120)} (id {one_line(each.id, 20)})"
        for each in worst[:_MOST_LISTED]
    ]
    if 0 < (still_open := len(worst) - states["ended"]) < len(lines):
        lines = ["Open now:", *lines[:still_open], "Ended:", *lines[still_open:]]
    if rest := worst[_MOST_LISTED:]:
        lines.append(f"And {len(rest):,} more.")
    return Notification(
        title, "\n".join([*lines, console] if console else lines), None if worst[0].outcome else worst[0].level
    )


def trial(pipeline: str) -> Notification:
    body = f"This is a test. Alerts of the pipeline {pipeline} will come here."
    return Notification("Test from stream-detector", body, Severity.INFO)


def _title(alert: AlertSummary) -> str:
    state = ", ".join(filter(None, ["ended" if alert.outcome else alert.severity, alert.remark]))
    return f"[{state}] {one_line(alert.title, _LONGEST_TITLE)}"


def _ending(alert: AlertSummary) -> str:
    return f"{one_line(alert.outcome, 40).capitalize()}. " if alert.outcome else ""
