"""`stream-detector actions`."""

import click
import msgspec

from stream_detector.cli._acting import operator, with_pipeline
from stream_detector.cli._terminal import printable, say
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings


@click.command("actions")
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object a line, with id, time, words and until.")
@with_pipeline
def command(as_json: bool, history: HistorySettings, cluster: ClusterSettings) -> None:
    """List the mutes, rules, retirements and resolutions that are in force."""
    actions = operator(cluster, history).actions()
    for action in actions:
        if as_json:
            click.echo(msgspec.json.encode({name: getattr(action, name) for name in ("id", "time", "words", "until")}))
        else:
            click.echo(printable(f"{action.id}  {action.time:%Y-%m-%d %H:%M}  {action.words}"))
    if not actions and not as_json:
        say("None is in force")
