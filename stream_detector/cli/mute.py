"""`stream-detector mute`."""

import ipaddress
import re
from datetime import UTC, datetime, timedelta

import click

from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import say
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@click.command("mute")
@click.option("--entity", help="A station, sensor or host.")
@click.option("--attribute", help="An attribute, such as air_temperature.")
@click.option("--network", metavar="CIDR", help="Source addresses, such as 10.1.0.0/16.")
@click.option("--class", "attack_class", metavar="NAME", help="A class of attack.")
@click.option(
    "--until", "--for", required=True, metavar="TIME", help="From now, as 90m, 2h or 7d, or an ISO 8601 time."
)
@with_settings(cluster=ClusterSettings)
def command(
    entity: str | None,
    attribute: str | None,
    network: str | None,
    attack_class: str | None,
    until: str,
    cluster: ClusterSettings,
) -> None:
    """Silence a pipeline's alerts for a while.

    An alert is silenced if it matches all that is given, in any letter case. Labels and learning go on. A time with no
    zone is UTC, like the times in labels. To lift a mute, give it again with `--for 0s`.
    """
    from stream_detector.alerts.mutes import LIFTED
    from stream_detector.bus.sender import send_mute
    from stream_detector.core.records import Mute

    scope = parse_scope({"entity": entity, "attribute": attribute, "network": network, "class": attack_class})
    end = parse_until(until, datetime.now(UTC))
    send_mute(cluster, Mute(end, scope.get("entity"), scope.get("attribute"), scope.get("network"), scope.get("class")))
    what = ", ".join(f"{option} {value}" for option, value in scope.items())
    say(f"Lifted any mute of {what}" if end == LIFTED else f"Muted {what} until {end:%Y-%m-%d %H:%M:%S} UTC")


def parse_scope(options: dict[str, str | None]) -> dict[str, str]:
    """Give the options that were given, tidied.

    One that would match nothing, or far more than was meant, is refused.
    """
    scope = {option: value.strip() for option, value in options.items() if value is not None}
    if not scope:
        raise UserError("say what to mute: --entity, --attribute, --network or --class")
    for option, value in scope.items():
        if not value:
            raise UserError(f"--{option} is empty; leave it out to match any")
    if "/" in (entity := scope.get("entity", "")) and _as_network(entity):
        raise UserError(f"{entity} is a range of addresses; give it with --network")
    if typed := scope.get("network"):
        if not (network := _as_network(typed)):
            raise UserError(f"bad value {typed!r} for --network. Expected an address or a range, as 10.1.0.0/16.")
        scope["network"] = network
    return scope


def parse_until(text: str, now: datetime) -> datetime:
    """Read a mute's end.

    No time at all lifts it outright: one that merely ended now would still cover older records.
    """
    from stream_detector.alerts.mutes import LIFTED

    try:
        if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.lower()):
            duration = timedelta(**{_UNITS[match[2]]: float(match[1])})
            return now + duration if duration else LIFTED
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise UserError(f"bad value {text!r} for --until. Expected 90m, 2h, 7d or 2030-01-31T18:00Z.") from None


def _as_network(text: str) -> str | None:
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        return None
