"""What the content of a file's columns says about them, where their names do not."""

import re
from collections.abc import Callable, Sequence

import polars as pl

from stream_detector.formats.roles import clock_parts
from stream_detector.formats.time_column import TimeColumn, time_text
from stream_detector.formats.times import DATE_DIGITS
from stream_detector.settings.reading import ReadSettings

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = r"\d\d?:\d\d"
# The start of a date that could be nothing else, such as a version.
SPELT_TIME = (
    rf"^\s*(?:(?:19|20)\d\d(?:[-/]\d\d?[-/]\d\d?(?:$|[T _])|\.\d\d\.\d\d {_CLOCK}|\d{{4}}T\d{{4}})"
    rf"|\d\d?[-/.]\d\d?[-/.](?:(?:19|20)\d\d(?:$|[T ,])|\d\d,? {_CLOCK})"
    rf"|(?:[A-Za-z]{{3,9}},? )?(?:\d\d?[-/ ]{_MONTH}[-/ ]\d\d|{_MONTH} +\d\d?,? (?:\d{{4}}|{_CLOCK}:\d\d .*\d{{4}}$)))"
)
_ONLY_CLOCK = rf"^\s*{_CLOCK}(?::\d\d(?:[.,]\d+)?)?(?i: ?[ap]m)?\s*$"
_HHMM = r"^(?:(?:[01]?\d|2[0-4])?[0-5])?\d(?:\.0)?$"
SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050.
_UNIX_SECONDS = (1e9, 2.2e9)  # 2001 to 2039.
_SAMPLE_ROWS = 200
_MOST = 0.9
_LEAST_ROWS = 20  # From which a table's shape can be told.
_SMOOTHER = 4  # How many times smaller the steps of a series must be, once it is apart from the others.


def is_unix_time(column: pl.Series) -> pl.Series:
    """Mark the numbers that would be a recent time, in any unit from seconds to nanoseconds."""
    value, (low, high) = pl.first().cast(pl.Float64, strict=False), _UNIX_SECONDS
    fits = pl.any_horizontal(value.is_between(low * 1000**power, high * 1000**power) for power in range(4))
    return column.to_frame().select(fits).to_series()


def holds_times(column: pl.Series, has_time_word: bool) -> bool:
    """Whether a column holds dates. Numbers must be of the right size, and have a fitting name or an even pace."""
    sample = column.drop_nulls().head(_SAMPLE_ROWS)
    if sample.is_empty():
        return False
    if sample.dtype == pl.String and _mostly(sample.str.contains(SPELT_TIME)):
        return True
    numbers = sample.head(1).cast(pl.Float64, strict=False)
    if (numbers[0] or 0) < 1e7:
        return False
    if _mostly(sample.cast(pl.String).str.contains(DATE_DIGITS)):
        return has_time_word or sample.n_unique() > 3
    if not _mostly(is_unix_time(sample)):
        return False
    return has_time_word or _is_even(sample.cast(pl.Float64, strict=False))


def holds_days(column: pl.Series, has_time_word: bool) -> bool:
    """Whether a column holds a spreadsheet's counts of days: with a fitting name, or at an even pace within a day."""
    days = column.drop_nulls().head(_SAMPLE_ROWS).cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    if not (len(days) and days.is_between(*SPREADSHEET_DAYS).fill_null(False).all()):
        return False
    return has_time_word or (_is_even(days) and bool((days.diff().abs() < 1).all()))


def has_clock(column: pl.Series) -> bool:
    """Whether a column of dates gives times of day too."""
    dates = column.head(_SAMPLE_ROWS).cast(pl.String).str.strip_chars()
    return bool(
        dates.str.replace("00:00:00", "").str.contains(rf"{_CLOCK}|\d{{9}}|T\d{{4}}|^\d+[.,]\d*[1-9]\d*$").any()
    )


