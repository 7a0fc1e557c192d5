"""A whole pipeline on the local broker: `python -m benchmarks.pipeline [PART]...`. Needs Linux."""

import json
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click
import confluent_kafka
import numpy as np
import polars as pl
import psutil
from kafka import KafkaConsumer

from benchmarks import peers
from benchmarks.timing import COMMAND, heading, records, row
from stream_detector.bus.broker import free_port, local_cluster

WIDTH = 10
NAMES = [f"x{column}" for column in range(WIDTH)]


class Pipeline:
    """Timed from outside, by another client: a far outlier at the end of the input shows when all is labelled."""

    def __init__(self, address: str, name: str, up: psutil.Popen) -> None:
        self.address, self.name, self.up, self.sent = address, name, up, 0
        common = {"bootstrap.servers": address, "log_level": 0}
        self.producer = confluent_kafka.Producer({**common, "queue.buffering.max.messages": 0})
        config = {"group.id": "benchmark", "isolation.level": "read_committed", "enable.auto.commit": False}
        self.labels = confluent_kafka.Consumer(common | config)
        self.labels.assign([confluent_kafka.TopicPartition(f"{name}.labels", 0, confluent_kafka.OFFSET_BEGINNING)])

    def send(self, lines: list[bytes]) -> None:
        for line in lines:
            self.producer.produce(f"{self.name}.records", line)
        self.sent += len(lines)

    def labels_until(self, rows: int) -> Iterator[dict]:
        while (message := self.labels.poll(300)) is not None:
            yield (label := json.loads(message.value()))
            if label["row"] == rows - 1:
                return
        raise TimeoutError("the last record was never labelled")

    def finish(self) -> None:
        self.producer.flush()
        for _ in self.labels_until(self.sent):
            pass

    def produce(self, file: str, count: int) -> None:
        given = ["--repeat", "--bootstrap-servers", self.address, "--pipeline", self.name]
        subprocess.run([*COMMAND, "produce", file, *given], check=True, stderr=subprocess.DEVNULL)
        self.sent += count

    @contextmanager
    def held_up(self) -> Iterator[None]:
        """Let the input gather on its topic, as the peer finds it."""
        ingest = next(stage for stage in self.up.children() if "ingest" in stage.cmdline())
        ingest.suspend()
        try:
            yield
        finally:
            ingest.resume()

    def cpu_seconds(self) -> np.ndarray:
        """Of the stages and of the broker."""
        (java,) = (child for child in psutil.Process().children() if child.name() == "java")
        return np.array([sum(map(_cpu_seconds, [self.up, *self.up.children()])), _cpu_seconds(java)])


def _cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def table(count: int, decimals: int = 4) -> pl.DataFrame:
    values = records(count, WIDTH).round(decimals)
    values[-1] = 1e6
    return pl.DataFrame(values, NAMES)


def json_lines(count: int) -> list[bytes]:
    return table(count).write_ndjson().encode().splitlines()


@contextmanager
def warm_pipeline(address: str) -> Iterator[Pipeline]:
    name = f"benchmark-{uuid.uuid4().hex[:8]}"
    up = psutil.Popen([*COMMAND, "up", "--bootstrap-servers", address, "--pipeline", name], stderr=subprocess.PIPE)
    try:
        up.stderr.readline()  # The topics are there.
        pipeline = Pipeline(address, name, up)
        with closing(pipeline.labels):
            pipeline.send(json_lines(20_000))
            pipeline.finish()
            yield pipeline
    finally:
        up.terminate()
        up.wait()


def peer_rate(pipeline: Pipeline, count: int = 20_000) -> float:
    model = peers.river_model()
    consumer = KafkaConsumer(
        f"{pipeline.name}.records", bootstrap_servers=pipeline.address, auto_offset_reset="earliest"
    )
    with closing(consumer):
        next(consumer)
        began = time.perf_counter()
        for _ in range(count - 1):
            peers.one_by_one(model, [json.loads(next(consumer).value)])
        return (count - 1) / (time.perf_counter() - began)


