import dataclasses

import pytest
from kafka.admin import ConfigResource, KafkaAdminClient
from kafka.errors import PolicyViolationError
from msgspec.structs import replace

from stream_detector.bus.client import open_admin
from stream_detector.cli._stages import default_stage_settings
from stream_detector.core.errors import UserError
from stream_detector.settings.pipeline import PipelineSettings
from tests.bus.toys import prepare, working
from tests.kafka_support import put, read_json


def make(cluster, name, partitions=1, **configs):
    topic = {"num_partitions": partitions, "replication_factor": 1}
    topic["configs"] = {key.replace("_", "."): value for key, value in configs.items()}
    with open_admin(cluster) as admin:
        admin.create_topics({name: topic}, wait_for_metadata=True)


def config(cluster, suffix, key):
    name = f"{cluster.pipeline}.{suffix}"
    with open_admin(cluster) as admin:
        return admin.describe_configs([ConfigResource("TOPIC", name)])["topic"][name][key]["value"]


def test_new_topics_state_their_retention_and_old_ones_keep_theirs(cluster):
    make(cluster, f"{cluster.pipeline}.records", 3, retention_ms="123456789")
    assert prepare(cluster, retention_days=2).shards == 3
    kept = [config(cluster, suffix, "retention.ms") for suffix in ("records", "labels", "models")]
    assert kept == ["123456789", "172800000", "-1"]
    assert config(cluster, "snapshots", "cleanup.policy") == "compact"


@pytest.mark.parametrize(
    ("suffix", "configs", "options", "cause"),
    [
        ("settings", {}, {}, "settings needs cleanup.policy=compact"),
        ("subsets", {"cleanup_policy": "compact"}, {}, "subsets needs cleanup.policy=delete"),
        ("context", {"max_message_bytes": "10000"}, {}, "context needs max.message.bytes"),
        ("records", {}, {"shards": 2}, "--shards is 2, but .* exists with 1"),
        ("records", {}, {"replication_factor": 3}, "must be from 1 to 1"),
    ],
)
def test_what_cannot_work_is_refused(cluster, suffix, configs, options, cause):
    make(cluster, f"{cluster.pipeline}.{suffix}", **configs)
    with pytest.raises(UserError, match=cause):
        prepare(cluster, **options)


def refusing(monkeypatch, key, reason):
    """Refuse any topic that sets the key, as a cluster's policy would."""
    create = KafkaAdminClient.create_topics

    def police(admin, topics, **options):
        refused = [name for name, topic in topics.items() if key in topic["configs"]]
        allowed = {name: topic for name, topic in topics.items() if name not in refused}
        errors = [{"name": name, "error_code": PolicyViolationError.errno, "error_message": reason} for name in refused]
        return {"topics": errors + (create(admin, allowed, **options)["topics"] if allowed else [])}

    monkeypatch.setattr(KafkaAdminClient, "create_topics", police)


@pytest.mark.parametrize("reason", ["Altering unclean.leader.election.enable is not allowed", "Not allowed"])
def test_a_setting_that_the_cluster_refuses_is_left_out_where_that_is_safe(cluster, monkeypatch, reason):
    refusing(monkeypatch, "unclean.leader.election.enable", reason)
    prepare(cluster)
    assert config(cluster, "models", "retention.ms") == "-1"
    assert config(cluster, "snapshots", "cleanup.policy") == "compact"
    assert config(cluster, "labels", "max.message.bytes") == "1048588"


def test_a_refused_setting_that_is_needed_is_named(cluster, monkeypatch):
    refusing(monkeypatch, "retention.ms", "retention.ms is too long")
    with pytest.raises(UserError, match=r"refuses the topic .*records: retention\.ms is too long"):
        prepare(cluster)
    assert int(config(cluster, "settings", "segment.bytes")) >= 50 << 20  # The least that Confluent Cloud takes.


def test_a_new_pipeline_has_the_groups_that_its_mappers_need_and_keeps_them(cluster, caplog):
    settings = default_stage_settings(cluster)
    assert settings.prepare(mappers=2).groups == settings.prepare(whole=False).groups == 2
    assert not caplog.text
    assert settings.prepare(mappers=3).groups == 2
    assert "--groups 3 --rewarm" in caplog.text
    with pytest.raises(UserError, match="groups is 2 there and 3 here"):
        dataclasses.replace(settings, shape=PipelineSettings(groups=3)).prepare()


def test_any_topic_is_an_input_with_any_compression(cluster):
    cluster = replace(cluster, input_topic=f"theirs-{cluster.pipeline}")
    with pytest.raises(UserError, match="does not exist"):
        prepare(cluster)
    make(cluster, cluster.input_topic)
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        # Over a megabyte in one batch: padded, or the client would not bother to compress.
        config = {"compression.type": codec, "linger.ms": 200, "batch.size": 4_000_000, "message.max.bytes": 4_000_000}
        put(cluster, "", [b"1" + b" " * 30_000] * 50, topic=cluster.input_topic, **config)
    with working(prepare(cluster)):
        assert read_json(cluster, "alerts", 200)[-1]["total"] == 200