def time_of_day(table: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Find the columns that give the time of day, for a column of bare dates."""
    for column in (table[name].head(_SAMPLE_ROWS).cast(pl.String) for name in names):
        is_digits = re.search("(?i)time|hhmm|zeit", column.name) and column.str.contains(_HHMM).all()
        if _mostly(column.str.contains(_ONLY_CLOCK)) or (is_digits and column.str.contains(r"^\d?\d00").any()):
            return [column.name]
    return clock_parts(names)


def _is_even(values: pl.Series) -> bool:
    steps = values.diff().drop_nulls()
    steps = steps.filter(steps != 0)
    return len(steps) > 5 and _mostly((steps / steps.median() - 1).abs() < 0.02)


def rough_times(table: pl.DataFrame, names: tuple[str, ...], pattern: str | None = None) -> pl.Series:
    """Read times before their spelling is settled: in whichever order of day and month reads more."""
    text, column, found = time_text(table, names), TimeColumn(ReadSettings()), []
    column.pattern = pattern
    for column.day_first in (False, True):
        found.append(column.as_written(text)[0])
        if found[-1].null_count() == text.null_count():
            break
    return min(found, key=pl.Series.null_count)


def separating_columns(
    table: pl.DataFrame, keys: Sequence[str], read_times: Callable[[], pl.Series], names: Sequence[str]
) -> list[str]:
    """Find, among `names`, the columns that tell apart series which the known `keys` would mix."""
    labels = [table[name] for name in names if _may_be_label(table[name])] if len(table) >= _LEAST_ROWS else []
    if not labels:
        return []
    times = read_times()
    known = table[list(keys)].with_columns(times.alias(" time")) if keys else times.to_frame(" time")
    distinct = known.n_unique()
    is_repeating = distinct < 0.75 * len(table)
    if keys and not is_repeating:
        return []
    if is_repeating:
        return _telling_repeats_apart(known, labels, distinct)
    texts = [label for label in labels if not _mostly(label.cast(pl.Float64, strict=False).is_not_null())]
    found = (text for text in labels if starts_again(times, text))
    mixing = (text for text in texts if _mixes_series(table, text, names))
    return [label.name] if (label := next(found, next(mixing, None))) is not None else []


def starts_again(times: pl.Series, label: pl.Series) -> bool:
    """Whether a table has each label's rows together, and its times go back where the label changes."""
    changes = label.ne_missing(label.shift())[1:]
    steps = times.to_physical().diff()[1:].sign()
    is_back = (steps == (1 if (steps.sum() or 0) < 0 else -1)).fill_null(False)
    count, backs = int(changes.sum()), int((is_back & changes).sum())
    return bool(count == label.n_unique() - 1 and backs >= max(count / 2, _MOST * int(is_back.sum()), 1))


def _may_be_label(column: pl.Series) -> bool:
    sample = column.head(_SAMPLE_ROWS).cast(pl.String)
    if sample.has_nulls() or (sample.str.contains(r"^[-+]?\d*[.,]\d*[1-9]").any() and sample.n_unique() > 20):
        return False
    return 1 < column.n_unique() <= len(column) / 5


def _telling_repeats_apart(known: pl.DataFrame, labels: list[pl.Series], distinct: int) -> list[str]:
    """Add labels to the keys until hardly any row repeats another's, if they can do that."""
    chosen: list[str] = []
    while labels and len(chosen) < 3:
        counts = [known.with_columns(label).n_unique() for label in labels]
        # Readings, too, differ between rows. But they do not come round again at every time, as a sensor's number does.
        fitting = [
            (count, -label.n_unique(), index)
            for index, (label, count) in enumerate(zip(labels, counts, strict=True))
            if count >= 1.3 * distinct
            and (count >= 0.75 * distinct * label.n_unique() or not re.match(r"\s*[-+]?[\d.,]+\s*$", str(label[0])))
        ]
        if not fitting:
            break
        distinct, _, index = max(fitting)
        known = known.with_columns(label := labels.pop(index))
        chosen.append(label.name)
        if distinct >= 0.95 * len(known):
            return chosen
    return []


def _mixes_series(table: pl.DataFrame, label: pl.Series, names: Sequence[str]) -> bool:
    """Whether the label changes at most rows, and some column is far smoother within each label's rows."""
    if label.ne_missing(label.shift()).sum() < len(label) / 2:
        return False
    values = pl.col(name for name in names if name != label.name)
    steps = values.cast(pl.String).str.replace(",", ".").str.extract(r"^\s*(-?[\d.]+)").cast(float, strict=False).diff()
    ratios = table.head(20 * label.n_unique() + _SAMPLE_ROWS).select(
        steps.abs().mean() > _SMOOTHER * steps.over(label.name).abs().mean()
    )
    return any(ratios.row(0)) if ratios.width else False


def _mostly(mask: pl.Series) -> bool:
    return mask.count() > 0 and mask.sum() >= _MOST * mask.count()
