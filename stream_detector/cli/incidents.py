"""`stream-detector incidents`."""

from datetime import UTC, datetime

import click

from stream_detector.cli._options import with_settings
from stream_detector.cli._terminal import printable, say
from stream_detector.cli._times import parse_time
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.console import HistorySettings

_COLOURS = None, "yellow", "red"


@click.command("incidents")
@click.option("--since", metavar="TIME", help="Also list what has ended since then: 12h, 7d, or an ISO 8601 time.")
@click.option(
    "--entity", metavar="NAME", help="Only those of this station, sensor or pattern, or that involve this host."
)
@click.option("--json", "as_json", is_flag=True, help="Write each one's latest message, as on NAME.alerts.")
@with_settings(history=HistorySettings, cluster=ClusterSettings)
def command(
    since: str | None, entity: str | None, as_json: bool, history: HistorySettings, cluster: ClusterSettings
) -> None:
    """List a pipeline's open incidents and alerts, worst first.

    It reads the history, which outlasts Kafka's retention.
    """
    from stream_detector.alerts.summary import spoken_time
    from stream_detector.history.alerts import AlertQuery, find_alerts
    from stream_detector.history.database import now_ms
    from stream_detector.history.follower import current_history

    start = None if since is None else parse_time(since, datetime.now(UTC), "--since", back=True).timestamp() * 1000
    with current_history(cluster, history, say) as database:
        alerts = find_alerts(database, AlertQuery(start, entity=entity), now_ms())
    for alert, message, is_open, _ in alerts:
        if as_json:
            click.echo(message.replace(b"\n", b" "))
            continue
        state = "open" if is_open else alert.outcome or "over"
        severity = click.style(f"{alert.severity:8}", _COLOURS[alert.level])
        rest = printable(f"{spoken_time(alert.first_time)[:-4]:16}  {state:9}  {alert.title}")
        click.echo(f"{printable(alert.id)}  {severity}  {rest}\n    {printable(alert.hindsight or alert.reason)}")
    if not alerts and not as_json:
        say(f"Nothing{f' of {entity}' if entity else ''} is open{', or has ended since then' if since else ''}")
