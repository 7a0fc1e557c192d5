"""The arrays that hold all that is known of a shard's sensors, and the budget that they share.

A pool is an array of like blocks. Row 0 is what a new block starts from, so an index of 0 stands for none. Half of the
budget is for the entities and their series, with the basic checks. The other half is for the larger blocks.
"""

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_detector.core.arrays import Row, Structured
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.prefetch import prefetch
from stream_detector.core.state import Default, Fields
from stream_detector.feeds.sensors import absence, cause, checks, urgency, view_history
from stream_detector.feeds.sensors.checks.base import Check
from stream_detector.feeds.sensors.model import basics, forecast, level, partner, peers, schedule, signal
from stream_detector.feeds.sensors.neighbours import verdict
from stream_detector.feeds.sensors.views import ALL_VIEWS, BASIC_VIEWS

_NONE = np.int32(0)
_NAME_BYTES = 200  # What Python takes for an entity's or an attribute's name, and its place in a dictionary.
_TABLE_BYTES = 500  # A larger field is a table, of which a reading needs only a part.


class Pool(IntEnum):
    """In the order of `Pools`."""

    SERIES = 0
    WINDOWS = 1
    PATTERNS = 2
    SHAPES = 3
    TEXTS = 4
    NEIGHBOURS = 5


class Pools(NamedTuple):
    series: Structured
    windows: Structured
    patterns: Structured
    shapes: Structured
    texts: Structured
    neighbours: Structured


def _place_of(default: Default) -> tuple[bool, int]:
    """Put tables last, so that what every reading needs is together, and otherwise the widest first, for alignment."""
    return np.asarray(default).nbytes > _TABLE_BYTES, -np.asarray(default).itemsize


def _block(group: Sequence[Check], *parts: Mapping[str, Default]) -> Fields:
    """Join fields. `next` links an entity's series, or free blocks."""
    fields = [("next", _NONE), *(item for part in (*parts, *(each.state for each in group)) for item in part.items())]
    assert len(dict(fields)) == len(fields), "two parts of a block name the same field"
    return Fields(**dict(sorted(fields, key=lambda item: _place_of(item[1]))))


_MODEL = (part.STATE for part in (basics, forecast, level, peers, schedule, signal, absence, urgency, cause))
_SERIES: dict[str, Default] = {"attribute": _NONE, "text": np.False_, "blocks": np.zeros(8, np.int32)}  # By `Pool`.
BLOCKS = (
    _block(checks.BASIC, _SERIES, view_history.state(BASIC_VIEWS), *_MODEL),
    _block(checks.WINDOWS, view_history.state(ALL_VIEWS), partner.STATE),
    _block(checks.PATTERNS),
    _block(checks.SHAPES),
    _block(checks.TEXTS),
    _block((), verdict.STATE),
)
ENTITY = Fields(
    alive=np.False_,
    older=_NONE,  # The entities in order of their last records. Row 0 is before the idlest and after the latest.
    newer=_NONE,
    first=_NONE,  # Of its series,
    time=math.nan,  # and of its last record.
    other_first=_NONE,  # The same for a second timeline, such as a backfill beside live records.
    other_time=math.nan,
    records=0,  # Since it last changed timeline.
    empty=0,  # Records before its first value, or -1 after it.
)
ATTRIBUTE = Fields(series=0, counted=0, moving=0, coded=np.False_, place=-1)  # `place` is in the record at hand.
USAGE = Fields(
    rows=(1,) * 8,  # By `Pool`: the rows that were ever used,
    used=(0,) * 8,  # those that are now,
    free=(0,) * 8,  # and the first of the rest.
    entities=0,
    evicted=0,
    denied=np.False_,  # Whether a series has had to do without a larger block.
    serial=0,  # Of the latest block of neighbours.
    most_entities=0,
    half_budget=0,
)

_SIZES = tuple(fields.dtype.itemsize for fields in BLOCKS)
_FRONTS = tuple(  # The bytes of each block before its tables, and the first rows of those.
    min(
        sum(each.nbytes for each in map(np.asarray, fields.initial[0]) if each.nbytes <= _TABLE_BYTES) + _TABLE_BYTES,
        size,
    )
    for fields, size in zip(BLOCKS, _SIZES, strict=True)
)
_ENTITY_BYTES = ENTITY.dtype.itemsize + _NAME_BYTES


