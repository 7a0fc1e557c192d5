"""NOAA's live services, as sources."""

import re
from collections.abc import Iterable, Sequence

from producers.noaa.client import Clock
from producers.noaa.metar import MetarPoller
from producers.noaa.ndbc import NdbcPoller
from producers.noaa.nws import NwsPoller
from producers.noaa.poller import ALL, Freshness, Poller
from stream_detector.core.errors import UserError
from stream_detector.settings.live import LiveSettings

__all__ = ["Freshness", "Poller", "is_live", "live_sources"]

_POLLERS = {poller.name: poller for poller in (NdbcPoller, NwsPoller, MetarPoller)}


def is_live(argument: str) -> bool:
    """Whether the argument names a live service, as `ndbc:41002,44013` does."""
    service, colon, _ = argument.partition(":")
    return bool(colon) and service.lower() in _POLLERS


def live_sources(
    arguments: Iterable[str], settings: LiveSettings, ignore: Sequence[str] = (), clock: Clock | None = None
) -> list[Poller]:
    """One source for each service named, so that its stations share one position and one rate limit."""
    stations: dict[str, set[str]] = {}
    for argument in arguments:
        service, _, names = argument.partition(":")
        stations.setdefault(service.lower(), set()).update(_station_ids(service, names))
    if ALL in stations.get(NwsPoller.name, ()):
        raise UserError("nws has no feed of all stations: name them, as in nws:KBFI,KSEA, or use metar:all")
    return [_POLLERS[name](sorted(ids), settings, ignore, clock or Clock()) for name, ids in stations.items()]


def _station_ids(service: str, names: str) -> list[str]:
    ids = names.upper().replace(",", " ").split()
    if not ids or not all(re.fullmatch("[A-Z0-9]{3,12}", station) for station in ids):
        raise UserError(f"expected station ids with commas between them after {service}:, not {names!r}")
    return ids
