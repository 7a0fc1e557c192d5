"""What a task keeps when its state is lost."""

import pytest
from kafka import OffsetAndMetadata, TopicPartition
from msgspec.structs import replace

from stream_detector.bus.client import open_admin, open_consumer
from stream_detector.bus.durable import read_durable
from stream_detector.core import codec
from stream_detector.core.stage import Task
from stream_detector.settings.detector import DetectorSettings
from tests.bus.test_recovery import remove
from tests.bus.toys import KEEPER, Factor, Keeper, Kept, prepare, working
from tests.kafka_support import put, read_json, read_messages, wait_for

SHARED = [DetectorSettings()]


@pytest.fixture
def layout(cluster):
    """A stopped pipeline with a factor of 10, a total of 30 and three alerts."""
    layout = prepare(cluster, shared=SHARED)
    put(cluster, "records", [codec.encode(Factor(10)), 1, 2])
    with working(layout, KEEPER):
        read_json(cluster, "alerts", 3)
    return layout


def carry_on(layout, shard=0):
    """Send a 1, and give the total and what the stage was offered."""
    put(layout.cluster, "records", [1], shard)
    with working(layout, KEEPER):
        return read_json(layout.cluster, "alerts", 4)[-1]["total"], read_json(layout.cluster, "labels")


def rewarmed(cluster):
    return prepare(cluster, shared=[DetectorSettings(seed=1)], rewarm=True)


def test_the_value_is_stored_once_for_each_change_and_a_command_can_read_it(cluster, layout):
    assert carry_on(layout) == (40, [])
    assert read_durable(cluster, "keeper", Kept) == {Task(): Kept(10)}
    put(cluster, "records", [codec.encode(Factor(5))])
    with working(layout, KEEPER, crash=True):
        read_json(cluster, "alerts", 5)
    assert read_durable(cluster, "keeper", Kept) == {Task(): Kept(5)}
    assert sum(message.key().startswith(b"durable") for message in read_messages(cluster, "settings")) == 2
    assert read_durable(replace(cluster, pipeline="absent"), "keeper", Kept) == {}


def test_a_new_warm_up_is_offered_everything_once(cluster, layout):
    offered = [{"factor": 10, "total": 30, "alerts": 3}]
    layout = rewarmed(cluster)
    assert carry_on(layout) == (10, offered)
    put(cluster, "records", [1])
    with working(layout, KEEPER):
        assert read_json(cluster, "alerts", 5)[-1]["total"] == 20
    assert read_json(cluster, "labels") == offered


def test_the_value_outlives_the_snapshot(cluster, layout):
    remove(cluster, "snapshots", -1)
    assert carry_on(layout) == (10, [{"factor": 10, "total": None, "alerts": 3}])


def test_the_snapshot_is_found_though_the_offsets_were_reset(cluster, layout):
    with open_consumer(cluster, group_id=layout.name("keeper")) as consumer:
        consumer.commit({TopicPartition(layout.name("records"), 0): OffsetAndMetadata(3, "", -1)})
    assert carry_on(layout) == (10, [{"factor": 10, "total": 30, "alerts": 3}])


def test_a_state_that_crashes_the_salvage_is_left_out(cluster, layout, monkeypatch):
    salvage = Keeper.salvage
    monkeypatch.setattr(Keeper, "salvage", lambda *given: 1 / 0 if given[1].state else salvage(*given))
    assert carry_on(rewarmed(cluster)) == (10, [{"factor": 10, "total": None, "alerts": 3}])


def test_an_added_shard_starts_from_the_first_ones_value(cluster, layout):
    with open_admin(cluster) as admin:
        admin.create_partitions({layout.name("records"): 2})
        wait_for(lambda: len(admin.describe_topics([layout.name("records")])[0]["partitions"]) == 2)
    assert carry_on(rewarmed(cluster), shard=1)[0] == 10
