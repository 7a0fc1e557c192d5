"""What has been sent of files, known by content: a file may be renamed, compressed, copied or grown."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import StrEnum
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from producers.rotation import END_BYTES, digest_ends
from stream_detector.core.errors import UserError
from stream_detector.formats.content import occurrences

PREFIX = "files:"  # Of the names that these positions are stored under.
_SAMPLE_BYTES = 128
_SAMPLED_BYTES = 2**14  # At each end of the content.


class Digest(StrEnum):
    """What a digest is taken over."""

    WHOLE = "whole"
    ENDS = "ends"  # The first and last bytes alone, which a follower can check at every poll.


class Sample(NamedTuple):
    """A few lines, by which an edited copy is recognised."""

    offset: int
    text: bytes


class Progress(NamedTuple):
    """How far the records of some content have been sent."""

    line: int = 0  # Of a JSON array, the item; of Parquet, the row.
    row: int = 0  # Records sent of the lines after that, in a format that puts them in another order.


class SentContent(Struct, frozen=True):
    """The first bytes of a file, decompressed, and how much of them has been sent."""

    path: str  # Where it was then, as a URI. It serves only to notice an edit.
    size: int
    digest: bytes
    over: Digest = Digest.WHOLE
    samples: tuple[Sample, ...] = ()
    time: float = 0  # When it was read, in Unix seconds.
    progress: Progress = Progress()
    finished: bool = False
    rejected_line: int = 0  # Bad lines up to this one have been sent too.

    @property
    def key(self) -> tuple[int, bytes]:
        return self.size, self.digest


class Match(NamedTuple):
    """Sent content that a file starts with, and what that leaves to send."""

    sent: SentContent
    progress: Progress
    rejected_line: int


class Scan:
    """One pass over a file's content, which digests it and finds the sent content that it starts with."""

    def __init__(self, chunks: Iterable[bytes], known: Iterable[SentContent] = ()) -> None:
        self.matches: list[Match] = []
        self.size = self._breaks = 0
        self.head = self._tail = b""
        self._hash = hashlib.sha256()
        self._waiting = sorted(known, key=lambda sent: -sent.size)
        with suppress(UserError):  # Damage ends the content. Reading the file will say so.
            for chunk in chunks:
                while self._waiting and (end := self._waiting[-1].size - self.size) < len(chunk):
                    self._add(chunk[:end])
                    chunk = chunk[end:]
                    self._compare(self._waiting.pop(), chunk[:1])
                self._add(chunk)
        while self._waiting and self._waiting[-1].size == self.size:
            self._compare(self._waiting.pop(), b"")

    @property
    def digest(self) -> bytes:
        return self._hash.digest()

    @property
    def samples(self) -> tuple[Sample, ...]:
        return sample_lines(self.head, self._tail, self.size)

    @property
    def progress(self) -> Progress:
        """How far any earlier run got."""
        return max((match.progress for match in self.matches), default=Progress())

    def _add(self, data: bytes) -> None:
        self._hash.update(data)
        self.size += len(data)
        self._breaks += occurrences(data, "\n")
        self.head += data[: _SAMPLED_BYTES - len(self.head)]
        self._tail = (self._tail + data[-_SAMPLED_BYTES:])[-_SAMPLED_BYTES:]

    def _compare(self, sent: SentContent, next_byte: bytes) -> None:
        ends = min(self.size, END_BYTES)
        digest = self.digest if sent.over is Digest.WHOLE else digest_ends(self.head[:ends], self._tail[-ends:])
        if digest != sent.digest:
            return
        progress, rejected_line = sent.progress, sent.rejected_line
        is_open = not self._tail.endswith((b"\n", b"\r"))
        if sent.finished:
            progress = Progress(max(progress.line, self._breaks + is_open))
        if is_open and next_byte not in b"\r\n":  # The last line has grown, so it is another line now.
            progress, rejected_line = min(progress, Progress(self._breaks)), min(rejected_line, self._breaks)
        self.matches.append(Match(sent, progress, rejected_line))


def sample_lines(head: bytes, tail: bytes, size: int) -> tuple[Sample, ...]:
    """Take two samples from the start of some content, past its header, and one from its end."""
    lines = head[:_SAMPLED_BYTES].splitlines(keepends=True)
    length = min(_SAMPLE_BYTES, size // 8)  # Then up to the end of a line.
    offsets = list(accumulate(map(len, lines), initial=0))
    found = [_sample(head, offsets[max(1, len(lines) * share // 3)], length) for share in (1, 2) if lines]
    if start := tail.rfind(b"\n", 0, max(len(tail) - length - 2, 0)) + 1:
        found.append(Sample(size - len(tail) + start, _sample(tail, start, length).text))
    # Logs of one kind share their comments.
    return tuple(each for each in found if each.text.strip() and b"\n#" not in b"\n" + each.text)


def _sample(data: bytes, start: int, length: int) -> Sample:
    end = data.find(b"\n", start + length) + 1 or len(data)
    return Sample(start, data[start : min(end, start + 2 * _SAMPLE_BYTES)])


def starts_alike(scan: Scan, sent: SentContent) -> bool:
    """Say whether a file has the sent content's first two samples, at the same offsets."""
    alike = [each for each in sent.samples[:2] if scan.head.startswith(each.text, each.offset)]
    return len(alike) == 2 and all(len(each.text) >= _SAMPLE_BYTES // 2 for each in alike)


def holds_any(chunks: Iterable[bytes], samples: Sequence[Sample]) -> bool:
    """Say whether one of the samples starts a line anywhere in the content, with any line endings."""
    wanted, data = [b"\n" + each.text.replace(b"\r", b"") for each in samples], b"\n"
    with suppress(UserError):
        for chunk in chunks:
            data = data[-2 * _SAMPLE_BYTES :] + chunk.replace(b"\r", b"")
            if any(text in data for text in wanted):
                return True
    return False
