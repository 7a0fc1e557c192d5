"""Following a growing log through rotation, truncation and restarts."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from producers.rotation import UNREADABLE, Bookmark, LogFile, find_bookmarked, find_unread, rotated_files
from producers.source import Step
from stream_detector import formats
from stream_detector.core.errors import UserError
from stream_detector.core.records import Records, Reject, Tick
from stream_detector.formats.limits import BLOCK_BYTES, HEAD_BYTES
from stream_detector.settings.reading import ReadSettings

POLL_SECONDS = 0.1
POLLS_A_TICK = 50
_REMEMBERED_FILES = 16
# The start of a line that is data and no header: a JSON object, or fields of which one is a number.
_ROW = re.compile(rb"^(?:[ \t]*\{|(?:[^#\n][^\n]*[,;|\t])?\"?-?\d+(?:\.\d+)?\"?(?:[,;|\t]|\r?$))", re.MULTILINE)


class FollowPlace(Struct):
    """All that a follower needs to carry on."""

    since: int  # Rotated files last written before this time, in nanoseconds, are history,
    finished: list[bytes]  # as are those with these fingerprints, which may be compressed or copied later.
    mark: Bookmark | None = None  # None between files.
    header: bytes = b""  # For a log that is truncated under a writer that does not repeat it.


class FollowedLog:
    """A `Source` that sends a log from its start, and then each line once it is whole."""

    place_type = FollowPlace

    def __init__(
        self,
        path: Path,
        settings: ReadSettings,
        notify: Callable[[str], None],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._path = path.absolute()  # Not resolved: a link to the current file or folder may move.
        self._settings, self._notify, self._sleep = settings, notify, sleep
        self._place = FollowPlace(0, [])
        self._file: LogFile | None = None
        self._reader: formats.Reader | None = None
        self._lent_lines = 0  # Of a header that the reader was given, and that the file lacks.
        self._rejects: list[Reject] = []

    @property
    def name(self) -> str:
        return f"follow:{self._path}"

    def steps(self, place: FollowPlace | None) -> Iterator[Step]:
        try:
            self._place = place or self._first_place()
            self._find_place()
            idle = 0
            while True:
                if step := self._advance():
                    yield step
                    continue
                if idle % POLLS_A_TICK == 0:
                    yield Step([Tick(datetime.now(UTC))], self._place)
                idle += 1
                self._sleep(POLL_SECONDS)
        except UNREADABLE as error:
            path = getattr(error, "filename", None) or (self._file.path if self._file else self._path)
            raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error

    def _first_place(self) -> FollowPlace:
        if LogFile(self._path).is_compressed:
            raise UserError(f"{self._path}: a compressed file cannot be followed")
        place = FollowPlace(0, [])
        for written, path in rotated_files(self._path)[-_REMEMBERED_FILES:]:
            place.since = written + 1
            with suppress(*UNREADABLE):
                place.finished.append(LogFile(path).fingerprint())
        return place

    def _find_place(self) -> None:
        mark = self._place.mark
        self._file, self._reader = find_bookmarked(self._path, mark) if mark else None, None
        if mark and not self._file:
            self._notify(f"{self._path} was truncated or removed after line {mark.line - 1:,}, and left no copy")
            self._place.mark = None
            self._place.since += 1  # A copy made just before the last lines that were read holds nothing new.

    def _advance(self) -> Step | None:
        """The next step, if there is anything new."""
        if self._place.mark is None:
            self._file, self._reader = self._next_file(), None
        file = self._file
        if file is None:
            return None
        if (step := self._read(file)) or self._is_live(file):
            return step
        # A writer keeps to the renamed file until it starts the next, and its other threads a moment longer.
        if self._place.mark and self._next_file(file.fingerprint()) is None:
            return None
        self._sleep(POLL_SECONDS)
        return self._read(file, to_end=True) or self._finish(file)

    def _finish(self, file: LogFile) -> Step:
        mark = self._place.mark
        heir = mark and find_bookmarked(self._path, mark)
        if heir and heir.path == self._path:  # Not rotated but replaced by a longer copy, as rsync does.
            self._file = heir
        else:
            self._place.finished.append(file.fingerprint())
            self._place.mark = None
        return Step([], self._place)

    def _is_live(self, file: LogFile) -> bool:
        with suppress(FileNotFoundError):
            return self._path.stat().st_ino == file.status().st_ino
        return False

    def _next_file(self, *also_finished: bytes) -> LogFile | None:
        return find_unread(self._path, self._place.since, [*self._place.finished, *also_finished])

    def _read(self, file: LogFile, to_end: bool = False) -> Step | None:
        place, written = self._place, file.status().st_mtime_ns
        offset, line = (place.mark.offset, place.mark.line) if place.mark else (_content_start(file), 1)
        data = file.read(offset, BLOCK_BYTES)
        whole = data.rfind(b"\n") + 1
        if len(data) == BLOCK_BYTES:
            data = data[: whole or None]  # A block with no line end is no record, and is rejected.
        elif not to_end:
            data = data[:whole]
        mark = file.bookmark(offset + len(data), line + data.count(b"\n"))
        if data and not place.mark and (due := self._next_file()) and due.status().st_ino != mark.inode:
            return Step([], place)  # Copied and truncated just now: the copy comes first.
        if place.mark and not file.holds(place.mark):  # Checked last, so that it vouches for the data.
            self._find_place()
            return Step([], place)
        if not data or not (reader := self._reader or self._open_reader(file, to_end)):
            return None
        items: list[Records | Reject] = [*reader.read(data, line + self._lent_lines), *self._rejects]
        self._rejects.clear()
        place.mark = mark
        if self._is_live(file):
            place.since, place.finished = max(place.since, written), place.finished[-_REMEMBERED_FILES:]
        return Step(items, place)

    def _open_reader(self, file: LogFile, is_finished: bool) -> formats.Reader | None:
        """A reader, once there is more than a header to recognise the format from."""
        head = file.read(_content_start(file), HEAD_BYTES)
        if not is_finished and len(head) < HEAD_BYTES:
            head = head[: head.rfind(b"\n") + 1]
        row = _ROW.search(head)
        if not row and len(head) < HEAD_BYTES and len(re.findall(rb"(?m)^[ \t]*[^#\s]", head)) < 2:
            return None
        self._lent_lines = 0
        if row and row.start() == 0 and not head.lstrip().startswith(b"{"):
            head, self._lent_lines = self._place.header + head, self._place.header.count(b"\n")
        else:
            self._place.header = head[: row.start()] if row else b""
        self._reader = formats.Reader(formats.Origin(str(file.path), head, self._settings, self._report))
        if self._reader.format.whole:
            raise UserError(f"{file.path}: {self._reader.format.name} is read whole, so it cannot be followed")
        return self._reader

    def _report(self, problem: Reject | str) -> None:
        if isinstance(problem, Reject):
            self._rejects.append(problem)
        else:
            self._notify(problem)


def _content_start(file: LogFile) -> int:
    """A writer that does not append leaves a hole of zeros in a log that was truncated under it."""
    start = 0
    while (block := file.read(start, HEAD_BYTES)).startswith(b"\0"):
        start += len(block) - len(block.lstrip(b"\0"))
    return start
