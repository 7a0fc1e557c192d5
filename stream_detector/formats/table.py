"""Any table's columns as records: which are the entity and the time, which are scored, and which are carried."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import ENTITY, INPUT_SUFFIX, TIME, Records
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.formats.base import LINE, LineBlock, Origin
from stream_detector.formats.limits import MAX_COLUMNS
from stream_detector.formats.notes import NoteKind
from stream_detector.formats.roles import Roles, attribute, choose_roles, find, is_among, is_carried
from stream_detector.formats.times import UNORDERED_DATE, parse_times
from stream_detector.formats.values import (
    AMBIGUOUS_NUMBER,
    decimal_mark,
    is_missing,
    is_not,
    reject_words,
    replaced,
    split_numbers,
)

DAY_FIRST = {"dmy": True, "mdy": False, None: None}
DECIMAL = {"point": ".", "comma": ",", None: None}
_ENOUGH = 10  # Values that make a pattern.
_LISTED = 8
_OURS = (ENTITY, TIME)
_SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050, counted from 30 December 1899.
_DAYS_TO_1970 = 25_569


class Table:
    """Turns the successive parts of one table into records."""

    def __init__(self, origin: Origin, likely_decimal: str | None = None) -> None:
        self._origin = origin
        self._likely_decimal = likely_decimal
        self._decimal = DECIMAL[origin.settings.decimal]
        self._day_first = DAY_FIRST[origin.settings.date_order]
        self._roles: Roles | None = None
        self._counter: str | None = None  # A first column that only numbers the rows.
        self._in_days = False  # Whether times are a spreadsheet's counts of days.
        self._numbers: Counter[str] = Counter()
        self._words: Counter[str] = Counter()
        self._seen: set[str] = set()
        self._scored: dict[str, None] = {}
        self._mixed: set[str] = set()  # Columns in which words are too common to be faults.

    @property
    def plain_numbers(self) -> Collection[str]:
        """The columns that are known by now to be scored, and to have no decimal comma."""
        return self._scored if (self._decimal or self._likely_decimal) != "," else ()

    def records(self, block: LineBlock, table: pl.DataFrame) -> Iterable[Records]:
        """Make records of line numbers and columns that are String or Float64."""
        if table.is_empty():
            return
        first = self._roles is None
        roles = self._roles = self._roles or self._begin(table)
        self._seen.update(table.columns)
        if len(self._seen) > MAX_COLUMNS + 1:
            raise UserError(f"more than {MAX_COLUMNS:,} columns")
        absent = [name for name in (roles.entity, *roles.time) if name and name not in table]
        table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in absent) if absent else table
        self._settle_date_order(table, roles)
        if self._in_days:
            cell = pl.col(roles.time[0])
            seconds = ((cell.cast(float, strict=False) - _DAYS_TO_1970) * 86_400).round()
            table = table.with_columns(pl.coalesce(seconds.cast(pl.String), cell))
        known = len(self._scored)
        table = self._parse_numbers(block, table, roles)
        if first:
            self._note_roles(table, roles)
        elif late := list(self._scored)[known:]:
            self._origin.note(NoteKind.LATE_COLUMNS, f"also scoring {_listed(late)}, which had no numbers at first")
        records = assemble(block, table, roles, self._scored, self._day_first)
        if first and roles.time and _runs_backwards(records.table[TIME]):
            text = "rows are scored in file order, but these run newest first; sort them"
            self._origin.note(NoteKind.NEWEST_FIRST, text)
        yield records

    def _begin(self, table: pl.DataFrame) -> Roles:
        settings, names = self._origin.settings, table.columns[1:]
        roles = choose_roles(names, settings)
        sample = _time_text(table.head(100), roles.time).drop_nulls() if roles.time else pl.Series()
        if len(sample):
            self._in_days = bool(sample.cast(float, strict=False).is_between(*_SPREADSHEET_DAYS).fill_null(False).all())
            if not settings.time and not any(parse_times(sample, order).count() for order in (True, False)):
                roles = roles._replace(time=())
        for flag, wanted in {"--ignore": settings.ignore, "--score": settings.score_columns}.items():
            for name in wanted:
                try:
                    find(name, names, flag)
                except UserError as error:  # It may yet appear, or be meant for another file.
                    self._origin.note(NoteKind.NO_SUCH_COLUMN, str(error), name)
        if len(names) > 1 and len(table) > _ENOUGH and not is_among(names[0], settings.score_columns):
            steps = table[names[0]].head(100).cast(float, strict=False).diff()[1:]
            self._counter = names[0] if steps.eq_missing(1).all() else None
        return roles

    def _settle_date_order(self, table: pl.DataFrame, roles: Roles) -> None:
        """Settle the order of day and month from any date past the 12th, even much later in the file."""
        if self._day_first is not None or len(roles.time) not in (1, 2):
            return
        dates = table[roles.time[0]].cast(pl.String).drop_nulls()
        if dates.is_empty() or not any(re.match(UNORDERED_DATE, date.strip()) for date in dates.head(_ENOUGH)):
            return
        self._day_first = _is_day_first(dates.str.join(" ").item())
        for data in self._origin.preview():
            if self._day_first is not None:
                return
            self._day_first = _is_day_first(data.decode(errors="replace"))
        if self._day_first is None:
            raise UserError(
                f"day and month could be either way round in {roles.time[0]} '{dates[0]}' (line {table[0, LINE]}); "
                "give --date-order dmy or --date-order mdy"
            )

    def _settle_decimal(self, text: pl.DataFrame) -> None:
        cells = pl.concat(text.get_columns(), rechunk=True)
        cells = cells.filter(cells.str.contains(r"\d[.,]\d"))
        self._decimal = decimal_mark(cells.gather_every(len(cells) // 4096 + 1))
        if self._decimal is None and len(doubtful := cells.filter(cells.str.contains(AMBIGUOUS_NUMBER))):
            self._decimal = self._likely_decimal
            if self._decimal is None:
                raise UserError(f"'{doubtful[0]}' could be a fraction or thousands; give --decimal comma or point")

    def _parse_numbers(self, block: LineBlock, table: pl.DataFrame, roles: Roles) -> pl.DataFrame:
        taken = {LINE, self._counter, *roles.time}
        names = [name for name in table.columns if name not in taken and not is_carried(name, self._origin.settings)]
        schema = table.schema
        text = [name for name in names if schema[name] == pl.String]
        if text and self._decimal is None:
            self._settle_decimal(table[text])
        numbers, words = split_numbers(table[text], self._decimal) if text else (pl.DataFrame(), {})
        filled = {column.name: len(column) - column.null_count() for column in (*table, *numbers)}
        for name in names:
            self._classify_column(name, filled[name], int(words[name].sum()) if name in words else 0)
        parsed = replaced(table, (each for each in numbers if each.name in self._scored or not self._words[each.name]))
        strays = {name: mask for name, mask in words.items() if name in self._scored and name not in self._mixed}
        return reject_words(block, table, strays, parsed)

    def _classify_column(self, name: str, numbers: int, words: int) -> None:
        """Score a column once most of its values are numbers. A few words in it are bad lines; many mean missing."""
        noted = name in self._scored and name in self._mixed
        self._numbers[name] += numbers
        self._words[name] += words
        if self._words[name] >= max(_ENOUGH, self._numbers[name] / 20) or words >= max(_ENOUGH, numbers / 20):
            self._mixed.add(name)
        if self._numbers[name] > self._words[name] or numbers > max(words, _ENOUGH**2):
            self._scored[name] = None
        if name in self._scored and name in self._mixed and not noted:
            text = f"{name} mixes words with its numbers; they are read as missing"
            self._origin.note(NoteKind.MIXED_COLUMN, text, name)

    def _note_roles(self, table: pl.DataFrame, roles: Roles) -> None:
        used = {LINE, roles.entity, *roles.time, *self._scored}
        parts = {
            "entity": roles.entity,
            "time": " + ".join(roles.time) + " (a spreadsheet's days)" * self._in_days,
            "scoring": _listed(self._scored),
            "not scoring": _listed([name for name in table.columns if name not in used]),
        }
        self._origin.note(NoteKind.ROLES, "; ".join(f"{role} {names}" for role, names in parts.items() if names))


def assemble(
    block: LineBlock, table: pl.DataFrame, roles: Roles, scored: Collection[str], day_first: bool | None
) -> Records:
    """Put the entity and time in front, rejecting the lines in which either is unusable."""
    front = []
    if roles.entity:
        table = table.with_columns(pl.col(roles.entity).str.strip_chars().fill_null(""))
        table = block.reject(table, table[roles.entity] == "", f"{roles.entity} is empty")
    if roles.time:
        table, times = _parse_time(block, table, roles.time, day_first)
        front.append(times.alias(TIME))
    if roles.entity:
        front.insert(0, table[roles.entity].alias(ENTITY))
    taken = (roles.entity, *roles.time)
    rest = {name: column for name, column in zip(table.columns, table, strict=True) if name not in taken}
    attributes = tuple(attribute(_free_name(name, rest)) for name in rest if name in scored)
    front += [column.alias(_free_name(name, rest)) if name in _OURS else column for name, column in rest.items()]
    return Records(SENSORS if roles.entity else TABLE, pl.DataFrame(front), attributes)


def _free_name(name: str, others: Collection[str]) -> str:
    if name in _OURS:
        name += INPUT_SUFFIX
        while name in others:
            name += INPUT_SUFFIX
    return name


def _parse_time(
    block: LineBlock, table: pl.DataFrame, names: tuple[str, ...], day_first: bool | None
) -> tuple[pl.DataFrame, pl.Series]:
    text = _time_text(table, names)
    times = parse_times(text, day_first)
    if times.null_count() == text.null_count():
        return table, times
    shown = pl.DataFrame([table[LINE], text.cast(pl.String).alias(TIME)])
    bad = times.is_null() & ~shown.select(is_missing(pl.col(TIME))).to_series()
    unordered = pl.col(TIME).str.contains(f"^{UNORDERED_DATE}") & pl.lit(day_first is None)
    cause = pl.when(unordered).then(is_not(TIME, "clear without --date-order")).otherwise(is_not(TIME, "a time"))
    block.reject(shown, bad, cause)
    return table.filter(~bad), times.filter(~bad)


def _time_text(table: pl.DataFrame, names: tuple[str, ...]) -> pl.Series:
    return table[names[0]] if len(names) == 1 else table.select(_joined(names)).to_series()


def _joined(names: tuple[str, ...]) -> pl.Expr:
    parts = [pl.col(name).cast(pl.String).str.strip_chars() for name in names]
    if len(parts) == 2:
        date, clock = parts
        is_clock = clock.str.contains(r"^\d\d?[:.]\d\d([:. ]|[aApPZ]|$)|^\d{4}(\d\d)?$")
        return pl.when(is_clock).then(date + " " + clock).otherwise(pl.coalesce(clock, date))
    parts = [part.str.strip_suffix(".0") for part in parts] + [pl.lit("0")] * (6 - len(parts))
    return pl.format("{}-{}-{} {}:{}:{}", *parts)


def _is_day_first(text: str) -> bool | None:
    """Say whether most of the text's unambiguous dates have the day first."""
    dates = pl.Series([text]).str.extract_all(UNORDERED_DATE).explode().drop_nulls().unique()
    numbers = dates.str.extract_groups(UNORDERED_DATE).struct.unnest().cast(pl.Int64, strict=False)
    first, second = ((column > 12).sum() for column in numbers)
    return None if first == second else first > second


def _runs_backwards(times: pl.Series) -> bool:
    steps = times.to_physical().diff()
    return bool((steps < 0).sum() > max(_ENOUGH, 10 * (steps > 0).sum()))


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(list(names)[:_LISTED]) + more
