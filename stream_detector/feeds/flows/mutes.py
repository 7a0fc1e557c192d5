"""The mutes in force on flows."""

import ipaddress
from datetime import datetime
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from stream_detector.alerts.intrusion import address
from stream_detector.alerts.mutes import LIFTED, folded
from stream_detector.core.errors import UserError
from stream_detector.core.records import Mute

_MOST_MUTES = 1_000


class FlowMutes(Struct):
    """Names match in any letter case, and addresses in any spelling."""

    mutes: list[Mute] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.mutes = list(map(_plain, self.mutes))  # A snapshot may hold them as they were typed.

    def add(self, mute: Mute) -> None:
        """Replace any mute of the same things, so that an end in the past lifts it."""
        if mute.until.tzinfo is None:
            raise UserError("a mute's end needs a time zone")
        if mute.network:
            _network(mute.network)
        mute = _plain(mute)
        others = [other for other in self.mutes if replace(other, until=mute.until) != mute]
        self.mutes = sorted([*others, mute], key=lambda each: each.until)[-_MOST_MUTES:]

    def expire(self, now: datetime) -> None:
        self.mutes = [mute for mute in self.mutes if mute.until > now]

    def cover(self, source: str | None, name: str, attribute: str | None, time: datetime | None) -> bool:
        """Only the source is matched: muting a scanner must not hide attacks on it."""
        host, attribute, attack_class = _host(source), folded(attribute), folded(name)
        return any(
            (time or LIFTED) < mute.until
            and mute.entity in (None, host)
            and mute.attribute in (None, attribute)
            and mute.attack_class in (None, attack_class)
            and (not mute.network or _is_within(source, mute.network))
            for mute in self.mutes
        )


def _plain(mute: Mute) -> Mute:
    return replace(
        mute, entity=_host(mute.entity), attribute=folded(mute.attribute), attack_class=folded(mute.attack_class)
    )


@lru_cache(4096)
def _host(name: str | None) -> str | None:
    ip = address(name)
    return str(ip) if ip else folded(name)


@lru_cache(4096)
def _is_within(source: str | None, network: str) -> bool:
    return (ip := address(source)) is not None and ip in _network(network)


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError as error:
        raise UserError(str(error)) from error
