"""Positions in files as format version 1 kept them: digests of the stored bytes, and counts of what those gave."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from producers.sent import Progress, Scan, SentContent
from stream_detector.core.errors import UserError
from stream_detector.core.records import Reject
from stream_detector.formats.content import is_plain
from stream_detector.formats.files import progress_in, read_numbered
from stream_detector.formats.one_file import FileRead
from stream_detector.settings.reading import ReadSettings


class StoredBytes(Struct, frozen=True):
    """The start of a file as it was stored, compressed or not."""

    path: str
    size: int
    sha256: bytes

    def starts(self, path: Path) -> bool:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(min(1 << 20, self.size - file.tell())):
                digest.update(block)
        return digest.digest() == self.sha256


class CountedFiles(Struct, frozen=True):
    """How many records and rejects were sent of some files, merged. Only the files can turn that into lines."""

    files: list[StoredBytes]
    records: int
    rejects: int
    finished: bool

    def as_content(self, paths: Sequence[Path], settings: ReadSettings) -> list[SentContent]:
        """Say what this means for the files at hand."""
        if self.finished:
            plain = [SentContent(file.path, file.size, file.sha256, finished=True) for file in self.files]
            return [*self._decompressed(paths), *plain]
        found = [next(filter(file.starts, paths), None) for file in self.files] if self.records else []
        begun = [path for path in found if path]
        if len(begun) < len(found) and begun:
            raise UserError(
                f"part of {begun[0]} was already sent, with other files. Give the same files as then, "
                "or --repeat to send all of it"
            )
        if not begun:  # So that an edit is noticed.
            return [
                SentContent(file.path, file.size, file.sha256, progress=Progress(1))
                for file in self.files[: len(found)]
            ]
        return self._counted_again(
            [FileRead(path, file.size) for path, file in zip(begun, self.files, strict=True)], settings
        )

    def _decompressed(self, paths: Sequence[Path]) -> Iterator[SentContent]:
        for path in paths:
            for file in () if is_plain(path) else self.files:
                if (file.path == path.resolve().as_uri() or file.size == path.stat().st_size) and file.starts(path):
                    yield replace(_content(FileRead(path, file.size), file), finished=True)

    def _counted_again(self, reads: list[FileRead], settings: ReadSettings) -> list[SentContent]:
        """Read the same bytes as then, to find the lines that the counts had reached."""
        sent = [_content(read, file) for read, file in zip(reads, self.files, strict=True)]
        records, rejects = self.records, self.rejects

        def count_reject(index: int, line: int, _: Reject) -> None:
            nonlocal rejects
            if (rejects := rejects - 1) >= 0:
                sent[index] = replace(sent[index], rejected_line=max(line, sent[index].rejected_line))

        with suppress(UserError):
            for batch in read_numbered(reads, settings, lambda _: None, count_reject, can_sort=False):
                for index, line, row in progress_in(batch.table.head(max(records, 0))):
                    sent[index] = replace(sent[index], progress=Progress(line, row))
                records -= len(batch)
                if records <= 0 and rejects <= 0:
                    break
        return sent


def _content(read: FileRead, file: StoredBytes) -> SentContent:
    scan = Scan(read.chunks())
    return SentContent(file.path, scan.size, scan.digest, samples=scan.samples)
