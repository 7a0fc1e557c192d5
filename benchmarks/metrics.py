"""What metrics cost on Kafka: their share of the workers' processor time, and the size and time of a scrape.

The three detection stages run as threads of this process and work off a backlog, with a clock around every call to
their meters. That is steadier than comparing runs with and without --no-metrics, which differ more by chance.
"""

import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import get_type_hints

import click
import polars as pl
from msgspec.structs import replace

from benchmarks.timing import heading, records, row
from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import simulate_traffic
from stream_detector.bus.broker import free_port, local_cluster
from stream_detector.bus.sender import Sender
from stream_detector.bus.worker import Worker
from stream_detector.cli._stages import StageSettings
from stream_detector.core.memory import keep_freed_memory
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import MetricsReport
from stream_detector.core.records import Attribute, Records
from stream_detector.core.stage import Topic
from stream_detector.feeds.table import TABLE
from stream_detector.metrics.exposition import exposition
from stream_detector.metrics.stages import meter_of
from stream_detector.settings.cluster import ClusterSettings

STAGES = ("ingest", "mapper", "reducer")
WARM_UP = 20_000  # Records that load the kernels, and are not timed.


class Timed:
    """Stands in for a meter, and adds up the time that it takes."""

    def __init__(self, stage: str) -> None:
        self.meter, self.seconds = meter_of(stage), 0.0

    def __getattr__(self, name: str) -> Callable[..., None]:
        def call(*arguments: object) -> None:
            began = time.thread_time()
            getattr(self.meter, name)(*arguments)
            self.seconds += time.thread_time() - began

        return call


def feeds(count: int) -> Iterator[tuple[str, Records]]:
    table = pl.DataFrame(records(count, 10))
    yield "Table, 10 attributes", Records(TABLE, table, tuple(map(Attribute, table.columns)))
    for stations in (100, 5000):
        yield f"{stations:,} stations", joined(SimulatedStations(stations).batches(count // stations // 24))
    yield "Flows", joined(simulate_traffic(count // 4))


def joined(batches: Iterator[Records]) -> Records:
    first, *rest = batches
    return replace(first, table=pl.concat(batch.table for batch in (first, *rest)))


def measure(address: str, name: str, feed: Records) -> None:
    defaults = {field: kind() for field, kind in get_type_hints(StageSettings).items()}
    settings = StageSettings(**defaults | {"cluster": ClusterSettings(address, uuid.uuid4().hex)})
    layout, timers = settings.prepare(), {stage: Timed(stage) for stage in STAGES}
    workers = [Worker(layout, settings.specs()[stage], observer=timers[stage]) for stage in STAGES]
    threads = [threading.Thread(target=worker.run, daemon=True) for worker in workers]

    def await_labels(count: int) -> None:
        while catalogue.RECORDS.sample(count) not in timers["reducer"].meter.samples():
            time.sleep(0.5)

    for thread in threads:
        thread.start()
    with Sender(layout, Topic.RECORDS, "benchmark", "probe") as sender:
        sender.claim()
        sender.send([replace(feed, table=feed.table[:WARM_UP])], None)
        await_labels(WARM_UP)
        sender.send([replace(feed, table=feed.table[WARM_UP:])], None)  # None of it shows before the commit.
        began, metering = time.process_time(), -sum(timer.seconds for timer in timers.values())
    await_labels(len(feed))
    working, metering = time.process_time() - began, metering + sum(timer.seconds for timer in timers.values())
    began = time.thread_time()
    reports = [MetricsReport("p", stage, "w", True, list(timer.meter.samples())) for stage, timer in timers.items()]
    exposition(reports)
    scrape = time.thread_time() - began
    for worker in workers:
        worker.stop()
    for thread in threads:
        thread.join()
    series = sum(len(report.samples) for report in reports)
    row(name, f"{len(feed):,}", f"{metering / working:.1%}", f"{series:,}", f"{scrape * 1000:.0f} ms")


@click.command()
@click.option("--records", "count", default=2_000_000, show_default=True)
@click.option("--maven-repository", envvar="STREAM_DETECTOR_MAVEN_REPOSITORY")
def main(count: int, maven_repository: str | None) -> None:
    keep_freed_memory()
    heading("Feed", "Records", "Metrics' share of the workers' time", "Series", "One scrape")
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(Path(folder), [free_port()], repository=maven_repository) as (node,),
    ):
        for name, feed in feeds(count):
            measure(node.address, name, feed)


if __name__ == "__main__":
    main()
