"""What each stage costs on the local broker: `python -m benchmarks.sizing [PART]...`. Needs Linux."""

import itertools
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import polars as pl
import psutil
from msgspec.structs import replace

from benchmarks.timing import COMMAND, heading, records, row
from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import START, simulate_traffic
from stream_detector.bus.broker import free_port, local_cluster
from stream_detector.bus.client import open_admin
from stream_detector.bus.layout import Layout
from stream_detector.bus.models import publish_model
from stream_detector.bus.recovery import read_checkpoint
from stream_detector.bus.sender import Sender, prepare_input
from stream_detector.bus.wire import MESSAGE_BYTES
from stream_detector.core.records import Attribute, Records
from stream_detector.core.stage import Topic
from stream_detector.feeds.table import TABLE
from stream_detector.gasvm.model import Publication
from stream_detector.settings.cluster import ClusterSettings, TopicSettings
from tests.faults.verifier import wait_until_caught_up
from tests.kafka_support import flags, put
from tests.traffic import model_file

DETECTION = ("ingest", "mapper", "reducer")
WRITES = {"producer": ["records"], "ingest": ["subsets", "context", "flows"], "mapper": ["scores-*"]}
BATCH = 100_000
SMALL_DISK = {
    "log.segment.bytes": 128 << 20,
    "log.retention.bytes": 1 << 30,
    "log.retention.check.interval.ms": 5000,
    "log.segment.delete.delay.ms": 0,
}


class Pipeline:
    """One worker a stage, with the default settings, fed as `produce` feeds it."""

    def __init__(self, layout: Layout, sender: Sender, folder: Path) -> None:
        self.layout, self._sender, self._folder = layout, sender, folder
        self.workers: dict[str, psutil.Popen] = {}

    def start(self, stage: str) -> None:
        self.workers[stage] = psutil.Popen(
            [
                *COMMAND,
                "run",
                stage,
                *flags(self.layout.cluster),
                "--name=only",
                "--log-format=text",
                "--metrics-port=0",
            ]
        )

    def kill(self, stage: str) -> None:
        worker = self.workers.pop(stage)
        worker.kill()
        worker.wait()

    def send(self, batches: Iterable[Records]) -> int:
        sent = 0
        for batch in batches:
            self._sender.send([batch], None)
            sent += len(batch)
        return sent

    def catch_up(self) -> None:
        for stage in sorted(self.workers, key=[*DETECTION, "classifier"].index):
            wait_until_caught_up(self.layout, stage, 600)

    def cpu_seconds(self) -> dict[str, float]:
        (java,) = (child for child in psutil.Process().children() if child.name() == "java")
        return {name: sum(each.cpu_times()[:2]) for name, each in (self.workers | {"broker": java}).items()}

    def megabytes(self) -> dict[str, float]:
        return {stage: worker.memory_info().rss / 1e6 for stage, worker in self.workers.items()}

    def bytes_written(self) -> dict[str, int]:
        topics = WRITES | {"reducer, classifier": ["labels", "alerts"], "snapshots": ["snapshots"]}
        return {
            writer: sum(
                log.stat().st_size
                for name in names
                for log in self._folder.glob(f"*/*/{self.layout.name(name)}-*/*.log")
            )
            for writer, names in topics.items()
        }

    def snapshot_megabytes(self, stage: str) -> float:
        """To the next whole message."""
        with open_admin(self.layout.cluster) as admin:
            (offsets,) = admin.list_group_offsets(self.layout.name(stage)).values()
        return read_checkpoint({0: next(iter(offsets.values()))}).progress.parts * MESSAGE_BYTES / 1e6


@contextmanager
def running(address: str, folder: Path, stages: Iterable[str] = DETECTION) -> Iterator[Pipeline]:
    layout = prepare_input(ClusterSettings(address, f"sizing-{uuid.uuid4().hex[:8]}"), 1, TopicSettings())
    with Sender(layout, Topic.RECORDS, "benchmark", "probe") as sender, ExitStack() as stack:
        sender.claim()
        pipeline = Pipeline(Layout(layout.cluster, groups=4), sender, folder)
        for stage in stages:
            pipeline.start(stage)
            stack.callback(pipeline.kill, stage)
        yield pipeline


def table(size: int = BATCH) -> Iterator[Records]:
    names = [f"x{column}" for column in range(10)]
    whole = Records(TABLE, pl.DataFrame(records(10 * BATCH, 10).round(4), names), tuple(map(Attribute, names)))
    return (replace(whole, table=part) for part in itertools.cycle(whole.table.iter_slices(size)))


