"""Making records of a table whose columns' roles are known. Files and messages share this."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import polars as pl

from stream_detector.core.records import (
    ELEVATION,
    ENTITY,
    INPUT_SUFFIX,
    LATITUDE,
    LONGITUDE,
    TIME,
    WORDS_SUFFIX,
    Attribute,
    Records,
    own_name,
)
from stream_detector.formats.base import KEY, STAMP, LineBlock
from stream_detector.formats.roles import Roles, attribute
from stream_detector.formats.time_column import TimeColumn
from stream_detector.formats.values import are_clean, clean_names
from stream_detector.settings.reading import ReadSettings

POSITION_LIMITS = {
    LATITUDE: (-90, 90),
    LONGITUDE: (-180, 360),
    ELEVATION: (-998, 50_000),
}  # Below that, a missing code.
TEXT_SUFFIX = "_text"  # After a metric's name, for those of its values that are words.
METRIC, VALUE = " metric", " value"
_OURS = (ENTITY, TIME)


class Plan(NamedTuple):
    """What is to become of a table's columns."""

    feed: str
    roles: Roles
    scored: Collection[str]
    times: TimeColumn
    settings: ReadSettings
    units: Mapping[str, str] = {}  # By attribute, where its name does not tell.
    carried: Collection[str] = ()  # Text columns that are no states, though their names do not tell.


def assemble(block: LineBlock, table: pl.DataFrame, plan: Plan) -> Records:
    """Put the entity and time in front, rejecting the lines in which either is unusable.

    The scored columns, the position and the value are Float64. The value's words are under its name and WORDS_SUFFIX.
    A long table comes out with METRIC and VALUE, and is still to be widened.
    """
    roles, front = plan.roles, []
    for name in (*roles.entity, *filter(None, [roles.metric])):
        table = _with_clean_names(block, table, name)
    if roles.time:
        table, times = plan.times.read(block, table, roles)
        front.append(times.alias(TIME))
    if roles.entity:
        entities = table[roles.entity[0]]
        for name in roles.entity[1:]:
            entities = entities + "/" + table[name]
        front.insert(0, entities.alias(ENTITY))
    rest, taken = table.clone(), set(table.columns)
    for name in (used := taken & {*roles.entity, *roles.time, KEY, STAMP}):
        rest.drop_in_place(name)  # Without planning a query.
    taken -= used
    names = {name: free_name(own_name(name), taken) + name[len(own_name(name)) :] for name in _clashing(taken)}
    if roles.metric and roles.value:
        names |= {roles.metric: METRIC, roles.value: VALUE}
        names |= {roles.value + WORDS_SUFFIX: VALUE + WORDS_SUFFIX} if roles.value + WORDS_SUFFIX in taken else {}
    elif roles.value and roles.value + WORDS_SUFFIX in taken:
        names[roles.value + WORDS_SUFFIX] = free_name(roles.value + TEXT_SUFFIX, taken, is_new=True)
    for name, ours in roles.position:
        rest = rest.with_columns(as_position(pl.col(name), ours))
        names |= {name: ours} | ({ours: free_name(ours, taken, is_new=True)} if name != ours and ours in taken else {})
    attributes = tuple(_attribute(names.get(name, name), plan) for name in rest.columns if name in plan.scored)
    rest = rest.rename(names) if names else rest
    for index, column in enumerate(front):
        rest.insert_column(index, column)
    return Records(plan.feed, rest, tuple(each for each in attributes if each.name != VALUE))


def as_position(value: pl.Expr, name: str) -> pl.Expr:
    """Keep the values that fit, with longitudes from -180 to 180."""
    known = pl.when(value.is_between(*POSITION_LIMITS[name]))
    return known.then(pl.when(value > 180).then(value - 360).otherwise(value) if name == LONGITUDE else value)


def _with_clean_names(block: LineBlock, table: pl.DataFrame, name: str) -> pl.DataFrame:
    if are_clean(table[name]):
        return table
    names = clean_names(table[name]).fill_null("")
    table = table.clone().replace_column(table.get_column_index(name), names)
    if not names.str.contains("^$|\N{REPLACEMENT CHARACTER}").any():
        return table
    table = block.reject(table, names == "", f"{name.strip()} is empty")
    unreadable = table[name].str.contains("\N{REPLACEMENT CHARACTER}", literal=True)  # Two names could become one.
    return block.reject(table, unreadable, f"{name.strip()} is not valid text; give its --encoding")


def _attribute(name: str, plan: Plan) -> Attribute:
    return attribute(name, plan.units.get(name))


def _clashing(names: Collection[str]) -> list[str]:
    return [name for ours in _OURS for name in (ours, ours + WORDS_SUFFIX) if name in names]


def free_name(name: str, taken: Collection[str], is_new: bool = False) -> str:
    """Keep a column clear of ours, and a new one clear of the input's too."""
    if name in _OURS or (is_new and name in taken):
        name += INPUT_SUFFIX
        while name in taken:
            name += INPUT_SUFFIX
    return name
