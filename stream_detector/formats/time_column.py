"""A table's times: from one column or several, in any spelling and zone."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from stream_detector.core.records import TIME, TIME_TYPE
from stream_detector.formats.base import LINE, STAMP, LineBlock
from stream_detector.formats.roles import Roles, clock_parts, date_parts
from stream_detector.formats.times import DATE_DIGITS, UNORDERED_DATE, from_unix, parse_times
from stream_detector.formats.values import is_missing, is_not
from stream_detector.formats.zones import TRAILING_ZONE, Zone, label_in_name, to_utc, zone_named
from stream_detector.settings.reading import ReadSettings

DAY_FIRST = {"dmy": True, "mdy": False, None: None}
UNIX = "unix"
DAYS = "days"  # A spreadsheet's, counted from 30 December 1899.
HOURS, MINUTES = SHORT_CLOCKS = (" ${1}:00", " 00:${1}")  # What a time of day of one or two digits stands for.
_DAYS_TO_1970 = 25_569
_HAS_OFFSET = r"\d:?\d\d(?:[.,]\d+)?(?i: ?[ap]m)? ?(?:Z|UTC|GMT)$|[T :]\d\d?[:.]?\d\d.*[-+]\d\d(?::?\d\d)?(?: \d{4})?$"
_MAY_NAME_ZONE = r"[A-Z]{2}[TZKB]\b|UTC.|[\])]\s*$|/[A-Z]\w+$"
_COUNT = r"^[-+]?[\d.]+(?:[eE][-+]?\d+)?$"
_TWO_HOURS = 7_200_000_000


class TimeColumn:
    """Reads times. What a file shows of their spelling is set here, by whoever has looked at it."""

    def __init__(self, settings: ReadSettings) -> None:
        self.day_first = DAY_FIRST[settings.date_order]
        self.pattern = settings.time_format  # UNIX, DAYS, a short clock or strptime's. With none, each value tells.
        self.newest_first = False
        self.title_zone: str | None = None  # Named above the header.
        self.aliases: dict[str, str] = {}  # For zones whose abbreviations are unclear by themselves.
        self._zone = settings.time_zone
        self._repeated: dict[tuple[Any, ...], int] = {}  # Each series' last time in an hour that came twice.

    def read(self, block: LineBlock, table: pl.DataFrame, roles: Roles) -> tuple[pl.DataFrame, pl.Series]:
        """Give the times in UTC, and the table without the lines whose time is unusable."""
        if roles.time == (STAMP,):
            return table, (table[STAMP] * 1000).cast(TIME_TYPE)
        text = time_text(table, roles.time)
        times, labels = self.as_written(text)
        if (labels := self._labels(table, roles, text, labels)) is not None:
            times, unclear = self._in_utc(times, labels, table, roles)
            shown = pl.DataFrame([table[LINE], labels.alias("time zone")])
            block.reject(shown, unclear, is_not("time zone", "clear without --time-zone"))
            table, times, text = table.filter(~unclear), times.filter(~unclear), text.filter(~unclear)
        if times.null_count() == text.null_count():
            return table, times
        shown = pl.DataFrame([table[LINE], text.alias(TIME)])
        bad = times.is_null() & ~shown.select(is_missing(pl.col(TIME))).to_series()
        unordered = pl.col(TIME).str.contains(f"^{UNORDERED_DATE}") & pl.lit(self.day_first is None)
        cause = pl.when(unordered).then(is_not(TIME, "clear without --date-order")).otherwise(is_not(TIME, "a time"))
        block.reject(shown, bad, cause)
        return table.filter(~bad), times.filter(~bad)

    def as_written(self, text: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        """Read the times as UTC unless they have an offset. Also give the zones that they name, if any does."""
        if self.pattern == UNIX:
            return _or_spelt(from_unix(text.str.strip_chars()), text, self.day_first), None
        if self.pattern == DAYS:
            seconds = ((text.cast(float, strict=False) - _DAYS_TO_1970) * 86_400).round()
            return _or_spelt(from_unix(seconds), text, self.day_first), None
        if self.pattern in SHORT_CLOCKS:
            text = text.str.replace(r" (\d)$", " 0$1").str.replace(r" (\d\d)$", self.pattern)
        elif self.pattern:
            return _by_pattern(text.str.strip_chars(), self.pattern), None
        if not re.search(_MAY_NAME_ZONE, (text[0] if len(text) else None) or ""):
            times = parse_times(text, self.day_first)
            if times.null_count() == text.null_count() or not text.str.contains(_MAY_NAME_ZONE).any():
                return times, None
        parts = text.str.strip_chars().str.extract_groups(TRAILING_ZONE).struct.unnest()
        bare = (parts["time"] + parts["year"].fill_null("")).fill_null(text)
        labels = parts["zone"].set(bare.str.contains(_HAS_OFFSET), "UTC")
        return parse_times(bare, self.day_first), labels

    def unclear_zone(self, table: pl.DataFrame, roles: Roles) -> str | None:
        """Give the zone of some rows if none of them has a clear one."""
        text = time_text(table, roles.time)
        labels = self._labels(table, roles, text, self.as_written(text)[1])
        found = [] if labels is None else labels.unique(maintain_order=True).to_list()
        return found[0] if found and all(self._zone_of(label) is None for label in found) else None

    def has_no_zone(self, table: pl.DataFrame, roles: Roles) -> bool:
        """Whether the first time is taken for UTC only because nothing says otherwise."""
        if self._zone or self.title_zone or roles.zone or self.pattern == UNIX or any(map(label_in_name, roles.time)):
            return False
        text = time_text(table.head(1), roles.time).str.strip_chars()
        return not text.str.contains(f"{_HAS_OFFSET}|{_MAY_NAME_ZONE}").any()

    def _zone_of(self, label: str) -> Zone | None:
        return label if label == self._zone else zone_named(self.aliases.get(label, label), self._zone)

    def _labels(self, table: pl.DataFrame, roles: Roles, text: pl.Series, own: pl.Series | None) -> pl.Series | None:
        """Give the zone of each time: its own, or else the header's, a column's or the setting's."""
        header = next(filter(None, map(label_in_name, roles.time)), self.title_zone)
        column = table[roles.zone].cast(pl.String) if roles.zone and not header else None
        fallback = self._zone if self._zone and header != "UTC" else header
        if self.pattern == UNIX or (own is None and column is None and fallback in (None, "UTC")):
            return None
        text = text.str.strip_chars()
        if self.pattern and self.pattern not in SHORT_CLOCKS:
            absolute = pl.repeat(self.pattern.endswith(("z", "%s", "%+")), len(text), eager=True)
        else:
            absolute = text.str.contains(_HAS_OFFSET) | (text.str.contains(_COUNT) & ~text.str.contains(DATE_DIGITS))
        given = [pl.lit(each) for each in (own, column, fallback or "UTC") if each is not None]
        return pl.select(pl.when(absolute).then(pl.lit("UTC")).otherwise(pl.coalesce(given))).to_series()

    def _in_utc(
        self, times: pl.Series, labels: pl.Series, table: pl.DataFrame, roles: Roles
    ) -> tuple[pl.Series, pl.Series]:
        """Convert the times, and mark those whose zone is unclear."""
        unclear = pl.repeat(False, len(times), eager=True)
        for label in labels.unique():
            rows = (labels == label).arg_true()
            zone = self._zone_of(label)
            if zone is None:
                unclear.scatter(rows, True)
            elif zone:
                times.scatter(rows, to_utc(times.gather(rows), zone, partial(self._is_later, table, roles, rows)))
        return times, unclear

    def _is_later(
        self,
        table: pl.DataFrame,
        roles: Roles,
        zone_rows: pl.Series,
        rows: pl.Series,
        early: pl.Series,
        late: pl.Series,
    ) -> Sequence[bool]:
        """Tell the second of an hour that came twice: by when the message was sent, or by its series' order."""
        part = table[zone_rows.gather(rows)]
        if STAMP in part:
            return (part[STAMP] * 2000 > early + late).to_list()
        names = [name for name in (*roles.entity, roles.metric) if name]
        chosen = []
        for series, first, second in zip(part[names].rows() or [()] * len(part), early, late, strict=True):
            last = self._repeated.get(series)
            is_same_night = last is not None and abs(last - first) < _TWO_HOURS
            if self.newest_first:
                chosen.append(not (is_same_night and second >= last))
            else:
                chosen.append(is_same_night and first <= last)
            self._repeated[series] = second if chosen[-1] else first
        return chosen