def flows() -> Iterator[Records]:
    episodes = simulate_traffic()
    while some := list(itertools.islice(episodes, 25)):
        yield replace(some[0], table=pl.concat(episode.table for episode in some).drop("class"), class_column=None)


def first(batches: Iterator[Records], count: float) -> Iterator[Records]:
    while count > 0:
        yield (batch := next(batches))
        count -= len(batch)


def cost(address: str, folder: Path, scale: float) -> None:
    heading("Feed", "CPU µs a record", "Bytes a record", "MB of memory")
    feeds = {
        "Table, 10 attributes": (table(), 3e6),
        "The same as JSON messages": (table(), 5e5),
        "10,000 stations, 4 attributes": (SimulatedStations(10_000).batches(), 2e6),
        "Flows, with a model": (flows(), 5e5),
    }
    for name, (batches, count) in feeds.items():
        with running(address, folder, DETECTION + ("classifier",) * name.startswith("Flows")) as pipeline:
            publish_model(pipeline.layout.cluster, Publication(model_file(), START, ""))
            pipeline.send(first(batches, 1e6 if "stations" in name else BATCH))
            pipeline.catch_up()
            ready, cpu, written = list(first(batches, count * scale)), pipeline.cpu_seconds(), pipeline.bytes_written()
            for batch in ready:
                if "JSON" in name:
                    put(pipeline.layout.cluster, "records", batch.table.write_ndjson().encode().splitlines())
                else:
                    pipeline.send([batch])
            pipeline.catch_up()
            sent = sum(map(len, ready))
            row(
                name,
                ", ".join(f"{who} {(now - cpu[who]) / sent * 1e6:.1f}" for who, now in pipeline.cpu_seconds().items()),
                "; ".join(f"{who} {(now - written[who]) / sent:.0f}" for who, now in pipeline.bytes_written().items()),
                ", ".join(f"{who} {size:.0f}" for who, size in pipeline.megabytes().items()),
            )


def restart(address: str, folder: Path, scale: float) -> None:
    heading("Stations", "Records before", "Stage", "Snapshot, MB", "From SIGKILL until it has caught up")
    for stations in (5_000, 100_000):
        with running(address, folder) as pipeline:
            days = SimulatedStations(stations).batches()
            hours = (replace(day, table=hour) for day in days for hour in day.table.iter_slices(stations))
            sent = pipeline.send(first(hours, 5e6 * scale))
            for stage in DETECTION:
                pipeline.catch_up()
                began, hour = time.perf_counter(), next(hours)
                pipeline.kill(stage)
                pipeline.start(stage)
                pipeline.send([replace(hour, table=hour.table[:1000])])
                pipeline.catch_up()
                seconds = time.perf_counter() - began
                row(
                    f"{stations:,}", f"{sent:,}", stage, f"{pipeline.snapshot_megabytes(stage):.0f}", f"{seconds:.1f} s"
                )


def memory(address: str, folder: Path, scale: float) -> None:
    heading("Records so far", *(f"{stage}, MB" for stage in DETECTION))
    with running(address, folder) as pipeline:
        batches, sent = table(), 0
        for millions in range(1, round(50 * scale) + 1):
            sent += pipeline.send(first(batches, 1e6))
            pipeline.catch_up()
            if millions in (1, 5) or millions % 10 == 0:
                row(f"{sent:,}", *(f"{size:.0f}" for size in pipeline.megabytes().values()))


def outage(address: str, folder: Path, scale: float) -> None:
    heading("Mapper down, at 20,000 records/s", "ingest, MB", "reducer, MB")
    with running(address, folder) as pipeline:
        batches = table(10_000)
        pipeline.send(first(batches, BATCH))
        pipeline.catch_up()
        pipeline.kill("mapper")
        began = time.perf_counter()
        for half in range(1, round(360 * scale) + 1):
            pipeline.send([next(batches)])
            time.sleep(max(0, began + half / 2 - time.perf_counter()))
            if half % 60 == 0:
                row(f"{half // 2} s", *(f"{size:.0f}" for size in pipeline.megabytes().values()))
        pipeline.start("mapper")
        pipeline.catch_up()
        row("Back, and caught up", *(f"{pipeline.megabytes()[stage]:.0f}" for stage in ("ingest", "reducer")))


PARTS = {part.__name__: part for part in (cost, restart, memory, outage)}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--scale", default=1.0, help="Multiplies the sizes and durations.")
def main(parts: tuple[str, ...], scale: float) -> None:
    for name in parts or PARTS:
        with tempfile.TemporaryDirectory() as folder, local_cluster(Path(folder), [free_port()], SMALL_DISK) as (node,):
            PARTS[name](node.address, Path(folder), scale)


if __name__ == "__main__":
    main()
