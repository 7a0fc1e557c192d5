"""Times, however they are spelt. One with no zone is UTC."""

import re

import polars as pl

from stream_detector.core.records import TIME_TYPE

_EARLIEST, _LATEST = -30_610_224_000 * 10**6, 253_370_764_800 * 10**6  # The years 1000 and 9999.

_END_OF_DAY = r"([T ])24:00(:00|$|[^:])"
_YEAR_AFTER_CLOCK = r"^[A-Za-z]{3} ([A-Za-z]{3}) +(\d\d?) ([\d:]+(?: UTC| GMT| [-+]\d{4})?) (\d{4})$"  # As C writes it.
_YEAR_LAST = r"\d\d?(?P<gap>[-/.])\d\d?(?P=gap)(?P<year>\d{4}|\d\d)"
_SPELLING = re.compile(
    rf"""(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?: \d{{4}}(?P<iso>[-/.])\d\d?(?P=iso)\d\d?
      | {_YEAR_LAST}
      | \d\d?(?P<before>\.?[-/\ ]?)[a-z]{{3,9}}(?P<after>[.,]?[-/\ ]?)(?P<named_year>\d{{4}}|\d\d)
      | [a-z]{{3,9}}(?P<month_first>\.?\ )\d\d?(?P<comma>,?\ )\d{{4}}
      | (?P<compact>\d{{8}}) )
    (?: (?P<join>[T_:]|,?\ +)
        (?: \d\d?(?P<colon>[:.-])\d\d?(?P<seconds>(?P=colon)\d\d?(?P<fraction>[.,]\d+)?)?
          | (?P<digits>\d{{6}}|\d{{4}}) )
        (?P<half>\ ?[ap]m)?
        (?P<zone>\ ?(?:Z|UTC|GMT))?
        (?P<offset>\ ?[-+]\d\d(?::?\d\d)?)? )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# A date whose first two numbers could be day and month in either order. With dots, the day always leads.
UNORDERED_DATE = r"\b(\d\d?)[-/](\d\d?)[-/](?:\d{4}|\d\d)(?:\b|T)"
# Up to the day, hour, minute or second. As Unix seconds, ten such digits would lie in 2030 or later.
DATE_DIGITS = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:(?:[01]\d|2[0-3])(?:[0-5]\d){0,2})?(?:\.0)?$"


def parse_times(values: pl.Series, day_first: bool | None = None) -> pl.Series:
    """Read each value on its own, giving null where it is no time or where day and month could be either."""
    text = values.cast(pl.String).str.strip_chars()
    first = next(iter(text.drop_nulls().head(1)), "")
    times = _parse_like(first, text, day_first)
    if times.null_count() == text.null_count():
        return times
    rest = pl.DataFrame({"text": text}).with_row_index().filter(times.is_null() & text.is_not_null())
    cell = pl.col("text")
    respelt = cell.str.replace(_END_OF_DAY, "${1}00:00$2").str.replace(_YEAR_AFTER_CLOCK, "$2 $1 $4 $3")
    rest = rest.with_columns(respelt.str.replace_all(r"\s+", " "), days=cell.str.contains(_END_OF_DAY).cast(int))
    shape = cell.str.replace_all(r"\d", "0").str.replace_all(r"[A-Za-z]{3,}", "a")
    for _, alike in rest.group_by(shape.alias("shape")):
        if _is_number(example := alike["text"][0]) or _SPELLING.fullmatch(example):
            parsed = _parse_like(example, alike["text"], day_first)
            times.scatter(alike["index"], alike.select(pl.lit(parsed) + pl.duration(days="days")).to_series())
    return times


def from_unix(values: pl.Series) -> pl.Series:
    """Read counts since 1970, even those whose digits could be a date."""
    return values.to_frame().select(_from_count(pl.first())).to_series()


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+(e[-+]?[0-9]+)?", text, re.IGNORECASE) is not None


def _parse_like(example: str, text: pl.Series, day_first: bool | None) -> pl.Series:
    cell = pl.first()
    if _is_number(example):
        time = _from_number(cell)
    elif (spelling := _SPELLING.fullmatch(example)) is None:
        return pl.Series(text.name, dtype=TIME_TYPE).extend_constant(None, len(text))
    elif spelling["gap"] in ("/", "-") and day_first is None:
        one, other = (_strptime(cell, _pattern(spelling, order)) for order in (True, False))
        time = pl.when(one.is_null()).then(other).when(other.is_null() | (one == other)).then(one)
    else:
        cell = cell.str.replace(r"(:\d\d),", "${1}.") if "," in (spelling["fraction"] or "") else cell
        time = _strptime(cell, _pattern(spelling, bool(day_first) or spelling["gap"] == "."))
    # A lazy query parses once, however often the expression uses the result.
    return text.to_frame().lazy().select(time.alias(text.name)).collect(engine="in-memory").to_series()


def _strptime(text: pl.Expr, pattern: str) -> pl.Expr:
    time = text.str.to_datetime(pattern, time_unit="us", time_zone="UTC", strict=False, cache=False)
    return _in_range(time.to_physical())


def _in_range(microseconds: pl.Expr) -> pl.Expr:
    return pl.when(microseconds.is_between(_EARLIEST, _LATEST)).then(microseconds).cast(TIME_TYPE)


def _from_number(text: pl.Expr) -> pl.Expr:
    """Parse digits such as 202401311200, or else a count since 1970."""
    digits = pl.when(text.str.contains(DATE_DIGITS)).then(text.str.strip_suffix(".0").str.pad_end(14, "0"))
    return pl.coalesce(_strptime(digits, "%Y%m%d%H%M%S"), _from_count(text))


def _from_count(count: pl.Expr) -> pl.Expr:
    """Read a count since 1970, whose size tells its unit."""
    value = count.cast(pl.Float64, strict=False)
    size = value.abs()
    scale = pl.when(size < 1e11).then(1e6).when(size < 1e14).then(1e3).when(size < 1e17).then(1.0).otherwise(1e-3)
    return _in_range((value * scale).round().cast(int, strict=False))


def _pattern(spelling: re.Match[str], day_first: bool) -> str:
    """The strptime pattern of a spelling."""
    part = spelling.groupdict("")
    year = "%y" if len(part["year"] or part["named_year"]) == 2 else "%Y"
    if part["iso"]:
        date = part["iso"].join(["%Y", "%m", "%d"])
    elif part["gap"]:
        date = part["gap"].join(["%d", "%m", year] if day_first else ["%m", "%d", year])
    elif part["named_year"]:
        date = f"%d{part['before']}%B{part['after']}{year}"
    else:
        date = "%Y%m%d" if part["compact"] else f"%B{part['month_first']}%d{part['comma']}%Y"
    weekday = re.sub("[A-Za-z]+", "%A", part["weekday"])
    if not part["join"]:
        return weekday + date
    fields = ["%I" if part["half"] else "%H", "%M"] + ["%S"] * bool(part["seconds"] or len(part["digits"]) == 6)
    digits = len(part["fraction"]) - 1  # polars parses a fixed count of them several times as fast.
    fraction = f".%{digits}f" if digits in (3, 6, 9) else "%.f" * bool(part["fraction"])
    clock = part["colon"].join(fields) + fraction + re.sub("[A-Za-z]+", "%p", part["half"])
    return weekday + date + part["join"] + clock + part["zone"] + re.sub("[-+].*", "%#z", part["offset"])
