"""The runner on a real broker, with toy stages."""

import dataclasses
import gc
import itertools
import threading
import time
import weakref
from contextlib import ExitStack

import pytest
from kafka import KafkaProducer, errors

from stream_detector.bus import group, wire, worker
from stream_detector.bus.client import open_admin
from stream_detector.bus.inbox import Inbox
from stream_detector.bus.models import publish_model, read_models
from stream_detector.bus.task import TaskRun
from stream_detector.bus.writer import Writer
from stream_detector.core import codec
from tests.bus.toys import INNER, PAIRER, SCHEDULED, SUMMER, WATCHER, Factor, Number, prepare, working
from tests.kafka_support import put, read_json, wait_for


def totals(cluster, at_least, shard=0):
    return [a["total"] for a in read_json(cluster, "alerts", at_least) if a["shard"] == shard and "total" in a]


def sums(numbers):
    return list(itertools.accumulate(numbers))


def test_a_new_worker_carries_on_and_replays_without_output(cluster):
    layout = prepare(cluster)
    counted = 0
    for start, crash in (0, True), (100, True), (200, False), (300, False):
        with working(layout, crash=crash) as running:
            wait_for(lambda: running.observer.losses)
            put(cluster, "records", range(start, start + 100))
            totals(cluster, start + 100)
        counted += running.observer.outputs
        assert running.observer.losses == [None]
    assert totals(cluster, 400) == sums(range(400))
    assert counted == 400


def test_bad_messages_are_rejected_with_place_cause_and_bytes(cluster):
    cut = codec.encode(Number(5))[:-1]
    put(cluster, "records", [1, b"refuse", 2, cut, 3, b"crash", 4, None, codec.encode(Factor(9)), 5])
    layout = prepare(cluster)
    with working(layout, crash=True):
        totals(cluster, 5)
    put(cluster, "records", [6])
    with working(layout):
        assert totals(cluster, 6) == sums(range(1, 7))
    rejects = read_json(cluster, "rejected")
    assert [reject["place"] for reject in rejects] == [f"{cluster.pipeline}.records[0]@{n}" for n in (1, 3, 5, 7, 8)]
    assert [reject["cause"].split(":")[0] for reject in rejects] == [
        "refused",
        "damaged or cut off",
        "it crashes the summer",
        "it crashes the summer",
        "invalid content",
    ]
    assert (rejects[0]["text"], rejects[1]["size"]) == ("refuse", len(cut))


def test_waiting_frames_are_joined_and_a_bad_one_among_them_is_rejected_alone(cluster):
    def join(frames):
        values = [frame.value for frame in frames]
        return None if 0 in values else Number(sum(values))

    frames = [codec.encode(Number(value)) for value in (1, 2, 3, 4, 0, 5, 6, 7)]
    put(cluster, "records", [*frames[:7], frames[7][:-1], 100, *frames[:2]])
    layout, joining = prepare(cluster), dataclasses.replace(SUMMER, join=join)
    with working(layout, joining, crash=True):
        assert totals(cluster, 6) == [10, 10, 15, 21, 121, 124]
    put(cluster, "records", [1])
    with working(layout, joining):
        assert totals(cluster, 7)[6:] == [125]
    assert [reject["place"] for reject in read_json(cluster, "rejected")] == [f"{cluster.pipeline}.records[0]@7"]


def test_a_backlog_of_many_fetches_takes_few_transactions(cluster, monkeypatch):
    monkeypatch.setattr(worker, "_BUSY_SECONDS", 60)
    monkeypatch.setattr(worker, "_LULL_SECONDS", 1)
    commit, commits = Writer.commit, []
    layout = prepare(cluster)
    put(cluster, "flows", [codec.encode(Number(1, bytes(900_000)))] * 30)
    monkeypatch.setattr(Writer, "commit", lambda writer: (commits.append(writer), commit(writer)))
    with working(layout, INNER):
        assert totals(cluster, 30) == sums([1] * 30)
        assert len(commits) <= 2  # The first snapshot, and then the work.


