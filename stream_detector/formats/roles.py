"""What the name of a table's column says about it."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from stream_detector.core.errors import UserError
from stream_detector.core.packed import holds_names, is_slot
from stream_detector.core.records import ELEVATION, ENTITY, LATITUDE, LONGITUDE, TIME, Attribute
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.formats.limits import MAX_NAMES
from stream_detector.formats.units import unit_in_name
from stream_detector.settings.reading import ReadSettings

_THING = "(stations?|stn|sensor|device|site|buoy|host|machine|node|meter|asset|probe)"
_ZONE = "(_(utc|gmt|z|iso|s|ms|us|ns))?"
_NAMED = "(_?(id|name|code|key|type))?"
# In each, a name that matches an earlier pattern wins.
_ENTITIES = (
    "entity(_?id)?",
    f"{_THING}_?id",
    _THING,
    f"{_THING}_?(name|code|no|number)|icao(_?id)?",
    "location_?id",
    "location(_?name)?",
)
_TIMED_ENTITIES = (  # These name a sensor only beside a time.
    "(series|logger|room|well|turbine|inverter|vehicle|unit_id|hostname|instance|topic)(_?(id|name))?",
    "serial|mac(_?address)?|imei|dev_?eui|mmsi",
)
_TIMES = (
    f"(time_?stamp|date_?time){_ZONE}",
    f"time{_ZONE}",
    f"(ts|(unix|epoch|utc)(_?time(_?stamp)?)?|(obs|observation|event|measurement|reading|sample)_?time){_ZONE}",
    f"(observed|measured|recorded|created)_?at{_ZONE}",
    f"date{_ZONE}",
)
_TIME_WORD = (
    r"(.*_)?(time|timestamp|date|datetime|ts|dt|t|epoch|unix|utc|at|seen|updated|received|sent"
    r"|datum|zeit|fecha|yyyymmdd(hh)?)(_.*)?"
)
_ZONES = r"tz(_cd)?|time_?zone|(utc|gmt|tz)_?offset"
_METRICS = (
    f"(metric|variable|parameter|param|field|measurand|quantity|pollutant|observed_?property|characteristic){_NAMED}",
    f"(measurement|measure|attribute|property|element|signal|channel|tag|(sensor|data|reading|value)_?type){_NAMED}",
    f"(sensor|probe|series){_NAMED}",
    "key|type|kind",
    "name",
)
_VALUES = ("value|val|(metric|measurement|reading|sensor|data|obs|numeric)_?value", "reading|result|measurement")
_UNITS = r"units?(_(code|name|of_measure(ment)?))?|uom"
_POSITIONS = {
    LATITUDE: r"(.*_)?(lat|latitude)(_(deg|degrees|dd|n|north|degrees_north|wgs84))?",
    LONGITUDE: r"(.*_)?(lon|lng|long|longitude)(_(deg|degrees|dd|e|east|degrees_east|wgs84))?",
    ELEVATION: r"((gps|geo|location|position|station|site|coords?|coordinates)_)?(alt|altitude|elev|elevation)(_m)?",
}
_PLAINLY_POSITION = "latitude|longitude|elevation|altitude"  # Alone, `lat` may be a latency and `alt` an altimeter.
_ENVELOPE = r"^(meta|metadata|tags|header|properties|data|payload|fields)\."  # Where JSON nests its keys.
_CALENDAR = ("year|yyyy|yr", "month|mo|mon|mm", "day|dd|dy", "hour|hh|hr", "minute|min|mn|mi", "second|sec|ss")
_DAY_OF_YEAR = "doy|day_?of_?year|julian_?day|jday"
_QUALITY = r"(.*_)?(qc|qc_flag|quality_code|quality_flag)|qn_\d+"
_COUNTER = (
    r"unnamed(_\d+)*|index|idx|nr|#|seq|sequence|row|record|(.*_)?(id|uid|uuid|guid)"
    r"|(row|line|record|seq|sequence|serial|sample)_?(id|no|nr|num|number|index)"
)
_SHORT_COUNTERS = ("i", "n", "No", "No.")  # In capitals these are a current and two gases.
_LABEL = r"(.*_)?label|class|target|ground_truth|(is_?)?(anomaly|anomalous|outlier|attack|fault|fraud)"
_ANGLE = r"(.*_)?(wind_?dir|direction|heading|bearing|azimuth|wd|wdir|mwd)(_(deg|degrees|true))?"
_ANY_ROLE = "|".join(
    [
        *_ENTITIES,
        *_TIMED_ENTITIES,
        *_TIMES,
        *_CALENDAR,
        _DAY_OF_YEAR,
        _ZONES,
        *_METRICS,
        *_VALUES,
        "state",
        *_POSITIONS.values(),
    ]
)


class Roles(NamedTuple):
    """The columns that say whose record it is, when, where and of what."""

    entity: tuple[str, ...] = ()
    time: tuple[str, ...] = ()  # One column; a date and a time of day; or year, month, day and so on.
    zone: str | None = None
    metric: str | None = None  # In a long table, it names the attribute that a row's value belongs to.
    value: str | None = None
    position: tuple[tuple[str, str], ...] = ()  # Each column, and our name for it.

    def feed(self, settings: ReadSettings) -> str:
        if settings.feed not in (None, SENSORS, TABLE):
            raise UserError(f"this is in no format of {settings.feed} that is known; name one with --format")
        return settings.feed or (SENSORS if self.entity or self.time else TABLE)

    @property
    def columns(self) -> list[str]:
        named = (*self.entity, *self.time, self.zone, self.metric, self.value, *(name for name, _ in self.position))
        return [name for name in named if name]


def choose_time(names: Sequence[str], settings: ReadSettings) -> tuple[str, ...]:
    """Choose the time's columns, from the settings or else from their names."""
    free = _free(names, settings)
    time = find(settings.time, names, "--time") if settings.time else _best(_TIMES, free, "--time")
    if time is None:
        if (
            len(date := _parts(_CALENDAR[:3], free)) == 3
            or len(date := _parts([_CALENDAR[0], _DAY_OF_YEAR], free)) == 2
        ):
            return (*date, *clock_parts(free))
        return ()
    if is_among(time, settings.entity):
        raise UserError(f"{time} cannot be both the entity and the time")
    dates, clocks = _matching(_TIMES[-1], [time, *free]), _matching(_TIMES[1], [time, *free])
    return (dates[0], clocks[0]) if dates and clocks and time in dates + clocks else (time,)


