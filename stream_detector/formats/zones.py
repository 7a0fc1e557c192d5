"""Time zones, however they are named, and local times in them."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import polars as pl

from stream_detector.core.records import TIME, TIME_TYPE

Zone = int | str  # Minutes east of UTC, or a name in the IANA database.
# Chooses for the rows whose local time came twice, given their indexes and both times. True takes the later.
Chooser = Callable[[pl.Series, pl.Series, pl.Series], Sequence[bool]]

_HOUR = 3_600_000_000
_EARLY_SUNDAY = (73, 75)  # From 01:00 to 03:59, in hours from Thursday, on which 1970 began.
_HOURS_EAST = {
    "UTC": 0,
    "GMT": 0,
    "Z": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "MEZ": 1,
    "MESZ": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "WAT": 1,
    "CAT": 2,
    "SAST": 2,
    "EAT": 3,
    "PKT": 5,
    "ICT": 7,
    "WIB": 7,
    "HKT": 8,
    "SGT": 8,
    "JST": 9,
    "KST": 9,
    "AWST": 8,
    "ACST": 9.5,
    "ACDT": 10.5,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "NST": -3.5,
    "NDT": -2.5,
    "ADT": -3,
    "BRT": -3,
    "ART": -3,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "AKST": -9,
    "AKDT": -8,
    "HST": -10,
    "HDT": -9,
}
AMERICAN = {"CST": "-06:00", "AST": "-04:00"}  # These are also China's and Arabia's.
_UNCLEAR = (*AMERICAN, "IST")
_SEASONS = {
    ("GMT", "BST"): "Europe/London",
    ("WET", "WEST"): "Europe/Lisbon",
    ("CET", "CEST"): "Europe/Berlin",
    ("MEZ", "MESZ"): "Europe/Berlin",
    ("EET", "EEST"): "Europe/Athens",
    ("NST", "NDT"): "America/St_Johns",
    ("AST", "ADT"): "America/Halifax",
    ("EST", "EDT"): "America/New_York",
    ("CST", "CDT"): "America/Chicago",
    ("MST", "MDT"): "America/Denver",
    ("PST", "PDT"): "America/Los_Angeles",
    ("AKST", "AKDT"): "America/Anchorage",
    ("ACST", "ACDT"): "Australia/Adelaide",
    ("AEST", "AEDT"): "Australia/Sydney",
    ("NZST", "NZDT"): "Pacific/Auckland",
}
_BOTH_SEASONS = {"/".join(order): zone for pair, zone in _SEASONS.items() for order in (pair, pair[::-1])}
_OFFSET = r"(?:UTC|GMT)?\s?([-+\u2212])(\d\d?)(?::?(\d\d))?"
_REGION = r"[A-Z][A-Za-z]+(?:/[A-Z][-+\w]+){1,2}"
_IN_NAME = re.compile(rf"(?i:UTC|GMT)\s?[-+\u2212]\d\d?(?::?\d\d)?|{_REGION}|(?<![A-Za-z])[A-Za-z]{{3,4}}(?![a-z])")
# A zone after a time of day. Where an offset comes first, that counts.
TRAILING_ZONE = (
    rf"^(?P<time>.*\d:\d\d(?:[:.,]\d+)*(?: ?[AaPp][Mm])?(?:Z| ?(?:GMT)?[-+]\d\d:?\d\d)?)"
    rf"(?: ?[\[(]?(?P<zone>{_REGION}|(?:UTC|GMT)[-+]\d|[A-Z]{{2,4}}T|UTC|MSK|MES?Z|WIB)[\])]?"
    r"| \([A-Za-z ]+\))(?P<year> \d{4})?$"
)


@lru_cache(1024)
def zone_named(label: str, default: str | None = None) -> Zone | None:
    """Give the zone that a label means, or None if that is unclear. `default` settles its own abbreviations."""
    label = label.strip().removesuffix(".0")
    for moment in (datetime(2024, month, 15, tzinfo=ZoneInfo(default)) for month in (1, 7) if default):
        if moment.tzname() == label and (offset := moment.utcoffset()) is not None:
            return round(offset.total_seconds() / 60)
    if label.upper() in _HOURS_EAST:
        return round(_HOURS_EAST[label.upper()] * 60)
    if (found := re.fullmatch(_OFFSET, label, re.IGNORECASE)) and int(found[2]) <= 14:
        return (1 if found[1] == "+" else -1) * (int(found[2]) * 60 + int(found[3] or 0))
    if re.fullmatch(r"[-+]?\d{1,5}(\.\d+)?", label):  # Hours, minutes or seconds.
        size = abs(count := float(label))
        return round(count * (60 if size <= 14 else 1 if size <= 840 else 1 / 60))
    try:
        return ZoneInfo(_BOTH_SEASONS.get(label, label)).key if "/" in label else default
    except (KeyError, ValueError, OSError):
        return default


def label_in_name(name: str) -> str | None:
    """Find the zone in a column's name, such as `Date Time, GMT-07:00` or `time_cet`."""
    labels = (label if "/" in label else label.upper() for label in _IN_NAME.findall(name))
    return next((label for label in labels if label in _UNCLEAR or zone_named(label) is not None), None)


def label_in_title(lines: Sequence[str]) -> str | None:
    """Find the zone in the lines above a table, after words that announce it, on their line or the next."""
    found = re.search(r"(?i:time.?zone|\btz\b|times (?:are )?in)(.*\n?.*)", "\n".join(lines))
    labels = _IN_NAME.findall(found[1] if found else "")
    return next((label for label in labels if not label.islower() and label_in_name(label)), None)


def to_utc(local: pl.Series, zone: Zone, choose: Chooser) -> pl.Series:
    """Convert times that were read as if they were UTC. One in the hour that spring skips is standard time."""
    if isinstance(zone, int):
        return (local.to_physical() - zone * 60_000_000).cast(TIME_TYPE)
    early, late = (_in_zone(local, zone, is_late) for is_late in (False, True))
    if len(rows := (early != late).arg_true()):
        later = rows.filter(pl.Series(choose(rows, early.gather(rows), late.gather(rows))))
        early.scatter(later, late.gather(later))
    if early.null_count() > local.null_count():
        early = early.fill_null(_in_zone((local.to_physical() - _HOUR).cast(TIME_TYPE), zone, False) + _HOUR)
    return early.cast(TIME_TYPE)


def autumn_change(table: pl.DataFrame, series: Sequence[str]) -> datetime | None:
    """Find where a series' times go back on a night when clocks do, if they do so on no other."""
    time = pl.col(TIME)
    is_early_sunday = (time.to_physical() // _HOUR % (7 * 24)).is_between(*_EARLY_SUNDAY)
    day = time.dt.month().cast(pl.Int32) * 100 + time.dt.day()
    is_night = is_early_sunday & (day.is_between(1025, 1107) | day.is_between(401, 407))
    if table.select(TIME).filter(is_early_sunday).filter(is_night).is_empty():
        return None
    step = time.to_physical().diff()
    back = table.select(TIME, *series).filter((step.over(series) if series else step).is_between(-_HOUR, 0))
    found: datetime | None = back[0, TIME] if len(back) and back.select(is_night.all()).item() else None
    return found


def _in_zone(local: pl.Series, zone: str, is_late: bool) -> pl.Series:
    naive = local.dt.replace_time_zone(None)
    return naive.dt.replace_time_zone(
        zone, ambiguous="latest" if is_late else "earliest", non_existent="null"
    ).to_physical()