@pytest.mark.parametrize("step", ["send", "send_offsets", "commit"])
def test_a_backlog_is_worked_on_during_a_commit_and_counted_once_if_that_fails(cluster, monkeypatch, step):
    monkeypatch.setattr(worker, "_BUSY_SECONDS", 0)
    layout, advanced, overlapped = prepare(cluster), threading.Event(), []
    put(cluster, "flows", [codec.encode(Number(1, bytes(900_000)))] * 30)
    original, advance, commits = getattr(Writer, step), TaskRun.advance, itertools.count()

    def fail_once(*arguments):
        if threading.current_thread() is not running.thread and next(commits) == 2:
            advanced.clear()
            overlapped.append(advanced.wait(10))
            raise errors.KafkaTimeoutError("expired")
        return original(*arguments)

    monkeypatch.setattr(TaskRun, "advance", lambda run: (time.sleep(0.1), advance(run), advanced.set()))
    monkeypatch.setattr(Writer, step, fail_once)
    with working(layout, INNER) as running:
        assert totals(cluster, 30) == sums([1] * 30)
    assert overlapped == [True]
    assert running.observer.outputs == 30


def test_large_frames_and_snapshots_travel_in_parts(cluster):
    layout = prepare(cluster)
    first, *rest = wire.split(codec.encode_in_pieces(Number(7, bytes(3_000_000))))
    put(cluster, "flows", [first, b"stray", *rest])
    with working(layout, INNER):
        totals(cluster, 1)
    put(cluster, "flows", [codec.encode(Number(1))])
    with working(layout, INNER) as running:
        assert totals(cluster, 2) == [7, 8]
    assert running.observer.losses == [None]
    assert [reject["text"] for reject in read_json(cluster, "rejected")] == ["stray"]


@pytest.mark.long
def test_ten_workers_come_and_go_under_load_and_every_partition_advances(cluster):
    layout, sent = prepare(cluster, shards=6), 0

    def load():
        nonlocal sent
        for shard in range(6):
            put(cluster, "records", range(sent, sent + 20), shard)
        sent += 20

    with working(layout, session_seconds=2, name="steady") as steady:
        load()
        totals(cluster, 6 * sent)
        for _ in range(2):
            with ExitStack() as stack:
                # Each joins while the one before it is still restoring.
                others = [(stack.enter_context(working(layout, session_seconds=2)), load())[0] for _ in range(5)]
                wait_for(lambda: all(other.observer.share for other in others))  # noqa: B023
                load()
        wait_for(lambda: len(steady.observer.share) == 6)
        load()
        for shard in range(6):
            assert totals(cluster, 6 * sent, shard) == sums(range(sent))
        wait_for(lambda: set(steady.observer.lags.values()) == {0})


@pytest.mark.parametrize("step", ["send", "send_offsets", "commit"])
def test_a_stalled_worker_cannot_commit_after_its_successor(cluster, monkeypatch, step):
    layout, stalled, resume = prepare(cluster), threading.Event(), threading.Event()
    put(cluster, "records", range(10))
    original = getattr(Writer, step)

    def stall_once(*arguments):
        if not stalled.is_set():
            stalled.set()
            resume.wait(60)
        return original(*arguments)

    monkeypatch.setattr(Writer, step, stall_once)
    with working(layout, name="only") as zombie:
        assert stalled.wait(60)
        zombie.stop()
        with working(layout, name="only"):
            totals(cluster, 10, 0)
            resume.set()
            zombie.thread.join(60)
    assert totals(cluster, 10) == sums(range(10))
    assert zombie.observer.outputs == 0


def test_a_failed_batch_is_never_committed(cluster, monkeypatch):
    layout = prepare(cluster)
    put(cluster, "records", range(10))
    send, calls = KafkaProducer.send, itertools.count()

    class Expired:
        def get(self, timeout):
            raise errors.KafkaTimeoutError("expired")

    monkeypatch.setattr(KafkaProducer, "send", lambda *given: Expired() if next(calls) == 4 else send(*given))
    with working(layout):
        assert totals(cluster, 10) == sums(range(10))


