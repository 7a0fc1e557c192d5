"""`stream-detector undo`."""

import click

from stream_detector.cli._acting import operator, with_pipeline
from stream_detector.cli._terminal import say
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings


@click.command("undo")
@click.argument("action_id", metavar="ID")
@with_pipeline
def command(action_id: str, history: HistorySettings, cluster: ClusterSettings) -> None:
    """Take back a mute, a rule, a retirement or a resolution.

    Give an id that `actions` lists, or that of a resolved alert.
    """
    say(operator(cluster, history).undo(action_id))
