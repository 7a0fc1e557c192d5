"""The columns of messages as records. Each message is read by itself, whatever shares a table with it."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import or_

import numpy as np
import polars as pl
from msgspec.structs import replace

from stream_detector.core.arrays import Bools, Ints
from stream_detector.core.errors import UserError
from stream_detector.core.packed import is_slot
from stream_detector.core.records import WORDS_SUFFIX, Records
from stream_detector.feeds.table import TABLE
from stream_detector.formats.assembly import Plan, assemble
from stream_detector.formats.base import KEY, LINE, STAMP, LineBlock, Origin
from stream_detector.formats.inspection import SPELT_TIME, is_unix_time
from stream_detector.formats.long_tables import widened
from stream_detector.formats.roles import (
    Roles,
    choose_roles,
    choose_time,
    has_time_word,
    is_among,
    is_carried,
    is_time,
    is_value,
    may_have_role,
)
from stream_detector.formats.sparse import interleaved
from stream_detector.formats.time_column import TimeColumn
from stream_detector.formats.units import split_units
from stream_detector.formats.values import DECIMAL, is_one_of, replaced, split_numbers


class MessageTable:
    """Turns a table of messages into records. It learns nothing from one message for another."""

    takes_packed = True

    def __init__(self, origin: Origin, envelopes: pl.DataFrame) -> None:
        self._settings, self._envelopes = origin.settings, envelopes
        self._refusal = origin.refusal

    def records(self, block: LineBlock, table: pl.DataFrame) -> Iterator[Records]:
        """Make records of line numbers and columns that are String or Float64."""
        settings = self._settings
        named = [name for name in table.columns[1:] if may_have_role(name, settings)]
        # Messages are read together as long as they agree on all that decides the roles.
        present = {name: self._is_present(block, table, name) for name in named}
        times = self._time_like(table, present)
        if self._envelopes.width:
            table = table.hstack(self._envelopes[table[LINE]])
        traits = [mask for mask in (*present.values(), *times.values()) if not mask.all() and mask.any()]
        return interleaved(
            self._read_alike(
                block,
                table[rows] if traits else table,
                {name: mask[rows[0]] for name, mask in present.items()},
                sorted(name for name, mask in times.items() if mask[rows[0]]),
            )
            for rows in _groups(traits, len(table))
        )

    def _time_like(self, table: pl.DataFrame, present: dict[str, Bools]) -> dict[str, Bools]:
        """Mark the values that are times under a name that does not say so, or not for certain."""
        settings, found = self._settings, {}
        if settings.feed == TABLE:
            return {}
        timed = [mask for name, mask in present.items() if is_time(name, settings)]
        is_timed = settings.timestamp_as_time or (bool(timed) and reduce(or_, timed).all())
        for name, kind in zip(table.columns[1:], table.dtypes[1:], strict=True):
            is_text, is_hinted = kind == pl.String, has_time_word(name)
            if not (is_hinted or (is_text and not is_timed)) or (is_timed and is_carried(name, settings)):
                continue
            if not (is_among(name, settings.score_columns + settings.ignore) or is_slot(name)):
                masks = [is_unix_time(table[name])] * is_hinted
                masks += [table[name].str.contains(SPELT_TIME)] if is_text else []
                found[name] = (masks[0] | masks[-1]).fill_null(False).to_numpy()
        return found

    def _read_alike(
        self, block: LineBlock, table: pl.DataFrame, present: dict[str, bool], time_like: list[str]
    ) -> Iterator[Records]:
        settings = self._settings
        try:
            feed, roles = self._roles([name for name, is_there in present.items() if is_there], time_like)
        except UserError as error:
            block.rejects.update(dict.fromkeys(table[LINE], str(error)))
            return
        unused = [name for name, is_there in present.items() if not is_there]
        table = table.drop(name for name in unused if is_carried(name, settings)) if unused else table
        as_text = [name for name in time_like if name not in roles.time]
        table = self._with_numbers(table, {*roles.entity, *roles.time, roles.metric, *time_like}, roles.value)
        table = table.with_columns(pl.col(as_text).cast(pl.String).str.strip_suffix(".0")) if as_text else table
        for name in (name for name, _ in roles.position if table[name].dtype == pl.String):
            table = table.rename({name: name + WORDS_SUFFIX}).with_columns(pl.lit(None, pl.Float64).alias(name))
        unscored = set(roles.columns) - {roles.value}
        counts = zip(table.columns, table.dtypes, table.null_count().row(0), strict=True)
        scored = {name: gaps for name, kind, gaps in counts if kind == pl.Float64 and name not in unscored}
        scored = {name: gaps for name, gaps in scored.items() if gaps < len(table)}
        if not (roles.entity or roles.time) and all(scored.values()):
            table = _reject_numberless(block, table, list(scored))
        plan = Plan(feed, roles, scored, TimeColumn(settings), settings, carried=list(filter(has_time_word, time_like)))
        yield from widened(assemble(block, table, plan), plan)

    def _roles(self, names: list[str], time_like: list[str]) -> tuple[str, Roles]:
        """Choose the kind of feed and the roles. Raise `UserError` for messages that are to be rejected."""
        settings = self._settings
        time = (STAMP,) if settings.timestamp_as_time else choose_time(names, settings) or tuple(time_like[:1])
        roles = choose_roles(names, time, settings, (KEY,) * settings.key_as_entity)
        if not (cause := self._refusal(feed := roles.feed(settings))):
            return feed, roles
        if roles.entity or self._refusal(TABLE):  # Now, or these would cut up the batch of the others.
            raise UserError(cause)
        return TABLE, choose_roles(names, choose_time(names, settings), replace(settings, feed=TABLE))

    def _is_present(self, block: LineBlock, table: pl.DataFrame, name: str) -> Bools:
        """Mark the messages that have a key. A reading counts even if it is null."""
        if not table[name].has_nulls():
            return np.ones(len(table), np.bool_)
        present: Bools = table[name].is_not_null().to_numpy(writable=True)
        if is_value(name) or is_among(name, [self._settings.value or ""]):
            null = re.compile(rb'"%s"\s*:\s*(null|NaN|-?Infinity)' % re.escape(name.rpartition(".")[2].encode()))
            lines = table[LINE].to_numpy()[~present] - block.first_line
            present[~present] = [null.search(block.raw_lines[line]) is not None for line in lines.tolist()]
        return present

    def _with_numbers(self, table: pl.DataFrame, kept: set[str | None], value: str | None) -> pl.DataFrame:
        """Read text that spells numbers. A column that has words too becomes two."""
        settings, columns = self._settings, []
        names = [name for name, kind in zip(table.columns, table.dtypes, strict=True) if kind == pl.String]
        names = [name for name in names if name not in kept and name != KEY and not is_carried(name, settings)]
        if not names:
            return table
        text = pl.DataFrame([found.numbers if (found := split_units(table[name])) else table[name] for name in names])
        numbers, words = split_numbers(text, DECIMAL[settings.decimal])
        for column in numbers:
            name, mask = column.name, words.get(column.name)
            if mask is not None and settings.missing_values:
                mask &= ~is_one_of(table[name], map(str.lower, settings.missing_values))
            if mask is None or not mask.any():
                columns.append(column)
            elif column.count() or name == value:
                columns += [column, table[name].set(~mask, None).alias(name + WORDS_SUFFIX)]
            else:
                columns.append(table[name] if mask.all() else table[name].set(~mask, None))
        return replaced(table, columns)


def _groups(traits: list[Bools], length: int) -> list[Ints]:
    """Group the rows that agree on every trait."""
    if not traits:
        return [np.arange(length)]
    table = pl.DataFrame({str(index): trait for index, trait in enumerate(traits)})
    return [rows.to_numpy() for rows in table.with_row_index().group_by(table.columns).agg("index")["index"]]


def _reject_numberless(block: LineBlock, table: pl.DataFrame, scored: list[str]) -> pl.DataFrame:
    """Reject the objects that have neither a number nor a missing value."""
    empty = table.filter(pl.all_horizontal(True, *(pl.col(name).is_null() for name in scored)))[LINE]
    gaps = (b"null", b"NaN", b"Infinity", b'""')
    bad = [line for line in empty if not any(gap in block.raw_lines[line - block.first_line] for gap in gaps)]
    return block.reject(table, table[LINE].is_in(bad), "holds no number")
