"""The mutes in force in one stage."""

import contextlib
import ipaddress
import itertools
import math
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, field

from stream_detector.core.errors import UserError
from stream_detector.core.records import Mute

LIFTED = datetime.min.replace(tzinfo=UTC)  # An end that comes before every record, however old.
_MOST_MUTES = 10_000

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Subject(NamedTuple):
    """What an alert is about. In a mute, None stands for any."""

    entity: str | None = None
    attribute: str | None = None
    attack_class: str | None = None

    def normalised(self) -> "Subject":
        """Spell the names as they are compared: in one letter case, and an address in its standard form."""
        return Subject(*map(_normalised, self))


class Mutes(Struct):
    """When each mute ends, in microseconds, by its network and its subject."""

    ends: dict[str | None, dict[Subject, float]] = field(default_factory=dict)
    clock: float = -math.inf  # The latest tick.

    def __post_init__(self) -> None:
        for network, ends in self.ends.items():  # An earlier release stored some as they were typed.
            self.ends[network] = {subject.normalised(): end for subject, end in ends.items()}

    def __bool__(self) -> bool:
        return bool(self.ends)

    def add(self, mute: Mute) -> None:
        """Add a mute, or replace one of the same things, so that an end in the past lifts it."""
        if mute.until.tzinfo is None:
            raise UserError("a mute's end needs a time zone")
        network = str(_network(mute.network)) if mute.network else None
        subject = Subject(mute.entity, mute.attribute, mute.attack_class).normalised()
        self.ends.setdefault(network, {})[subject] = mute.until.timestamp() * 1e6
        if sum(map(len, self.ends.values())) > _MOST_MUTES:
            self._drop_first_to_end()

    def tick(self, now: datetime) -> None:
        self.clock = now.timestamp() * 1e6

    def cover(self, subject: Subject, time: float) -> bool:
        """Say whether an alert is muted. A mute ends by the clock or the record's own time, whichever is later.

        A network matches the entity alone: muting a scanner must not hide attacks on it.
        """
        now = max(self.clock, LIFTED.timestamp() * 1e6, -math.inf if math.isnan(time) else time)
        patterns = list(itertools.product(*((name, None) for name in subject.normalised())))
        return any(
            now < ends.get(Subject(*pattern), -math.inf)
            for network, ends in self.ends.items()
            if network is None or _is_within(subject.entity, network)
            for pattern in patterns
        )

    def _drop_first_to_end(self) -> None:
        network = min(self.ends, key=lambda each: min(self.ends[each].values()))
        ends = self.ends[network]
        del ends[min(ends, key=ends.__getitem__)]
        if not ends:
            del self.ends[network]


def address(text: str | None) -> Address | None:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address((text or "").partition("%")[0])
    return None


@lru_cache(4096)
def _normalised(name: str | None) -> str | None:
    return name and str(address(name) or name).casefold()


@lru_cache(4096)
def _is_within(entity: str | None, network: str) -> bool:
    return (ip := address(entity)) is not None and ip in _network(network)


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError as error:
        raise UserError(str(error)) from error
