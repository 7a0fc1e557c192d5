"""A file's columns as records: which are the entity and the time, which are scored, and which are carried."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from stream_detector.core.errors import UserError
from stream_detector.core.packed import is_slot, packed_names
from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.table import TABLE
from stream_detector.formats.assembly import METRIC, Plan, assemble
from stream_detector.formats.base import KEY, LINE, LineBlock, Origin
from stream_detector.formats.daily_files import DailyFile, daily_file
from stream_detector.formats.file_roles import inspect_roles, with_one_name_a_role
from stream_detector.formats.file_times import settle_date_order
from stream_detector.formats.flows.any_table import flows_of, holds_flows
from stream_detector.formats.inspection import rough_times, starts_again
from stream_detector.formats.limits import MAX_NAMES
from stream_detector.formats.long_tables import widened
from stream_detector.formats.message_table import MessageTable
from stream_detector.formats.notes import NoteKind
from stream_detector.formats.number_columns import NumberColumns
from stream_detector.formats.roles import Roles, find, is_among, is_carried, unit_column
from stream_detector.formats.time_column import DAYS, TimeColumn
from stream_detector.formats.units import only_unit
from stream_detector.formats.values import clean_names
from stream_detector.formats.zones import autumn_change, label_in_name

_ENOUGH = 10  # Values that make a pattern.
_LISTED = 8


class Known(NamedTuple):
    """What a format knows of its table, apart from the columns."""

    decimal: str | None = None  # The likely mark.
    entity: str | None = None  # The sensor's name, for when no column gives one.
    units: Mapping[str, str] = {}
    is_ordered: bool = True  # Whether the columns have an order, so that the first may number the rows.
    is_json: bool = False
    zone: str | None = None  # As the lines above the table name it.
    entity_from: str = ""  # Where a format that makes the entity, time and metric columns itself takes the first from.
    carried: Collection[str] = ()  # Columns that are not scored, though their names do not say so.


def open_table(origin: Origin, known: Known) -> "Table | MessageTable":
    return Table(origin, known) if origin.envelopes is None else MessageTable(origin, origin.envelopes)


class Table:
    """Turns the successive parts of one table into records."""

    def __init__(self, origin: Origin, known: Known) -> None:
        self._origin, self._known = origin, known
        self._entity = origin.stem if origin.settings.file_as_entity else known.entity
        self._entity_source = "the file's name" if origin.settings.file_as_entity else f"'{known.entity}'"
        self._times = TimeColumn(origin.settings)
        self._times.title_zone = known.zone
        self._numbers = NumberColumns(origin, known.decimal)
        self._roles: Roles | None = None
        self._unscored: set[str] = set()  # Further times, and a first column that only numbers the rows.
        self._is_sorted = False  # Whether its records will be put in time order.
        self._holds_flows = False
        self._daily: DailyFile | None = None
        self._may_be_local = False  # Whether its times have no zone, and no clock change has shown yet.
        self._seen: set[str] = set()
        self._attributes: dict[str, None] = {}

    @property
    def plain_numbers(self) -> Collection[str]:
        return self._numbers.plain

    @property
    def takes_packed(self) -> bool:
        """Whether rare attributes may come in slots: once the roles are known, and if they are those of sensors."""
        roles = self._roles
        return bool(roles and roles.entity and not roles.metric and roles.feed(self._origin.settings) == SENSORS)

    def records(self, block: LineBlock, table: pl.DataFrame) -> Iterator[Records]:
        """Make records of line numbers and columns that are String or Float64."""
        if table.is_empty():
            return
        self._holds_flows = self._holds_flows or (self._roles is None and holds_flows(table, self._origin))
        if self._holds_flows:
            yield from flows_of(block, table, self._origin)
            return
        settings, is_first = self._origin.settings, self._roles is None
        if self._known.is_json and settings.feed != TABLE:
            table = with_one_name_a_role(table, settings, self._roles)
        self._daily = daily_file(table, self._origin) if is_first else self._daily
        table = self._daily.dated(table) if self._daily else table
        roles = self._roles = self._roles or self._begin(table)
        self._seen.update(names := table.columns, packed_names(table))
        if len(self._seen) > MAX_NAMES:
            raise UserError(f"more than {MAX_NAMES:,} columns in all")
        absent = [name for name in roles.columns if name not in names]
        table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in absent) if absent else table
        settle_date_order(table, roles, self._origin, self._times)
        taken = {LINE, *self._unscored, *roles.entity, *roles.time, roles.zone, roles.metric}
        names = [name for name in table.columns if name not in taken and not is_carried(name, settings)]
        table = self._numbers.parse(block, table, names, roles)
        if unscored := [name for name in self._unscored if name in table and table[name].dtype != pl.String]:
            table = table.with_columns(pl.col(unscored).cast(pl.String).str.strip_suffix(".0"))
        if not roles.entity and self._entity and settings.feed != TABLE:
            table, roles = table.with_columns(pl.lit(self._entity).alias(KEY)), roles._replace(entity=(KEY,))
        table, units = self._units(table, roles)
        plan = Plan(roles.feed(settings), roles, self._numbers.scored, self._times, settings, units, self._unscored)
        records = assemble(block, table, plan)
        if self._daily and TIME in records.table and not self._times.newest_first:
            records = self._daily.past_midnight(records)
        examples = (
            replace(records, table=records.table.unique(METRIC, maintain_order=True)) if roles.metric else records
        )
        self._note(list(widened(examples, plan)), table, plan, is_first)
        if self._may_be_local:
            self._note_clock_change(records.table)
        if self._is_sorted:
            self._origin.after_sorting = partial(widened, plan=plan)
        yield from [records] if self._is_sorted else widened(records, plan)

    def _begin(self, table: pl.DataFrame) -> Roles:
        settings, names = self._origin.settings, table.columns[1:]
        roles, self._unscored = inspect_roles(table, self._origin, self._times)
        self._unscored |= {name for name in self._known.carried if not is_among(name, settings.score_columns)}
        if is_scored := [name for name in (*roles.entity, *roles.time) if is_among(name, settings.score_columns)]:
            raise UserError(f"{is_scored[0]} cannot be scored, as --score says: it is the entity or the time")
        for name in () if roles.metric else settings.ignore:
            try:
                find(name, names, "--ignore")
            except UserError as error:  # It may yet appear, or be meant for another file.
                self._origin.note(NoteKind.NO_SUCH_COLUMN, str(error), name)
        may_count = self._known.is_ordered and names[0] not in roles.columns and len(names) > 1
        if may_count and len(table) > _ENOUGH and not is_among(names[0], settings.score_columns):
            steps = table[names[0]].head(100).cast(float, strict=False).diff()[1:]
            self._unscored |= {names[0]} if steps.eq_missing(1).all() else set()
        if roles.time:
            steps = rough_times(table.head(1000), roles.time, self._times.pattern).to_physical().diff()
            self._times.newest_first = bool((steps < 0).sum() > max(_ENOUGH, 10 * (steps > 0).sum()))
            is_by_metric = roles.metric is not None and len(table) > _ENOUGH * len(table[roles.metric].rle())
            self._may_be_local = not self._times.newest_first and self._times.has_no_zone(table, roles)
            is_sensors = roles.feed(settings) == SENSORS
            self._is_sorted = self._origin.can_sort and is_sensors and (self._times.newest_first or is_by_metric)
        return roles

    def _units(self, table: pl.DataFrame, roles: Roles) -> tuple[pl.DataFrame, dict[str, str]]:
        """Gather each attribute's unit. A long table's column of units is used up."""
        units = self._numbers.units
        if roles.metric and (column := unit_column(table.columns)) and table[column].dtype == pl.String:
            pairs = table[roles.metric, column].unique().drop_nulls()
            for metric, unit in zip(clean_names(pairs[roles.metric]), pairs[column], strict=True):
                units[metric].add(unit.strip())
            table = table.drop(column)
        return table, {**self._known.units, **{name: only_unit(each) for name, each in units.items()}}

    def _note_clock_change(self, table: pl.DataFrame) -> None:
        if TIME in table and (time := autumn_change(table, [name for name in (ENTITY, METRIC) if name in table])):
            self._may_be_local = False
            text = f"an hour comes twice on {time:%F}, as in local time, but times are read as UTC; give --time-zone"
            self._origin.note(NoteKind.LOCAL_TIME, text)

    def _note(self, batches: list[Records], table: pl.DataFrame, plan: Plan, is_first: bool) -> None:
        roles, known = plan.roles, len(self._attributes)
        self._attributes.update(
            (each.name, None) for records in batches for each in records.attributes if not is_slot(each.name)
        )
        if not is_first:
            # In a file of many shapes or metrics, new attributes are the rule.
            if (late := list(self._attributes)[known:]) and known <= 10 * _LISTED:
                text = f"also scoring {_listed(late)}, which had no numbers at first"
                self._origin.note(NoteKind.LATE_COLUMNS, text)
            if plan.feed == SENSORS and roles.time and not (roles.entity or roles.metric):
                _refuse_second_series(batches[0])
            return
        named = [name for name in roles.entity if name != KEY]
        used = {LINE, KEY, *roles.columns, *plan.scored, *self._attributes}
        zone = self._origin.settings.time_zone or next(filter(None, map(label_in_name, roles.time)), self._known.zone)
        spelling = (
            " (the date in the file's name)"
            if self._daily
            else " (a spreadsheet's days)" * (self._times.pattern == DAYS)
        )
        parts = {
            "entity": " + ".join(named) or (self._entity_source if roles.entity else ""),
            "time": " + ".join(roles.time) + (spelling if roles.time else ""),
            "zone": roles.time and (roles.zone or zone),
            "position": ", ".join(name for name, _ in roles.position),
            "metric": roles.metric and f"{roles.metric}, with its values in {roles.value}",
            "scoring": _listed(self._attributes),
            "not scoring": _listed([name for name in table.columns if name.rstrip() not in used]),
        }
        if self._known.entity_from and ENTITY in named:
            parts |= {"entity": self._known.entity_from, "time": "", "metric": ""}
        kind = (
            "a plain table"
            if plan.feed == TABLE
            else "a sensor feed"
            if named or plan.settings.file_as_entity
            else "one sensor's series"
        )
        text = "; ".join([kind, *(f"{role} {names}" for role, names in parts.items() if names)])
        self._origin.note(NoteKind.ROLES, text, named[0] if named else None)
        keys = batches[0].table.select(pl.selectors.by_name(ENTITY, TIME, require_all=False)).head(1000).drop_nulls()
        if plan.feed == SENSORS and roles.time and not roles.metric and _ENOUGH < len(keys) > 1.5 * keys.n_unique():
            text = "many rows have the same time; if they are different sensors', give --entity or --metric"
            self._origin.note(NoteKind.REPEATED_TIMES, text)
        if self._is_sorted:
            order = "newest first" if self._times.newest_first else "one metric after another"
            self._origin.note(NoteKind.ORDER, f"the rows run {order}, so they are scored in time order instead")
        elif self._times.newest_first:
            self._origin.note(NoteKind.ORDER, "rows are scored as they come, but these run newest first; sort them")


def _refuse_second_series(records: Records) -> None:
    """Stop where a long file that was taken for one sensor's turns out to go on with another's."""
    table = records.table
    if len(table) > _ENOUGH and not table[TIME].drop_nulls().is_sorted():
        for column in table:
            if column.dtype == pl.String and column.name != ENTITY and starts_again(table[TIME], column):
                raise UserError(f"the times start again where {column.name} changes; give --entity {column.name}")


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(list(names)[:_LISTED]) + more
