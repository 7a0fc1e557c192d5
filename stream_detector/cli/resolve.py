"""`stream-detector resolve`."""

import click

from stream_detector.cli._acting import operator, with_pipeline
from stream_detector.cli._terminal import say
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings


@click.command("resolve")
@click.argument("alert_id", metavar="ID")
@click.option("--as", "resolution", required=True, type=click.Choice(["fixed", "normal", "false-alarm"]))
@with_pipeline
def command(alert_id: str, resolution: str, history: HistorySettings, cluster: ClusterSettings) -> None:
    """Close an incident or alert, and teach the detector what it was.

    \b
    fixed        It was real, and has been dealt with. The sensor is learned afresh.
    normal       This is how things are from now on.
    false-alarm  Its like will not alarm on that series again. Worse still will.

    For an intrusion alert the last two correct it to benign. One that is already over can be resolved too.
    """
    from stream_detector.alerts.actions import Resolution

    say(operator(cluster, history).resolve(alert_id, Resolution(resolution)))