def clock_parts(names: Sequence[str]) -> list[str]:
    """Find the columns of the hour, the minute and the second, as far as there are any."""
    return _parts(_CALENDAR[3:], [name for name in names if not (_is("min", name) and _matching("max", names))])


def has_date_part(names: Sequence[str]) -> bool:
    """Say whether any column is named as a year, a month or a day."""
    return any(_matching(pattern, names) for pattern in (*_CALENDAR[:3], _DAY_OF_YEAR))


def date_parts(time: Sequence[str]) -> int:
    """Count how many of a time's columns make its date: one, a year and its day, or a year, a month and a day."""
    return 1 if len(time) < 2 or not _is(_CALENDAR[0], time[0]) else 2 if _is(_DAY_OF_YEAR, time[1]) else 3


def _parts(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    return [found[0] for found in takewhile(bool, (_matching(pattern, names) for pattern in patterns))]


def choose_roles(
    names: Sequence[str], time: tuple[str, ...], settings: ReadSettings, entity: tuple[str, ...] = ()
) -> Roles:
    """Choose the other roles, once the time is known. `entity` is given where no column is to name it."""
    free = [name for name in _free(names, settings) if name not in time]
    zone = next(iter(_matching(_ZONES, free)), None) if time else None
    metric = find(settings.metric, names, "--metric") if settings.metric else None
    value = find(settings.value, names, "--value") if settings.value else None
    if settings.feed == TABLE:
        return Roles((), time, zone, *_long_columns(free, metric, value, is_guessed=False))
    value_at_hand = value or _first(_VALUES, free)
    entity = entity or tuple(find(name, names, "--entity") for name in settings.entity)
    entity = entity or _choose_entity([name for name in free if name != metric], bool(time), bool(value_at_hand))
    free = [name for name in free if name not in entity]
    if not (entity or time or settings.feed):
        return Roles((), (), None, *_long_columns(free, metric, value, is_guessed=False))
    metric, value = _long_columns(free, metric, value, is_guessed=True)
    if not value and any(_is("entity_id", name) for name in entity):  # Home Assistant's: a number, or a word.
        value = _first(["state"], free)
    return Roles(entity, time, zone, metric, value, _positions([name for name in free if name not in (metric, value)]))


def _choose_entity(names: list[str], has_time: bool, has_value: bool) -> tuple[str, ...]:
    if has_value and _first(_ENTITIES, others := [name for name in names if not _is(_METRICS[2], name)]):
        names = others  # A station's sensors are its metrics.
    entity = _best(_ENTITIES, names, "--entity") or (_first(_TIMED_ENTITIES, names) if has_time else None)
    return (entity,) if entity else ()


def _long_columns(
    names: list[str], metric: str | None, value: str | None, is_guessed: bool
) -> tuple[str | None, str | None]:
    """Find a long table's metric and value, of which the settings may have named one or both."""
    if not (is_guessed or metric or value):
        return None, None
    found_value = value or _first(_VALUES, [name for name in names if name != metric])
    found_metric = metric or _first(_METRICS, [name for name in names if name != found_value])
    if metric and not found_value:
        raise UserError(f"no column plainly holds the values of {metric}; name it with --value")
    if found_metric and found_metric == found_value:
        raise UserError(f"{found_metric} cannot be both the metric and the value")
    return (found_metric, found_value) if found_metric and found_value else (None, value)


def _positions(names: list[str]) -> tuple[tuple[str, str], ...]:
    found = {}
    for ours, pattern in _POSITIONS.items():
        matching = _matching(ours, names) or _matching(pattern, names)
        if len(matching) == 1:
            found[ours] = matching[0]
    is_pair = LATITUDE in found and LONGITUDE in found
    return tuple((name, ours) for ours, name in found.items() if is_pair or _is(_PLAINLY_POSITION, name))


@lru_cache(1024)
def position_named(metric: str) -> str | None:
    """Give our name for the metric of a long table, if that is part of a position."""
    return next((ours for ours in (LATITUDE, LONGITUDE) if _is(_POSITIONS[ours], metric)), None) or (
        ELEVATION if _is("elevation|altitude", metric) else None
    )


def unit_column(names: Sequence[str]) -> str | None:
    return _first([_UNITS], names)


def find(wanted: str, names: Sequence[str], flag: str) -> str:
    """Find the column that a setting names, in any letter case."""
    found = [wanted] if wanted in names else [name for name in names if is_among(name, [wanted])]
    if not found:
        hint = "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(wanted, names, n=1))
        raise UserError(f"no column is named {wanted}, as {flag} says{hint}")
    return found[0]


@lru_cache(MAX_NAMES)
def may_have_role(name: str, settings: ReadSettings) -> bool:
    named = [each for each in (*settings.entity, settings.time, settings.metric, settings.value) if each]
    return is_among(name, named) or _is(_ANY_ROLE, name)


@lru_cache(MAX_NAMES)
def is_carried(name: str, settings: ReadSettings) -> bool:
    """Whether the column stays text whatever it holds: an id, a class label, a time, or ignored."""
    if is_slot(name):
        return holds_names(name)
    if is_among(name, settings.score_columns) or is_among(name, [settings.value or ""]):
        return False
    patterns = [
        *_ENTITIES,
        *_TIMES,
        _COUNTER,
        _LABEL,
        *([] if settings.feed == TABLE else [_ZONES, _QUALITY, *_TIMED_ENTITIES]),
    ]
    named = [each for each in (*settings.entity, settings.time, settings.metric, *settings.ignore) if each]
    return name in _SHORT_COUNTERS or is_among(name, named) or _is("|".join(patterns), name)


@lru_cache(MAX_NAMES)
def is_plain(name: str, settings: ReadSettings) -> bool:
    """Whether a column of numbers is an attribute for certain, and one of which its name says nothing."""
    special = may_have_role(name, settings) or is_carried(name, settings) or has_time_word(name)
    named = name in (ENTITY, TIME) or is_among(name, settings.score_columns)
    return not (special or named) and attribute(name) == Attribute(name)


def synonyms(names: Sequence[str], settings: ReadSettings) -> Iterator[list[str]]:
    """List the names that would each be the entity, and those that would each be the time, best first."""
    free = _free([name for name in names if may_have_role(name, settings)], settings)
    for patterns, is_named in ((_ENTITIES, settings.entity), (_TIMES, settings.time)):
        found = (name for pattern in patterns if not is_named for name in sorted(_matching(pattern, free)))
        yield list(dict.fromkeys(found))


def is_time(name: str, settings: ReadSettings) -> bool:
    """Whether a column by itself would be taken for the time."""
    return is_among(name, [settings.time]) if settings.time else bool(_first(_TIMES, _free([name], settings)))


@lru_cache(MAX_NAMES)
def has_time_word(name: str) -> bool:
    """Whether a number of the right size, under this name, is a Unix time."""
    return _is(_TIME_WORD, name)


def is_value(name: str) -> bool:
    return _is("|".join([*_VALUES, "state"]), name)


@lru_cache(MAX_NAMES)
def attribute(name: str, unit: str | None = None) -> Attribute:
    """Describe a scored column. Without a unit, it has the one in its name."""
    stem, named_unit = unit_in_name(name)
    return Attribute(name, named_unit if unit is None else unit, circular=_is(_ANGLE, name) or _is(_ANGLE, stem))


def unignored(attributes: Iterable[Attribute], ignore: Sequence[str]) -> tuple[Attribute, ...]:
    return tuple(each for each in attributes if not is_among(each.name, ignore))


def is_among(name: str, wanted: Sequence[str]) -> bool:
    return any(_words(name) == _words(each) for each in wanted)


def _free(names: Sequence[str], settings: ReadSettings) -> list[str]:
    return [name for name in names if not is_among(name, settings.ignore + settings.score_columns)]


def _best(patterns: Sequence[str], names: Sequence[str], flag: str) -> str | None:
    for pattern in patterns:
        found = _matching(pattern, names)
        if len(found) > 1:
            several = ", or repeat that to join them" if flag == "--entity" else ""
            raise UserError(f"{' or '.join(found[:4])} could be the {flag[2:]}; choose one with {flag}{several}")
        if found:
            return found[0]
    return None


def _first(patterns: Iterable[str], names: Sequence[str]) -> str | None:
    """Find the best match. Of equals it is the first by name, since the keys of messages have no order."""
    return next((min(found) for pattern in patterns if (found := _matching(pattern, names))), None)


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if _is(pattern, name)]


@lru_cache(4 * MAX_NAMES)
def _is(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, _words(re.sub(_ENVELOPE, "", name))) is not None


@lru_cache(MAX_NAMES)
def _words(name: str) -> str:
    """Normalise a name: `Station ID`, `stationId` and `station.id` all become `station_id`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())) or name
