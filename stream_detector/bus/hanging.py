"""Finds hanging transactions on a pipeline's topics, and aborts them (KIP-664).

A transaction hangs when its coordinator has ended it, but a partition never got the marker. Readers of that partition
then wait behind it for ever, and the next commit under the same id would make its aborted messages visible.
"""

import contextlib
import logging
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from kafka import TopicPartition, errors
from kafka.admin import AbortTransactionSpec

from stream_detector.settings.cluster import ClusterSettings

_GROUP_OFFSETS = "__consumer_offsets"
_OPEN_STATES = ("Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence")
_LONGEST_SECONDS = 20 * 60  # By default, no broker lets a transaction stay open for over 15 minutes.
_UNAVAILABLE = (errors.AuthorizationError, errors.UnsupportedVersionError)

_log = logging.getLogger(__name__)


class HangingError(errors.KafkaError):  # type: ignore[misc]
    """Work cannot go on until an operator aborts a transaction."""


class Hanging(NamedTuple):
    partition: Any
    producer: Any
    owner: str | None  # Its transactional id, if the cluster tells.

    def __str__(self) -> str:
        (topic, number), offset = self.partition, self.producer.current_transaction_start_offset
        return (
            f"a hanging transaction holds up {topic}[{number}]; abort it with `kafka-transactions.sh abort "
            f"--topic {topic} --partition {number} --start-offset {offset}`"
        )


def find_hanging(admin: Any, cluster: ClusterSettings) -> list[Hanging]:
    """Find the transactions that are open on our partitions, though no coordinator has them open."""
    names = [name for name in admin.list_topics() if _is_ours(name, cluster) or name == _GROUP_OFFSETS]
    suspects = _open_transactions(admin, names)
    if not suspects:
        return []
    described = _described(admin, [producer.producer_id for _, producer in suspects])
    still_open = _open_transactions(admin, names)  # The others have ended in the usual way meanwhile.
    found = []
    for partition, producer in suspects & still_open:
        owner, transaction = described.get(producer.producer_id, (None, None))
        if transaction:
            hangs = transaction.state not in _OPEN_STATES or (
                transaction.state == "Ongoing" and partition not in transaction.topic_partitions
            )
        else:
            hangs = producer.last_timestamp / 1000 < time.time() - _LONGEST_SECONDS
        if hangs and (partition.topic != _GROUP_OFFSETS or _is_ours(owner or "", cluster)):
            found.append(Hanging(partition, producer, owner))
    return found


def abort_hanging(admin: Any, cluster: ClusterSettings) -> list[Hanging]:
    """Abort the hanging transactions of the pipeline's own writers, where the cluster allows. Give those left."""
    left = []
    for hanging in find_hanging(admin, cluster):
        if _is_ours(hanging.owner or "", cluster) and _abort(admin, hanging):
            _log.warning("Aborted a hanging transaction of %s on %s[%d]", hanging.owner, *hanging.partition)
        else:
            left.append(hanging)
    return left


def _abort(admin: Any, hanging: Hanging) -> bool:
    producer = hanging.producer
    epochs = producer.producer_epoch, max(producer.coordinator_epoch, 0)
    with contextlib.suppress(*_UNAVAILABLE):
        admin.abort_transaction(AbortTransactionSpec(hanging.partition, producer.producer_id, *epochs))
        return True
    return False


def _is_ours(name: str, cluster: ClusterSettings) -> bool:
    return name.startswith(f"{cluster.pipeline}.") or name == cluster.input_topic


def _open_transactions(admin: Any, names: list[str]) -> set[tuple[Any, Any]]:
    return {
        (partition, producer)
        for some in ([name for name in names if name != _GROUP_OFFSETS], {_GROUP_OFFSETS}.intersection(names))
        for partition, state in _producers(admin, list(some))
        for producer in state.active_producers
        if producer.current_transaction_start_offset >= 0
    }


def _producers(admin: Any, names: list[str]) -> Iterator[tuple[Any, Any]]:
    topics = admin.describe_topics(names) if names else []
    partitions = [TopicPartition(each["name"], at["partition_index"]) for each in topics for at in each["partitions"]]
    with contextlib.suppress(*_UNAVAILABLE):
        yield from admin.describe_producers(partitions).items()


def _described(admin: Any, producer_ids: list[int]) -> dict[int, tuple[str, Any]]:
    """Give each producer's transactional id and its coordinator's view. A cluster from before Kafka 3.0 gives none."""
    with contextlib.suppress(*_UNAVAILABLE):
        listed = admin.list_transactions(producer_id_filters=producer_ids).values()
        described = admin.describe_transactions({each.transactional_id for some in listed for each in some})
        return {transaction.producer_id: (owner, transaction) for owner, transaction in described.items()}
    return {}
