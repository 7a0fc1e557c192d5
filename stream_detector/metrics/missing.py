"""Counts missing values.

A record lacks an attribute if its entity has twice sent that one together with all that the record has. So neither
another type of device, nor a long table's other metrics, nor a stray message's attributes are missing from it.
"""

import functools
from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_detector.core.arrays import Ints
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.cardinality import OTHER, NameLimit
from stream_detector.core.metrics.samples import Counters
from stream_detector.core.packed import is_slot, slots_of
from stream_detector.core.records import ENTITY, Records, own_name

MOST_ATTRIBUTES = 100
_MOST_ENTITIES = 200_000  # Then all are learned anew.
_MOST_SHAPES = 16  # Of one entity.

_Shape = frozenset[str]  # The attributes for which a record has values.


class _Shapes(NamedTuple):
    """The shapes that an entity has sent, but for those that are part of a usual one."""

    usual: frozenset[_Shape] = frozenset()
    seen_once: tuple[_Shape, ...] = ()


_NEW = _Shapes()


class MissingValues:
    def __init__(self, counters: Counters) -> None:
        self._counters, self._names = counters, NameLimit(MOST_ATTRIBUTES)
        self._shapes: dict[int, _Shapes] = {}  # By the hash of the entity's name.
        self._named: set[str] = set()

    def count(self, records: Records) -> None:
        if len(self._shapes) > _MOST_ENTITIES:
            self._shapes.clear()
        shapes, of_record = _shapes_of(records)
        known, missing = self._shapes, Counter[str]()
        complete = [_Shapes(frozenset([shape])) for shape in shapes]
        for entity, index, count in _groups(records.table, of_record):
            if (before := known.get(entity, _NEW)) != complete[index]:
                known[entity], lacking = _after(before, shapes[index], count > 1)
                for name in lacking:
                    missing[name] += count
                if len(self._named) < MOST_ATTRIBUTES and known[entity].usual != before.usual:
                    self._begin_series(known[entity])
        for name, count in missing.items():
            self._counters.add(catalogue.MISSING, count, self._names.label(name))

    def _begin_series(self, shapes: _Shapes) -> None:
        for name in sorted(set[str]().union(*shapes.usual) - self._named):
            self._named.add(name)
            self._counters.add(catalogue.MISSING, 0, self._names.label(name))


def _groups(table: pl.DataFrame, shapes: Ints) -> Iterable[tuple[int, int, int]]:
    """Give each entity's hash with the index of each of its shapes, and the number of such records."""
    if ENTITY not in table and not shapes.any():
        return [(0, 0, len(table))]
    hashes = table[ENTITY].hash().to_numpy() if ENTITY in table else np.zeros(len(table), np.uint64)
    counted = pl.DataFrame([hashes, shapes], orient="col").group_by(pl.all(), maintain_order=True).len()
    return zip(*(column.to_list() for column in counted), strict=True)


def _shapes_of(records: Records) -> tuple[list[_Shape], Ints]:
    """Give a batch's distinct shapes, and the index of each record's."""
    table, slots = records.table, slots_of(records.table)
    gaps = dict(zip(table.columns, table.null_count().row(0), strict=True))
    names = [each.name for each in records.attributes if not is_slot(each.name)]
    full = frozenset(own_name(name) for name in names if not gaps[name])
    partial = [name for name in names if 0 < gaps[name] < len(table)]
    if not (partial or slots):
        return [full], np.zeros(len(table), np.int64)
    had = [pl.when(pl.col(slot.value).is_not_null()).then(slot.name) for slot in slots]
    marks = table.select(pl.selectors.by_name(partial).is_not_null(), *had)
    _, firsts, indices = np.unique(marks.hash_rows().to_numpy(), return_index=True, return_inverse=True)
    own = [own_name(name) for name in partial]
    rows = marks[firsts].iter_rows()
    return [full.union(compress(own, row), filter(None, row[len(own) :])) for row in rows], indices


@functools.lru_cache(2**14)
def _after(before: _Shapes, shape: _Shape, repeated: bool) -> tuple[_Shapes, _Shape]:
    """Give an entity's shapes after a record, and what the record lacks."""
    if wider := [each for each in before.usual if shape <= each]:
        if not shape and len(wider) > 1:  # Which of a long table's metrics an empty row had is not kept.
            return before, frozenset([OTHER])
        return before, min(wider, key=lambda each: (len(each), sorted(each))) - shape
    if not shape or len(before.usual) >= _MOST_SHAPES:
        return before, frozenset()
    if not repeated and shape not in before.seen_once:
        return before._replace(seen_once=(*before.seen_once, shape)[-_MOST_SHAPES:]), frozenset()
    usual = frozenset([shape, *(each for each in before.usual if not each < shape)])
    return _Shapes(usual, tuple(each for each in before.seen_once if not each <= shape)), frozenset()
