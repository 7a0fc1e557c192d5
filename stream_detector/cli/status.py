"""`stream-detector status`."""

import contextlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from stream_detector.cli._options import with_settings
from stream_detector.cli._stages import default_stage_settings
from stream_detector.cli._terminal import printable, say
from stream_detector.settings.cluster import ClusterSettings

if TYPE_CHECKING:
    from rich.console import RenderableType

    from stream_detector.core.metrics.samples import MetricsReport

_ROWS = 10
_COLOURS = {
    "up": "green",
    **dict.fromkeys(("starting", "warning", "medium"), "yellow"),
    **dict.fromkeys(("down", "stalled", "rejecting", "critical", "high"), "red"),
}


@click.command("status")
@click.option("--from", "urls", multiple=True, metavar="URL", help="Another machine's metrics address. Repeatable.")
@click.option("--json/--text", "as_json", default=None, help="  [default: text on a terminal, and JSON elsewhere]")
@with_settings(cluster=ClusterSettings)
def command(urls: tuple[str, ...], as_json: bool | None, cluster: ClusterSettings) -> None:
    """Show whether a pipeline is well, and which stations or hosts are in trouble.

    Workers and lag come from Kafka. The rest comes from the pipeline's processes on this machine, and from any
    addresses given.
    """
    from rich.console import Console

    from stream_detector.bus.lag import read_hanging, read_standings
    from stream_detector.metrics.status import summarise

    # Which topics a stage reads does not depend on its settings.
    defaults = default_stage_settings(cluster)
    standings = read_standings(cluster, defaults.specs().values())
    status = summarise(cluster.pipeline, standings, _reports(cluster, urls), read_hanging(cluster))
    console = Console(markup=False, emoji=False, highlight=False)
    if as_json is None:
        as_json = not console.file.isatty()
    if as_json:
        click.echo(json.dumps(status, indent=2))
    else:
        for part in _describe(status):
            console.print(part)