def time_text(table: pl.DataFrame, names: tuple[str, ...]) -> pl.Series:
    """Join the columns of a time into one text."""
    if len(names) == 1:
        return table[names[0]].cast(pl.String)
    parts, count = (
        [pl.col(name).cast(pl.String).str.strip_chars().str.strip_suffix(".0") for name in names],
        date_parts(names),
    )
    if count == 1:
        date = parts[0].str.replace(r"[T ]00:00:00Z?$", "")  # As a spreadsheet or a data frame keeps a date.
    elif count == 2:
        date = pl.format("{}-{}", *parts[:2]).str.to_date("%Y-%j", strict=False).cast(pl.String).fill_null(parts[1])
    else:
        date = pl.format("{}-{}-{}", *parts[:3])
    if count == 1 and not clock_parts(names[1:]):
        clock = parts[1].str.replace(r"^\d{3}$", "0$0")
        is_clock = clock.str.contains(r"^\d\d?[:.]\d\d([-+:. ]|[aApPZ]|$)|^(\d\d?|\d{4}|\d{6})$")
        return table.select(pl.when(is_clock).then(date + " " + clock).otherwise(pl.coalesce(clock, date))).to_series()
    fields = [part.str.zfill(2) for part in [*parts[count:], *[pl.lit("0")] * 3][:3]]
    return table.select(date + pl.format(" {}:{}:{}", *fields)).to_series()


def _or_spelt(times: pl.Series, text: pl.Series, day_first: bool | None) -> pl.Series:
    """Add the times that are spelt out among numbers."""
    if times.null_count() == text.null_count():
        return times
    return times.fill_null(parse_times(text.set(times.is_not_null(), None), day_first))


def _by_pattern(text: pl.Series, pattern: str) -> pl.Series:
    if ("%H" in pattern or "%I" in pattern) and "%M" not in pattern:  # polars wants both.
        text, pattern = text + " 00", pattern + " %M"
    if "%y" not in pattern.lower() and "%F" not in pattern and "%s" not in pattern and "%+" not in pattern:
        text, pattern = "1970-01-01 " + text, "%F " + pattern
    pattern = pattern.replace(".%f", "%.f")  # As Python spells it.
    return text.str.to_datetime(pattern, time_unit="us", time_zone="UTC", strict=False)
