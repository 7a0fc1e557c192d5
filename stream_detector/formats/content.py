"""The bytes of a file, a pipe or a reply: decompressed, within limits, and as soon as they are there."""

import io
import select
import sys
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from xopen import xopen

from stream_detector.core.errors import UserError
from stream_detector.formats import workbooks
from stream_detector.formats.encodings import is_wide, narrowed
from stream_detector.formats.limits import HEAD_BYTES, MAX_DOCUMENT_BYTES, MAX_EXPANSION

_ZIP = b"PK\x03\x04"
_BLOCK_LINES = 65_536
_EXPANDED_BYTES = 4096  # At a time, since the read that meets damage gives nothing.
_PATIENCE = 0.05  # Seconds for which what a pipe has given may wait for more.
_DOCUMENT_LIMIT = f"{MAX_DOCUMENT_BYTES // 2**20} MiB"


class Content(io.RawIOBase):
    """Stored bytes, counted as they are read."""

    def __init__(
        self,
        stored: Path | bytes,
        progress: Callable[[int], None] | None = None,
        size: int | None = None,
        member: str | None = None,
    ) -> None:
        """`size` is how many of the stored bytes to read, if not all. `member` is a zipped file, or a sheet."""
        self._size, self._member = size, member
        self._stored = stored
        self._progress = progress
        self.bytes_read = self._bytes_given = 0
        self.is_pipe = isinstance(stored, Path) and (str(stored) == "-" or not stored.is_file())

    @cached_property
    def _file(self) -> io.BytesIO | io.FileIO:
        if isinstance(self._stored, bytes):
            return io.BytesIO(self._stored)
        return io.FileIO(sys.stdin.fileno(), closefd=False) if str(self._stored) == "-" else io.FileIO(self._stored)

    def close(self) -> None:
        if "_file" in vars(self):
            self._file.close()
        super().close()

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
            for piece in narrowed(self._pieces()):
                if not pieces:
                    size, due = 0, time.monotonic() + _PATIENCE
                    wanted = min(most, max(HEAD_BYTES, _BLOCK_LINES * len(piece) // (piece.count(b"\n") + 1)))
                pieces.append(piece)
                size += len(piece)
                if size >= wanted or self._is_quiet_until(due):
                    yield _drain(pieces)
        except Exception as error:  # Each kind of compression has an error class of its own.
            if pieces:
                yield _drain(pieces)
            raise UserError(_cause(error)) from error
        if pieces:
            yield _drain(pieces)

    def _pieces(self) -> Iterator[bytes]:
        with self._file, io.BufferedReader(self, HEAD_BYTES) as raw:
            if not raw.peek(len(_ZIP)).startswith(_ZIP):
                yield from self._expanded(raw)
                return
            stored: IO[bytes] = io.BytesIO(held_whole(iter(raw.read1, b""))) if self.is_pipe else self._file
            self.bytes_read = stored.seek(0, io.SEEK_END)
            with zipfile.ZipFile(stored) as archive:
                if workbooks.is_workbook(archive):
                    workbooks.check_size(archive, self._expanded)
                    yield from workbooks.as_csv(stored, self._member or _only(_members(archive)))
                else:
                    yield from self._expanded(archive.open(self._member or _only(_members(archive))))

    def _expanded(self, stored: IO[bytes]) -> Iterator[bytes]:
        stream = cast("io.BufferedReader", xopen(stored, "rb", threads=0))
        while piece := stream.read1(HEAD_BYTES if stream is stored else _EXPANDED_BYTES):
            self._bytes_given += len(piece)
            if self._bytes_given > max(MAX_DOCUMENT_BYTES, self.bytes_read * MAX_EXPANSION):
                raise UserError(f"expands more than {MAX_EXPANSION} times; decompress it yourself if you trust it")
            yield piece

    def _is_quiet_until(self, due: float) -> bool:
        if not self.is_pipe:
            return False
        wait = due - time.monotonic()
        return wait <= 0 or not select.select([self._file], [], [], wait)[0]


def is_plain(path: Path) -> bool:
    """Whether a file's bytes are its content, with lines that end at the byte of a line break."""
    with io.BufferedReader(Content(path)) as raw:
        return not (is_wide(start := raw.peek(8)) or start.startswith(_ZIP)) and xopen(raw, "rb", threads=0) is raw


def members(path: Path) -> list[str]:
    """Name the files of a zip archive, or the sheets of a workbook. Any other file has none."""
    with path.open("rb") as file:
        try:
            return _members(zipfile.ZipFile(file)) if file.read(len(_ZIP)) == _ZIP else []
        except Exception:  # Reading it will say what is wrong.
            return []


def is_hidden(name: str) -> bool:
    """Whether a file in a folder or an archive is one that systems and spreadsheets leave there."""
    return any(part.startswith((".", "~$", "__MACOSX")) for part in Path(name).parts)


def _members(archive: zipfile.ZipFile) -> list[str]:
    if workbooks.is_workbook(archive):
        return workbooks.sheets(archive)
    return sorted(each.filename for each in archive.infolist() if not each.is_dir() and not is_hidden(each.filename))


def _only(names: list[str]) -> str:
    if len(names) != 1:
        raise UserError(f"holds {len(names)} files or sheets, which can be read only from a file on disk")
    return names[0]


def _drain(pieces: list[bytes]) -> bytes:
    data = b"".join(pieces)
    pieces.clear()
    return data


def _cause(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "the compressed data is cut off"
    if isinstance(error, UserError):
        return str(error)
    return getattr(error, "strerror", None) or f"the compressed data is damaged: {error}"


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
