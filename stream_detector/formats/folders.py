"""The files that some paths stand for, and whether each is a sensor of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from stream_detector.core.errors import UserError
from stream_detector.core.records import TIME, Reject
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.formats.base import NoDataError, Reporter
from stream_detector.formats.content import is_hidden, members
from stream_detector.formats.file_sensors import overlapping, sensor_names, spans_of, stem_of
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
        if first.is_one_sensor and (pair := overlapping(spans := spans_of(stored, settings))):
            names = sensor_names(spans)
            files = [file._replace(stem=names.get(file.name, file.stem)) for file in files]
            count = len({file.stem for file in files})
            outcome = "each file is taken for a sensor of its own"
            if count < len(files):
                outcome = f"the {len(files):,} files are taken for {count:,} sensors, by their names"
            report(Note(NoteKind.FILE_AS_ENTITY, f"{pair[0]} and {pair[1]} cover the same times, so {outcome}"))
            settings = replace(settings, file_as_entity=True)
    return files, settings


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
