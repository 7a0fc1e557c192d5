"""Every patch of kafka-python, and every use of its private parts.

Importing this module checks that the installed client has each of them.
"""

import functools
import gzip
import inspect
import io
import itertools
import pkgutil
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from operator import attrgetter
from typing import Any

import kafka
from kafka import errors
from kafka.protocol.metadata import MetadataRequest

from stream_detector.core.codec import MAGIC
from stream_detector.core.errors import UserError


def _require(path: str, *names: str) -> Any:
    """Import a part of the client, and check that it has or uses each of the names."""
    try:
        target = pkgutil.resolve_name(path)
        missing = [f"{path}.{name}" for name in names if not hasattr(target, name) and name not in _used_by(target)]
    except (ImportError, AttributeError):
        missing = [path]
    if missing:
        raise UserError(
            f"kafka-python {kafka.__version__} has no {missing[0].replace(':', '.')}; "
            "reinstall stream-detector to get a version that works with it"
        )
    return target


def _used_by(target: Any) -> set[str]:
    """List the names in a class's methods. Its instances' attributes are among them."""
    methods = inspect.getmembers(target, inspect.isfunction)
    return {name for _, method in methods for name in inspect.unwrap(method).__code__.co_names}


_require("kafka:KafkaConsumer", "_fetcher", "_coordinator", "_cluster")
_require("kafka:KafkaProducer", "_sender", "_closed", "_accumulator", "_transaction_manager")
_require("kafka.producer.transaction_manager:TransactionManager", "_transaction_coordinator")
_require("kafka.net.manager:KafkaConnectionManager", "send", "_net")
_require("kafka.net.selector:NetworkSelector", "call_soon_threadsafe")
_require("kafka.producer.record_accumulator:RecordAccumulator", "_tp_lock", "_batches")
_require("kafka.producer.producer_batch:ProducerBatch", "try_append")
_require("kafka.cluster:ClusterMetadata", "topic_id", "config")
_require("kafka.coordinator.consumer:ConsumerCoordinator", "request_rejoin", "need_rejoin", "_heartbeat_enabled")
_require("kafka:KafkaAdminClient", "_manager", "_get_cluster_metadata")
_require("kafka.producer.sender:Sender", "_client", "await_ready", "force_close")
_compression = _require("kafka:codec", "lz4", "zstd", "snappy_decode")
_decode_varint = _require("kafka.record.util:decode_varint")
_Fetcher = _require("kafka.consumer.fetcher:Fetcher", "PartitionRecords", "config", "_fetch_futures", "send_fetches")
_MemoryRecords = _require("kafka.record:MemoryRecords", "_buffer", "_next_slice", "_cache_next", "next_batch")
_Record = _require("kafka.record.default_records:DefaultRecord")
_RecordBatch = _require("kafka.record.default_records:DefaultRecordBatch", "_buffer", "_pos", "_read_msg")
_Transport = _require("kafka.net:KafkaTCPTransport", "_sock", "_sock_recv")

NO_TOPIC_ID = "None"  # As the copies of checkpoints have it.
_RECEIVE_BYTES = 1 << 20
MOST_BATCH_BYTES = 32 << 20  # Decompressed.
UNREADABLE = "stream-detector-unreadable"  # The header of a stand-in for lost messages, which says why.
_FETCH_BYTES = 8 << 20  # Once a partition's fetch has inflated to this, its other batches are left for the next.
_BUNDLE = 1000
_MANY = 8  # Records of a batch, from which a worker reads them at once.
_RECORD_BYTES = 4 << 20  # A larger one is not parsed: it could be millions of headers.

_READERS: dict[int, Callable[[io.BytesIO], Any]] = {
    _RecordBatch.CODEC_GZIP: gzip.open,
    _RecordBatch.CODEC_LZ4: _compression.lz4.open,
    _RecordBatch.CODEC_ZSTD: lambda data: _compression.zstd.ZstdDecompressor().stream_reader(
        data, read_across_frames=True
    ),
    # Snappy cannot expand more than about twentyfold.
    _RecordBatch.CODEC_SNAPPY: lambda data: io.BytesIO(_compression.snappy_decode(data.read())),
}


def patch_consumer(consumer: Any) -> None:
    """Make a consumer read its sockets in large pieces, and unpack batches within limits."""
    _Transport._sock_recv = _receive
    consumer._fetcher.PartitionRecords = _Unbundled
    # The client would keep its default here, and wait that long for its first look-up of a topic.
    consumer._cluster.config["retry_backoff_ms"] = consumer.config["retry_backoff_ms"]


