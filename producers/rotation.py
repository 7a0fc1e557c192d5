"""A log's files, known by their content: rotation changes names, and compression inodes too."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from xopen import xopen

from stream_detector.formats.limits import BLOCK_BYTES, HEAD_BYTES

UNREADABLE = (OSError,)
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
END_BYTES = 1024
_STAMP = r"[-._]\d\d[-:\d][-:_T\d]{3,}"  # A date, a time of day, or a range of them.


class FileOffset(Struct, frozen=True):
    """The end of what has been read of one file."""

    offset: int
    line: int
    inode: int
    digest: bytes  # A digest of the file's first bytes and those before the offset.


class LogFile:
    """An open file, which stays readable when it is renamed or deleted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._raw = path.open("rb", buffering=0)  # A buffer would hide a truncation.
        self.is_compressed = path.suffix in _COMPRESSED
        self._content = xopen(self._raw, "rb", threads=0) if self.is_compressed else self._raw
        self._first = self._last = b""
        self._end = 0  # Of `_last`.

    def __del__(self) -> None:
        with suppress(AttributeError):
            self._raw.close()

    def status(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def read(self, offset: int, size: int) -> bytes:
        if not self.is_compressed:
            return os.pread(self._raw.fileno(), size, offset)
        try:
            return self._decompressed(offset, size)
        except Exception as error:  # Each kind of compression has an error class of its own.
            raise OSError(str(error)) from error

    def _decompressed(self, offset: int, size: int) -> bytes:
        # Going back in an archive means starting over, so keep the parts that are read again.
        self._first = self._first or self._content.read(HEAD_BYTES)
        if offset + size <= HEAD_BYTES:
            return self._first[offset : offset + size]
        start = self._end - len(self._last)
        kept = self._last[offset - start :] if start <= offset else b""
        if len(kept) < size:
            self._content.seek(offset + len(kept))
            self._last = kept = kept + self._content.read(size - len(kept))
            self._end = offset + len(kept)
        return kept[:size]

    def chunks(self) -> Iterator[bytes]:
        offset = 0
        while data := self.read(offset, BLOCK_BYTES):
            offset += len(data)
            yield data

    def fingerprint(self) -> bytes:
        """Digest the file's head, which tells one finished file from another."""
        return _digest(self.read(0, HEAD_BYTES))

    def offset_at(self, offset: int, line: int) -> FileOffset:
        size = min(offset, END_BYTES)
        digest = digest_ends(self.read(0, size), self.read(offset - size, size))
        return FileOffset(offset, line, self.status().st_ino, digest)

    def holds(self, reached: FileOffset) -> bool:
        return self.offset_at(reached.offset, reached.line).digest == reached.digest


def find_holder(log: Path, reached: FileOffset) -> LogFile | None:
    """Find the file that the offset was reached in, or its copy, under whatever name."""

    def likeliest_first(sibling: tuple[Path, os.stat_result]) -> tuple[bool, bool, bool, int]:
        path, status = sibling
        return status.st_ino != reached.inode, path == log, path.suffix in _COMPRESSED, -status.st_mtime_ns

    def search() -> LogFile | None:
        for path, _ in sorted(_siblings(log), key=likeliest_first):
            with suppress(*UNREADABLE):
                if (file := LogFile(path)).holds(reached):
                    return file
        return None

    return _without_renames(log, search)


def find_unread(log: Path, since: int, finished: Sequence[bytes]) -> LogFile | None:
    """Find the oldest unfinished file with content: the log itself, unless it was rotated meanwhile."""

    def search() -> LogFile | None:
        live = None
        with suppress(FileNotFoundError):
            live = LogFile(log)
        known = {*finished, live and live.fingerprint()}  # Its copy waits until it is truncated.
        for path in (path for written, path in rotated_files(log) if written >= since):
            # An archive may still be in the making, and then its original is here too.
            with suppress(FileNotFoundError, EOFError):
                if (file := LogFile(path)).read(0, 1) and file.fingerprint() not in known:
                    return file
        return live if live and live.status().st_size else None

    return _without_renames(log, search)


def _without_renames(log: Path, search: Callable[[], LogFile | None]) -> LogFile | None:
    """Search again if files were renamed, made or removed meanwhile, since one may have slipped past."""

    def names() -> dict[Path, int]:
        return {path: status.st_ino for path, status in _siblings(log)}

    while True:
        before, found = names(), search()
        if names() == before:
            return found


def rotated_files(log: Path) -> list[tuple[int, Path]]:
    """List the log's rotated files, oldest first, each with the time when it was last written."""
    name, stem, suffix = map(re.escape, (log.name, log.stem, log.suffix))
    packing = "|".join(map(re.escape, _COMPRESSED))
    pattern = re.compile(rf"(?:{name}\.(?P<age>\d{{1,4}})|{name}{_STAMP}|{stem}{_STAMP}{suffix})(?:{packing})?")
    found = [
        (status.st_mtime_ns, -int(match["age"] or 0), path)
        for path, status in _siblings(log)
        if (match := pattern.fullmatch(path.name))
    ]
    return [(written, path) for written, _, path in sorted(found)]


def _siblings(log: Path) -> Iterator[tuple[Path, os.stat_result]]:
    folders = [log.parent]
    if log.parent.name == "current":  # zeekctl archives logs/current/conn.log in logs/2025-01-31/.
        folders += log.parent.parent.glob("[0-9]*/")
    for folder in folders:
        for path in folder.glob("*"):
            with suppress(FileNotFoundError):  # Rotation may be under way.
                if path.name.startswith(log.stem) and path.is_file():
                    yield path, path.stat()


def digest_ends(first: bytes, last: bytes) -> bytes:
    """Digest the first and the last `END_BYTES` of some content, or all of it twice if it is shorter."""
    return _digest(first + last)


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=12).digest()
