"""Lost state, changed settings and failing brokers."""

import threading
import time
from contextlib import suppress

import pytest
from kafka import OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import PolicyViolationError
from msgspec.structs import replace

from stream_detector.bus import task
from stream_detector.bus.client import KafkaError, Partition, open_admin, open_consumer
from stream_detector.bus.sender import Sender
from stream_detector.bus.wire import Message
from stream_detector.bus.writer import open_writer
from stream_detector.core import codec
from stream_detector.core.errors import UserError
from stream_detector.core.records import Reject
from stream_detector.core.stage import Topic
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.cluster import ClusterSettings
from stream_detector.settings.detector import DetectorSettings
from tests.bus.toys import INNER, Number, Summer, prepare, working
from tests.kafka_support import put, read_json, wait_for


def reports(cluster, at_least):
    return [(alert["epoch"], alert["total"]) for alert in read_json(cluster, "alerts", at_least)]


def sum_two(layout, **options):
    with working(layout, **options) as running:
        wait_for(lambda: running.observer.losses)
        put(layout.cluster, "records", [1, 2])
        reports(layout.cluster, 2)


def carry_on(layout):
    """Send one more number, and return its report and the declared loss."""
    put(layout.cluster, "records", [10])
    with working(layout) as running:
        *earlier, last = reports(layout.cluster, 3)
    assert earlier == [(0, 1), (0, 3)]
    return last, running.observer.losses[-1]


def remove(cluster, suffix, before):
    with open_admin(cluster) as admin:
        admin.alter_configs([ConfigResource("TOPIC", f"{cluster.pipeline}.{suffix}", {"cleanup.policy": "delete"})])

        def deleted():
            with suppress(PolicyViolationError):  # With ZooKeeper, the new policy takes a moment to hold.
                return admin.delete_records({TopicPartition(f"{cluster.pipeline}.{suffix}", 0): before})

        wait_for(deleted)


def test_retention_that_takes_what_a_replay_needs_starts_a_declared_warm_up(cluster):
    layout = prepare(cluster)
    sum_two(layout, crash=True)
    remove(cluster, "records", 1)
    report, loss = carry_on(layout)
    assert report == (1, 10)
    assert "replay needs are gone" in loss
    assert [reject["cause"] for reject in read_json(cluster, "rejected")] == [f"a new warm-up begins (epoch 1): {loss}"]


def test_after_a_clean_stop_retention_costs_nothing(cluster):
    layout = prepare(cluster)
    sum_two(layout)
    remove(cluster, "records", 2)
    assert carry_on(layout) == ((0, 13), None)


def test_messages_removed_unread_are_declared(cluster):
    layout = prepare(cluster)
    sum_two(layout)
    put(cluster, "records", [5])
    remove(cluster, "records", 3)
    report, loss = carry_on(layout)
    assert report == (1, 10)
    assert "removed unread" in loss


def test_a_missing_snapshot_starts_a_declared_warm_up(cluster):
    layout = prepare(cluster)
    sum_two(layout)
    remove(cluster, "snapshots", -1)
    assert carry_on(layout) == ((1, 10), f"its snapshot is gone from {cluster.pipeline}.snapshots[0]")


def test_a_damaged_snapshot_starts_a_declared_warm_up(cluster, monkeypatch):
    layout, to_store = prepare(cluster), task.to_store
    with monkeypatch.context() as patch:
        patch.setattr(
            task, "to_store", lambda partition, name, data, parts: to_store(partition, name, [b"".join(data)[:-1]])
        )
        sum_two(layout)
    report, loss = carry_on(layout)
    assert report == (1, 10)
    assert "checksum" in loss


def test_offsets_reset_by_an_operator_never_meet_the_old_state(cluster):
    layout = prepare(cluster)
    sum_two(layout)
    with open_consumer(cluster, group_id=layout.name("summer")) as consumer:
        consumer.commit({TopicPartition(layout.name("records"), 0): OffsetAndMetadata(2, "", -1)})
    (epoch, total), loss = carry_on(layout)
    assert (epoch > 0, total, loss) == (True, 10, "its group's offsets were reset")


