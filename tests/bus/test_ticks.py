"""Ticks that change no state, as a stage that tells the others the time has them."""

import time

from stream_detector.bus import task, worker
from stream_detector.bus.client import Partition
from stream_detector.bus.wire import Message
from stream_detector.bus.writer import open_writer
from stream_detector.core import codec
from tests.bus.toys import TICKER, Number, Ticker, prepare, working
from tests.kafka_support import put, read_json, read_messages, wait_for

LARGE = codec.encode(Number(1, bytes(900_000)))


def ticks(cluster, at_least=0):
    """The total at each tick."""
    return [label["total"] for label in read_json(cluster, "labels", at_least)]


def test_a_tick_is_committed_though_no_offset_moved_and_stores_nothing(cluster):
    with working(prepare(cluster), TICKER, crash=True):
        assert ticks(cluster, 5)[:5] == [0] * 5
    assert [message.key() for message in read_messages(cluster, "snapshots")] == [
        b"ticker/0/0#0",
        b"checkpoint/ticker/0/0#0",
    ]


def test_no_tick_comes_amid_the_backlog(cluster):
    layout = prepare(cluster)
    put(cluster, "records", [LARGE] * 20)
    with working(layout, TICKER):
        assert ticks(cluster, 1)[0] == 20


def test_a_tick_waits_for_the_input_that_came_before_its_time_and_no_longer(cluster, monkeypatch):
    monkeypatch.setattr(task, "_TRANSACTION_BYTES", 0)  # So that each message fills a transaction.
    process, seen = Ticker.process, []

    def never_drain(stage, frame):
        if len(seen) < 30:
            put(cluster, "records", [codec.encode(Number(1))])
        seen.append(frame)
        return process(stage, frame)

    monkeypatch.setattr(Ticker, "process", never_drain)
    with working(prepare(cluster), TICKER):
        ticks(cluster, 1)
        put(cluster, "records", [codec.encode(Number(1))] * 10)
        wait_for(lambda: 40 in ticks(cluster))
    amid = set(ticks(cluster)) - {0, 40}
    assert 2 <= len(amid) <= 10


def test_what_came_during_a_stall_is_a_backlog(cluster, monkeypatch):
    monkeypatch.setattr(worker, "_STALL_SECONDS", 0.5)
    tick, stalls = Ticker.tick, [[LARGE] * 20]

    def stall_once(stage, now):
        if stalls:
            put(cluster, "records", stalls.pop())
            time.sleep(0.5)
        return tick(stage, now)

    monkeypatch.setattr(Ticker, "tick", stall_once)
    with working(prepare(cluster), TICKER):
        assert ticks(cluster, 2)[:2] == [0, 20]


def test_no_tick_comes_while_an_open_transaction_holds_the_input_up(cluster):
    layout = prepare(cluster)
    with working(layout, TICKER) as running, open_writer(cluster, cluster.pipeline) as writer:
        ticks(cluster, 1)
        writer.send([Message(Partition(layout.name("records"), 0), b"1")])
        wait_for(lambda: any(running.observer.lags.values()))
        before = running.observer.outputs
        time.sleep(1)
        assert running.observer.outputs == before
        writer.commit()
        wait_for(lambda: 1 in ticks(cluster))
