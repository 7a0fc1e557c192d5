"""Admits entities and their series, evicts the longest idle, and keeps a backfill apart from live records."""

from typing import NamedTuple

from stream_detector.core.arrays import Ints32, Row, Structured
from stream_detector.core.entities import HOUR
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.sensors.pools import (
    Pool,
    Pools,
    allocate,
    copy_blocks,
    release,
    release_blocks,
    room_for_series,
)

_SERIES = Pool.SERIES.value
_FAR_INTERVALS, _FAR = 12, 2 * HOUR  # Times that are farther apart than both may belong to different timelines.
_FEWEST_RECORDS = 8  # On a timeline before it is copied, so that shuffled times do not copy it at every record.
_IDLE_TIMELINE = 4096  # Records after which a backfill is over.


class Tables(NamedTuple):
    """All the state, as the kernels take it."""

    usage: Structured  # One row.
    entities: Structured
    attributes: Structured
    pools: Pools
    directory: Ints32  # In which series find their neighbours.


@inner_kernel
def make_latest(entities: Structured, slot: int) -> None:
    entity = entities[slot]
    if entity.alive:
        entities[entity.older].newer, entities[entity.newer].older = entity.newer, entity.older
    entity.older, entity.newer = entities[0].older, 0
    entities[entity.older].newer = entities[0].older = slot


@inner_kernel
def admit(tables: Tables, slot: int) -> None:
    """Take in an entity that `make_latest` has placed."""
    usage, entity = tables.usage[0], tables.entities[slot]
    entity.alive, entity.time, entity.records, entity.empty = True, tables.entities[0].time, 0, 0
    usage.entities += 1
    while usage.entities > usage.most_entities or not room_for_series(usage):
        if not _evict_idlest(tables, slot):
            break


@inner_kernel
def add_series(tables: Tables, slot: int, source: int) -> int:
    """Give an entity a series that starts as a copy of another, or 0 if there is no room even for it alone."""
    usage = tables.usage[0]
    while not room_for_series(usage):
        if not _evict_idlest(tables, slot):
            return 0
    index = allocate(tables.pools.series, usage, _SERIES, source)
    tables.pools.series[index].next = 0
    return index


@inner_kernel
def strays(entity: Row, interval: float, time: float) -> bool:
    """Say whether a record's time is far from the entity's last, or its other timeline has long been idle."""
    idle = entity.other_first and entity.records >= _IDLE_TIMELINE and entity.other_time < entity.time
    return bool(idle or abs(time - entity.time) > max(_FAR_INTERVALS * interval, _FAR))


@inner_kernel
def choose_timeline(tables: Tables, slot: int, interval: float, time: float) -> None:
    """Move to the timeline that a stray record continues. One that goes far back on both starts from a copy."""
    entity, far = tables.entities[slot], max(_FAR_INTERVALS * interval, _FAR)
    gap, other_gap = time - entity.time, time - entity.other_time
    if not abs(gap) > far:
        _drop_series(tables, entity.other_first)
        entity.other_first = 0
    elif entity.other_first and other_gap >= -far and (gap < 0 or abs(other_gap) < gap):
        _swap_timelines(entity)
    elif gap < 0 and entity.records >= _FEWEST_RECORDS:
        _drop_series(tables, entity.other_first)
        entity.other_first, entity.other_time = 0, entity.time
        _copy_timeline(tables, slot)
        _swap_timelines(entity)


@inner_kernel
def _swap_timelines(entity: Row) -> None:
    entity.first, entity.other_first, entity.records = entity.other_first, entity.first, 0
    entity.time, entity.other_time = entity.other_time, entity.time


@inner_kernel
def _copy_timeline(tables: Tables, slot: int) -> None:
    entity, pool = tables.entities[slot], tables.pools.series
    source, last = entity.first, 0
    while source:
        index = add_series(tables, slot, source)
        if not index:
            return
        copy_blocks(tables.pools, tables.usage[0], pool[index])
        tables.attributes[pool[index].attribute].series += 1
        if last:
            pool[last].next = index
        else:
            entity.other_first = index
        source, last = pool[source].next, index


@inner_kernel
def _evict_idlest(tables: Tables, spared: int) -> bool:
    entities, usage = tables.entities, tables.usage[0]
    if entities[0].newer == spared:
        return False
    entity = entities[entities[0].newer]
    entities[0].newer, entities[entity.newer].older = entity.newer, 0
    usage.entities, usage.evicted = usage.entities - 1, usage.evicted + 1
    _drop_series(tables, entity.first)
    _drop_series(tables, entity.other_first)
    entity.alive, entity.first, entity.other_first = False, 0, 0
    return True


@inner_kernel
def _drop_series(tables: Tables, index: int) -> None:
    """Release a list of series."""
    while index:
        series = tables.pools.series[index]
        following, attribute = series.next, tables.attributes[series.attribute]
        attribute.series -= 1
        if not attribute.series:
            attribute.counted, attribute.moving, attribute.coded = 0, 0, False
        release_blocks(tables.pools, tables.usage[0], series)
        release(tables.pools.series, tables.usage[0], _SERIES, index)
        index = following
