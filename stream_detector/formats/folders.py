"""The files that some paths stand for, and whether each is a sensor of its own."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from stream_detector.core.errors import UserError
from stream_detector.core.records import ENTITY, TIME, Reject
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.formats.base import NoDataError, Reporter
from stream_detector.formats.content import is_hidden, members
from stream_detector.formats.flows.folder import is_other_log, log_kind
from stream_detector.formats.limits import HEAD_BYTES
from stream_detector.formats.notes import Note, NoteKind
from stream_detector.formats.one_file import FileRead, read_file, requiring_records
from stream_detector.settings.reading import ReadSettings


class _Glance(NamedTuple):
    """What the start of a file shows."""

    feed: str | None = None
    is_one_sensor: bool = False  # Whether it has times, and no column for the entity.
    no_data: str | None = None  # Why it holds nothing to score, if so.


class _Span(NamedTuple):
    first: int
    last: int


def gather(paths: Sequence[Path], settings: ReadSettings, report: Reporter) -> tuple[list[FileRead], ReadSettings]:
    """List the files, with those of folders and archives and the sheets of workbooks. Also give how to read them."""
    files, glances = list[FileRead](), dict[str, _Glance]()
    if absent := [path for path in paths if str(path) != "-" and not path.exists()]:
        raise UserError(f"{absent[0]}: no such file")
    listed = [(path, list(_files_in(path))) for path in paths]
    skipped = _other_zeek_logs([file for _, found in listed for file in found], report)
    for path, found in listed:
        if not (found := [file for file in found if file not in skipped]) and skipped:
            continue
        if len(found) != 1 or path.is_dir():
            glances |= {file.name: _glance(file, settings) for file in found}
            found = _with_data(path, found, glances, report)
        files += found
    stems = Counter(stem_of(Path(file.name)) for file in files)
    files = [file._replace(stem=_distinct_stem(Path(file.name), stems)) for file in files]
    stored = [file for file in files if file.path.is_file()]
    if len(stored) > 1 and not (settings.file_as_entity or settings.entity):
        first = glances.get(stored[0].name) or _glance(stored[0], settings)
        if first.is_one_sensor and (pair := _overlapping(stored, settings)):
            text = f"{pair[0]} and {pair[1]} cover the same times, so each file is taken for a sensor of its own"
            report(Note(NoteKind.FILE_AS_ENTITY, text))
            settings = replace(settings, file_as_entity=True)
    return files, settings


def stem_of(path: Path) -> str:
    """Strip a file's name of its suffixes."""
    return re.sub(r"(?<=.)(\.[A-Za-z][A-Za-z2]{1,6}){1,2}$", "", path.name)


def _distinct_stem(path: Path, stems: Counter[str]) -> str:
    return f"{stem_of(path.absolute().parent)}/{stem_of(path)}" if stems[stem_of(path)] > 1 else stem_of(path)


def _files_in(path: Path) -> Iterator[FileRead]:
    if path.is_dir():
        for each in sorted(path.rglob("*")):
            if each.is_file() and not is_hidden(str(each.relative_to(path))):
                yield from _files_in(each)
    elif path.is_file() and len(names := members(path)) > 1:
        yield from (FileRead(path, member=name) for name in names)
    else:
        yield FileRead(path)


def _other_zeek_logs(files: list[FileRead], report: Reporter) -> set[FileRead]:
    """Find the logs that Zeek wrote beside its conn.log, if that is among the files."""
    names = {file: Path(file.name).name for file in files if file.path.is_file()}
    if "conn" not in map(log_kind, names.values()):
        return set()
    others = set()
    for file, name in names.items():
        with suppress(UserError):  # Reading the file will say it.
            if is_other_log(name, next(file.content().chunks(HEAD_BYTES), b"")):
                others.add(file)
    if kinds := sorted({log_kind(names[file]) or "" for file in others}):
        report(Note(NoteKind.SKIPPED, f"flows are in conn.log, so Zeek's other logs are left out: {', '.join(kinds)}"))
    return others


def _with_data(path: Path, files: list[FileRead], glances: dict[str, _Glance], report: Reporter) -> list[FileRead]:
    """Leave out what only lies among the data: a description, a picture or a list of stations."""
    has_feed = any(glances[file.name].feed not in (None, TABLE) for file in files)
    kept = []
    for file in files:
        glance = glances[file.name]
        if cause := glance.no_data or (has_feed and glance.feed == TABLE and f"{file.name}: has no times"):
            report(Note(NoteKind.SKIPPED, f"{cause}; it is left out"))
        else:
            kept.append(file)
    if not kept:
        raise UserError(f"{path}: holds no file with readable records")
    return kept


def _glance(file: FileRead, settings: ReadSettings) -> _Glance:
    notes: list[Reject | Note] = []
    try:
        batches = requiring_records(file.name, read_file(file, settings, notes.append, HEAD_BYTES, can_sort=False))
        records = next(each for each in batches if each.attributes)
    except UserError as error:  # Reading the file will say any other.
        return _Glance(no_data=str(error) if isinstance(error.__cause__ or error, NoDataError) else None)
    roles = [note for note in notes if isinstance(note, Note) and note.kind is NoteKind.ROLES]
    if roles and records.feed == SENSORS and TIME not in records.table and not settings.feed:
        return _Glance(TABLE)  # Such as a list of the stations.
    return _Glance(records.feed, records.feed == SENSORS and bool(roles) and not roles[0].column)


def _overlapping(files: list[FileRead], settings: ReadSettings) -> tuple[str, str] | None:
    """Find two files that give one sensor the same attribute at the same times, for most of the shorter one."""
    spans: dict[tuple[str | None, str], dict[str, _Span]] = {}
    for file in files:
        with suppress(UserError):
            for records in read_file(file, settings, lambda _: None, can_sort=False):
                if TIME not in records.table or not len(times := records.table[TIME].to_physical().drop_nulls()):
                    continue
                entity = records.table[0, ENTITY] if ENTITY in records.table else None
                first, last = times.quantile(0.01, "lower") or 0, times.quantile(0.99, "higher") or 0
                for attribute in records.attributes:
                    known = spans.setdefault((entity, attribute.name), {})
                    before = known.get(file.name, _Span(int(first), int(last)))
                    known[file.name] = _Span(min(before.first, int(first)), max(before.last, int(last)))
    for known in spans.values():
        (name, latest), *later = sorted(known.items(), key=lambda item: item[1])
        for other, span in later:
            if 2 * (min(latest.last, span.last) - span.first) > min(span.last - span.first, latest.last - latest.first):
                return name, other
            name, latest = (other, span) if span.last > latest.last else (name, latest)
    return None
