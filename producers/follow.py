"""Following a growing log through rotation, truncation and restarts."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from producers.files import Known, archived
from producers.rotation import UNREADABLE, FileOffset, LogFile, find_holder, find_unread, rotated_files
from producers.sent import Digest, Progress, Sample, Scan, SentContent, sample_lines
from producers.source import Step
from stream_detector import formats
from stream_detector.core.errors import UserError
from stream_detector.core.records import Pause, Records, Reject
from stream_detector.formats.content import is_plain, lines_after
from stream_detector.formats.file_sensors import stem_of
from stream_detector.formats.limits import BLOCK_BYTES, HEAD_BYTES
from stream_detector.formats.notes import Note
from stream_detector.settings.reading import ReadSettings

POLL_SECONDS = 0.1
POLLS_TO_PAUSE = 10
FOLLOW_PREFIX = "follow:"
_REMEMBERED_FILES = 16
# The start of a line that is data and no header: a JSON object, or fields of which one is a number.
_ROW = re.compile(rb"^(?:[ \t]*\{|(?:[^#\n][^\n]*[,;|\t])?\"?-?\d+(?:\.\d+)?\"?(?:[,;|\t]|\r?$))", re.MULTILINE)


class FollowPosition(Struct):
    """All that a follower needs to carry on."""

    since: int  # Rotated files last written before this time, in nanoseconds, are history,
    finished: list[bytes]  # as are those with these fingerprints, which may be compressed or copied later.
    reached: FileOffset | None = None  # None between files.
    header: bytes = b""  # For a log that is truncated under a writer that does not repeat it.
    path: str = ""  # These three are as in `SentContent`.
    samples: tuple[Sample, ...] = ()
    time: float = 0

    def sent(self) -> list[SentContent]:
        """Say what has been sent of the current file, if there is one."""
        if not (reached := self.reached):
            return []
        size, digest = reached.offset, reached.digest
        return [SentContent(self.path, size, digest, Digest.ENDS, self.samples, self.time, finished=True)]


class FollowedLog:
    """A `Source` that sends a log from its start, and then each line once it is whole."""

    position_type = FollowPosition

    def __init__(
        self,
        path: Path,
        settings: ReadSettings,
        notify: Callable[[str], None],
        known: Known = lambda _: [],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._path = path.absolute()  # Not resolved: a link to the current file or folder may move.
        self._settings, self._notify, self._sleep = settings, notify, sleep
        self._position = FollowPosition(0, [])
        self._file: LogFile | None = None
        self._reader: formats.Reader | None = None
        self._header_lines = 0  # Of a header that the reader was given, and that the file lacks.
        self._rejects: list[Reject] = []
        self._known = known
        self._sent_by_others: list[SentContent] = []
        self._sent_lines: int | None = None  # Of the open file, by other commands. None until that is known.
        self._archive: dict[str, object] = {}

    @property
    def name(self) -> str:
        return f"{FOLLOW_PREFIX}{self._path}"

    def steps(self, position: FollowPosition | None) -> Iterator[Step]:
        try:
            self._position = position or self._first_position()
            self._position.path = self._path.resolve().as_uri()
            self._sent_by_others = [
                sent
                for sent in self._known([self._path] if self._path.is_file() else [])
                if sent.key not in [own.key for own in self._position.sent()]
            ]
            self._reopen()
            idle = 0
            while True:
                step = self._advance()
                idle = 0 if step and step.items else idle + (step is None)
                items = step.items if step else [Pause()] * (idle == POLLS_TO_PAUSE)
                archive, self._archive = self._archive, {}
                yield Step(items, self._position, archive)
                if step:
                    continue
                self._sleep(POLL_SECONDS)
        except UNREADABLE as error:
            path = getattr(error, "filename", None) or (self._file.path if self._file else self._path)
            raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error

    def _first_position(self) -> FollowPosition:
        if LogFile(self._path).is_compressed or not is_plain(self._path):
            raise UserError(f"{self._path}: a compressed file, a workbook or UTF-16 text cannot be followed")
        position = FollowPosition(0, [])
        for written, path in rotated_files(self._path)[-_REMEMBERED_FILES:]:
            position.since = written + 1
            with suppress(*UNREADABLE):
                position.finished.append(LogFile(path).fingerprint())
        return position

    def _reopen(self) -> None:
        reached = self._position.reached
        self._file, self._reader = find_holder(self._path, reached) if reached else None, None
        self._sent_lines = None
        if reached and not self._file:
            self._notify(f"{self._path} was truncated or removed after line {reached.line - 1:,}, and left no copy")
            self._leave_file()
            self._position.since += 1  # A copy made just before the last lines that were read holds nothing new.

    def _advance(self) -> Step | None:
        """Make the next step, if there is anything new."""
        if self._position.reached is None:
            self._file, self._reader, self._sent_lines = self._next_file(), None, None
        file = self._file
        if file is None:
            return None
        if (step := self._read(file)) or self._is_live(file):
            return step
        # A writer keeps to the renamed file until it starts the next, and its other threads a moment longer.
        if self._position.reached and self._next_file(file.fingerprint()) is None:
            return None
        self._sleep(POLL_SECONDS)
        return self._read(file, to_end=True) or self._finish(file)

    def _finish(self, file: LogFile) -> Step:
        reached = self._position.reached
        copy = reached and find_holder(self._path, reached)
        if copy and copy.path == self._path:  # Not rotated but replaced by a longer copy, as rsync does.
            self._file = copy
        else:
            self._position.finished.append(file.fingerprint())
            self._leave_file()
        return Step([], self._position)

    def _leave_file(self) -> None:
        for sent in self._position.sent():
            self._archive |= archived(sent)
        self._position.reached = None

    def _is_live(self, file: LogFile) -> bool:
        with suppress(FileNotFoundError):
            return self._path.stat().st_ino == file.status().st_ino
        return False

    def _next_file(self, *also_finished: bytes) -> LogFile | None:
        return find_unread(self._path, self._position.since, [*self._position.finished, *also_finished])

    def _read(self, file: LogFile, to_end: bool = False) -> Step | None:
        position, written = self._position, file.status().st_mtime_ns
        offset, line = (
            (position.reached.offset, position.reached.line) if position.reached else (_content_start(file), 1)
        )
        data = file.read(offset, BLOCK_BYTES)
        whole = data.rfind(b"\n") + 1
        if len(data) == BLOCK_BYTES:
            data = data[: whole or None]  # A block with no line end is no record, and is rejected.
        elif not to_end:
            data = data[:whole]
        reached = file.offset_at(offset + len(data), line + data.count(b"\n"))
        if data and not position.reached and (due := self._next_file()) and due.status().st_ino != reached.inode:
            return Step([], position)  # Copied and truncated just now: the copy comes first.
        if position.reached and not file.holds(position.reached):  # Checked last, so that it vouches for the data.
            self._reopen()
            return Step([], position)
        if not data or not (reader := self._reader or self._open_reader(file, to_end)):
            return None
        unsent, line = self._unsent(file, data, line)
        batches = reader.read(unsent, line + self._header_lines) if unsent else []
        items: list[Records | Reject] = [*(replace(records, live=True) for records in batches), *self._rejects]
        self._rejects.clear()
        head = file.read(0, min(HEAD_BYTES, reached.offset))
        position.reached, position.time = reached, time.time()
        position.samples = sample_lines(head, data, reached.offset)
        if self._is_live(file):
            position.since, position.finished = max(position.since, written), position.finished[-_REMEMBERED_FILES:]
        return Step(items, position)

    def _unsent(self, file: LogFile, data: bytes, line: int) -> tuple[bytes, int]:
        """Drop the lines that another command has sent. Return the rest, and the number of the first of them."""
        if self._sent_lines is None:
            sent = Scan(file.chunks(), self._sent_by_others).progress if self._sent_by_others else Progress()
            if sent.row:
                raise UserError(f"part of {file.path} was already sent; finish that without --follow, or give --repeat")
            self._sent_lines = sent.line
        return lines_after(data, line, self._sent_lines)

    def _open_reader(self, file: LogFile, is_finished: bool) -> formats.Reader | None:
        """Open a reader, once there is more than a header to recognise the format from."""
        head = file.read(_content_start(file), HEAD_BYTES)
        if not is_finished and len(head) < HEAD_BYTES:
            head = head[: head.rfind(b"\n") + 1]
        row = _ROW.search(head)
        if not row and len(head) < HEAD_BYTES and len(re.findall(rb"(?m)^[ \t]*[^#\s]", head)) < 2:
            return None
        self._header_lines = 0
        if row and row.start() == 0 and not head.lstrip().startswith(b"{"):
            head, self._header_lines = self._position.header + head, self._position.header.count(b"\n")
        else:
            self._position.header = head[: row.start()] if row else b""
        origin = formats.Origin(str(file.path), head, self._settings, self._report, stem=stem_of(self._path))
        self._reader = formats.Reader(origin)
        if self._reader.format.whole:
            raise UserError(f"{file.path}: {self._reader.format.name} is read whole, so it cannot be followed")
        if self._position.reached or self._sent_by_others:  # The columns' roles are to be those that its start gave.
            self._reader.read(head[: head.rfind(b"\n") + 1])
            self._rejects.clear()
        return self._reader

    def _report(self, problem: Reject | Note) -> None:
        if isinstance(problem, Reject):
            self._rejects.append(problem)
        else:
            self._notify(str(problem))


def _content_start(file: LogFile) -> int:
    """Skip the hole of zeros that a writer which does not append leaves in a log truncated under it."""
    start = 0
    while (block := file.read(start, HEAD_BYTES)).startswith(b"\0"):
        start += len(block) - len(block.lstrip(b"\0"))
    return start
