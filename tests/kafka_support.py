"""Helpers for tests on the real broker. They read and write through another client than the product's."""

import json
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import confluent_kafka
import psutil

from stream_detector.bus.client import open_admin
from stream_detector.bus.layout import SETTINGS
from stream_detector.bus.sender import prepare_input
from stream_detector.bus.topics import ensure_topics
from stream_detector.settings.cluster import TopicSettings
from tests.support import COMMAND


def flags(cluster):
    return ["--bootstrap-servers", cluster.bootstrap_servers, "--pipeline", cluster.pipeline]


def make_topics(cluster, shards=1):
    """Make the topics by which `produce` knows that a pipeline exists, with no worker and no settings."""
    layout = prepare_input(cluster, shards, TopicSettings())
    with open_admin(cluster) as admin:
        ensure_topics(admin, layout, TopicSettings(), [SETTINGS])


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def put(cluster, suffix, values, partition=0, topic=None, **config):
    """Send bytes as they are, and anything else as JSON."""
    in_order = {"max.in.flight": 1, "log_level": 0}  # Idempotence would cost half a second a call.
    producer = confluent_kafka.Producer({"bootstrap.servers": cluster.bootstrap_servers} | in_order | config)
    failures = []
    for number, value in enumerate(values):
        data = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
        name = topic or f"{cluster.pipeline}.{suffix}"
        producer.produce(name, data, partition=partition, on_delivery=lambda error, _: failures.append(error))
        if not number:  # A new topic may refuse the first try, and later messages would overtake it.
            producer.flush(60)
    assert producer.flush(60) == 0
    assert not any(failures)


def read_messages(cluster, suffix, at_least=0, partition=0, seconds=120):
    """All committed messages, once there are that many."""
    config = {"group.id": "verifier", "enable.auto.commit": False, "enable.partition.eof": True, "log_level": 0}
    config |= {"isolation.level": "read_committed", "fetch.wait.max.ms": 50}
    values, deadline = [], time.monotonic() + seconds
    with closing(confluent_kafka.Consumer({"bootstrap.servers": cluster.bootstrap_servers} | config)) as consumer:
        topic = f"{cluster.pipeline}.{suffix}"
        wait_for(lambda: consumer.list_topics(topic, 60).topics[topic].partitions, seconds)
        consumer.assign([confluent_kafka.TopicPartition(topic, partition, confluent_kafka.OFFSET_BEGINNING)])
        while time.monotonic() < deadline:
            if (message := consumer.poll(1)) is None:
                continue
            if not message.error():
                values.append(message)
            elif message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF and len(values) >= at_least:
                return values
    raise AssertionError(f"{topic} has {len(values)} messages, not {at_least}")


def read_values(cluster, suffix, at_least=0, **options):
    return [message.value() for message in read_messages(cluster, suffix, at_least, **options)]


def read_json(cluster, suffix, at_least=0, **options):
    return [json.loads(value) for value in read_values(cluster, suffix, at_least, **options)]


@contextmanager
def running(*arguments, **options):
    """Run a command in the background. `process.said()` is its standard error so far."""
    with tempfile.NamedTemporaryFile("ab") as log:
        process = psutil.Popen([*COMMAND, *map(str, arguments)], stderr=log, **options)
        process.said = lambda: Path(log.name).read_text(errors="replace")
        try:
            yield process
        finally:
            if process.poll() is None:
                family = [process, *process.children(recursive=True)]
                process.terminate()
                with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                    process.wait(30)
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            print(process.said())
