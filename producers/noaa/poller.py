"""The round of polls that every live service shares."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from producers.noaa.client import Client, Clock, FetchError
from producers.noaa.position import PollPosition
from producers.source import Step
from stream_detector.core.errors import UserError
from stream_detector.core.records import TIME, Pause, Records, Reject
from stream_detector.formats import read_bytes
from stream_detector.formats.base import Format
from stream_detector.formats.noaa.weather import observations
from stream_detector.formats.notes import Note
from stream_detector.settings.live import LiveSettings
from stream_detector.settings.reading import ReadSettings

ALL = "ALL"
LONGEST_HOLD = 20.0  # Seconds that a fetched observation may wait for the rest of its round.
LONGEST_BACKOFF = 900  # Seconds for which a failing station or service is left alone.

Reply = list[Records | Reject]

_log = logging.getLogger(__name__)


class Freshness(NamedTuple):
    """How a feed is doing. Times are Unix seconds."""

    answered: float | None  # When the service last gave a usable reply.
    observed: float | None  # The time of the newest observation.
    failing: int  # Stations, or lists of stations, whose last poll failed.


@dataclass
class _Backoff:
    failures: int = 0
    next_rest: int = 0  # In rounds.
    rest: int = 0


class Poller(ABC):
    """A live service as a source that never ends."""

    name: str  # Without the stations, so that adding one does not send the others' history again.
    position_type = PollPosition

    def __init__(self, stations: Sequence[str], settings: LiveSettings, ignore: Sequence[str], clock: Clock) -> None:
        self._stations = stations
        self._interval = settings.poll_seconds
        self._ignore = ignore
        self._clock = clock
        self._client = Client(getattr(settings, f"{self.name}_url"), settings.contact, clock)
        self._position = PollPosition()
        self._backoffs: dict[str, _Backoff] = {}
        self._asked: set[str] = set()
        self._answered: float | None = None

    def freshness(self) -> Freshness:
        """Say how the feed is doing. It may be called from another thread."""
        times = [station.newest for station in list(self._position.stations.values()) if station.newest is not None]
        return Freshness(self._answered, max(times, default=None), len(self._backoffs))

    def steps(self, position: PollPosition | None) -> Iterator[Step]:
        self._position = position or PollPosition()
        wait = self._interval
        with closing(self._client):
            while True:
                start, answered = self._clock.now(), self._answered
                held = yield from self._round()
                if self._answered == answered:
                    # No station is to blame, so none is rested.
                    self._backoffs = {name: _Backoff(each.failures) for name, each in self._backoffs.items()}
                    wait = min(2 * wait, max(self._interval, LONGEST_BACKOFF))
                else:
                    yield Step([*self._merged(held), Pause()], self._position)
                    wait = self._interval
                self._clock.sleep_until(start + wait)

    @abstractmethod
    def _replies(self) -> Iterator[Reply | None]:
        """Ask after every station once. Each reply is in the position before the next is asked for."""

    def _round(self) -> Generator[Step, None, Reply]:
        """Return what is still unsent. Earlier steps carry no `Pause`, since some stations have yet to be heard."""
        held: Reply = []
        send_by = self._clock.now() + LONGEST_HOLD
        self._asked.clear()
        for reply in self._replies():
            held += self._unsent(reply or [])
            if held and max(self._clock.now(), self._client.next_turn) > send_by:
                yield Step(self._merged(held), self._position)
                held, send_by = [], self._clock.now() + LONGEST_HOLD
        self._backoffs = {subject: backoff for subject, backoff in self._backoffs.items() if subject in self._asked}
        return held

    def _unsent(self, reply: Reply) -> Iterator[Records | Reject]:
        yield from (item for item in reply if isinstance(item, Reject) and self._position.admit_reject(item))
        table = table_of(reply)
        if table is not None and len(unsent := self._position.admit(table, self._clock.now())):
            yield observations(unsent)

    def _merged(self, held: Reply) -> Reply:
        table = table_of(held)
        records = [] if table is None else [replace(observations(table, self._ignore), live=True)]
        return [*records, *(item for item in held if isinstance(item, Reject))]

    def _attempt(self, subject: str, fetch: Callable[[str], Reply]) -> Reply | None:
        """Fetch a subject, or give None if it fails and back off from it."""
        self._asked.add(subject)
        backoff = self._backoffs.get(subject, _Backoff())
        if backoff.rest:
            backoff.rest -= 1
            return None
        try:
            reply = fetch(subject)
        except FetchError as error:
            next_rest = min(2 * backoff.next_rest + 1, LONGEST_BACKOFF // self._interval)
            self._backoffs[subject] = _Backoff(backoff.failures + 1, next_rest, backoff.next_rest)
            _log.warning("%s:%s: %s; will try again", self.name, subject, error)
            return None
        self._backoffs.pop(subject, None)
        self._answered = self._clock.now()
        return reply

    def _failures(self, subject: str) -> int:
        return self._backoffs.get(subject, _Backoff()).failures


def parse(kind: type[Format], body: bytes, name: str) -> Reply:
    """Parse a reply into records and rejects. One that has only bad lines is a failure."""
    notes: list[Reject | Note] = []
    try:
        records = list(read_bytes(name, body, ReadSettings(format=kind.name), notes.append))
    except UserError as error:
        raise FetchError(f"unreadable reply: {error}") from error
    rejects = [note for note in notes if isinstance(note, Reject)]
    if rejects and not records:
        raise FetchError(f"unreadable reply: {rejects[0].cause}")
    return [*records, *rejects]


def table_of(reply: Reply) -> pl.DataFrame | None:
    """A reply's observations, oldest first, if it has any."""
    tables = [item.table for item in reply if isinstance(item, Records) and item]
    return pl.concat(tables, how="diagonal").sort(TIME, maintain_order=True) if tables else None