@pytest.mark.parametrize("crash", [False, True])
def test_offsets_that_the_cluster_forgot_repeat_nothing(cluster, crash):
    layout = prepare(cluster)
    sum_two(layout, crash=crash)
    with open_admin(cluster) as admin:
        admin.delete_groups([layout.name("summer")])
        assert admin.list_group_offsets(layout.name("summer")) == {layout.name("summer"): {}}
    assert carry_on(layout) == ((0, 13), None)


def test_an_input_topic_that_was_made_again_is_read_from_its_start(cluster):
    layout = prepare(cluster)
    sum_two(layout)
    with open_admin(cluster) as admin:
        admin.delete_topics([layout.name("records")])
        wait_for(lambda: not admin.list_group_offsets(layout.name("summer"))[layout.name("summer")])
    assert carry_on(prepare(cluster)) == ((1, 10), "its input is a new topic")


@pytest.mark.parametrize("remade", [False, True])
def test_an_input_topic_that_is_deleted_under_a_worker_is_noticed(cluster, remade):
    layout = prepare(cluster)
    with suppress(UserError), working(layout) as running:
        put(cluster, "records", [1, 2])
        reports(cluster, 2)
        with open_admin(cluster) as admin:
            admin.delete_topics([layout.name("records")])
        if remade:
            put(cluster, "records", [0] * 5)  # The broker makes it again, with more than the old one had.
        wait_for(lambda: running.observer.losses[1:] or not running.thread.is_alive(), 30)
    with working(prepare(cluster)):
        (notice,) = read_json(cluster, "rejected", 1)
        put(cluster, "records", [10])
        assert reports(cluster, 3 + 5 * remade)[2:] == [(1, 0)] * 5 * remade + [(1, 10)]
    assert notice["cause"] == "a new warm-up begins (epoch 1): its input is a new topic"


def test_a_topic_that_is_made_again_between_two_fetches_is_not_read_from_the_old_offset(cluster):
    layout, stalled, remade = prepare(cluster), threading.Event(), threading.Event()
    with working(layout) as running:
        put(cluster, "records", [1, 2])
        reports(cluster, 2)
        running.observer.polled = lambda *_: stalled.set() or remade.wait(30)
        assert stalled.wait(30)
        time.sleep(2.2)  # For a fetch that is under way, which would see the topic go.
        with open_admin(cluster) as admin:
            admin.delete_topics([layout.name("records")])
        put(cluster, "records", [0] * 5)
        remade.set()
        assert reports(cluster, 7)[2:] == [(1, 0)] * 5


def test_an_idle_worker_whose_name_is_taken_ends_and_says_so(cluster):
    layout = prepare(cluster)

    def displace():
        with working(layout, name="only", session_seconds=2) as first:
            wait_for(lambda: first.observer.losses)
            with working(layout, name="only"):
                wait_for(lambda: not first.thread.is_alive(), 20)

    with pytest.raises(KafkaError, match="FencedInstanceId"):
        displace()


def test_a_snapshot_that_crashes_its_stage_starts_a_declared_warm_up(cluster, monkeypatch):
    layout = prepare(cluster)
    sum_two(layout)
    monkeypatch.setattr(Summer, "restore", lambda stage, state: [][0])
    assert carry_on(layout) == ((1, 10), "its snapshot is unusable: list index out of range")


def test_other_settings_are_refused_by_name_until_a_new_warm_up_is_asked_for(cluster):
    changed = [DetectorSettings(window=1024)]
    layout = prepare(cluster, shared=[DetectorSettings(window=2048)])
    with pytest.raises(UserError, match="window is 2048 there and 1024 here"):
        prepare(cluster, shared=changed)
    with working(layout) as running:
        wait_for(lambda: running.observer.share)
        with pytest.raises(UserError, match="stop the running workers"):
            prepare(cluster, shared=changed, rewarm=True)
    sum_two(layout)
    layout = prepare(cluster, shared=changed, rewarm=True)
    assert carry_on(layout) == ((1, 10), "the pipeline was started with --rewarm")


