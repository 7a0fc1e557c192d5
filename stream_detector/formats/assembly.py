"""Making records of a table whose columns' roles are known. Files and messages share this."""

from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_detector.core.records import (
    ELEVATION,
    ENTITY,
    INPUT_SUFFIX,
    LATITUDE,
    LONGITUDE,
    POSITION,
    TIME,
    WORDS_SUFFIX,
    Attribute,
    Records,
    own_name,
)
from stream_detector.formats.base import KEY, STAMP, LineBlock
from stream_detector.formats.delimited import column_name
from stream_detector.formats.roles import Roles, attribute, is_among, position_named
from stream_detector.formats.sparse import Cells, spread
from stream_detector.formats.time_column import TimeColumn
from stream_detector.formats.values import clean_names
from stream_detector.settings.reading import ReadSettings

POSITION_LIMITS = {
    LATITUDE: (-90, 90),
    LONGITUDE: (-180, 360),
    ELEVATION: (-998, 50_000),
}  # Below that, a missing code.
TEXT_SUFFIX = "_text"  # After a metric's name, for those of its values that are words.
_OURS = (ENTITY, TIME)
_OWN = " own "  # Before the name of a column that is set aside.


class Plan(NamedTuple):
    """What is to become of a table's columns."""

    feed: str
    roles: Roles
    scored: Collection[str]
    times: TimeColumn
    settings: ReadSettings
    units: Mapping[str, str] = {}  # By attribute, where its name does not tell.


def assemble(block: LineBlock, table: pl.DataFrame, plan: Plan) -> Iterator[Records]:
    """Put the entity and time in front, rejecting the lines in which either is unusable, and widen a long table.

    The scored columns, the position and the value are Float64. The value's words are under its name and WORDS_SUFFIX.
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
    rest = table.drop(*roles.entity, *roles.time, KEY, STAMP, strict=False)
    taken = set(rest.columns)
    names = {name: _free_name(own_name(name), taken) + name[len(own_name(name)) :] for name in _clashing(taken)}
    if roles.value and not roles.metric and roles.value + WORDS_SUFFIX in taken:
        names[roles.value + WORDS_SUFFIX] = _free_name(roles.value + TEXT_SUFFIX, taken, is_new=True)
    for name, ours in roles.position:
        rest = rest.with_columns(as_position(pl.col(name), ours))
        names |= {name: ours} | ({ours: _free_name(ours, taken, is_new=True)} if name != ours and ours in taken else {})
    attributes = tuple(_attribute(names.get(name, name), plan) for name in rest.columns if name in plan.scored)
    rest = pl.DataFrame(front).hstack(rest.rename(names) if names else rest) if front else rest.rename(names)
    if roles.metric and roles.value and len(rest):
        yield from _widened(rest, names.get(roles.metric, roles.metric), roles.value, attributes, plan)
    else:
        yield Records(plan.feed, rest, attributes)


def as_position(value: pl.Expr, name: str) -> pl.Expr:
    """Keep the values that fit, with longitudes from -180 to 180."""
    known = pl.when(value.is_between(*POSITION_LIMITS[name]))
    return known.then(pl.when(value > 180).then(value - 360).otherwise(value) if name == LONGITUDE else value)


def _with_clean_names(block: LineBlock, table: pl.DataFrame, name: str) -> pl.DataFrame:
    names = clean_names(table[name]).fill_null("")
    table = table.clone().replace_column(table.get_column_index(name), names)
    if not names.str.contains("^$|\N{REPLACEMENT CHARACTER}").any():
        return table
    table = block.reject(table, names == "", f"{name.strip()} is empty")
    unreadable = table[name].str.contains("\N{REPLACEMENT CHARACTER}", literal=True)  # Two names could become one.
    return block.reject(table, unreadable, f"{name.strip()} is not valid text; give its --encoding")


def _widened(
    table: pl.DataFrame, metric: str, value: str, attributes: tuple[Attribute, ...], plan: Plan
) -> Iterator[Records]:
    """Give each metric a column, in which only its own rows have values."""
    metrics = table[metric].unique(maintain_order=True)
    codes = table[metric].replace_strict(metrics, np.arange(len(metrics))).to_numpy()
    words = table.get_column(value + WORDS_SUFFIX, default=pl.repeat(None, len(table), dtype=pl.String, eager=True))
    base = table.drop(metric, value, value + WORDS_SUFFIX, strict=False)
    names = [_metric_name(given, plan) for given in metrics]
    scored = {
        name: attribute(name, plan.units.get(given))
        for name, given in zip(names, metrics, strict=True)
        if not is_among(given, plan.settings.ignore) and (name not in POSITION or _is_wanted(given, plan))
    }
    names += [name + TEXT_SUFFIX for name in names]
    rows, worded = np.arange(len(table)), words.is_not_null().to_numpy()
    parts = [
        Cells(rows[~worded], codes[~worded], table[value].filter(~worded)),
        Cells(rows[worded], codes[worded] + len(metrics), words.filter(worded)),
    ]
    # Two metrics may come to one name, and a row may have a column of its own under another row's metric.
    distinct = {name: index for index, name in enumerate(dict.fromkeys(names))}
    indexes = np.array([distinct[name] for name in names])
    parts = [part._replace(columns=indexes[part.columns]) for part in parts]
    scored = {each.name: each for each in attributes if each.name != value} | scored
    own = [name for name in base.columns if name in distinct]
    for part in spread(base.rename({name: _OWN + name for name in own}), list(distinct), parts):
        part = reduce(_with_own_values, own, part)
        yield Records(
            plan.feed, part, tuple(scored[c.name] for c in part if c.name in scored and c.dtype == pl.Float64)
        )


def _metric_name(given: str, plan: Plan) -> str:
    return _free_name((not _is_wanted(given, plan) and position_named(given)) or column_name(given), ())


def _is_wanted(name: str, plan: Plan) -> bool:
    return is_among(name, plan.settings.score_columns)


def _with_own_values(table: pl.DataFrame, name: str) -> pl.DataFrame:
    own = table[_OWN + name]
    if name not in table:
        return table.rename({own.name: name})
    if own.dtype == table[name].dtype:
        return table.with_columns(pl.coalesce(name, own.name)).drop(own.name)
    numbers, words = (own.name, name) if own.dtype == pl.Float64 else (name, own.name)
    return table.drop(name + WORDS_SUFFIX, strict=False).rename({numbers: name, words: name + WORDS_SUFFIX})


def _attribute(name: str, plan: Plan) -> Attribute:
    return attribute(name, plan.units.get(name))


def _clashing(names: Collection[str]) -> list[str]:
    return [name for ours in _OURS for name in (ours, ours + WORDS_SUFFIX) if name in names]


def _free_name(name: str, taken: Collection[str], is_new: bool = False) -> str:
    """Keep a column clear of ours, and a new one clear of the input's too."""
    if name in _OURS or (is_new and name in taken):
        name += INPUT_SUFFIX
        while name in taken:
            name += INPUT_SUFFIX
    return name