def report_rate(case: str, pipeline: Pipeline, count: int, began: float, cpu: np.ndarray) -> None:
    pipeline.finish()
    rate, (stages, broker) = count / (time.perf_counter() - began), (pipeline.cpu_seconds() - cpu) / count * 1e6
    peer = peer_rate(pipeline)
    cost = f"{stages:.1f} µs of CPU in the stages and {broker:.1f} in the broker"
    row(case, f"{rate:,.0f} records/s, {rate / peer:.1f}× the peer's {peer:,.0f}; {cost}")


def messages(pipeline: Pipeline, scale: float) -> None:
    lines = json_lines(int(1_000_000 * scale))
    with pipeline.held_up():
        pipeline.send(lines)
        pipeline.producer.flush()
    report_rate("One JSON object a message", pipeline, len(lines), time.perf_counter(), pipeline.cpu_seconds())


def batches(pipeline: Pipeline, scale: float) -> None:
    count = int(5_000_000 * scale)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        for numbers, decimals in ("4 decimals", 4), ("full precision", 15):
            table(count, decimals).write_csv(file.name)
            with pipeline.held_up():
                pipeline.produce(file.name, count)
            report_rate(f"`produce`'s batches, {numbers}", pipeline, count, time.perf_counter(), pipeline.cpu_seconds())
            began, cpu = time.perf_counter(), pipeline.cpu_seconds()
            pipeline.produce(file.name, count)
            report_rate("The same, with `produce` at work beside them", pipeline, count, began, cpu)


def latency(pipeline: Pipeline, scale: float) -> None:
    step, first, sent_at = 100, pipeline.sent, []
    lines = json_lines(int(60 * scale) * 10_000)

    def load() -> None:
        began = time.perf_counter()
        for start in range(0, len(lines), step):
            time.sleep(max(0, began + start / 10_000 - time.perf_counter()))
            sent_at.append(time.perf_counter())
            pipeline.send(lines[start : start + step])

    threading.Thread(target=load).start()
    labels = pipeline.labels_until(first + len(lines))
    delays = [time.perf_counter() - sent_at[(label["row"] - first) // step] for label in labels]
    median, worst = np.percentile(delays, [50, 99]) * 1000
    row("Send to committed label, at 10,000 records/s", f"median {median:.0f} ms, 99th percentile {worst:.0f} ms")


def restart(pipeline: Pipeline, scale: float) -> None:
    for name in ("ingest", "mapper", "reducer"):
        pipeline.send(json_lines(int(200_000 * scale)))
        pipeline.finish()
        next(stage for stage in pipeline.up.children() if name in stage.cmdline()).kill()
        began = time.perf_counter()
        pipeline.send(json_lines(10))
        pipeline.finish()
        row(f"SIGKILL of the {name} to the next label", f"{time.perf_counter() - began:.1f} s")


def idle(pipeline: Pipeline, scale: float) -> None:
    time.sleep(5)
    before = pipeline.cpu_seconds()
    pipeline.labels.unassign()
    time.sleep(60 * scale)
    stages, broker = (pipeline.cpu_seconds() - before) / (60 * scale)
    row("Idle, as a share of a core", f"{stages:.1%} in the stages, {broker:.1%} in the broker")


PARTS = {part.__name__: part for part in (messages, batches, latency, restart, idle)}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--scale", default=1.0, help="Multiplies the sizes and durations.")
def main(parts: tuple[str, ...], scale: float) -> None:
    heading("Kafka", "Measured")
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(Path(folder), [free_port()]) as (node,),
        warm_pipeline(node.address) as pipeline,
    ):
        for name, part in PARTS.items():
            if name in parts or not parts:
                part(pipeline, scale)


if __name__ == "__main__":
    main()
