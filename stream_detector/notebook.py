"""`stream_detector.detect`: the command of that name, for a program or a notebook."""

import difflib
import html
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import polars as pl
from msgspec.structs import fields

from stream_detector.cli._detection import Detection
from stream_detector.core.errors import UserError
from stream_detector.core.output import atomic_file
from stream_detector.core.records import Records
from stream_detector.core.stage import Labels
from stream_detector.formats.files import read_files, read_frame
from stream_detector.formats.frames import from_pandas, to_pandas
from stream_detector.settings.alerts import AlertSettings, MuteSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.rules import RuleSettings

_Settings = TypeVar("_Settings", bound=msgspec.Struct)
_STRUCTS = (ReadSettings, DetectorSettings, AlertSettings, MuteSettings, RuleSettings)
_FLAGS = {"score": "score_columns", "missing_value": "missing_values"}  # Those that differ from their settings' names.


@dataclass(frozen=True)
class Results:
    """What `detect` found. As the last value of a notebook's cell, it shows the report."""

    labels: Any  # A row for each record, as the command writes it: a pandas frame if one was given, or else polars.
    incidents: list[dict[str, Any]]  # The incidents' events, as the lines of `--incidents`.
    notes: list[str]  # What the command says on standard error: the columns' roles, bad lines and a summary.
    _page: Callable[[], bytes] = field(compare=False)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Save the report's page."""
        with atomic_file(Path(path)) as file:
            file.write(self._page())

    def __repr__(self) -> str:
        return f"<Results: {self.notes[-1]}>"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 85vh; min-height: 600px; border: 0"
        page = html.escape(self._page().decode())
        return f'<iframe title="Report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def detect(data: Any, **settings: Any) -> Results:
    """Score and label every record, through the same stages as `stream-detector detect`.

    `data` is a pandas or polars frame, a pandas series, a path, or several paths. A pandas index counts as a column if
    it has a name or holds times. The settings are the command's, as in `time_zone="Europe/Berlin"`; one that can be
    repeated takes a list. Input that cannot be read raises `UserError`, with the command's message.
    """
    settings = {_FLAGS.get(name, name): value for name, value in settings.items()}
    known = [each.name for struct in _STRUCTS for each in fields(struct)]
    for name in settings.keys() - known:
        hint = "".join(f"; did you mean {each}?" for each in difflib.get_close_matches(name, known, n=1))
        raise TypeError(f"no setting is named {name}{hint}")
    reading, notes = _filled(ReadSettings, settings), list[str]()
    detector, alerts = _filled(DetectorSettings, settings), _filled(AlertSettings, settings)
    detection = Detection(
        reading, detector, alerts, _filled(MuteSettings, settings), _filled(RuleSettings, settings), notes.append
    )
    is_pandas = type(data).__module__.partition(".")[0] == "pandas"
    sources, batches = _read(from_pandas(data) if is_pandas else data, reading, detection)
    detection.keep_report(io.BytesIO(), sources)
    tables, incidents = [], []
    for result in detection.run(batches, alerting=True):
        if isinstance(result, Labels):
            tables.append(result.table)
        else:
            incidents.append(msgspec.json.decode(msgspec.json.encode(result.message())))
    labels = pl.concat(tables, how="diagonal_relaxed")
    return Results(to_pandas(labels) if is_pandas else labels, incidents, [*notes, detection.summary()], detection.page)


def _read(data: Any, reading: ReadSettings, detection: Detection) -> tuple[list[Path], Iterator[Records]]:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return [Path("Data frame")], read_frame(data.lazy().collect(), reading, detection.tell)
    try:
        paths = [Path(each) for each in ([data] if isinstance(data, str | os.PathLike) else data)]
    except TypeError:
        raise TypeError(f"detect takes a pandas or polars frame, or paths, but not {type(data).__name__}") from None
    if not paths:
        raise UserError("no file was given")
    return paths, read_files(paths, reading, detection.tell)


def _filled(struct: type[_Settings], settings: dict[str, Any]) -> _Settings:
    values = {}
    for each in (each for each in fields(struct) if settings.get(each.name) is not None):
        value = settings[each.name]
        if each.default == ():
            value = value if isinstance(value, list | tuple | set) else [value]
            value = [item if isinstance(item, dict) else str(item) for item in value]  # A rule is a dict.
        try:
            values[each.name] = msgspec.convert(value, each.type)
        except msgspec.ValidationError as error:
            raise UserError(f"bad value {value!r} for {each.name}. {error}.".replace("`", "")) from None
    return struct(**values)
