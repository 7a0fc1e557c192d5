"""A pipeline under `up`, which another client feeds and times from outside. Needs Linux."""

import json
import os
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import confluent_kafka
import psutil
from confluent_kafka import TopicPartition

from benchmarks.timing import COMMAND

INPUTS = {"ingest": ("records",), "mapper": ("subsets",), "reducer": ("context", "scores-"), "classifier": ("flows",)}


class Broker(NamedTuple):
    address: str
    folder: Path
    code: Path | None = None  # A checkout of another version, whose commands are to run instead.


class Pipeline:
    def __init__(self, broker: Broker, name: str, environment: dict[str, str]) -> None:
        self.broker, self.name, self.sent, self._environment = broker, name, 0, environment
        self._flags = "--bootstrap-servers", broker.address, "--pipeline", name
        self.up = psutil.Popen([*COMMAND, "up", *self._flags], stderr=subprocess.PIPE, env=environment)
        self._client = {"bootstrap.servers": broker.address, "log_level": 0, "enable.auto.commit": False}
        self.producer = confluent_kafka.Producer(
            {"bootstrap.servers": broker.address, "log_level": 0, "queue.buffering.max.messages": 0}
        )

    def send(self, lines: list[bytes]) -> None:
        for line in lines:
            self.producer.produce(f"{self.name}.records", line)
        self.sent += len(lines)

    def command(self, *arguments: object) -> None:
        given = [*COMMAND, *map(str, arguments), *self._flags]
        subprocess.run(given, check=True, stderr=subprocess.DEVNULL, env=self._environment)

    def labels_until(self, rows: int) -> Iterator[dict]:
        """Yield the labels that come from now on, up to that of a far outlier in the last row."""
        with closing(confluent_kafka.Consumer(self._client | {"group.id": "benchmark"})) as consumer:
            lane = TopicPartition(f"{self.name}.labels", 0)
            consumer.assign([TopicPartition(lane.topic, 0, consumer.get_watermark_offsets(lane)[1])])
            while (message := consumer.poll(300)) is not None:
                yield (label := json.loads(message.value()))
                if label["row"] == rows - 1:
                    return
        raise TimeoutError("the last record was never labelled")

    def finish(self) -> None:
        """Wait until each stage in turn has committed all that was sent."""
        self.producer.flush()
        topics = self.producer.list_topics().topics.values()
        for stage in (each for each in INPUTS if each != "classifier" or each in self.processes()):
            starts = tuple(f"{self.name}.{start}" for start in INPUTS[stage])
            inputs = (each for each in topics if each.topic.startswith(starts))
            lanes = [TopicPartition(each.topic, number) for each in inputs for number in each.partitions]
            group = {"group.id": f"{self.name}.{stage}", "isolation.level": "read_uncommitted"}
            with closing(confluent_kafka.Consumer(self._client | group)) as consumer:
                ends = [consumer.get_watermark_offsets(lane)[1] for lane in lanes]
                while not _has_committed(consumer, lanes, ends):
                    time.sleep(0.03)

    @contextmanager
    def held_up(self) -> Iterator[None]:
        """Let the input gather on its topic, as the peer finds it."""
        ingest = self.processes()["ingest"]
        ingest.suspend()
        try:
            yield
            self.producer.flush()
        finally:
            ingest.resume()

    def processes(self, *, broker_too: bool = False) -> dict[str, psutil.Process]:
        found = {"up": self.up}
        for child in self.up.children():
            found |= {name: child for name in (*INPUTS, "trainer", "console") if name in child.cmdline()}
        (java,) = (child for child in psutil.Process().children() if child.name() == "java")
        return found | {"broker": java} if broker_too else found

    def cpu_seconds(self) -> dict[str, float]:
        running = {name: sum(each.cpu_times()[:2]) for name, each in self.processes(broker_too=True).items()}
        return running | {"produce": sum(psutil.Process().cpu_times()[2:4])}  # Of the children that have ended.

    def bytes_written(self) -> int:
        return sum(log.stat().st_size for log in self.broker.folder.glob(f"*/*/{self.name}.*/*.log"))


def _has_committed(consumer: confluent_kafka.Consumer, lanes: list[TopicPartition], ends: list[int]) -> bool:
    try:
        return all(max(at.offset, 0) >= end for at, end in zip(consumer.committed(lanes), ends, strict=True))
    except confluent_kafka.KafkaException:
        return False  # A new broker has no coordinator yet.


@contextmanager
def running(broker: Broker) -> Iterator[Pipeline]:
    environment = os.environ | {"XDG_DATA_HOME": str(broker.folder)}
    environment |= {"PYTHONPATH": str(broker.code)} if broker.code else {}
    pipeline = Pipeline(broker, f"benchmark-{uuid.uuid4().hex[:8]}", environment)
    try:
        while b"is up" not in (line := pipeline.up.stderr.readline()):
            if not line:
                raise RuntimeError("`up` has failed")
        yield pipeline
    finally:
        pipeline.up.terminate()
        pipeline.up.wait()