def read_at_once(consumer: Any) -> None:
    """Make a consumer read batches with a kernel. Only workers do, since it takes numba's time and memory."""
    consumer._fetcher.PartitionRecords = functools.partial(_Unbundled, batch_type=_PlainBatch)


def patch_producer(producer: Any) -> None:
    """Make a producer outlive the death of its transaction coordinator."""
    client = producer._sender._client
    client.await_ready = functools.partial(_is_ready, client.await_ready)


def add_to_batch(producer: Any, partition: Any, messages: Iterable[Any]) -> list[Any]:
    """Add messages to the batch that a `send` has begun, while there is room, and give their futures.

    `send` would check and look up the same things for each, which takes as long again.
    """
    accumulator, futures, now, stamp = producer._accumulator, [], time.monotonic(), round(time.time() * 1000)
    with accumulator._tp_lock(partition):
        batches = accumulator._batches[partition]
        for each in messages if batches else ():
            if (future := batches[-1].try_append(stamp, each.key, each.value, each.headers, now)) is None:
                break
            futures.append(future)
    return futures


def close_producer(producer: Any) -> None:
    """Close a producer at once, even with batches that it cannot send."""
    try:
        producer.close(timeout=0)
    except errors.KafkaError:  # It gave up on its flush before it stopped its thread, which would retry for ever.
        producer._sender.force_close()
        producer._closed = True


def set_fetch_wait(consumer: Any, milliseconds: int) -> None:
    consumer._fetcher.config["fetch_max_wait_ms"] = milliseconds


def is_fetching(consumer: Any) -> bool:
    return any(not future.is_done for future in list(consumer._fetcher._fetch_futures))


def fetch_ahead(consumer: Any) -> None:
    """Begin the next fetch. The client does not after a poll that had to wait, and so the next one waits too."""
    consumer._fetcher.send_fetches()


def needs_rejoin(consumer: Any) -> bool:
    return bool(consumer._coordinator.need_rejoin())


def request_rejoin(consumer: Any) -> None:
    consumer._coordinator.request_rejoin()


def has_heartbeat(consumer: Any) -> bool:
    return bool(consumer._coordinator._heartbeat_enabled)


def count_brokers(admin: Any) -> int:
    """Count the live brokers. The client's `describe_cluster` fails on a cluster from before Kafka 3.7."""
    return len(admin._manager.run(admin._get_cluster_metadata, [])["brokers"])


def topic_id(consumer: Any, topic: str) -> str:
    """Give a topic's id, as of the consumer's latest metadata. A cluster from before Kafka 2.8 may have none."""
    return str(consumer._cluster.topic_id(topic) or NO_TOPIC_ID)


def ask_topic_ids(producer: Any, topics: Iterable[str]) -> Future[dict[str, str]]:
    """Ask a producer's transaction coordinator for the ids that topics have now. Those not known are left out."""
    manager, answer = producer._sender._client._manager, Future[dict[str, str]]()
    named = [MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics]
    request = MetadataRequest(topics=named, allow_auto_topic_creation=False)

    async def ask() -> None:
        try:
            found = (await manager.send(request, producer._transaction_manager._transaction_coordinator)).topics
        except errors.KafkaError:  # The transaction may yet go on with another coordinator.
            found = []
        answer.set_result({topic.name: str(topic.topic_id) for topic in found if topic.topic_id})

    manager._net.call_soon_threadsafe(ask)
    return answer


def _receive(transport: Any) -> tuple[bytes, Exception | None]:
    """Read a socket in one call. The client would read 4 kB at a time, and wait for the GIL after each."""
    try:
        data = transport._sock.recv(_RECEIVE_BYTES)
    except BlockingIOError:
        return b"", None
    except OSError as error:
        return b"", errors.KafkaConnectionError(error)
    return data, None if data else errors.KafkaConnectionError("socket disconnected")


def _is_ready(await_ready: Callable[..., bool], node: object, timeout_ms: int) -> bool:
    """Wait for a connection, and give False if the broker is dead.

    The client would raise, drop the request at hand, and wait for its answer for ever.
    """
    try:
        return await_ready(node, timeout_ms=timeout_ms)
    except errors.KafkaConnectionError:
        time.sleep(0.1)
        return False


