"""`stream-detector tail`."""

import contextlib
import sys
from typing import Any

import click
import msgspec

from stream_detector.cli._options import with_settings
from stream_detector.cli._service import until_stopped
from stream_detector.cli._terminal import printable
from stream_detector.settings.cluster import ClusterSettings

_COLOURS = {"outlier": "red", "boundary": "yellow", "alert": "magenta", "rejected": "cyan"}


@click.command("tail")
@click.argument("names", nargs=-1, type=click.Choice(["labels", "alerts", "rejected"]))
@click.option("--new", is_flag=True, help="Skip what the topics already hold.")
@click.option("--no-follow", is_flag=True, help="Show what the topics hold, and exit.")
@click.option("--json/--text", "as_json", default=None, help="  [default: text on a terminal, and JSON elsewhere]")
@with_settings(cluster=ClusterSettings)
def command(names: tuple[str, ...], new: bool, no_follow: bool, as_json: bool | None, cluster: ClusterSettings) -> None:
    """Show a pipeline's labels and alerts as they come, until Ctrl-C.

    Name topics to see only those, or to see what was rejected.
    """
    if new and no_follow:
        raise click.UsageError("--new with --no-follow would show nothing")
    terminal = sys.stdout.isatty()
    if as_json is None:
        as_json = not terminal
    with until_stopped():
        from stream_detector.bus.reader import read_topics
        from stream_detector.core.stage import Topic

        topics = [Topic(name) for name in names or ("labels", "alerts")]
        for topic, value in read_topics(cluster, topics, from_start=not new, follow=not no_follow):
            text = value.decode(errors="replace")
            if as_json:
                click.echo(printable(text) if terminal else text.replace("\n", " "))
            else:
                click.echo(describe(topic, text))


def describe(topic: str, text: str) -> str:
    """Make one line for a person. What we did not write is shown as it is."""
    with contextlib.suppress(msgspec.DecodeError, KeyError, RecursionError):
        kind, *rest = (printable(str(part)) for part in _parts(topic, msgspec.json.decode(text, type=dict)) if part)
        return "  ".join([click.style(f"{kind:8}", fg=_COLOURS.get(kind)), *rest])
    return printable(text)


def _parts(topic: str, body: dict[str, Any]) -> list[object]:
    from stream_detector.alerts.messages import read_alert

    if topic == "labels":
        return [body["label"] or "?", body.get("time"), body.get("entity") or f"row {body['row']}", body["reason"]]
    if topic == "rejected":
        return ["rejected", body["place"], body["cause"]]
    if not (alert := read_alert(msgspec.json.encode(body))):
        return ["alert", body.get("@timestamp"), body["message"]]
    return ["alert", body.get("@timestamp"), alert.id, alert.outcome or alert.severity, alert.title, alert.reason]
