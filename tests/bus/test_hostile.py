"""Messages that could exhaust, crash or stall a worker."""

import tracemalloc
from contextlib import closing

import confluent_kafka
import pytest

from stream_detector.bus import patches
from stream_detector.bus.agreement import read_agreement
from stream_detector.bus.client import Partition, new_producer, scan
from stream_detector.core import codec
from tests.bus.toys import SCHEDULED, Number, ScheduledSummer, Summer, prepare, working
from tests.kafka_support import put, read_json


class NotUtf8(str):
    def encode(self, *_):
        return b"\xff"


def compressed(codec):
    return {"compression.type": codec, "message.max.bytes": 10**9, "batch.size": 10**9, "linger.ms": 100}


def totals(cluster, at_least):
    return [alert["total"] for alert in read_json(cluster, "alerts", at_least)]


def test_bombs_and_unreadable_messages_are_rejected_and_the_rest_goes_on(cluster):
    layout, bomb = prepare(cluster), b"1" + b" " * patches.MOST_BATCH_BYTES
    for name in ("gzip", "lz4", "zstd"):
        put(cluster, "records", [bomb], **compressed(name))
    put(cluster, "records", [1, b"5" + b" " * 5_000_000, 2], **compressed("snappy"))
    with closing(new_producer(cluster, linger_ms=100)) as producer:
        for value, header in (b"3", "fine"), (b"9", NotUtf8("x")), (b"4", "fine"):
            producer.send(layout.name("records"), value, headers=[(header, b"")])
    with working(layout):
        assert totals(cluster, 4) == [1, 3, 6, 10]
    rejects = [(reject["place"].split("@")[1], reject["cause"]) for reject in read_json(cluster, "rejected")]
    assert rejects[:3] == [
        (f"{n}", f"offsets {n} to {n} are lost: their batch decompresses to over 32 MiB") for n in range(3)
    ]
    assert [(place, cause.split(":")[0]) for place, cause in rejects[3:]] == [
        (place, "the message cannot be read") for place in "47"
    ]


def test_many_batches_below_the_limit_are_not_inflated_at_once(cluster):
    records = Partition(prepare(cluster).name("records"), 0)
    put(cluster, "records", [bytes(3_000_000)] * 60, **compressed("zstd") | {"batch.num.messages": 2})
    tracemalloc.start()
    try:
        assert sum(len(message.value) for message in scan(cluster, records)) == 180_000_000
        assert tracemalloc.get_traced_memory()[1] < 100_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("poison", "epochs"), [(b"crash", [0, 0]), (codec.encode(Number(2)), [0, 1])], ids=["messages", "state"]
)
def test_crash_after_crash_is_blamed_on_the_state_only_if_a_new_one_survives(cluster, monkeypatch, poison, epochs):
    add = Summer._add
    monkeypatch.setattr(Summer, "_add", lambda stage, n: 1 / 0 if (stage.state.total, n) == (7, 2) else add(stage, n))
    put(cluster, "records", [codec.encode(Number(7)), *[poison] * 3, 1])
    with working(prepare(cluster)):
        assert [alert["epoch"] for alert in read_json(cluster, "alerts", 2)] == epochs
    causes = [reject["cause"] for reject in read_json(cluster, "rejected")]
    assert sum("it crashes the summer" in cause for cause in causes) == 3
    assert sum("a new warm-up begins" in cause for cause in causes) == epochs[-1]


def test_a_crash_in_scheduled_work_is_reported_and_ends_nothing(cluster, monkeypatch):
    tick = ScheduledSummer.tick
    monkeypatch.setattr(ScheduledSummer, "tick", lambda *given: [o for o in tick(*given) if o.payload.message()])
    put(cluster, "labelled", [2])
    with working(prepare(cluster), SCHEDULED):
        assert "its scheduled work crashed" in read_json(cluster, "rejected", 1)[0]["cause"]
        put(cluster, "labelled", [3])
        assert totals(cluster, 2) == [2, 8]


def test_junk_on_the_pipelines_own_topics_is_passed_over(cluster):
    layout = prepare(cluster)
    producer = confluent_kafka.Producer({"bootstrap.servers": cluster.servers})
    for topic, key in ("settings", "key"), ("snapshots", "summer/0/0#0"), ("snapshots", "checkpoint/summer/0/0#0"):
        for value in b"\xff", b'{"revision": 9, "settings": {}}', codec.encode(Number(1)):
            producer.produce(layout.name(topic), value, key)
    assert producer.flush(60) == 0
    put(cluster, "records", [1])
    with working(layout):
        assert totals(cluster, 1) == [1]
    assert read_agreement(cluster).revision == 0
