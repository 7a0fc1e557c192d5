"""The gravest incidents of a run, each as it last stood."""

from typing import Any

from stream_detector.alerts.incident import Severity

MOST_LISTED = 500

Message = dict[str, Any]


class IncidentList:
    def __init__(self) -> None:
        self.count = 0
        self._latest: dict[str, Message] = {}

    def add(self, message: Message) -> None:
        """Keep an incident's latest message. Each tells all of it, so one that was forgotten returns whole."""
        self.count += message["event"] == "open"
        self._latest[message["id"]] = message
        if len(self._latest) > 2 * MOST_LISTED:
            self._latest = {each["id"]: each for each in self.gravest()}

    def gravest(self) -> list[Message]:
        return sorted(self._latest.values(), key=_gravity, reverse=True)[:MOST_LISTED]


def _gravity(message: Message) -> tuple[int, int, int, str]:
    return Severity[message["severity"].upper()], message["outliers"], -message["first_row"], message["id"]