def test_a_join_pauses_the_lane_that_runs_ahead(cluster, monkeypatch):
    monkeypatch.setattr(worker, "_AHEAD_BYTES", 1000)
    layout, sizes, add = prepare(cluster), [], Inbox.add
    monkeypatch.setattr(Inbox, "add", lambda inbox, *given: (add(inbox, *given), sizes.append(inbox.size)))
    frames = [codec.encode(Number(n, bytes(800_000))) for n in range(50)]
    put(cluster, "context", frames)
    with working(layout, PAIRER):
        totals(cluster, 1)
        seen = len(sizes)
        wait_for(lambda: len(sizes) > seen + 20)
        assert max(sizes) < 20_000_000
        put(cluster, "scores-0", [codec.encode(Number(1000))] * 50)
        assert totals(cluster, 100) == sums(itertools.chain.from_iterable((n, 1000) for n in range(50)))


def test_every_task_obeys_the_watched_topic_and_no_replay_crosses_a_swap(cluster):
    layout = prepare(cluster, shards=2)
    publish_model(cluster, Factor(10, bytes(2_000_000)))

    def add_one(expected):
        for shard in range(2):
            put(cluster, "records", [1], shard)
        read_json(cluster, "alerts", expected)

    with working(layout, WATCHER, crash=True):
        add_one(4)
        put(cluster, "models", [b"damaged"])
        publish_model(cluster, Factor(100))
        read_json(cluster, "alerts", 6)
        add_one(8)
    publish_model(cluster, Factor(1000))
    with working(layout, WATCHER):
        add_one(12)
    assert totals(cluster, 12, 0) == totals(cluster, 12, 1) == [10, 110, 1110]
    assert [model.value for model in read_models(cluster, Factor)] == [10, 100, 1000]


def test_a_scheduled_stage_is_ticked_once_it_has_caught_up(cluster):
    layout = prepare(cluster, shards=2)
    put(cluster, "labelled", [1, 2, 3])
    for _ in range(2):
        with working(layout, dataclasses.replace(SCHEDULED, once=True)) as running:
            running.thread.join(60)
            assert not running.thread.is_alive()
    assert [model.value for model in read_models(cluster, Factor)] == [6]


def test_slow_work_brings_a_snapshot_so_that_replay_stays_short(cluster, monkeypatch):
    layout, consume, replayed = prepare(cluster), TaskRun._consume, []
    with working(layout, crash=True) as running:
        wait_for(lambda: running.observer.losses)
        monkeypatch.setattr(time, "thread_time", itertools.count(step=100).__next__)
        put(cluster, "records", [1])
        totals(cluster, 1)
    monkeypatch.setattr(TaskRun, "_consume", lambda run, *given: (replayed.append(run.replaying), consume(run, *given)))
    put(cluster, "records", [2])
    with working(layout):
        assert totals(cluster, 2) == [1, 3]
    assert replayed == [False]


def test_a_rejoin_for_new_metadata_completes_though_it_outlasts_a_poll(cluster, monkeypatch):
    layout, assign = prepare(cluster), group._Assignor.assign
    flows, delays = layout.name("flows"), [0.5]

    def rejoined():
        member.poll(2)
        return member.new_share()

    def slow_once(*given):
        time.sleep(delays.pop() if delays else 0)
        return assign(*given)

    with group.join(layout, INNER, "only", 6) as member, open_admin(cluster) as admin:
        while not rejoined():
            pass
        admin.create_partitions({flows: 2})
        wait_for(lambda: member._consumer.topics() and member.partition_count(flows) == 2)
        monkeypatch.setattr(group._Assignor, "assign", slow_once)
        assert any(rejoined() for _ in range(30))


def test_cycles_are_freed_though_few_objects_are_made(cluster, monkeypatch):
    monkeypatch.setattr(worker, "_COLLECT_SECONDS", 0)
    layout, cycle = prepare(cluster), threading.Event()
    gc.disable()
    try:
        cycle.itself, alive = cycle, weakref.ref(cycle)
        del cycle
        put(cluster, "records", [1])
        with working(layout):
            totals(cluster, 1)
        assert alive() is None
    finally:
        gc.enable()
