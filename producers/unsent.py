"""Working out what is new in the files that `produce` is given."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from producers.last_line import finished_size
from producers.sent import Progress, Scan, SentContent, holds_any, starts_alike
from stream_detector.core.errors import UserError
from stream_detector.formats import parquet
from stream_detector.formats.content import is_plain
from stream_detector.formats.notes import Note, NoteKind
from stream_detector.formats.one_file import FileRead


class Unsent(NamedTuple):
    """A file that has more to send, and how much of it has gone."""

    read: FileRead
    sent: SentContent
    scan: Scan


def find_unsent(
    reads: Sequence[FileRead], known: Sequence[SentContent], report: Callable[[Note], None]
) -> list[Unsent]:
    """Leave out the files that hold nothing new. Raise `UserError` for one that was edited after it was sent."""
    files = []
    for given in reads:
        path, read = given.path, given._replace(size=finished_size(given.path))
        if read.size != path.stat().st_size:
            text = "the last line seems unfinished, so it waits for the next run; if it is whole, end it with a newline"
            report(Note(NoteKind.UNFINISHED_LINE, text, str(path)))
        scan = Scan(read.chunks(), known)
        if any(match.sent.finished and match.sent.size == scan.size for match in scan.matches):
            report(Note(NoteKind.RESUMED, f"{read.name} was already sent; --repeat sends it again"))
            continue
        _refuse_edited(read, scan, known)
        begun = next(
            (match.sent for match in scan.matches if match.progress.row and match.progress == scan.progress), None
        )
        if begun and begun.size < scan.size:  # Its records are counted in time order, which the new lines would change.
            if not is_plain(path):
                raise UserError(f"{read.name} has grown since part of it was sent; --repeat sends all of it again")
            scan = Scan((read := read._replace(size=begun.size)).chunks(), known)
            report(
                Note(NoteKind.RESUMED, f"{read.name} has grown since part of it was sent; run again for the new lines")
            )
        rejected_line = max((match.rejected_line for match in scan.matches), default=0)
        sent = SentContent(
            _uri(read),
            scan.size,
            scan.digest,
            samples=() if scan.head.startswith(parquet.MAGIC) else scan.samples,
            time=time.time(),
            progress=scan.progress,
            rejected_line=rejected_line,
        )
        files.append(Unsent(read._replace(after_line=scan.progress.line), sent, scan))
    return _without_copies(files, report)


def _refuse_edited(read: FileRead, scan: Scan, known: Sequence[SentContent]) -> None:
    """Refuse a file that holds some of what was sent, but does not start with all of it."""
    matched = {match.sent.key for match in scan.matches}
    since = max((match.sent.time for match in scan.matches), default=-1)  # Then it was sent in spite of older ones.
    path = _uri(read)
    others = [sent for sent in known if sent.finished or sent.progress > Progress()]
    others = [sent for sent in others if sent.key not in matched and sent.time > since]
    last_here = max((sent for sent in others if sent.path == path), key=lambda sent: sent.time, default=None)
    advice = "--repeat sends all of it again"
    if last_here and (not last_here.samples or holds_any(read.chunks(), last_here.samples)):
        raise UserError(f"{read.name} has been edited since it was sent; {advice}")
    if original := next((sent for sent in others if starts_alike(scan, sent)), None):
        name = unquote(original.path.removeprefix("file://"))
        raise UserError(f"{read.name} is an edited or shorter copy of {name}, which was sent; {advice}")


def _without_copies(files: list[Unsent], report: Callable[[Note], None]) -> list[Unsent]:
    """Leave out each file that another starts with. Of equal ones, the first stays."""
    kept: list[Unsent] = []
    copies: dict[tuple[int, bytes], str] = {}
    for file in sorted(files, key=lambda file: -file.sent.size):
        if original := copies.get(file.sent.key):
            report(Note(NoteKind.RESUMED, f"{file.read.name} is left out: all of it is in {original}"))
            continue
        kept.append(file)
        shorter = [each.sent for each in files if 0 < each.sent.size < file.sent.size and _may_start(file, each)]
        matches = Scan(file.read.chunks(), shorter).matches if shorter else []
        copies |= dict.fromkeys([file.sent.key, *(match.sent.key for match in matches)], file.read.name)
    names = {file.read.name for file in kept}
    return [file for file in files if file.read.name in names]


def _may_start(longer: Unsent, shorter: Unsent) -> bool:
    return longer.scan.head.startswith(shorter.scan.head)


def _uri(read: FileRead) -> str:
    return (read.path.resolve() / (read.member or "")).as_uri()
