"""Each defect of kafka-python 3.0 is provoked on the real broker, and then meets its guard.

When a later client makes the first half of a test fail, the guard can go.
"""

import itertools
import time
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest
import trustme
from kafka import OffsetAndMetadata, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor
from msgspec.structs import replace

from stream_detector.bus import client, group, worker
from stream_detector.bus.client import Partition, new_producer, open_consumer
from stream_detector.bus.wire import Message
from stream_detector.bus.writer import Writer, open_writer
from tests.bus.toys import SUMMER, prepare, working
from tests.kafka_support import put, read_json, read_values, wait_for


@contextmanager
def begun(cluster, **options):
    """A bare producer, whose open transaction has one message."""
    with closing(new_producer(cluster, transactional_id=cluster.pipeline, **options)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(f"{cluster.pipeline}.labels", b"first").get(60)
        yield producer


def guarded(producer):
    writer = Writer(producer, 20)
    writer.in_transaction = True
    return writer


@contextmanager
def joined(layout):
    with group.join(layout, SUMMER, None, 30) as member:
        while member.new_share() is None:
            member.poll(2)
        while member.identity is None:  # The share may come a moment before the poll that sees the group stable.
            member.poll(2)
        yield member


def test_a_commit_succeeds_though_a_refused_batch_aborted_it(cluster):
    prepare(cluster)
    labels = Partition(f"{cluster.pipeline}.labels", 0)
    with begun(cluster, linger_ms=100) as producer:
        producer._transaction_manager.set_sequence_number(labels.native, 99)
        producer.send(labels.topic, b"second")
        producer.commit_transaction()
    with begun(cluster) as producer:
        producer._transaction_manager.set_sequence_number(labels.native, 99)
        with pytest.raises(errors.KafkaError):
            guarded(producer).send([Message(labels, b"second")])
        with open_writer(cluster, cluster.pipeline):
            assert read_values(cluster, "labels") == []


def test_an_expired_batch_does_not_prevent_the_commit(cluster, broker):
    prepare(cluster)
    java, labels = psutil.Process(broker._process.pid), Partition(f"{cluster.pipeline}.labels", 0)
    with begun(cluster) as producer:
        producer._accumulator.config["delivery_timeout_ms"] = 300
        java.suspend()
        try:
            # Each thread stops only when it next runs, and until then another can answer.
            wait_for(lambda: {psutil.Process(each.id).status() for each in java.threads()} == {psutil.STATUS_STOPPED})
            with pytest.raises(errors.KafkaTimeoutError):
                guarded(producer).send([Message(labels, b"second")])
        finally:
            java.resume()
        producer.commit_transaction()
    assert b"first" in read_values(cluster, "labels")


def test_refused_offsets_leak_into_the_next_transaction(cluster, monkeypatch):
    layout = prepare(cluster, shards=2)
    first, second = (Partition(layout.name("records"), number).native for number in range(2))
    with joined(layout) as member, begun(cluster) as producer:
        stale = member.identity._replace(generation_id=99)
        with pytest.raises(errors.CommitFailedError):
            producer.send_offsets_to_transaction({first: OffsetAndMetadata(7, "", -1)}, stale)
        producer.abort_transaction()
        producer.begin_transaction()
        producer.send_offsets_to_transaction({second: OffsetAndMetadata(0, "", -1)}, member.identity)
        producer.commit_transaction()
        assert member._consumer.committed(first) == 7

    layout, send_offsets, writers = prepare(replace(cluster, pipeline=f"{cluster.pipeline}-2")), Writer.send_offsets, []

    def stale_once(writer, offsets, identity):
        writers.append(writer)
        send_offsets(writer, offsets, identity._replace(generation_id=99) if len(writers) == 1 else identity)

    monkeypatch.setattr(Writer, "send_offsets", stale_once)
    put(layout.cluster, "records", [1, 2])
    with working(layout):
        assert [alert["total"] for alert in read_json(layout.cluster, "alerts", 2)] == [1, 3]
    assert writers[0] not in writers[1:]


def test_a_join_that_ends_between_polls_is_thrown_away(cluster, monkeypatch):
    layout = prepare(cluster)
    with open_consumer(cluster, group_id=cluster.pipeline, auto_offset_reset="earliest") as consumer:
        consumer.subscribe([layout.name("records")])
        for _ in range(10):
            consumer.poll(0)
            time.sleep(0.15)
        assert not consumer.assignment()
    # The pause between polls, which a joining worker must skip. It is longer than any machine has been up.
    monkeypatch.setattr(worker, "_ROUND_SECONDS", 10**9)
    with working(layout) as running:
        wait_for(lambda: running.observer.share)


def test_an_evicted_members_blank_identity_passes_the_fence(cluster):
    layout = prepare(cluster)
    offsets = {Partition(layout.name("records"), 0): (7, "")}
    with joined(layout) as member:
        consumer = member._consumer
        consumer._coordinator.reset_generation()
        with open_writer(cluster, cluster.pipeline) as writer:
            writer.send_offsets(offsets, consumer.group_metadata())
        consumer.poll = lambda timeout: {}  # As when the eviction comes at the end of a poll.
        member.poll(2)
        assert member.identity is None


def test_the_clients_tls_options_fail_so_it_is_given_a_context(cluster, tmp_path):
    trustme.CA().cert_pem.write_to_path(authority := tmp_path / "ca.pem")
    with pytest.raises(TypeError), open_consumer(cluster, security_protocol="SSL", ssl_crlfile=str(authority)):
        pass
    options = client._options(replace(cluster, tls_ca=str(authority)))
    assert [name for name in options if name.startswith("ssl")] == ["ssl_context"]


def test_the_range_assignor_leaves_out_members_when_some_have_names(cluster, monkeypatch):
    layout, assign, idle = prepare(cluster, shards=3), group._Assignor.assign, []

    def compared(assignor, metadata, members):
        for order in itertools.permutations(members):
            theirs = RangePartitionAssignor().assign(metadata, order)
            idle.extend(name for name, share in theirs.items() if not share.partitions())
        return assign(assignor, metadata, members)

    monkeypatch.setattr(group._Assignor, "assign", compared)
    with ExitStack() as stack:
        workers = [stack.enter_context(working(layout, name=name, session_seconds=2)) for name in (None, "a", None)]
        wait_for(lambda: all(len(each.observer.share) == 1 for each in workers))
    assert idle
