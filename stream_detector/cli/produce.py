"""`stream-detector produce`."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_detector.cli._options import with_settings
from stream_detector.cli._service import keep_freed_memory, start_logging
from stream_detector.cli._terminal import say
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import LOOPBACK, ClusterSettings, ProduceSettings, TopicSettings
from stream_detector.settings.live import LiveSettings
from stream_detector.settings.metrics import MetricsSettings
from stream_detector.settings.reading import ReadSettings

if TYPE_CHECKING:
    from producers.files import Files
    from producers.sending import SourceTask
    from producers.source import Source
    from stream_detector.bus.layout import Layout
    from stream_detector.core.stage import Topic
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
      FILE, or - for standard input    in any format that `detect` reads
      ndbc:41002,44013   ndbc:all      NOAA's buoys, live
      metar:KORD,KJFK    metar:all     airport weather, live
      nws:KBFI,KSEA                    api.weather.gov, live
      simulate:sensors[:COUNT]         weather stations with faults
      simulate:flows[:COUNT]           network traffic with attacks

    Each record is sent once. Stopped at any moment and run again, it carries on where it was.
    """
    from producers.files import Files
    from producers.sending import SourceTask
    from producers.simulation import Simulation, is_simulated, simulation
    from stream_detector.bus.client import explained
    from stream_detector.bus.sender import prepare_input
    from stream_detector.cli._reading import byte_progress, report
    from stream_detector.core.stage import Topic

    start_logging(metrics.log_format, pipeline=cluster.pipeline, stage="producer")
    keep_freed_memory()
    topic = Topic.LABELLED if labelled else Topic.RECORDS
    rows = max(round(how.rate / _STEPS_A_SECOND), 1) if how.rate else 1_000_000
    sources, others = _live_sources([text for text in arguments if not is_simulated(text)], live, reading)
    sources += [simulation(text, how.stations, rows) for text in arguments if is_simulated(text)]
    paths = [Path(text) for text in others]
    if follow:
        sources, paths = sources + _followed(paths, reading), []
    with byte_progress(paths) as advance, explained(cluster), _metered(sources, cluster, metrics) as meter:
        files = Files(paths, reading, report, advance, rows)
        layout = prepare_input(cluster, how.shards, topics)
        if paths and (repeat or _drop_sent(files, layout, topic)):
            sources.append(files)
        endless = [source for source in sources if isinstance(source, Simulation) and source.limit is None]
        meter.ready = True
        _send(
            [
                SourceTask(
                    source, layout, topic, how.probe, how.rate or _ENDLESS_RATE * (source in endless), repeat, meter
                )
                for source in sources
            ],
            layout.name(topic),
            ends_by_itself=files in sources,
        )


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


def _followed(paths: Sequence[Path], reading: ReadSettings) -> list["Source"]:
    from producers.follow import FollowedLog

    if not paths or Path("-") in paths:
        raise UserError("--follow needs the name of a file")
    return [FollowedLog(path, reading, _log.warning) for path in dict.fromkeys(paths)]


def _drop_sent(files: "Files", layout: "Layout", topic: "Topic") -> bool:
    from producers.files import PREFIX, FilesPosition
    from stream_detector.bus.sender import read_commits
    from stream_detector.core import codec

    commits = read_commits(layout, topic, PREFIX).items()
    return files.drop_sent(
        {name: codec.decode(commit.position, FilesPosition) for name, commit in commits if commit.position}
    )


def _send(tasks: list["SourceTask"], topic: str, *, ends_by_itself: bool) -> None:
    from producers.sending import run_tasks

    began = time.monotonic()
    try:
        run_tasks(tasks)
    except KeyboardInterrupt:
        say("Stopped. The same command carries on from here.")
        if ends_by_itself:
            raise SystemExit(130) from None  # So that a script does not take the files as sent.
    finally:
        records, rejects = sum(each.records for each in tasks), sum(each.rejects for each in tasks)
        if records or rejects:
            rejected = f", and rejected {rejects:,}" if rejects else ""
            say(f"Sent {records:,} records to {topic} in {time.monotonic() - began:.1f} s{rejected}")
    if tasks and not (records or rejects):
        say("Nothing new to send; --repeat sends everything again")
