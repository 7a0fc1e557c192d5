"""What the name of a table's column says about it."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from stream_detector.core.errors import UserError
from stream_detector.core.records import Attribute
from stream_detector.formats.limits import MAX_COLUMNS
from stream_detector.settings.reading import ReadSettings

_THING = "(station|stn|sensor|device|site|buoy|host|machine|node|meter|asset|probe)"
_ZONE = "(_(utc|gmt|z|iso|s|ms|us|ns))?"
# In each, a name that matches an earlier pattern wins.
_ENTITIES = (
    "entity(_?id)?",
    f"{_THING}_?id",
    _THING,
    f"{_THING}_?(name|code|no|number)|icao(_?id)?",
    "location(_?(id|name))?",
)
_TIMES = (
    f"(time_?stamp|date_?time){_ZONE}",
    f"time{_ZONE}",
    f"(ts|(unix|epoch|utc)(_?time(_?stamp)?)?|(obs|observation|event|measurement|reading|sample)_?time){_ZONE}",
    f"(observed|measured|recorded|created)_?at{_ZONE}",
    f"date{_ZONE}",
)
_ENVELOPE = r"^(meta|metadata|tags|header|properties|data|payload|fields)\."  # Where JSON nests its keys.
_CALENDAR = ("year|yyyy", "month", "day", "hour", "minute", "second")
_COUNTER = (
    r"unnamed(_\d+)*|index|idx|nr|#|seq|sequence|row|record|(.*_)?(id|uid|uuid|guid)"
    r"|(row|line|record|seq|sequence|serial|sample)_?(id|no|nr|num|number|index)"
)
_SHORT_COUNTERS = ("i", "n", "No", "No.")  # In capitals these are a current and two gases.
_LABEL = r"(.*_)?label|class|target|ground_truth|(is_?)?(anomaly|anomalous|outlier|attack|fault|fraud)"
_ANGLE = r"(.*_)?(wind_?dir|direction|heading|bearing|azimuth|wd|wdir|mwd)(_(deg|degrees|true))?"


class Roles(NamedTuple):
    """The columns that say whose record it is, and when."""

    entity: str | None = None
    time: tuple[str, ...] = ()  # One column; a date and a time of day; or year, month, day and so on.


def choose_roles(names: Sequence[str], settings: ReadSettings) -> Roles:
    """Choose the entity and time columns, from the settings or else from their names."""
    free = [name for name in names if not is_among(name, settings.ignore + settings.score_columns)]
    entity = find(settings.entity, names, "--entity") if settings.entity else _best(_ENTITIES, free, "--entity")
    free = [name for name in free if name != entity]
    time = find(settings.time, names, "--time") if settings.time else _best(_TIMES, free, "--time")
    if time is not None and time == entity:
        raise UserError(f"{time} cannot be both the entity and the time")
    if time is None:
        parts: list[str] = []
        while len(parts) < len(_CALENDAR) and (part := _matching(_CALENDAR[len(parts)], free)):
            parts.append(part[0])
        return Roles(entity, tuple(parts) if len(parts) >= 3 else ())
    dates, clocks = _matching(_TIMES[-1], [time, *free]), _matching(_TIMES[1], [time, *free])
    return Roles(entity, (dates[0], clocks[0]) if dates and clocks and time in dates + clocks else (time,))


def find(wanted: str, names: Sequence[str], flag: str) -> str:
    """Find the column that a setting names, in any letter case."""
    found = [wanted] if wanted in names else [name for name in names if is_among(name, [wanted])]
    if not found:
        hint = "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(wanted, names, n=1))
        raise UserError(f"no column is named {wanted}, as {flag} says{hint}")
    return found[0]


@lru_cache(2 * MAX_COLUMNS)
def may_have_role(name: str, settings: ReadSettings) -> bool:
    named = [each for each in (settings.entity, settings.time) if each]
    return is_among(name, named) or _is("|".join(_ENTITIES + _TIMES), name)


@lru_cache(2 * MAX_COLUMNS)
def is_carried(name: str, settings: ReadSettings) -> bool:
    """Whether the column stays text whatever it holds: an id, a class label, a time, or ignored."""
    if is_among(name, settings.score_columns):
        return False
    plainly = name in _SHORT_COUNTERS or may_have_role(name, settings) or _is(f"{_COUNTER}|{_LABEL}", name)
    return plainly or is_among(name, settings.ignore)


def is_calendar(name: str) -> bool:
    return _is("|".join(_CALENDAR), name)


@lru_cache(2 * MAX_COLUMNS)
def attribute(name: str) -> Attribute:
    return Attribute(name, circular=_is(_ANGLE, name))


def unignored(attributes: Iterable[Attribute], ignore: Sequence[str]) -> tuple[Attribute, ...]:
    return tuple(each for each in attributes if not is_among(each.name, ignore))


def is_among(name: str, wanted: Sequence[str]) -> bool:
    return any(_words(name) == _words(each) for each in wanted)


def _best(patterns: Sequence[str], names: Sequence[str], flag: str) -> str | None:
    for pattern in patterns:
        found = _matching(pattern, names)
        if len(found) > 1:
            raise UserError(f"{' or '.join(found[:4])} could be the {flag[2:]}; choose one with {flag}")
        if found:
            return found[0]
    return None


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if _is(pattern, name)]


@lru_cache(16 * MAX_COLUMNS)
def _is(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, _words(re.sub(_ENVELOPE, "", name))) is not None


@lru_cache(2 * MAX_COLUMNS)
def _words(name: str) -> str:
    """Normalise a name: `Station ID`, `stationId` and `station.id` all become `station_id`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())) or name