@inner_kernel
def room_for_series(usage: Row) -> bool:
    return bool((usage.used[0] + 1) * _SIZES[0] + usage.entities * _ENTITY_BYTES <= usage.half_budget)


@inner_kernel
def room_for_block(usage: Row, pool: int) -> bool:
    """Say whether a larger block can be had. Pools do not shrink, so all rows that were ever used count."""
    taken = _SIZES[pool]
    for each in range(1, len(_SIZES)):
        taken += (usage.rows[each] - 1) * _SIZES[each]
    return bool(usage.free[pool] or taken <= usage.half_budget)


@inner_kernel
def allocate(rows: Structured, usage: Row, pool: int, source: int) -> int:
    """Give a block that starts as a copy of another."""
    index = usage.free[pool]
    if index:
        usage.free[pool] = rows[index].next
    else:
        index = usage.rows[pool]
        usage.rows[pool] += 1
    usage.used[pool] += 1
    rows[index] = rows[source]
    return int(index)


@inner_kernel
def release(rows: Structured, usage: Row, pool: int, index: int) -> None:
    if index:
        rows[index].next, usage.free[pool] = usage.free[pool], index
        usage.used[pool] -= 1


@inner_kernel
def release_blocks(pools: Pools, usage: Row, series: Row) -> None:
    """Take back a series' larger blocks."""
    release(pools.windows, usage, Pool.WINDOWS.value, series.blocks[Pool.WINDOWS.value])
    release(pools.patterns, usage, Pool.PATTERNS.value, series.blocks[Pool.PATTERNS.value])
    release(pools.shapes, usage, Pool.SHAPES.value, series.blocks[Pool.SHAPES.value])
    release(pools.texts, usage, Pool.TEXTS.value, series.blocks[Pool.TEXTS.value])
    release_neighbours(pools, usage, series)
    for pool in range(len(_SIZES)):
        series.blocks[pool] = 0


@inner_kernel
def release_neighbours(pools: Pools, usage: Row, series: Row) -> None:
    index, series.blocks[Pool.NEIGHBOURS.value] = series.blocks[Pool.NEIGHBOURS.value], 0
    pools.neighbours[index].serial = 0
    release(pools.neighbours, usage, Pool.NEIGHBOURS.value, index)


@inner_kernel
def grant(rows: Structured, usage: Row, pool: int, series: Row) -> None:
    """Give a series a larger block, if the budget allows: a copy of the one that it points to, or else a new one."""
    room = room_for_block(usage, pool)
    series.blocks[pool] = allocate(rows, usage, pool, series.blocks[pool]) if room else 0
    usage.denied |= not room


@inner_kernel
def copy_blocks(pools: Pools, usage: Row, series: Row) -> None:
    """Give a copied series blocks of its own. It finds its neighbours anew."""
    series.blocks[Pool.NEIGHBOURS.value] = 0
    if series.blocks[Pool.WINDOWS.value]:
        grant(pools.windows, usage, Pool.WINDOWS.value, series)
    if series.blocks[Pool.PATTERNS.value]:
        grant(pools.patterns, usage, Pool.PATTERNS.value, series)
    if series.blocks[Pool.SHAPES.value]:
        grant(pools.shapes, usage, Pool.SHAPES.value, series)
    if series.blocks[Pool.TEXTS.value]:
        grant(pools.texts, usage, Pool.TEXTS.value, series)


@inner_kernel
def prefetch_blocks(pools: Pools, first: int, first_of_next: int) -> None:
    """Begin to fetch an entity's blocks, and the series of the one after it. Many entities do not fit the cache."""
    prefetch(pools.series[first_of_next], 4 * _SIZES[0])  # An entity's series mostly lie together.
    while first:
        blocks, first = pools.series[first].blocks, pools.series[first].next
        prefetch(pools.windows[blocks[Pool.WINDOWS.value]], _FRONTS[Pool.WINDOWS.value])
        prefetch(pools.patterns[blocks[Pool.PATTERNS.value]], _FRONTS[Pool.PATTERNS.value])
        prefetch(pools.shapes[blocks[Pool.SHAPES.value]], _FRONTS[Pool.SHAPES.value])
        prefetch(pools.neighbours[blocks[Pool.NEIGHBOURS.value]], _FRONTS[Pool.NEIGHBOURS.value])
