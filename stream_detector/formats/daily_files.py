"""Files whose rows give only the time of day, and whose name gives the date."""

import re
from pathlib import PurePath

import polars as pl
from msgspec.structs import replace

from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.feeds.table import TABLE
from stream_detector.formats.assembly import METRIC
from stream_detector.formats.base import Origin
from stream_detector.formats.inspection import holds_days, holds_times, rough_times, time_of_day
from stream_detector.formats.roles import has_date_part, has_time_word, is_among, is_time

YEAR, MONTH, DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
# The last date, in the file's own name or in its folder's.
_DATED = re.compile(
    rf".*(?<!\d)(?:({YEAR})[-_./]?({MONTH})[-_./]?({DAY})|({DAY})[-_.]({DAY})[-_.]({YEAR}))(?!\d)(?:/?[^/]*)$"
)
_DATE = "date"
_ORDERLY = 0.9  # The share of rows that go the same way in time. An hour that is only a feature has no order.
_DAYS = " days"


class DailyFile:
    def __init__(self, date: str) -> None:
        self._date = date
        self._last = pl.DataFrame()  # Each series' latest time as written, and the days that were added to it.

    def dated(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(pl.lit(self._date).alias(_DATE))

    def past_midnight(self, records: Records) -> Records:
        """Add a day wherever a series' clock goes back by over half of one, as in a file that runs on overnight."""
        keys = [name for name in (ENTITY, METRIC) if name in records.table]
        rows = records.table.select(*keys, TIME, pl.lit(0, pl.Int64).alias(_DAYS))
        turned = (pl.col(TIME).forward_fill().diff() < pl.duration(hours=-12)).fill_null(False)
        days = (pl.col(_DAYS) + turned).cum_sum()
        rows = pl.concat([self._last, rows], how="diagonal").with_columns(days.over(keys) if keys else days)
        times = rows.tail(len(records)).select(pl.col(TIME) + pl.duration(days=_DAYS))
        timed = rows.drop_nulls(TIME)
        self._last = timed.unique(keys, keep="last") if keys else timed.tail(1)
        return replace(records, table=records.table.with_columns(times))


def daily_file(table: pl.DataFrame, origin: Origin) -> DailyFile | None:
    """Say, from a file's first rows, whether it is such a file."""
    settings, names = origin.settings, table.columns[1:]
    if settings.feed == TABLE or settings.time_format or not (found := _DATED.match(PurePath(origin.name).as_posix())):
        return None
    if has_date_part(names) or not (clock := _clock(table, origin)):
        return None
    if is_among(_DATE, names) or any(is_time(name, settings) for name in names if name not in clock):
        return None
    if any(holds(table[name], has_time_word(name)) for name in names for holds in (holds_times, holds_days)):
        return None
    daily = DailyFile("-".join(found.group(1, 2, 3)) if found[1] else "/".join(found.group(4, 5, 6)))
    times = rough_times(daily.dated(table), (_DATE, *clock))
    steps = times.to_physical().diff().drop_nulls().sign()
    is_orderly = max((steps >= 0).sum(), (steps <= 0).sum()) >= _ORDERLY * len(steps) - 1
    return daily if is_orderly and times.count() >= _ORDERLY * len(times) else None


def _clock(table: pl.DataFrame, origin: Origin) -> list[str]:
    taken = origin.settings.ignore + origin.settings.score_columns
    return time_of_day(table, [name for name in table.columns[1:] if not is_among(name, taken)])
