"""The bytes of a file, a pipe or a reply: decompressed, within limits, and as soon as they are there."""

import gzip
import io
import select
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from stream_detector.core.errors import UserError
from stream_detector.formats.limits import HEAD_BYTES, MAX_DOCUMENT_BYTES, MAX_EXPANSION

_GZIP = b"\x1f\x8b"
_BLOCK_LINES = 65_536
_PATIENCE = 0.05  # Seconds for which what a pipe has given may wait for more.
_DOCUMENT_LIMIT = f"{MAX_DOCUMENT_BYTES // 2**20} MiB"


class Content(io.RawIOBase):
    """Stored bytes, counted as they are read."""

    def __init__(
        self, stored: Path | bytes, progress: Callable[[int], None] | None = None, size: int | None = None
    ) -> None:
        """`size` is how many of the stored bytes to read, if not all."""
        self._size = size
        self._stored = stored
        self._progress = progress
        self.bytes_read = 0
        self.is_pipe = isinstance(stored, Path) and (str(stored) == "-" or not stored.is_file())

    @cached_property
    def _file(self) -> io.BytesIO | io.FileIO:
        if isinstance(self._stored, bytes):
            return io.BytesIO(self._stored)
        return io.FileIO(sys.stdin.fileno(), closefd=False) if str(self._stored) == "-" else io.FileIO(self._stored)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = None if self._size is None else self._size - self.bytes_read
        count = self._file.readinto(memoryview(buffer)[:left]) or 0
        self.bytes_read += count
        if self._progress:
            self._progress(count)
        return count

    def chunks(self, most: int) -> Iterator[bytes]:
        """Yield decompressed chunks of about as many lines each, up to `most` bytes. A quiet pipe's are shorter."""
        pieces: list[bytes] = []
        try:
            for piece in self._pieces():
                if not pieces:
                    size, due = 0, time.monotonic() + _PATIENCE
                    wanted = min(most, max(HEAD_BYTES, _BLOCK_LINES * len(piece) // (piece.count(b"\n") + 1)))
                pieces.append(piece)
                size += len(piece)
                if size >= wanted or self._is_quiet_until(due):
                    yield _drain(pieces)
        except (OSError, EOFError, zlib.error) as error:
            if pieces:
                yield _drain(pieces)
            raise UserError(_cause(error)) from error
        if pieces:
            yield _drain(pieces)

    def _pieces(self) -> Iterator[bytes]:
        with self._file, io.BufferedReader(self, HEAD_BYTES) as raw:
            stream = gzip.GzipFile(fileobj=raw) if is_compressed(raw.peek(2)) else raw
            total = 0
            while piece := stream.read1(HEAD_BYTES):
                total += len(piece)
                if total > max(MAX_DOCUMENT_BYTES, self.bytes_read * MAX_EXPANSION):
                    raise UserError(f"expands more than {MAX_EXPANSION} times; decompress it yourself if you trust it")
                yield piece

    def _is_quiet_until(self, due: float) -> bool:
        if not self.is_pipe:
            return False
        wait = due - time.monotonic()
        return wait <= 0 or not select.select([self._file], [], [], wait)[0]


def is_compressed(start: bytes) -> bool:
    return start.startswith(_GZIP)


def _drain(pieces: list[bytes]) -> bytes:
    data = b"".join(pieces)
    pieces.clear()
    return data


def _cause(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "the gzip data is cut off"
    if isinstance(error, zlib.error | gzip.BadGzipFile):
        return f"the gzip data is damaged: {error}"
    return getattr(error, "strerror", None) or str(error)


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut the same bytes at the ends of lines."""
    unfinished = bytearray()
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1:
            yield b"".join((unfinished, memoryview(chunk)[:end]))
            unfinished.clear()
        unfinished += chunk[end:]
        if len(unfinished) > MAX_DOCUMENT_BYTES:
            raise UserError(f"a line has not ended after {_DOCUMENT_LIMIT}")
    if unfinished:
        yield bytes(unfinished)


def lines_after(data: bytes, first_line: int, line: int) -> tuple[bytes, int]:
    """Drop the lines up to a given number. Return the rest, and the number of the first of them."""
    if (count := line - first_line + 1) <= 0:
        return data, first_line
    return b"".join(data.split(b"\n", count)[count:]), line + 1


def occurrences(data: bytes, character: str) -> int:
    """Count a character, ten times as quickly as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def held_whole(chunks: Iterable[bytes]) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            raise UserError(f"larger than {_DOCUMENT_LIMIT}, the limit for a format that is read whole")
    return bytes(data)
