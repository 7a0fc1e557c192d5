"""Closes the incidents that a reducer had open when it lost its state."""

import contextlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import msgspec

from stream_detector.alerts.incident import Event, Outcome, iso_time
from stream_detector.core.stage import Alert


class Abandoned(Alert, frozen=True):
    """The `close` event of an incident of which only the last message is left."""

    last: dict[str, Any]
    time: datetime | None

    def message(self) -> dict[str, Any]:
        return self.last | {
            "@timestamp": iso_time(self.time.timestamp() * 1e6) if self.time else self.last["@timestamp"],
            "message": f"{self.last.get('entity') or 'feed'} ({Outcome.NEW_WARM_UP}): {self.last.get('reason')}",
            "event": Event.CLOSE,
            "outcome": Outcome.NEW_WARM_UP,
        }


def abandoned(shard: int, known: Iterable[Alert], sent: Iterable[bytes], now: datetime | None) -> Iterator[Abandoned]:
    """Close each of a shard's incidents whose last event left it open. Intrusion alerts have no such event.

    `known` were open at the last snapshot. `sent` may be newer, but retention may have taken the oldest of them.
    """
    unclosed: dict[str, dict[str, Any]] = {}
    for messages in (alert.message() for alert in known), _objects(sent):
        for message in messages:
            if message.get("shard") == shard and isinstance(key := message.get("id"), str):
                unclosed.pop(key, None)
                if message.get("event") in (Event.OPEN, Event.UPDATE):
                    unclosed[key] = message
    return (Abandoned(key, message, now) for key, message in unclosed.items())


def _objects(messages: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for message in messages:
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            yield msgspec.json.decode(message, type=dict[str, Any])
