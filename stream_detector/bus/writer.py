"""Transactions, guarded against the ways in which the client can lose data or wait for ever."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from operator import attrgetter
from typing import Any

from kafka import OffsetAndMetadata, errors

from stream_detector.bus.client import KafkaError, Partition, new_producer
from stream_detector.bus.patches import NO_TOPIC_ID, add_to_batch, ask_topic_ids, close_producer
from stream_detector.bus.wire import Message
from stream_detector.core.overlap import started
from stream_detector.settings.cluster import ClusterSettings

_UNACKNOWLEDGED_BYTES = 16 << 20  # The client buffers without limit.
_AT_ONCE = 1000
_ANSWER_SECONDS = 1


class Writer:
    """Writes transactions under one transactional id.

    Opening one fences whoever held the id before, and aborts what they left open.
    After any error it must be closed and replaced: the client would leak refused offsets into the next transaction.
    """

    def __init__(self, producer: Any, seconds: float) -> None:
        self._producer = producer
        self._seconds = seconds
        self.in_transaction = False

    def send(self, messages: Iterable[Message]) -> list[int]:
        """Add messages to the transaction, and return their offsets once the broker has every one."""
        self._begin()
        return [offset for some in _portions(messages) for offset in self._acknowledged(self._append(some))]

    def send_offsets(self, offsets: Mapping[Partition, tuple[int, str]], member: Any) -> None:
        """Add input offsets with their notes. The broker refuses them if `member` is no longer in the group."""
        self._begin()
        native = {partition.native: OffsetAndMetadata(*offset, -1) for partition, offset in offsets.items()}
        _within(self._seconds, lambda: self._producer.send_offsets_to_transaction(native, member))

    @contextlib.contextmanager
    def checking_topics(self, ids: Mapping[str, str]) -> Iterator[None]:
        """Raise at the end of the block if a topic has another id than this one. The broker is asked meanwhile.

        The client fetches by name, so it may have read a topic that was made again, from the old one's offset.
        """
        answer = ask_topic_ids(self._producer, ids)
        yield
        with contextlib.suppress(TimeoutError):  # A stalled broker is replaced, and the transaction goes on.
            if any(ids[topic] not in (now, NO_TOPIC_ID) for topic, now in answer.result(_ANSWER_SECONDS).items()):
                raise KafkaError("an input topic has been deleted")

    def commit(self) -> None:
        _within(self._seconds, self._producer.commit_transaction)
        self.in_transaction = False

    def _begin(self) -> None:
        if not self.in_transaction:
            self._producer.begin_transaction()
            self.in_transaction = True

    def _append(self, messages: list[Message]) -> list[Any]:
        """Hand messages to the client, and give their futures."""
        futures = list[Any]()
        for partition, group in groupby(messages, attrgetter("partition")):
            run, done = list(group), 0
            while done < len(run):
                first, rest = run[done], run[done + 1 : done + _AT_ONCE]
                added = [self._producer.send(partition.topic, first.value, first.key, first.headers, partition[1])]
                added += add_to_batch(self._producer, partition.native, rest) if rest else []
                futures += added
                done += len(added)
        return futures

    def _acknowledged(self, futures: list[Any]) -> list[int]:
        """Wait for the offset of each message. The client would commit despite a failed batch."""
        self._producer.flush(self._seconds)
        return [future.get(self._seconds).offset for future in futures]


@contextlib.contextmanager
def open_writer(cluster: ClusterSettings, transactional_id: str, seconds: float = 20) -> Iterator[Writer]:
    """Open a writer whose transactions time out after `seconds`.

    If this process dies, readers wait that long for its open transaction, or until the id is taken again.
    """
    producer = new_producer(
        cluster,
        transactional_id=transactional_id,
        transaction_timeout_ms=round(seconds * 1000),
        max_block_ms=round(seconds * 1000),
        batch_size=512 << 10,
        linger_ms=1000,  # Every send ends in a flush.
        retry_backoff_ms=10,  # Slept in full whenever a transaction follows hard on the last.
    )
    writer = Writer(producer, seconds)
    try:
        producer.init_transactions()
        yield writer
    finally:
        if writer.in_transaction:
            with contextlib.suppress(KafkaError):
                _within(2, producer.abort_transaction)
        close_producer(producer)


def _portions(messages: Iterable[Message]) -> Iterator[list[Message]]:
    portion, size = [], 0
    for message in messages:
        portion.append(message)
        size += len(message.value or b"")
        if size > _UNACKNOWLEDGED_BYTES:
            yield portion
            portion, size = [], 0
    yield portion


def _within(seconds: float, call: Callable[[], None]) -> None:
    """Put a deadline on a call that has none."""
    try:
        started(call).result(seconds)
    except TimeoutError:
        raise errors.KafkaTimeoutError(f"a transaction got no answer in {seconds} s") from None
