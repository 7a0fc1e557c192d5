"""Unpacks fetched batches within limits. The client would inflate any size, and stop for good at a bad record."""

import gzip
import io
import itertools
from bisect import bisect_left
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

from kafka import codec as compression
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from stream_detector.core.codec import MAGIC

MOST_BATCH_BYTES = 32 << 20  # Decompressed.
UNREADABLE = "stream-detector-unreadable"  # The header of a stand-in for lost messages, which says why.
_FETCH_BYTES = 8 << 20  # Once a partition's fetch has inflated to this, its other batches are left for the next.
_BUNDLE = 1000
_RECORD_BYTES = 4 << 20  # A larger one is not parsed: it could be millions of headers.

_READERS: dict[int, Callable[[io.BytesIO], Any]] = {
    DefaultRecordBatch.CODEC_GZIP: gzip.open,
    DefaultRecordBatch.CODEC_LZ4: compression.lz4.open,
    DefaultRecordBatch.CODEC_ZSTD: lambda data: compression.zstd.ZstdDecompressor().stream_reader(
        data, read_across_frames=True
    ),
    # Snappy cannot expand more than about twentyfold.
    DefaultRecordBatch.CODEC_SNAPPY: lambda data: io.BytesIO(compression.snappy_decode(data.read())),
}


class _Batch(DefaultRecordBatch):  # type: ignore[misc]
    _buffer: bytearray
    _pos: int
    inflated = 0

    def __iter__(self) -> Iterator[Any]:
        """Bundles of messages, each passing for one: the client takes as long to wrap a message as to parse it."""
        messages = self._messages()
        while bundle := list(itertools.islice(messages, _BUNDLE)):
            yield DefaultRecord(0, bundle[-1].offset, -1, 0, None, bundle, [])

    def _messages(self) -> Iterator[Any]:
        try:
            if self.compression_type:
                self._inflate()
            read = self._read_if_small if len(self._buffer) > _RECORD_BYTES else self._read_msg
            for _ in range(self.records_count):
                start = self._pos
                try:
                    yield read()
                except ValueError as error:  # The broker lets a header's name through unread.
                    yield self._skip(start, str(error))
        except MemoryError:
            raise
        except Exception as error:  # Each codec has errors of its own.
            yield _stand_in(self.last_offset, f"offsets {self.base_offset} to {self.last_offset} are lost: {error}")

    def _inflate(self) -> None:
        with _READERS[self.compression_type](io.BytesIO(self._buffer[self._pos :])) as reader:
            self._buffer, self._pos = bytearray(reader.read(MOST_BATCH_BYTES + 1)), 0
        self.inflated = len(self._buffer)
        if self.inflated > MOST_BATCH_BYTES:
            raise ValueError(f"their batch decompresses to over {MOST_BATCH_BYTES >> 20} MiB")

    def _read_if_small(self) -> Any:
        if (size := decode_varint(self._buffer, self._pos)[0]) > _RECORD_BYTES:
            raise ValueError(f"it has {size:,} bytes")
        return self._read_msg()

    def _skip(self, start: int, cause: str) -> Any:
        size, body = decode_varint(self._buffer, start)
        _, after_time = decode_varint(self._buffer, body + 1)
        self._pos = body + size
        offset = self.base_offset + decode_varint(self._buffer, after_time)[0]
        return _stand_in(offset, f"the message cannot be read: {cause}")


def _stand_in(offset: int, cause: str) -> Any:
    """It starts like a frame, so that it is delivered alone."""
    return DefaultRecord(0, offset, -1, 0, None, MAGIC, [(UNREADABLE, cause.encode(errors="replace"))])


class _Fetch(MemoryRecords):  # type: ignore[misc]
    _inflated = 0
    _batch: Any = None

    def next_batch(self) -> Any:
        self._inflated += getattr(self._batch, "inflated", 0)
        data = self._next_slice
        if self._inflated > _FETCH_BYTES:
            return None
        if data is not None and len(data) >= _Batch.HEADER_STRUCT.size and data[self.MAGIC_OFFSET] == 2:
            self._cache_next()
            self._batch = _Batch(data)
        else:
            self._batch = super().next_batch()
        return self._batch


class _Unbundled(Fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(self, fetch_offset: int, partition: Any, records: Any, **options: Any) -> None:
        super().__init__(fetch_offset, partition, _Fetch(records._buffer), **options)

    def take(self, n: int) -> list[Any]:
        messages: list[Any] = []
        while self and len(messages) < n:
            for record in super().take(1):
                messages += record.value if isinstance(record.value, list) else [record]  # Old formats have no bundles.
        # A batch may begin before the offset that was asked for.
        return messages[bisect_left(messages, self.fetch_offset, key=attrgetter("offset")) :]


def take_over_batches(consumer: Any) -> None:
    """The client has no option for it."""
    consumer._fetcher.PartitionRecords = _Unbundled
