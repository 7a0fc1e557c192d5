"""The gravest alerts of a run, each as it last stood."""

import msgspec

from stream_detector.alerts.messages import read_alert
from stream_detector.alerts.summary import AlertSummary
from stream_detector.core.stage import Alert

MOST_LISTED = 2000


class AlertList:
    def __init__(self) -> None:
        self._latest: dict[str, AlertSummary] = {}
        self.crowded = False  # Whether some are left out.

    def add(self, alert: Alert) -> None:
        """Keep an alert's latest state. Each message tells all of it, so one that was forgotten returns whole."""
        if summary := read_alert(msgspec.json.encode(alert.message())):
            self._latest[summary.id] = summary
        self.crowded |= len(self._latest) > MOST_LISTED
        if len(self._latest) > 2 * MOST_LISTED:
            self._latest = {each.id: each for each in self.gravest()}

    def gravest(self) -> list[AlertSummary]:
        return sorted(self._latest.values(), key=_gravity, reverse=True)[:MOST_LISTED]


def _gravity(alert: AlertSummary) -> tuple[int, bool, int, float, str]:
    """Rank an alert as the page does."""
    return alert.level, not alert.outcome, alert.count, alert.time or 0, alert.id
