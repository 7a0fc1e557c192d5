"""`stream-detector produce`."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from stream_detector.cli._options import with_settings
from stream_detector.cli._service import start_logging
from stream_detector.cli._terminal import say
from stream_detector.core.errors import UserError
from stream_detector.core.memory import keep_freed_memory, loading
from stream_detector.settings.cluster import LOOPBACK, ClusterSettings, ProduceSettings, TopicSettings
from stream_detector.settings.live import LiveSettings
from stream_detector.settings.metrics import MetricsSettings
from stream_detector.settings.reading import ReadSettings

if TYPE_CHECKING:
    from producers.sending import SourceTask
    from producers.source import Source
    from stream_detector.bus.layout import Layout
    from stream_detector.metrics.intake import ProducerMeter

_ENDLESS_RATE = 1000  # At full speed, an endless simulation would fill the broker's disk.
_STEPS_A_SECOND = 20

_log = logging.getLogger(__name__)


@click.command("produce")
@click.argument("arguments", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--follow", is_flag=True, help="Keep sending the files as they grow, through rotation.")
@click.option("--repeat", is_flag=True, help="Send from the start, even what was already sent.")
@click.option("--labelled", is_flag=True, help="Send flows with their classes to the trainer, to be learned.")
@with_settings(
    cluster=ClusterSettings,
    how=ProduceSettings,
    reading=ReadSettings,
    live=LiveSettings,
    topics=TopicSettings,
    metrics=MetricsSettings,
)
def command(
    arguments: tuple[str, ...],
    follow: bool,
    repeat: bool,
    labelled: bool,
    cluster: ClusterSettings,
    how: ProduceSettings,
    reading: ReadSettings,
    live: LiveSettings,
    topics: TopicSettings,
    metrics: MetricsSettings,
) -> None:
    """Send files, a growing log, a live NOAA feed or a simulated one to a pipeline.

    \b
    A SOURCE is one of:
      FILE, FOLDER, or - for a pipe    in any format that `detect` reads
      ndbc:41002,44013   ndbc:all      NOAA's buoys, live
      metar:KORD,KJFK    metar:all     airport weather, live
      nws:KBFI,KSEA                    api.weather.gov, live
      simulate:sensors[:COUNT]         weather stations with faults
      simulate:flows[:COUNT]           network traffic with attacks

    Each record is sent once. Stopped at any moment and run again, it carries on where it was.
    """
    with loading():
        from producers.files import Files, Known
        from producers.follow import FollowedLog
        from producers.history import sent_content
        from producers.sending import SourceTask
        from producers.simulation import is_simulated, simulation
        from stream_detector.bus.client import explained
        from stream_detector.bus.layout import Layout
        from stream_detector.cli._reading import byte_progress, report
        from stream_detector.core.stage import Topic

    start_logging(metrics.log_format, pipeline=cluster.pipeline, stage="producer")
    keep_freed_memory()
    topic = Topic.LABELLED if labelled else Topic.RECORDS
    rows = max(round(how.rate / _STEPS_A_SECOND), 1) if how.rate else 1_000_000
    sources, others = _live_sources([text for text in arguments if not is_simulated(text)], live, reading)
    sources += [simulation(text, how.stations, rows) for text in arguments if is_simulated(text)]
    paths = [Path(text) for text in others]
    if follow and (not paths or Path("-") in paths):
        raise UserError("--follow needs the name of a file")
    known: Known = (lambda _: []) if repeat else partial(sent_content, Layout(cluster), topic, reading)
    with byte_progress([] if follow else paths) as advance, explained(cluster):
        if follow:
            reading = replace(reading, file_as_entity=True) if len(set(paths)) > 1 else reading
            sources += [FollowedLog(path, reading, _log.warning, known) for path in dict.fromkeys(paths)]
        elif paths:
            sources.append(Files(paths, reading, report, known, advance, rows))
        with _metered(sources, cluster, metrics) as meter:
            layout, feed = _open_pipeline(cluster, how, topics)
            meter.ready = True
            tasks = [
                SourceTask(source, layout, topic, how.probe, how.rate or _default_rate(source), repeat, meter, feed)
                for source in sources
            ]
            _send(tasks, layout.name(topic), ends_by_itself=bool(paths) and not follow)


def _open_pipeline(
    cluster: ClusterSettings, how: ProduceSettings, topics: TopicSettings
) -> tuple["Layout", str | None]:
    """Wait for the pipeline. Give its layout, and the kind of feed that it carries if that is known."""
    from stream_detector.bus.durable import read_durable
    from stream_detector.bus.sender import await_pipeline, prepare_input
    from stream_detector.core.records import Carried

    await_pipeline(cluster)
    feeds = {carried.feed for carried in read_durable(cluster, "ingest", Carried).values() if carried.feed}
    return prepare_input(cluster, how.shards, topics), feeds.pop() if len(feeds) == 1 else None


def _default_rate(source: "Source") -> float:
    from producers.simulation import Simulation

    return _ENDLESS_RATE if isinstance(source, Simulation) and source.limit is None else 0


@contextmanager
def _metered(sources: list["Source"], cluster: ClusterSettings, metrics: MetricsSettings) -> Iterator["ProducerMeter"]:
    from stream_detector.metrics.intake import ProducerMeter
    from stream_detector.metrics.publishing import PRODUCER, publish

    meter = ProducerMeter({source.name: source.freshness for source in sources if hasattr(source, "freshness")})
    guest = metrics.metrics_port is None and metrics.metrics_host == LOOPBACK
    if metrics.no_metrics:
        yield meter
        return
    with publish(meter, cluster, metrics, PRODUCER, None, guest=guest) as url:
        if not guest:
            _log.info("The producer's metrics are at %s/metrics", url)
        yield meter


def _live_sources(arguments: list[str], live: LiveSettings, reading: ReadSettings) -> tuple[list["Source"], list[str]]:
    """The sources that poll NOAA, and the arguments that are left."""
    if not any(":" in text for text in arguments):
        return [], arguments  # Without loading an HTTP client.
    from producers.noaa import is_live, live_sources

    return [*live_sources(filter(is_live, arguments), live, reading.ignore)], [t for t in arguments if not is_live(t)]


def _send(tasks: list["SourceTask"], topic: str, *, ends_by_itself: bool) -> None:
    from producers.sending import run_tasks
    from producers.totals import Totals

    began = time.monotonic()
    try:
        run_tasks(tasks)
    except KeyboardInterrupt:
        say("Stopped. The same command carries on from here.")
        if ends_by_itself:
            raise SystemExit(130) from None  # So that a script does not take the files as sent.
    finally:
        totals = sum((task.totals for task in tasks), Totals())
        if totals.records or totals.rejects:
            say(totals.summary(topic, time.monotonic() - began))
    if not (totals.records or totals.rejects):
        say("Nothing new to send; --repeat sends everything again")
