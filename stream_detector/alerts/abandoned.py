"""Closes the incidents and alerts that a stage had open when it lost its state."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import msgspec

from stream_detector.alerts.incident import Event, Outcome, iso_time
from stream_detector.alerts.intrusion import Status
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


class AbandonedIntrusion(Alert, frozen=True):
    """The closing message of an intrusion alert of which only the last message is left."""

    last: dict[str, Any]

    def message(self) -> dict[str, Any]:
        return self.last | {"stream_detector": self.last["stream_detector"] | {"status": Status.CLOSED}}


def abandoned(
    shard: int, known: Iterable[Alert], sent: Iterable[bytes], now: datetime | None, *, of_model: bool = False
) -> Iterator[Alert]:
    """Close each of a shard's incidents and alerts whose last message left it open: the model's, or else the others.

    `known` were open at the last snapshot. `sent` may be newer, but retention may have taken the oldest of them.
    """
    unclosed: dict[str, Alert] = {}
    for message in itertools.chain((alert.message() for alert in known), _objects(sent)):
        match message:
            case {"id": str(key), "shard": int(theirs)} if theirs == shard and not of_model:
                unclosed.pop(key, None)
                if message.get("event") in (Event.OPEN, Event.UPDATE):
                    unclosed[key] = Abandoned(key, message, now)
            case {"event": {"id": str(key)}, "rule": {"ruleset": ruleset}, "stream_detector": dict(ours)}:
                unclosed.pop(key, None)
                if (ours.get("shard"), ours.get("status"), ruleset == "gasvm") == (shard, Status.OPEN, of_model):
                    unclosed[key] = AbandonedIntrusion(key, message)
    return iter(unclosed.values())


def _objects(messages: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for message in messages:
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            yield msgspec.json.decode(message, type=dict[str, Any])
