"""The mutes in force in one stage."""

import contextlib
import ipaddress
import math
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import NamedTuple

from msgspec import Struct, field

from stream_detector.alerts.rules import is_pattern
from stream_detector.core.errors import UserError
from stream_detector.core.records import Mute

LIFTED = datetime.min.replace(tzinfo=UTC)  # An end that comes before every record, however old.
FOR_GOOD = datetime(9999, 1, 1, tzinfo=UTC)
_MOST_MUTES = 10_000
_WEEK = 7 * 86_400e6

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Subject(NamedTuple):
    """What an alert is about. In a mute, None stands for any."""

    entity: str | None = None
    attribute: str | None = None
    attack_class: str | None = None
    destination: str | None = None
    port: int | None = None
    service: str | None = None

    def normalised(self) -> "Subject":
        """Spell the names as they are compared: in one letter case, and an address in its standard form."""
        return Subject._make(map(_normalised, self))


class Scope(NamedTuple):
    """What a mute covers: a subject, within a range of sources and one of destinations."""

    subject: Subject
    network: str | None = None
    destination_network: str | None = None


class Window(NamedTuple):
    """When a mute holds, in microseconds."""

    end: float
    start: float = -math.inf
    weekly: bool = False

    def holds(self, now: float) -> bool:
        if self.weekly and now >= self.start:
            return (now - self.start) % _WEEK < self.end - self.start
        return self.start <= now < self.end


class Mutes(Struct, dict=True):
    windows: dict[Scope, list[Window]] = field(default_factory=dict)
    clock: float = -math.inf  # The latest tick.
    added: int = 0  # Mutes so far.

    def __post_init__(self) -> None:  # An earlier release stored some as they were typed.
        self.windows = {
            scope._replace(subject=scope.subject.normalised()): each for scope, each in self.windows.items()
        }

    def __bool__(self) -> bool:
        return bool(self.windows)

    def add(self, mute: Mute) -> None:
        """Add a mute. It replaces one with the same scope and start, and an end of `LIFTED` lifts all of its scope."""
        if mute.until.tzinfo is None or (mute.start and mute.start.tzinfo is None):
            raise UserError("a mute's times need a time zone")
        if mute.weekly and not mute.start:
            raise UserError("a weekly mute needs a start")
        scope, start = scope_of(mute), mute.start.timestamp() * 1e6 if mute.start else -math.inf
        others = [window for window in self.windows.pop(scope, ()) if window.start != start]
        if mute.until != LIFTED:
            self.windows[scope] = [
                *others[-_MOST_MUTES // 100 :],
                Window(mute.until.timestamp() * 1e6, start, mute.weekly),
            ]
        if len(self.windows) > _MOST_MUTES:
            del self.windows[min(self.windows, key=lambda each: max(map(_last_end, self.windows[each])))]
        self.added += 1
        self.__dict__.clear()

    def tick(self, now: datetime) -> None:
        self.clock = now.timestamp() * 1e6

    def cover(self, subject: Subject, time: float) -> bool:
        """Say whether an alert is muted. A mute goes by the clock or the record's own time, whichever is later.

        A network matches the entity alone: muting a scanner must not hide attacks on it.
        """
        now = max(self.clock, LIFTED.timestamp() * 1e6, -math.inf if math.isnan(time) else time)
        return any(window.holds(now) for scope in self._scopes(subject) for window in self.windows.get(scope, ()))

    def concern(self, subject: Subject) -> bool:
        """Say whether any mute covers a subject at some time."""
        return any(scope in self.windows for scope in self._scopes(subject))

    def _scopes(self, subject: Subject) -> list[Scope]:
        """List the scopes that would cover a subject, of the shapes that the mutes have."""
        own = subject.normalised()
        spellings = [own, *(own._replace(entity=each) for each in _matching(own.entity, self._patterns))]
        return [
            Scope(Subject._make(name if wanted else None for name, wanted in zip(names, given, strict=True)), *networks)
            for given, *networks in self._shapes
            if _is_within(subject.entity, networks[0]) and _is_within(subject.destination, networks[1])
            for names in spellings
        ]

    @cached_property
    def _patterns(self) -> frozenset[str]:
        """Give the entities that may be patterns. Each also matches the name that it spells."""
        return frozenset(name for scope in self.windows if (name := scope.subject.entity) and is_pattern(name))

    @cached_property
    def _shapes(self) -> set[tuple[tuple[bool, ...], str | None, str | None]]:
        return {(tuple(name is not None for name in subject), one, other) for subject, one, other in self.windows}


def scope_of(mute: Mute) -> Scope:
    """Give what a mute covers, spelt so that two mutes of the same things are equal."""
    is_range = "/" in (mute.destination or "")
    destination = None if is_range else mute.destination
    subject = Subject(mute.entity, mute.attribute, mute.attack_class, destination, mute.port, mute.service)
    ranges = (str(_network(text)) if text else None for text in (mute.network, mute.destination if is_range else None))
    return Scope(subject.normalised(), *ranges)


@lru_cache(4096)
def address(text: str | None) -> Address | None:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address((text or "").partition("%")[0])
    return None


@lru_cache(4096)
def _matching(entity: str | None, patterns: frozenset[str]) -> tuple[str, ...]:
    return tuple(each for each in patterns if entity is not None and fnmatchcase(entity, each))


def _last_end(window: Window) -> float:
    return math.inf if window.weekly else window.end


@lru_cache(4096)
def _normalised(name: str | int | None) -> str | int | None:
    return str(address(name) or name).casefold() if isinstance(name, str) else name


@lru_cache(4096)
def _is_within(entity: str | None, network: str | None) -> bool:
    return network is None or ((ip := address(entity)) is not None and ip in _network(network))


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError as error:
        raise UserError(str(error)) from error