def _reports(cluster: ClusterSettings, given: Sequence[str]) -> list["MetricsReport"]:
    from stream_detector.metrics.directory import listings
    from stream_detector.metrics.fetch import fetch_reports

    remote = [(url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/metrics") for url in given]
    answers = fetch_reports([*remote, *(listing.url for listing in listings(cluster) if listing.url)])
    for url in remote:
        if answers[url] is None:
            say(f"No metrics came from {url.rpartition('@')[2]}")
    reports = (report for answer in answers.values() for report in answer or () if report.pipeline == cluster.pipeline)
    return list({(report.stage, report.worker): report for report in reports}.values())


def _describe(status: dict[str, Any]) -> Iterator["RenderableType"]:
    if critical := status["critical"]:
        yield f"Open critical incidents: {max(status['open_incidents'].get('critical', 0), len(critical)):,}"
        yield _table("Id|Station|Since (UTC)|Reason", map(_critical, critical[:_ROWS]))
        yield ""
    heading = f"Pipeline {status['pipeline']} is {'well' if status['well'] else 'NOT well'}"
    if status["well"] and {"ingest", "reducer"}.intersection(status["unmeasured"]):
        heading = f"Pipeline {status['pipeline']} runs, but with no metrics to show that records are judged"
    yield "\n".join([heading, *(f"- {printable(reason)}" for reason in status["reasons"]), ""])
    stages = [(row["stage"], row["state"], row["workers"], f"{row['lag']:,}") for row in status["stages"]]
    yield _table("Stage|State|Workers|Lag", stages, coloured=1)
    yield "\n".join(map(printable, ["", *_facts(status)]))
    if incidents := status["incidents"]:
        counts = ", ".join(f"{count:,} {name}" for name, count in reversed(status["open_incidents"].items()) if count)
        yield f"\nOpen incidents: {counts}"
        if weather := status["weather"]:
            yield printable(_weather(weather))
        if others := [row for row in incidents if row["cause"] != "weather"]:
            yield _table("Severity|Station|Attribute|Kind|Cause|Value|Since (UTC)", map(_incident, others[:_ROWS]))
    elif status["open_incidents"] and not status["alerts"]:
        yield "\nNo incident is open"
    if hosts := status["hosts"][:_ROWS]:
        yield "\nInside hosts, by what they have done lately"
        yield _table("Host|Risk|For", ((row["host"], f"{row['risk']:.0f}", ", ".join(row["classes"])) for row in hosts))
    if alerts := status["alerts"]:
        yield "\nIntrusion alerts"
        yield _table("Severity|Source|Destination|Class|Flows|Last", map(_alert, alerts[:_ROWS]))


def _facts(status: dict[str, Any]) -> Iterator[str]:
    if labels := status["labels"]:
        yield "Records since the reducers started: " + ", ".join(f"{count:,} {name}" for name, count in labels.items())
    if (shards := status["warming_shards"]) is not None:
        yield f"Warm-up: under way in shard {', '.join(map(str, shards))}" if shards else "Warm-up: done"
    if status["last_record"]:
        yield f"Last record: {_ago(status['last_record'])}"
    elif any(row["stage"] == "ingest" and row["measured"] for row in status["stages"]):
        yield "Last record: none since ingest started"
    for name in ("rejects", "missing_values", "evicted_entities"):
        if status[name]:
            yield f"{name.replace('_', ' ').capitalize()}: {status[name]:,}"
    yield from (f"Note: {note}" for note in status["notes"])
    for feed in status["feeds"]:
        yield (
            f"Feed {feed['service']}: answered {_ago(feed['answered'])}, newest observation {_ago(feed['observed'])}, "
            f"{feed['failing']:.0f} failing"
        )
    if model := status["model"]:
        kept = len(model["features"])
        yield (
            f"Model {model['version']}: published {_ago(model['published'])}, F-measure {model['f_measure']:.3f}, "
            f"{kept} of {kept + len(model['dropped'])} features"
        )
        if (share := model["unfamiliar_share"]) > 0.5:
            yield f"The model does not fit: {share:.0%} of recent flows are unlike those that it was trained on"
    if status["unmeasured"]:
        yield f"No metrics from some workers of: {', '.join(status['unmeasured'])}. Give their addresses with --from"


def _incident(row: dict[str, Any]) -> tuple[object, ...]:
    value, low, high = row["value"], row["usual_low"], row["usual_high"]
    usual = "" if None in (low, high) else f", usually {low:.4g} to {high:.4g}"
    reading = "" if value is None else f"{value:g}{usual}"
    cause = "" if row["cause"] == "unknown" else row["cause"]
    return row["severity"], row["station"], row["attribute"], row["kind"], cause, reading, _since(row["start"])


def _weather(row: dict[str, Any]) -> str:
    where = f"{row['stations']:,} station{'s' * (row['stations'] > 1)}"
    since = f", since {since} UTC" if (since := _since(row["start"])) else ""
    return f"Weather at {where}: {', '.join(row['attributes'][:_ROWS])}{since}"


def _critical(row: dict[str, Any]) -> tuple[object, ...]:
    return row["id"], row["station"] or "(feed)", _since(row["start"]), row["reason"]


def _since(start: float | None) -> str:
    with contextlib.suppress(ValueError, OverflowError):  # A record's time may be beyond the year 9999.
        return f"{datetime.fromtimestamp(start, UTC):%b %d %H:%M}" if start else ""
    return ""


def _alert(row: dict[str, Any]) -> tuple[object, ...]:
    what = row["reason"] if row["class"] in ("outlier", "suspicious") else row["class"]
    last = _ago(row["time"]) if row["time"] else "earlier"
    return row["severity"], row["source"], row["destination"], what, f"{row['flows']:,.0f}", last


def _table(headings: str, rows: Iterable[Sequence[object]], coloured: int = 0) -> "RenderableType":
    """Make a table. `coloured` is the column whose words have colours."""
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(heading, overflow="fold", no_wrap=heading == "Id") for heading in headings.split("|"))
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        cells = [Text(printable(str(cell))) for cell in row]
        cells[coloured].stylize(_COLOURS.get(cells[coloured].plain, ""))
        table.add_row(*cells)
    return table


def _ago(then: float | None) -> str:
    if not then:
        return "never"
    seconds = max(time.time() - then, 0)
    for size, unit in (86_400, "days"), (3600, "h"), (60, "min"):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit} ago"
    return f"{seconds:.0f} s ago"
