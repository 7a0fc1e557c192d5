"""Files as a source. They are known by their content, so that no record is sent twice."""

import hashlib
import stat
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from producers.source import Step
from stream_detector.core.errors import UserError
from stream_detector.core.records import Records, Reject
from stream_detector.formats import read_files
from stream_detector.formats.notes import Note, NoteKind
from stream_detector.settings.reading import ReadSettings

PREFIX = "files:"
_GATHERED = 4  # Batches to a step: each transaction costs every stage some milliseconds.


class Fingerprint(Struct, frozen=True):
    path: str
    size: int
    sha256: bytes

    @classmethod
    def of(cls, path: Path, size: int | None = None) -> "Fingerprint":
        """Of the file's first `size` bytes, or of all that it has now."""
        size = path.stat().st_size if size is None else size
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(min(1 << 20, size - file.tell())):
                digest.update(block)
        return cls(path.resolve().as_uri(), size, digest.digest())


class FilesPosition(Struct, frozen=True):
    """Reading is deterministic, so counts are a position."""

    files: list[Fingerprint]
    records: int = 0
    rejects: int = 0
    finished: bool = False


class Files:
    """A `Source` of several files, merged in time order. What comes through a pipe is always new."""

    position_type = FilesPosition

    def __init__(
        self,
        paths: Sequence[Path],
        settings: ReadSettings,
        report: Callable[[Reject | Note], None],
        progress: Callable[[int], None] | None = None,
        step_rows: int = 1_000_000,
    ) -> None:
        self._paths = list(dict.fromkeys(paths))
        self._prints = {path: Fingerprint.of(path) for path in paths if path != Path("-") and _is_stored(path)}
        self._settings, self._report, self._progress = settings, report, progress
        self._step_rows = step_rows
        self._pipe = uuid.uuid4().hex

    @property
    def name(self) -> str:
        names = [self._prints[path].path if path in self._prints else self._pipe for path in self._paths]
        return PREFIX + hashlib.sha256(" ".join(names).encode()).hexdigest()[:32]

    def drop_sent(self, positions: dict[str, FilesPosition]) -> bool:
        """Leave out what earlier runs finished, given their positions by name. Return whether anything is left."""
        finished = {file.sha256 for position in positions.values() if position.finished for file in position.files}
        for path in [path for path, file in self._prints.items() if file.sha256 in finished]:
            self._report(Note(NoteKind.RESUMED, f"{path} was already sent; --repeat sends it again"))
            self._paths.remove(path)
            del self._prints[path]
        if self.name in positions and self._continues(positions[self.name]):
            return True
        begun = [file for position in positions.values() if position.records for file in position.files]
        for path in self._prints:
            if any(self._starts_with(path, file) for file in begun):
                raise UserError(
                    f"part of {path} was already sent, with other files. Give the same files as then, unchanged, "
                    "or --repeat to send all of it"
                )
        return bool(self._paths)

    def steps(self, position: FilesPosition | None) -> Iterator[Step]:
        files = list(self._prints.values())
        position = (
            FilesPosition(files, position.records, position.rejects)
            if position and self._continues(position)
            else FilesPosition(files)
        )
        if position.records:
            text = f"Carrying on after the {position.records:,} records that were already sent"
            self._report(Note(NoteKind.RESUMED, text))
        news = _Rejects(self._report, skip=position.rejects)
        read, sent, items = 0, position.records, list[Records | Reject]()
        gathered = _GATHERED if len(files) == len(self._paths) else 1  # What a pipe gave must not wait for more.
        try:
            for records in read_files(self._paths, self._settings, news.add, self._progress):
                unsent = records.table.slice(max(position.records - read, 0))
                read += len(records)
                for table in unsent.iter_slices(self._step_rows):
                    position = FilesPosition(files, position.records + table.height, news.count)
                    items += [*news.take(), replace(records, table=table)]
                    if len(items) >= gathered or position.records - sent >= self._step_rows:
                        yield Step(items, position)
                        sent, items = position.records, []
        except UserError:
            yield Step(items + news.take(), replace(position, rejects=news.count))
            raise
        yield Step(items + news.take(), replace(position, rejects=news.count, finished=True))

    def _continues(self, position: FilesPosition) -> bool:
        """Whether these are the same files, or one file that has only grown."""
        if len(self._paths) == len(self._prints) == len(position.files) == 1:
            return self._starts_with(self._paths[0], position.files[0])
        return position.files == list(self._prints.values())

    def _starts_with(self, path: Path, earlier: Fingerprint) -> bool:
        now = self._prints[path]
        grown = now.path == earlier.path and now.size > earlier.size
        return (Fingerprint.of(path, earlier.size) if grown else now).sha256 == earlier.sha256


class _Rejects:
    """Reports and collects rejects, past those that an earlier run sent."""

    def __init__(self, report: Callable[[Reject | Note], None], skip: int) -> None:
        self._report, self._skip = report, skip
        self._waiting: list[Reject] = []
        self.count = 0

    def add(self, news: Reject | Note) -> None:
        if isinstance(news, Reject):
            self.count += 1
            if self.count <= self._skip:
                return
            self._waiting.append(news)
        self._report(news)

    def take(self) -> list[Reject]:
        waiting, self._waiting = self._waiting, []
        return waiting


def _is_stored(path: Path) -> bool:
    return stat.S_ISREG(path.stat().st_mode)
