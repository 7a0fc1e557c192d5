"""Which files belong to which sensor, where no column says so: by the times that they cover, and their names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stream_detector.core.errors import UserError
from stream_detector.core.records import ENTITY, TIME
from stream_detector.formats.daily_files import DAY, MONTH, YEAR
from stream_detector.formats.one_file import FileRead, read_file
from stream_detector.settings.reading import ReadSettings

_CLOCK = r"[T_ -](?:[01]\d|2[0-3])(?:[-_.:]?[0-5]\d){1,2}Z?"
_DATE = re.compile(
    rf"[-_. ]*(?<!\d)(?:(?:{YEAR}[-_./]?{MONTH}[-_./]?{DAY}|{DAY}[-_.]{DAY}[-_.]{YEAR})(?:{_CLOCK})?"
    rf"|{YEAR}[-_./]{MONTH}|(?<=/){YEAR}(?=/))(?!\d)"
)
_SERIAL_NUMBER = re.compile(r"[-_. (]*\d+\)?$")

_Place = tuple[str, ...]  # The parts of a path that stay the same from one of a sensor's files to the next.


class Span(NamedTuple):
    """The times in which a file has an attribute."""

    first: int
    last: int
    file: str
    entity: str | None
    attribute: str


def spans_of(files: Iterable[FileRead], settings: ReadSettings) -> list[Span]:
    spans: dict[tuple[str, str | None, str], Span] = {}
    for file in files:
        with suppress(UserError):
            for records in read_file(file, settings, lambda _: None, can_sort=False):
                if TIME not in records.table or not len(times := records.table[TIME].to_physical().drop_nulls()):
                    continue
                entity = records.table[0, ENTITY] if ENTITY in records.table else None
                first, last = int(times.quantile(0.01, "lower") or 0), int(times.quantile(0.99, "higher") or 0)
                for attribute in records.attributes:
                    key = (file.name, entity, attribute.name)
                    before = spans.get(key, Span(first, last, *key))
                    spans[key] = Span(min(before.first, first), max(before.last, last), *key)
    return list(spans.values())


def overlapping(spans: Iterable[Span]) -> tuple[str, str] | None:
    """Find two files that give one sensor the same attribute at the same times, for most of the shorter one."""
    latest: dict[tuple[str | None, str], Span] = {}
    for span in sorted(spans, key=lambda span: (span.first, span.last)):
        other = latest.setdefault((span.entity, span.attribute), span)
        shared, shorter = min(other.last, span.last) - span.first, min(span.last - span.first, other.last - other.first)
        if other.file != span.file and 2 * shared > shorter:
            return other.file, span.file
        if span.last > other.last:
            latest[span.entity, span.attribute] = span
    return None


def sensor_names(spans: list[Span]) -> dict[str, str]:
    """Name each file's sensor, so that one sensor's files follow one another. Give none if their paths do not tell."""
    paths = {file: Path(file).absolute() for file in dict.fromkeys(span.file for span in spans)}
    fitting = []
    for place_of in (_undated, _unnumbered, _folder):
        names = _short_names({file: place_of(path) for file, path in paths.items()})
        if not overlapping(span._replace(entity=names[span.file]) for span in spans):
            fitting.append(names)
    # A number or a folder may be what tells sensors apart, so those count only if they join files.
    return min(fitting, key=lambda names: len(set(names.values())), default={})


def stem_of(path: Path) -> str:
    """Strip a file's name of its suffixes."""
    return re.sub(r"(?<=.)(\.[A-Za-z][A-Za-z2]{1,6}){1,2}$", "", path.name)


def _undated(path: Path) -> _Place:
    parts = _DATE.sub("", (path.parent / stem_of(path)).as_posix()).split("/")
    return tuple(filter(None, (part.strip("-_. ") for part in parts)))


def _unnumbered(path: Path) -> _Place:
    """Leave out the number that ends a name. Beside a date, that is the sensor's."""
    return _undated(path if _DATE.search(path.name) else path.parent / _SERIAL_NUMBER.sub("", stem_of(path)))


def _folder(path: Path) -> _Place:
    return _undated(path if _DATE.search(path.name) else path.parent)


def _short_names(places: Mapping[str, _Place]) -> dict[str, str]:
    """Name each place by as few of its last parts as tell it from the others."""
    endings = Counter(place[start:] for place in set(places.values()) for start in range(len(place)))
    return {
        file: "/".join(next((place[n:] for n in reversed(range(len(place))) if endings[place[n:]] == 1), place))
        for file, place in places.items()
    }
