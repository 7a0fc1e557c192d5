"""`stream-detector incidents`."""

import contextlib
import re
import sqlite3
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import click

from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import printable, say
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_COLOURS = None, "yellow", "red"


@click.command("incidents")
@click.option("--since", metavar="TIME", help="Also list what has ended since then: 12h, 7d, or an ISO 8601 time.")
@click.option("--entity", metavar="NAME", help="Only those of this station or sensor, or that involve this host.")
@click.option("--json", "as_json", is_flag=True, help="Write each one's latest message, as on NAME.alerts.")
@with_settings(history=HistorySettings, cluster=ClusterSettings)
def command(
    since: str | None, entity: str | None, as_json: bool, history: HistorySettings, cluster: ClusterSettings
) -> None:
    """List a pipeline's open incidents and alerts, worst first.

    It reads the history, which outlasts Kafka's retention. An intrusion alert is open until an hour has passed with no
    news of it, or it is resolved.
    """
    from stream_detector.alerts.summary import spoken_time
    from stream_detector.history.alerts import AlertQuery, find_alerts

    start = None if since is None else _parse_since(since).timestamp() * 1000
    with current_history(cluster, history) as database:
        alerts = find_alerts(database, AlertQuery(start, entity=entity), round(time.time() * 1000))
    for alert, message, is_open in alerts:
        if as_json:
            click.echo(message.replace(b"\n", b" "))
            continue
        state = "open" if is_open else alert.outcome or "over"
        severity = click.style(f"{alert.severity:8}", _COLOURS[alert.level])
        rest = printable(f"{spoken_time(alert.first_time)[:-4]:16}  {state:9}  {alert.title}")
        click.echo(f"{printable(alert.id)}  {severity}  {rest}\n    {printable(alert.reason)}")
    if not alerts and not as_json:
        say(f"Nothing{f' of {entity}' if entity else ''} is open{', or has ended since then' if since else ''}")


@contextlib.contextmanager
def current_history(cluster: ClusterSettings, settings: HistorySettings) -> Iterator[sqlite3.Connection]:
    """Open the history, brought up to date. If Kafka is down, one that has anything in it is read as it is."""
    from stream_detector.history.database import history_path, opened, read_note
    from stream_detector.history.follower import catch_up

    path = history_path(cluster, settings)
    with opened(path) as database:
        try:
            catch_up(cluster, path)
        except UserError as error:
            if not read_note(database, "bookmarks", dict, {}):
                raise
            say(f"The history may be out of date: {error}")
        yield database


def _parse_since(text: str) -> datetime:
    try:
        if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[match[2]]: float(match[1])})
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC)
    except (ValueError, OverflowError):
        raise UserError(f"bad value {text!r} for --since. Expected 12h, 7d or 2030-01-31T18:00Z.") from None