class _Batch(_RecordBatch):  # type: ignore[misc, valid-type]
    """A batch that is unpacked within limits. The client would inflate any size, and stop for good at a bad record."""

    _buffer: bytearray
    _pos: int
    inflated = 0

    def __iter__(self) -> Iterator[Any]:
        """Yield bundles of messages, each as one record: the client takes as long to wrap a record as to parse it."""
        messages = self._messages()
        while bundle := list(itertools.islice(messages, _BUNDLE)):
            yield _Record(0, bundle[-1].offset, -1, 0, None, bundle, [])

    def _messages(self) -> Iterator[Any]:
        try:
            if self.compression_type:
                self._inflate()
            yield from self._read_all()
        except MemoryError:
            raise
        except Exception as error:  # Each codec has errors of its own.
            yield _stand_in(self.last_offset, f"offsets {self.base_offset} to {self.last_offset} are lost: {error}")

    def _read_all(self) -> Iterable[Any]:
        read = self._read_if_small if len(self._buffer) > _RECORD_BYTES else self._read_msg
        for _ in range(self.records_count):
            start = self._pos
            try:
                yield read()
            except ValueError as error:  # The broker lets a header's name through unread.
                yield self._skip(start, str(error))

    def _inflate(self) -> None:
        with _READERS[self.compression_type](io.BytesIO(self._buffer[self._pos :])) as reader:
            self._buffer, self._pos = bytearray(reader.read(MOST_BATCH_BYTES + 1)), 0
        self.inflated = len(self._buffer)
        if self.inflated > MOST_BATCH_BYTES:
            raise ValueError(f"their batch decompresses to over {MOST_BATCH_BYTES >> 20} MiB")

    def _read_if_small(self) -> Any:
        if (size := _decode_varint(self._buffer, self._pos)[0]) > _RECORD_BYTES:
            raise ValueError(f"it has {size:,} bytes")
        return self._read_msg()

    def _skip(self, start: int, cause: str) -> Any:
        size, body = _decode_varint(self._buffer, start)
        _, after_time = _decode_varint(self._buffer, body + 1)
        self._pos = body + size
        offset = self.base_offset + _decode_varint(self._buffer, after_time)[0]
        return _stand_in(offset, f"the message cannot be read: {cause}")


class _PlainBatch(_Batch):
    def _read_all(self) -> Iterable[Any]:
        from stream_detector.bus.plain_batches import BatchHeader, read_plain

        if self.records_count >= _MANY and len(self._buffer) <= _RECORD_BYTES:
            own = self.timestamp_type != self.LOG_APPEND_TIME
            time = self.first_timestamp if own else self.max_timestamp
            header = BatchHeader(self.records_count, self.base_offset, time, own)
            if messages := read_plain(bytes(memoryview(self._buffer)[self._pos :]), header):
                return messages
        return super()._read_all()


def _stand_in(offset: int, cause: str) -> Any:
    """Make a message that stands for unreadable ones. It starts like a frame, so that it is delivered alone."""
    return _Record(0, offset, -1, 0, None, MAGIC, [(UNREADABLE, cause.encode(errors="replace"))])


class _Fetch(_MemoryRecords):  # type: ignore[misc, valid-type]
    """One partition's fetched batches, up to a limit on their inflated size."""

    _inflated = 0
    _batch: Any = None
    batch_type = _Batch

    def next_batch(self) -> Any:
        self._inflated += getattr(self._batch, "inflated", 0)
        data = self._next_slice
        if self._inflated > _FETCH_BYTES:
            return None
        if data is not None and len(data) >= _Batch.HEADER_STRUCT.size and data[self.MAGIC_OFFSET] == 2:
            self._cache_next()
            self._batch = self.batch_type(data)
        else:
            self._batch = super().next_batch()
        return self._batch


class _Unbundled(_Fetcher.PartitionRecords):  # type: ignore[misc, name-defined]
    """Opens the bundles that `_Batch` makes, and hands their messages to `poll`."""

    def __init__(
        self, fetch_offset: int, partition: Any, records: Any, batch_type: type[_Batch] = _Batch, **options: Any
    ) -> None:
        fetch = _Fetch(records._buffer)
        fetch.batch_type = batch_type
        super().__init__(fetch_offset, partition, fetch, **options)

    def take(self, n: int) -> list[Any]:
        messages: list[Any] = []
        while self and len(messages) < n:
            for record in super().take(1):
                messages += record.value if isinstance(record.value, list) else [record]  # Old formats have no bundles.
        # A batch may begin before the offset that was asked for.
        return messages[bisect_left(messages, self.fetch_offset, key=attrgetter("offset")) :]
