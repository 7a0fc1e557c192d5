"""`stream-detector mute`."""

import contextlib
import re
from datetime import UTC, datetime, timedelta

import click

from stream_detector.cli._mutes import KEYS, mute_of, parse_scope
from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import say
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@click.command("mute")
@click.option("--entity", help="A station, sensor or host.")
@click.option("--attribute", help="An attribute, such as air_temperature.")
@click.option("--network", metavar="CIDR", help="Source addresses, such as 10.1.0.0/16.")
@click.option("--destination", metavar="CIDR", help="A destination's address, or a range.")
@click.option("--port", metavar="N", help="A destination port.")
@click.option("--service", metavar="NAME", help="A service, such as ssh.")
@click.option("--class", metavar="NAME", help="A model's class, a behaviour, outlier or suspicious.")
@click.option("--behaviour", metavar="NAME", help="A behaviour, such as beacon.")
@click.option(
    "--until", "--for", required=True, metavar="TIME", help="From now, as 90m, 2h or 7d, or an ISO 8601 time."
)
@with_settings(cluster=ClusterSettings)
def command(until: str, cluster: ClusterSettings, **options: str | None) -> None:
    """Silence a pipeline's alerts for a while.

    An alert is silenced if it matches all that is given, in any letter case. Labels and learning go on. A time with no
    zone is UTC, like the times in labels. To lift a mute, give it again with `--for 0s`.
    """
    from stream_detector.alerts.mutes import LIFTED
    from stream_detector.bus.sender import send_mute

    scope = parse_scope({key: options[key] for key in KEYS}, lambda: _published_classes(cluster))
    end = parse_until(until, datetime.now(UTC))
    send_mute(cluster, mute_of(scope, end))
    what = ", ".join(f"{option} {value}" for option, value in scope.items())
    say(f"Lifted any mute of {what}" if end == LIFTED else f"Muted {what} until {end:%Y-%m-%d %H:%M:%S} UTC")


def _published_classes(cluster: ClusterSettings) -> set[str]:
    from stream_detector.bus.models import read_models
    from stream_detector.core import codec
    from stream_detector.gasvm.model import Model, Publication

    classes = set[str]()
    for publication in read_models(cluster, Publication):
        with contextlib.suppress(codec.DamagedError):
            classes.update(codec.decode(publication.model, Model).classes)
    return classes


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
