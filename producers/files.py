"""Files as a source. They are known by their content, so that no line is sent twice."""

import hashlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from producers.counted import CountedFiles
from producers.sent import PREFIX, Progress, SentContent
from producers.source import Item, Step
from producers.unsent import find_unsent
from stream_detector.core.errors import UserError
from stream_detector.core.records import Pause, Reject
from stream_detector.formats.base import FILE, LINE, ROW, Reporter
from stream_detector.formats.files import progress_in, read_numbered
from stream_detector.formats.folders import gather
from stream_detector.formats.notes import Note, NoteKind
from stream_detector.formats.one_file import FileRead
from stream_detector.settings.reading import ReadSettings

_GATHERED = 4  # Batches to a step: each transaction costs every stage some milliseconds.


class FilesPosition(Struct, frozen=True):
    """What one command has sent."""

    files: list[SentContent]
    counted: CountedFiles | None = None  # In place of those, from format version 1.

    def sent(self, paths: Sequence[Path], settings: ReadSettings) -> list[SentContent]:
        return self.counted.as_content(paths, settings) if self.counted else self.files


Known = Callable[[Sequence[Path]], list[SentContent]]  # Gives all that any source has sent, given the files at hand.


def archived(sent: SentContent) -> dict[str, FilesPosition]:
    """Give sent content a position of its own, for when its source moves on to other content."""
    return {f"{PREFIX}{sent.size}-{sent.digest.hex()}": FilesPosition([sent])}


class Files:
    """A `Source` of several files, merged in time order. What comes through a pipe is always new."""

    position_type = FilesPosition

    def __init__(
        self,
        paths: Sequence[Path],
        settings: ReadSettings,
        report: Reporter,
        known: Known = lambda _: [],
        progress: Callable[[int], None] | None = None,
        step_rows: int = 1_000_000,
    ) -> None:
        paths = list(dict.fromkeys(paths))
        self._reads, self._settings = gather(paths, settings, report)
        self._report, self._known, self._progress = report, known, progress
        self._step_rows = step_rows
        pipe = uuid.uuid4().hex
        names = [path.resolve().as_uri() if _is_stored(path) else pipe for path in paths]
        self.name = PREFIX + hashlib.sha256(" ".join(names).encode()).hexdigest()[:32]

    def steps(self, position: FilesPosition | None) -> Iterator[Step]:
        stored = [read for read in self._reads if _is_stored(read.path)]
        paths = [read.path for read in stored if not read.member]
        before = position.sent(paths, self._settings) if position else []
        unsent = find_unsent(stored, [*before, *self._known(paths)], self._report)
        files = {file.read.name: file for file in unsent}
        reads = [
            files[read.name].read if read.name in files else read
            for read in self._reads
            if read.name in files or not _is_stored(read.path)
        ]
        if not reads:
            return
        # A file that was begun alone is counted in flows, so it is paired to its end.
        begun = {name for name, file in files.items() if file.sent.progress.row}
        reads = [read._replace(pairs=len(self._reads) == 1 or read.name in begun) for read in reads]
        for path, file in files.items():
            if file.sent.progress > Progress():
                sent = f"line {line:,}" if (line := file.sent.progress.line) else "what was sent"
                self._report(Note(NoteKind.RESUMED, f"Carrying on after {sent} of {path}"))
        tracker = _Tracker(
            {index: files[read.name].sent for index, read in enumerate(reads) if read.name in files}, self._report
        )
        continued = {match.sent.key for file in unsent for match in file.scan.matches}
        steps = self._send(reads, tracker, gathered=_GATHERED if len(reads) == len(files) else 1)
        left = {name: each for sent in before if sent.key not in continued for name, each in archived(sent).items()}
        yield next(steps)._replace(archive=left)
        yield from steps

    def _send(self, reads: list[FileRead], tracker: "_Tracker", gathered: int) -> Iterator[Step]:
        """Make the steps. With `gathered` at 1, what a pipe gave does not wait for more."""
        items, rows = list[Item](), 0
        try:
            for records in read_numbered(
                reads, self._settings, self._report, tracker.add_reject, self._progress, tracker.end
            ):
                for table in tracker.unsent(records.table).iter_slices(self._step_rows):
                    items += [*tracker.advance(table), replace(records, table=table.drop(FILE, LINE, ROW))]
                    rows += table.height
                    if len(items) >= gathered or rows >= self._step_rows:
                        yield Step(items, tracker.position())
                        items, rows = [], 0
        except UserError:
            yield Step([*items, *tracker.finish(), *([Pause()] if tracker.has_advanced else [])], tracker.position())
            raise
        yield Step([*items, *tracker.finish(), Pause()], tracker.position())


def _is_stored(path: Path) -> bool:
    return path != Path("-") and (path.is_file() or path.is_dir())


class _Tracker:
    """Keeps how far each file has been sent, by its index. A reject waits until its line is passed."""

    def __init__(self, files: dict[int, SentContent], report: Reporter) -> None:
        self._files, self._report = files, report
        self._start = {index: sent.progress for index, sent in files.items() if sent.progress > Progress()}
        self._rejects: list[tuple[int, int, Reject]] = []
        self._ended: set[int] = set()
        self.has_advanced = False

    def position(self) -> FilesPosition:
        return FilesPosition(list(self._files.values()))

    def add_reject(self, index: int, line: int, reject: Reject) -> None:
        sent = self._files.get(index)
        if not sent or line > max(sent.rejected_line, self._start.get(index, Progress()).line):
            self._rejects.append((index, line, reject))

    def end(self, index: int) -> None:
        """Note that a file was read to its end without an error."""
        self._ended.add(index)

    def unsent(self, table: pl.DataFrame) -> pl.DataFrame:
        """Drop what an earlier run sent. That is read all the same, so that files merge as they did then."""
        if not self._start:
            return table
        line, row = (
            table[FILE].replace_strict(list(self._start), list(values), default=0, return_dtype=pl.Int64)
            for values in zip(*self._start.values(), strict=True)
        )
        return table.filter((table[LINE] > line) | ((table[LINE] == line) & (table[ROW] > row)))

    def advance(self, table: pl.DataFrame) -> list[Reject]:
        """Count the records as sent, and return the rejects that are to go with them."""
        self.has_advanced = True
        for index, line, row in progress_in(table):
            if index in self._files:
                self._files[index] = replace(self._files[index], progress=Progress(line, row))
        return self._take(lambda index, line: index not in self._files or line <= self._files[index].progress.line)

    def finish(self) -> list[Reject]:
        """Mark the files that were read to their ends, and return the remaining rejects."""
        for index, line, _ in self._rejects:
            if sent := self._files.get(index):
                self._files[index] = replace(sent, rejected_line=max(sent.rejected_line, line))
        for index in self._ended & self._files.keys():
            self._files[index] = replace(self._files[index], finished=True)
        return self._take(lambda *_: True)

    def _take(self, is_due: Callable[[int, int], bool]) -> list[Reject]:
        due = [reject for index, line, reject in self._rejects if is_due(index, line)]
        self._rejects = [each for each in self._rejects if not is_due(*each[:2])]
        for reject in due:
            self._report(reject)
        return due
