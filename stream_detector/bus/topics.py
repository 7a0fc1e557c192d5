"""Creates the topics that are missing, and checks those that exist."""

import contextlib
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

from kafka import errors
from kafka.admin import ConfigResource

from stream_detector.bus.client import KafkaError, open_admin
from stream_detector.bus.layout import BETWEEN_STAGES, POSITIONS, SETTINGS, SNAPSHOTS, Layout
from stream_detector.bus.patches import count_brokers
from stream_detector.bus.wire import MESSAGE_BYTES
from stream_detector.core.errors import UserError
from stream_detector.core.stage import Lane, Topic
from stream_detector.settings.cluster import TopicSettings

_DAY_MS = 86_400_000
_COMPACTED = (SNAPSHOTS, POSITIONS, SETTINGS, Topic.ACTIONS)
_KEPT_FOR_EVER = (Topic.LABELLED, Topic.MODELS)
_BATCH_BYTES = MESSAGE_BYTES + 10_000
# Settings that a cluster may refuse, in the order in which they are given up. Its own values then hold.
_OPTIONAL = ("segment.bytes", "unclean.leader.election.enable", "max.message.bytes", "min.insync.replicas")
_REFUSED = (errors.PolicyViolationError, errors.InvalidConfigurationError)
ROLES = (*(topic for topic in Topic if topic is not Topic.NOTES), SNAPSHOTS, POSITIONS, SETTINGS)

_log = logging.getLogger(__name__)


class _Wanted(NamedTuple):
    role: str
    partitions: int


def partition_count(admin: Any, name: str) -> int:
    """Count a topic's partitions, or give zero if there is no such topic."""
    (topic,) = admin.describe_topics([name])
    error = errors.for_code(topic["error_code"])
    if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
        raise error(name)
    return len(topic["partitions"])


def count_shards(admin: Any, layout: Layout, asked: int) -> int:
    """Count the shards, which are the input's partitions. Only its owner may add more."""
    name = layout.name(Topic.RECORDS)
    found = partition_count(admin, name)
    if not found and layout.cluster.input_topic:
        raise UserError(f"the input topic {name} does not exist")
    if found and asked not in (1, found):
        raise UserError(f"--shards is {asked}, but {name} already exists with {found}: one for each partition")
    return found or asked


def ensure_topics(admin: Any, layout: Layout, settings: TopicSettings, roles: Iterable[str] = ROLES) -> None:
    wanted = {name: topic for role in roles for name, topic in _topics_of(role, layout).items()}
    found = {name: partition_count(admin, name) for name in wanted}
    brokers = count_brokers(admin)
    copies = min(brokers, 3) if settings.replication_factor is None else settings.replication_factor
    missing = {}
    for name, (role, partitions) in wanted.items():
        if found[name]:
            _check(admin, name, role, foreign=name == layout.cluster.input_topic)
            if found[name] < partitions and role in (*BETWEEN_STAGES, SNAPSHOTS):
                _grow(admin, name, partitions)
        elif not 1 <= copies <= brokers:
            raise UserError(f"--replication-factor is {copies}, but must be from 1 to {brokers}, the number of brokers")
        else:
            configs = {"min.insync.replicas": 2 if copies > 2 else 1, **_configs(role, settings)}
            topic = {"num_partitions": partitions, "replication_factor": copies}
            missing[name] = topic | {"configs": {key: str(value) for key, value in configs.items()}}
    refusals = _create(admin, missing)
    for name, refusal in refusals.items():
        _create_without(admin, name, missing[name], refusal)
    admin.wait_for_topics(wanted, timeout_ms=30_000)
    for name in refusals:
        _check(admin, name, wanted[name].role, foreign=False)


def require_topics(layout: Layout) -> None:
    """Raise `UserError` if the cluster answers, and one of the pipeline's topics is gone."""
    with contextlib.suppress(KafkaError), open_admin(layout.cluster) as admin:
        for name in (name for role in ROLES for name in _topics_of(role, layout)):
            if not partition_count(admin, name):
                raise UserError(f"the topic {name} has been deleted; a restart makes it anew")


def _create(admin: Any, topics: dict[str, Any]) -> dict[str, str]:
    """Create topics, and give the cluster's reason for each whose settings it refuses."""
    refusals = {}
    for topic in admin.create_topics(topics, raise_errors=False)["topics"] if topics else ():
        error = errors.for_code(topic["error_code"])
        if error in _REFUSED:
            refusals[topic["name"]] = topic["error_message"] or ""
        elif error not in (errors.NoError, errors.TopicAlreadyExistsError):  # Another worker may have been quicker.
            raise error(f"{topic['name']}: {topic['error_message']}")
    return refusals


def _create_without(admin: Any, name: str, topic: dict[str, Any], refusal: str | None) -> None:
    """Create a topic without the optional settings that the cluster names, or else without one after another."""
    configs = dict(topic["configs"])
    while refusal is not None:
        named = [key for key in configs if key in refusal]
        if not (spare := [key for key in _OPTIONAL if key in (named or configs)]):
            raise UserError(f"the cluster refuses the topic {name}: {refusal[:300]}. See Topics in docs/operations.md")
        del configs[spare[0]]
        refusal = _create(admin, {name: topic | {"configs": configs}}).get(name)
    _log.info("The cluster would take %s only without %s", name, ", ".join(sorted(topic["configs"].keys() - configs)))


def _topics_of(role: str, layout: Layout) -> dict[str, _Wanted]:
    if role in _COMPACTED:
        return {layout.name(role): _Wanted(role, layout.shards if role == SNAPSHOTS else 1)}
    last = [layout.partition(Lane(Topic(role), group), layout.shards - 1) for group in range(layout.groups)]
    return {partition.topic: _Wanted(role, partition.number + 1) for partition in last}


def _configs(role: str, settings: TopicSettings) -> dict[str, object]:
    common = {"max.message.bytes": 1_048_588, "unclean.leader.election.enable": "false"}
    if role in _COMPACTED:  # Only closed segments are compacted. Confluent Cloud allows none under 50 MiB.
        return common | {"cleanup.policy": "compact", "segment.bytes": (256 if role == SNAPSHOTS else 64) << 20}
    retention = -1 if role in _KEPT_FOR_EVER else round(settings.retention_days * _DAY_MS)
    return common | {"cleanup.policy": "delete", "retention.ms": retention}


def _check(admin: Any, name: str, role: str, *, foreign: bool) -> None:
    if foreign:
        return  # Whatever its owner lets it lose is noticed at a restore.
    resource = ConfigResource("TOPIC", name, ["cleanup.policy", "max.message.bytes"])
    configs = admin.describe_configs([resource], config_filter="all")["topic"][name]
    if not configs:
        raise errors.TopicAuthorizationFailedError(f"DescribeConfigs on {name}")
    policy = "compact" if role in _COMPACTED else "delete"
    if configs["cleanup.policy"]["value"] != policy:
        raise UserError(f"the topic {name} needs cleanup.policy={policy}, not {configs['cleanup.policy']['value']}")
    if int(configs["max.message.bytes"]["value"]) < _BATCH_BYTES:
        raise UserError(f"the topic {name} needs max.message.bytes of {_BATCH_BYTES} or more")


def _grow(admin: Any, name: str, partitions: int) -> None:
    try:
        admin.create_partitions({name: partitions})
    except errors.InvalidPartitionsError:
        pass  # Another worker was quicker.
    except errors.TopicAuthorizationFailedError as error:
        raise UserError(f"the topic {name} needs {partitions} partitions, and this user may not add them") from error
