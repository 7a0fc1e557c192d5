"""The rules, retirements and false alarms that one stage has been told of."""

import functools
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import polars as pl
from msgspec import Struct, field
from msgspec.structs import asdict, replace

from stream_detector.alerts.actions import Resolution, Resolve, Retire
from stream_detector.core.records import ENTITY, Records
from stream_detector.settings.rules import Rule

_MOST = 10_000  # Of each. The oldest gives way.


class Rules(Struct, dict=True):
    rules: dict[tuple[str, str], Rule] = field(default_factory=dict)
    retired: dict[str, None] = field(default_factory=dict)
    false_alarms: dict[str, Resolve] = field(default_factory=dict)  # By the alert's id.

    def __bool__(self) -> bool:
        return bool(self.rules or self.retired or self.false_alarms)

    def add(self, told: Rule | Retire | Resolve) -> None:
        if isinstance(told, Rule):
            _put(self.rules, told.key, told, keep=told != told.emptied())
        elif isinstance(told, Retire):
            _put(self.retired, told.entity.casefold(), None, keep=not told.undo)
        else:
            keep = told.resolution is Resolution.FALSE_ALARM and bool(told.incident_type) and not told.undo
            _put(self.false_alarms, told.id, told, keep=keep)
        self.__dict__.clear()

    def is_retired(self, entity: str) -> bool:
        return entity.casefold() in self.retired

    def false_alarms_of(self, entity: str) -> list[Resolve]:
        return self._false_alarms_by_entity.get(entity, [])

    def rule_for(self, entity: str, attribute: str) -> Rule | None:
        """Merge the rules that match. One that names the entity outranks a pattern, and a longer pattern a shorter."""
        if attribute.casefold() not in self._patterns:
            return None
        name, attribute = entity.casefold(), attribute.casefold()
        patterns = tuple(each for each in self._patterns[attribute] if each == "*" or fnmatchcase(name, each))
        matching = (self.rules[attribute, each] for each in (*patterns, name) if (attribute, each) in self.rules)
        return _merged(tuple(matching))

    def by_record(self, records: Records, *fields: str) -> Iterator[tuple[str, Rule, pl.Series]]:
        """Yield each numeric attribute for which one of some fields is set, with each rule and its records."""
        table = records.table
        wanted = {
            key[0] for key, rule in self.rules.items() if any(getattr(rule, each) not in (None, ()) for each in fields)
        }
        names = [each.name for each in records.attributes if each.name.casefold() in wanted]
        if not names:
            return
        entities = table[ENTITY].fill_null("") if ENTITY in table else pl.repeat("", len(table), eager=True)
        distinct = entities.unique(maintain_order=True).to_list()
        for name in filter(lambda name: table.schema[name].is_numeric(), names):
            groups: dict[Rule | None, list[str]] = {}
            for entity in distinct:
                groups.setdefault(self.rule_for(entity, name), []).append(entity)
            yield from ((name, rule, entities.is_in(group)) for rule, group in groups.items() if rule)

    def without_codes(self, records: Records) -> Records:
        """Blank the values that a rule calls missing."""
        table = records.table
        for name, rule, applies in self.by_record(records, "missing"):
            table = table.with_columns(
                table[name].set((applies & table[name].is_in([*map(float, rule.missing)])).fill_null(False), None)
            )
        return records if table is records.table else replace(records, table=table)

    def within_limits(self, records: Records) -> Records:
        """Blank the values that break a limit, which the detector must never learn."""
        table = records.table
        for name, rule, applies in self.by_record(records, "min", "max"):
            broken = applies & ~table[name].is_between(*rule.limits)
            table = table.with_columns(table[name].set(broken.fill_null(False), None))
        return records if table is records.table else replace(records, table=table)

    @functools.cached_property
    def _patterns(self) -> dict[str, list[str]]:
        patterns: dict[str, list[str]] = {}
        for attribute, entity in sorted(self.rules, key=lambda key: len(key[1])):
            patterns.setdefault(attribute, []).extend([entity] if is_pattern(entity) else [])
        return patterns

    @functools.cached_property
    def _false_alarms_by_entity(self) -> dict[str, list[Resolve]]:
        by_entity: dict[str, list[Resolve]] = {}
        for each in self.false_alarms.values():
            by_entity.setdefault(each.entity, []).append(each)
        return by_entity


def is_pattern(name: str) -> bool:
    return not set(name).isdisjoint("*?[")


@functools.lru_cache(4096)
def _merged(rules: tuple[Rule, ...]) -> Rule | None:
    given = {name: value for rule in rules for name, value in asdict(rule).items() if value not in (None, ())}
    if given.get("min", -1e308) > given.get("max", 1e308):  # Limits that clash: those of the nearest rule hold.
        nearest = next(rule for rule in reversed(rules) if (rule.min, rule.max) != (None, None))
        given |= {"min": nearest.min, "max": nearest.max}
    return Rule(**given) if rules else None


def _put(items: dict[Any, Any], key: object, value: object, *, keep: bool) -> None:
    items.pop(key, None)
    if keep:
        items[key] = value
    if len(items) > _MOST:
        del items[next(iter(items))]
