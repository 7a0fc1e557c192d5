"""Reads what a mute is to cover, from options or from a rule such as 'entity=10.0.0.5 port=873'."""

import difflib
import ipaddress
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from stream_detector.core.errors import UserError

if TYPE_CHECKING:
    from stream_detector.core.records import Mute

KEYS = ("entity", "attribute", "network", "destination", "port", "service", "class", "behaviour")
Classes = Callable[[], Iterable[str]]  # Gives the classes that models name. It is asked only if need be.


def parse_scope(options: Mapping[str, str | None], classes: Classes = tuple) -> dict[str, str]:
    """Tidy the options that were given. One that would match nothing, or far more than was meant, is refused."""
    scope = {option: value.strip() for option, value in options.items() if value is not None}
    if not scope:
        raise UserError(f"say what to mute: {', '.join(f'--{key}' for key in KEYS[:-1])} or --{KEYS[-1]}")
    for option, value in scope.items():
        if not value:
            raise UserError(f"--{option} is empty; leave it out to match any")
    if "/" in (entity := scope.get("entity", "")) and _as_network(entity):
        raise UserError(f"{entity} is a range of addresses; give it with --network")
    for option in scope.keys() & {"network", "destination"}:
        if not (network := _as_network(typed := scope[option])):
            raise UserError(f"bad value {typed!r} for --{option}. Expected an address or a range, as 10.1.0.0/16.")
        is_one = option == "destination" and network.num_addresses == 1
        scope[option] = str(network.network_address if is_one else network)
    if (port := scope.get("port")) and not (port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
        raise UserError(f"bad value {port!r} for --port. Expected a number from 0 to 65535.")
    return scope | _checked_names(scope, classes) if scope.keys() & {"service", "class", "behaviour"} else scope


def mute_of(scope: Mapping[str, str], until: datetime) -> "Mute":
    from stream_detector.core.records import Mute

    return Mute(
        until,
        entity=scope.get("entity"),
        attribute=scope.get("attribute"),
        network=scope.get("network"),
        attack_class=scope.get("class") or scope.get("behaviour"),
        destination=scope.get("destination"),
        port=int(scope["port"]) if "port" in scope else None,
        service=scope.get("service"),
    )


def parse_rule(rule: str, classes: Classes = tuple) -> "Mute":
    """Read a rule as a mute with no end."""
    from stream_detector.alerts.mutes import FOR_GOOD

    try:
        pairs = [word.split("=", 1) for word in shlex.split(rule)]
        if len(options := {key: value for key, value in pairs}) < len(pairs):  # noqa: C416
            raise UserError(f"--mute {rule!r} has a key twice; give --mute once for each")
    except ValueError:
        raise UserError(f"bad value {rule!r} for --mute. Expected pairs, as 'entity=10.0.0.5 port=873'.") from None
    if any(key.casefold().startswith(("source", "src")) for key in options):
        raise UserError("--mute names a source as entity=ADDRESS, or network=CIDR")
    options = {_among(key, KEYS, "key of --mute"): value for key, value in options.items()}
    return mute_of(parse_scope(options, classes), FOR_GOOD)


def _checked_names(scope: Mapping[str, str], classes: Classes) -> dict[str, str]:
    from stream_detector.feeds.flows.behaviours import RULES
    from stream_detector.feeds.flows.model_alerts import MISMATCH
    from stream_detector.feeds.flows.services import KNOWN_SERVICES, SYNONYMS

    checked, built_in = {}, (*RULES, "outlier", "suspicious", MISMATCH.name)
    if scope.keys() >= {"class", "behaviour"}:
        raise UserError("an alert has one name: give --class or --behaviour, not both")
    if service := scope.get("service"):
        checked["service"] = _among(SYNONYMS.get(service.lower(), service), KNOWN_SERVICES, "service")
    if behaviour := scope.get("behaviour"):
        checked["behaviour"] = _among(behaviour, RULES, "behaviour")
    if (name := scope.get("class")) and name.casefold() not in built_in:
        checked["class"] = _among(name, [*built_in, *classes()], "behaviour, and no model's class,")
    return checked


def _among(name: str, known: Collection[str], what: str) -> str:
    spellings = {each.casefold(): each for each in known}
    if name.casefold() in spellings:
        return spellings[name.casefold()]
    near = [spellings[each] for each in difflib.get_close_matches(name.casefold(), spellings, n=1)]
    hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(sorted(spellings.values()))}"
    raise UserError(f"no {what} is named {name}; {hint}")


def _as_network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None
