"""`stream-detector retire`."""

import click

from stream_detector.cli._acting import operator, with_pipeline
from stream_detector.cli._terminal import say
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings


@click.command("retire")
@click.argument("entity")
@with_pipeline
def command(entity: str, history: HistorySettings, cluster: ClusterSettings) -> None:
    """Say that a station or sensor is gone.

    Its incidents close, and its silence is no longer reported. Any readings that it still sends are judged.
    """
    say(operator(cluster, history).retire(entity))