@pytest.mark.long
def test_a_new_warm_up_needs_no_changed_setting_and_a_worker_that_restarts_repeats_none(cluster, caplog):
    sum_two(prepare(cluster))
    layout = prepare(cluster, rewarm=True, whole=False)
    assert prepare(cluster, rewarm=True, whole=False) == layout  # A second worker that starts with the first.
    assert carry_on(layout) == ((1, 10), "the pipeline was started with --rewarm")
    with working(layout) as running:
        wait_for(lambda: running.observer.share)
        assert prepare(cluster, rewarm=True, whole=False) == layout
    assert "There is no new warm-up" in caplog.text


def test_a_replay_runs_under_its_first_settings_and_the_new_ones_follow(cluster, monkeypatch):
    def multiply_by_ten(stage):
        changed, stage.state.factor = stage.state.factor != 10, 10
        return changed

    layout = prepare(cluster, shared=[AlertSettings()])
    sum_two(layout, crash=True)
    assert prepare(cluster, shared=[AlertSettings(rises_only=("rh",), usual_ranges=True)]) == layout
    monkeypatch.setattr(Summer, "reconfigure", multiply_by_ten)
    for count, total in (3, 13), (4, 23):
        put(cluster, "records", [1])
        with working(layout, crash=True):
            assert reports(cluster, count)[-1] == (0, total)


def test_frames_from_old_settings_never_meet_new_ones(cluster):
    layout = prepare(cluster, shared=[DetectorSettings(seed=1)])
    put(cluster, "flows", [codec.encode(Number(1))])
    with pytest.raises(UserError, match="the inner has records left"):
        prepare(cluster, shared=[DetectorSettings(seed=2)], specs=[INNER], rewarm=True)
    with working(layout, INNER):
        reports(cluster, 1)
    assert prepare(cluster, shared=[DetectorSettings(seed=2)], specs=[INNER], rewarm=True).revision == 1


def test_added_partitions_need_a_new_warm_up(cluster):
    layout = prepare(cluster)
    sum_two(layout)
    with open_admin(cluster) as admin:
        admin.create_partitions({layout.name("records"): 2})
        wait_for(lambda: len(admin.describe_topics([layout.name("records")])[0]["partitions"]) == 2)
    with pytest.raises(UserError, match="has grown from 1 partitions to 2"), working(layout) as running:
        running.thread.join(60)
    with pytest.raises(UserError, match="shards is 1 there and 2 here"):
        prepare(cluster)
    layout = prepare(cluster, rewarm=True)
    put(cluster, "records", [7], partition=1)
    with working(layout):
        assert reports(cluster, 3)[-1] == (0, 7)


@pytest.mark.long
def test_workers_and_producers_outlive_the_broker_that_leads_and_coordinates(start_kafka):
    with start_kafka(3) as nodes:
        cluster = ClusterSettings(",".join(node.address for node in nodes), "outage")
        layout = prepare(cluster)
        with (
            working(layout),
            Sender(layout, Topic.RECORDS, "source", "probe") as sender,
            open_writer(cluster, "bare", 60) as bare,
        ):
            sender.claim()
            sender.send([Reject("before", "", b"")], b"1")
            put(cluster, "records", [1, 2])
            reports(cluster, 2)
            with open_admin(cluster) as admin:
                (records,), (log,) = (
                    admin.describe_topics([name])[0]["partitions"] for name in ("outage.records", "__transaction_state")
                )
            assert len(records["replica_nodes"]) == 3
            nodes[log["leader_id"]].kill()
            assert prepare(cluster) == layout
            # The client's own way with a dead coordinator would fail this, after a minute.
            bare.send([Message(Partition("outage.labels", 0), b"")])
            bare.commit()
            sender.send([Reject("after", "", b"")], b"2")
            alive = replace(cluster, bootstrap_servers=",".join(node.address for node in nodes if node.running))
            put(alive, "records", [3])
            assert reports(alive, 3) == [(0, 1), (0, 3), (0, 6)]
        assert [reject["place"] for reject in read_json(alive, "rejected")] == ["before", "after"]
