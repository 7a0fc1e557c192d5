"""Transactions that their coordinator has ended, but that a partition still has open."""

import subprocess
import sys
import time

import pytest
from kafka import errors

from stream_detector.bus import client, hanging, worker
from stream_detector.bus.client import Partition, explained, new_producer, open_admin
from stream_detector.bus.lag import read_hanging
from stream_detector.bus.patches import close_producer
from stream_detector.bus.sender import Sender
from stream_detector.bus.wire import Message
from stream_detector.bus.writer import open_writer
from stream_detector.core.errors import UserError
from stream_detector.core.stage import Topic
from stream_detector.settings.cluster import ClusterSettings
from tests.bus.toys import prepare, working
from tests.kafka_support import put, read_json, wait_for

KILLED_PRODUCERS = """
import confluent_kafka, os, sys
from concurrent.futures import ThreadPoolExecutor

def begin(number):
    config = {"bootstrap.servers": sys.argv[1], "transactional.id": f"killed.{number}", "log_level": 0}
    producer = confluent_kafka.Producer(config | {"transaction.timeout.ms": 4000})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("killed.records", b"100")
    producer.flush()
    return producer

producers = list(ThreadPoolExecutor(16).map(begin, range(16)))
os._exit(0)
"""


@pytest.fixture(scope="module")
def broker(start_kafka):
    """One that takes a late write, as those before Kafka 3.6 do, and that times transactions out at once."""
    properties = {
        "transaction.partition.verification.enable": "false",
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
    }
    with start_kafka(1, properties) as (node,):
        yield node
        node.kill()


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    for module in client, worker:
        monkeypatch.setattr(module, "HELD_SECONDS", 0.2)


def hang(cluster, owner, suffix):
    """Write to a topic in a transaction of which the coordinator does not know."""
    partition = Partition(f"{cluster.pipeline}.{suffix}", 0)
    producer = new_producer(cluster, transactional_id=f"{cluster.pipeline}.{owner}")
    producer.init_transactions()
    producer.begin_transaction()
    producer._transaction_manager._partitions_in_transaction.add(partition.native)
    producer.send(partition.topic, b"100", b"key", partition=0).get(30)
    close_producer(producer)


def totals(cluster, count):
    return [alert["total"] for alert in read_json(cluster, "alerts", count, seconds=30)]


def test_a_worker_frees_its_input_and_leaves_a_live_transaction_alone(cluster):
    layout = prepare(cluster)
    with working(layout) as running, open_writer(cluster, layout.name("live")) as live:
        wait_for(lambda: running.observer.losses)
        live.send([Message(Partition(layout.name("records"), 0), b"1")])
        hang(cluster, "dead", "records")
        put(cluster, "records", [2])
        wait_for(lambda: not read_hanging(cluster), 40)
        live.commit()
        assert totals(cluster, 2) == [1, 3]


def test_a_worker_does_not_commit_what_its_predecessor_left_hanging(cluster):
    layout = prepare(cluster)
    hang(cluster, "summer.0.0", "alerts")
    put(cluster, "records", [1])
    with working(layout):
        assert totals(cluster, 1) == [1]


def test_a_producer_aborts_it_or_else_names_the_remedy(cluster, monkeypatch):
    def deny(*_):
        raise errors.ClusterAuthorizationFailedError

    layout = prepare(cluster)
    hang(cluster, "dead", "places")
    remedy = f"abort --topic {cluster.pipeline}.places --partition 0 --start-offset 0"
    with monkeypatch.context() as patch:
        patch.setattr(client.KafkaAdminClient, "abort_transaction", deny)
        with pytest.raises(UserError, match=remedy), explained(cluster):
            list(client.scan(cluster, Partition(layout.name("places"), 0)))
    assert [remedy in str(each) for each in read_hanging(cluster)] == [True]
    with Sender(layout, Topic.RECORDS, "source", "probe") as sender:
        assert sender.claim() is None
    assert read_hanging(cluster) == []


@pytest.mark.long
def test_a_killed_local_broker_leaves_none_when_transactions_time_out_as_it_returns(broker):
    cluster = ClusterSettings(broker.address, "killed")
    prepare(cluster)
    subprocess.run([sys.executable, "-c", KILLED_PRODUCERS, broker.address], check=True)
    expired = time.monotonic() + 4
    broker.kill()
    broker.start()
    broker.wait_until_ready()
    time.sleep(max(expired - time.monotonic(), 0))
    with open_admin(cluster) as admin:
        wait_for(lambda: not hanging._open_transactions(admin, ["killed.records"]), 20)
