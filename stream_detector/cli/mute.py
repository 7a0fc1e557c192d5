"""`stream-detector mute`."""

import contextlib
from datetime import UTC, datetime

import click

from stream_detector.cli._acting import operator, with_pipeline
from stream_detector.cli._mutes import KEYS, parse_scope
from stream_detector.cli._terminal import say
from stream_detector.cli._times import parse_time, parse_until
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings


@click.command("mute")
@click.option("--entity", help="A station, sensor or host, or a pattern such as 'dock*'.")
@click.option("--attribute", help="An attribute, such as air_temperature.")
@click.option("--network", metavar="CIDR", help="Source addresses, such as 10.1.0.0/16.")
@click.option("--destination", metavar="CIDR", help="A destination's address, or a range.")
@click.option("--port", metavar="N", help="A destination port.")
@click.option("--service", metavar="NAME", help="A service, such as ssh.")
@click.option("--class", metavar="NAME", help="A model's class, a behaviour, outlier or suspicious.")
@click.option("--behaviour", metavar="NAME", help="A behaviour, such as beacon.")
@click.option("--from", "start", metavar="TIME", help="When it begins: in 2h, or at an ISO 8601 time.  [default: now]")
@click.option("--until", "--for", required=True, metavar="TIME", help="After 90m, 2h or 7d, or at an ISO 8601 time.")
@click.option("--weekly", is_flag=True, help="Mute at the same time every week.")
@with_pipeline
def command(
    start: str | None,
    until: str,
    weekly: bool,
    history: HistorySettings,
    cluster: ClusterSettings,
    **options: str | None,
) -> None:
    """Silence a pipeline's alerts for a while.

    An alert is silenced if it matches all that is given, in any letter case. Labels and learning go on. A time with no
    zone is UTC, like the times in labels. `actions` lists the mutes. To lift one, `undo` it or give it `--for 0s`.
    """
    scope, now = (
        parse_scope({key: options[key] for key in KEYS}, lambda: _published_classes(cluster)),
        datetime.now(UTC),
    )
    begin = None if start is None else parse_time(start, now, "--from")
    say(operator(cluster, history).mute(scope, begin, parse_until(until, begin or now), weekly=weekly))


def _published_classes(cluster: ClusterSettings) -> set[str]:
    from stream_detector.bus.models import read_models
    from stream_detector.core import codec
    from stream_detector.gasvm.model import Model, Publication

    classes = set[str]()
    for publication in read_models(cluster, Publication):
        with contextlib.suppress(codec.DamagedError):
            classes.update(codec.decode(publication.model, Model).classes)
    return classes
