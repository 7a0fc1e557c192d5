"""One lane's fetched messages, handed out as whole frames, runs of frames, or runs of other clients' messages."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stream_detector.bus.client import Fetched, Partition
from stream_detector.bus.wire import as_part
from stream_detector.core.codec import MAGIC

_RUN_MESSAGES, _RUN_FRAMES = 32_768, 16
_RUN_BYTES = 6 << 20
_MOST_PARTS = 2048


class Delivery(NamedTuple):
    """Consecutive messages that are consumed together."""

    messages: list[Fetched]
    frame: bytes | None  # None for a run.
    size: int = 0  # Of the messages' values.
    strays: Sequence[Fetched] = ()  # Foreign messages that came between the frame's parts.


class Inbox:
    def __init__(self, partition: Partition, offset: int, *, takes_messages: bool = False, joins: bool = False) -> None:
        self.partition = partition
        self.size = 0  # Bytes waiting.
        self._takes_messages, self._joins = takes_messages, joins
        self._waiting: deque[Fetched] = deque()
        self.fetched = offset
        self.end = offset  # Of the partition as of the last fetch, open transactions included.

    @property
    def position(self) -> int:
        """Every offset below this one is consumed, or holds no message."""
        return self._waiting[0].offset if self._waiting else self.fetched

    @property
    def ready(self) -> bool:
        """Whether a whole delivery is here."""
        return self._next(math.inf) is not None

    def has_passed(self, offset: int) -> bool:
        """Say whether all that can be taken below the offset has been."""
        return self.position >= offset or (self.fetched >= offset and not self.ready)

    def add(self, messages: Sequence[Fetched], fetched: int) -> None:
        """Take what a poll gave, and the offset that the next one starts from."""
        if messages and messages[0].offset < self.fetched:  # Another task is further back on a shared lane.
            messages = [message for message in messages if message.offset >= self.fetched]
        self._waiting.extend(messages)
        self.size += _size(messages)
        self.fetched = max(self.fetched, fetched)

    def take(self, before: float, is_usable: Callable[[Delivery], bool] = lambda _: True) -> Delivery | None:
        """Take the next delivery, if it is all here and usable by now. A run stops short of the offset `before`."""
        if delivery := self._next(before):
            if not is_usable(delivery):
                return None
            self.size -= delivery.size
            for _ in delivery.messages:
                self._waiting.popleft()
        return delivery

    def _next(self, before: float) -> Delivery | None:
        if not self._waiting:
            return None
        value = self._waiting[0].value or b""
        framed = value.startswith(MAGIC)
        if self._joins if framed else self._takes_messages:
            return self._run(before, framed)
        if (part := as_part(value)) and part.number == 0 and 0 < part.total <= _MOST_PARTS:
            return self._whole(part.total)
        return Delivery([self._waiting[0]], value, len(value))

    def _run(self, before: float, framed: bool) -> Delivery:
        run, size = [], 0
        for message in itertools.islice(self._waiting, _RUN_FRAMES if framed else _RUN_MESSAGES):
            value = message.value or b""
            if message.offset >= before or size > _RUN_BYTES or value.startswith(MAGIC) != framed:
                break
            run.append(message)
            size += len(value)
        return Delivery(run, None, size)

    def _whole(self, total: int) -> Delivery | None:
        messages: list[Fetched] = []
        parts: list[memoryview] = []
        strays = []
        for message in self._waiting:
            value = message.value or b""
            part = as_part(value)
            if part and (part.number, part.total) == (len(parts), total):
                parts.append(part.data)
            elif parts and (value.startswith(MAGIC) or (part and part.number == 0)):
                break  # The next frame begins, so this one stays short and fails its checksum.
            else:
                strays.append(message)
            messages.append(message)
            if len(parts) == total or len(strays) > _MOST_PARTS:
                break
        else:
            return None
        return Delivery(messages, b"".join(parts), _size(messages), strays)


def _size(messages: Sequence[Fetched]) -> int:
    return sum([len(message.value or b"") for message in messages])
