"""Running sums by key, in fixed memory and at a fixed cost a flow, whatever the traffic."""

from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_detector.core.arrays import Ints
from stream_detector.core.kernels import inner_kernel, kernel

Cells = NDArray[np.int32]
_Keys = TypeVar("_Keys", Ints, int)

TICKS = 4  # A span of time is measured in this many steps.
_SETS, _WAYS = 8192, 4
_BUCKETS, _DISTINCT = 1024, 2**16
_MIXER = -0x61C8864680B583EB  # 2**64 over the golden ratio, as a signed word.


def text_keys(texts: pl.Series) -> Ints:
    """Hash each text. Snapshots hold these keys, and polars' own hash changes between its releases."""
    texts = texts.fill_null("") if texts.has_nulls() else texts
    joined = np.frombuffer(texts.str.join().cast(pl.Binary).item(), np.uint8)
    return _hash_pieces(joined, texts.str.len_bytes().to_numpy().astype(np.int64))


def joint_keys(first: _Keys, second: _Keys) -> _Keys:
    """Hash each pair of keys into one."""
    mixed = first * _MIXER + second
    mixed *= _MIXER
    mixed ^= mixed >> 29
    return mixed


joint_key = inner_kernel(joint_keys)


def distinct_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Give the rows of some keys, with few repeats left, and where each key is among those. It needs no sort."""
    rows, slots, owners = np.arange(len(keys)), keys & (_DISTINCT - 1), np.empty(_DISTINCT, np.int64)
    owners[slots] = rows
    stands_for = np.where(keys[owner := owners[slots]] == keys, owner, rows)
    chosen, places = np.flatnonzero(stands_for == rows), np.empty(len(keys), np.int64)
    places[chosen] = rows[: len(chosen)]
    return chosen, places[stands_for]


def empty_cells(marks: int) -> Cells:
    """Make a set-associative cache for `sum_nearby`. A cell is a tag and the sums of one key in one tick."""
    return np.zeros((_SETS, _WAYS, 1 + marks), np.int32)


@kernel
def _hash_pieces(data: NDArray[np.uint8], lengths: Ints) -> Ints:
    keys = np.empty(len(lengths), np.int64)
    start = 0
    for row, length in enumerate(lengths):
        key = length
        for index in range(np.uint64(start), np.uint64(start + length)):
            key = (key + data[index]) * _MIXER
            key ^= key >> 29
        keys[row] = key
        start += length
    return keys


@kernel
def sum_nearby(cells: Cells, keys: Ints, ticks: Ints, marks: Ints) -> Ints:
    """For each row, sum the marks of itself and the earlier rows of its key that are under `TICKS` ticks from it.

    Rows may come in any order of time. Cells give way to newer arrivals, never to later times, so a wrong clock
    costs one cell.
    """
    sums, width, home, own = np.empty(marks.shape, np.int64), marks.shape[1], 0, 0
    for row in range(len(keys)):
        here = keys[row] + ticks[row]
        if row and here == keys[row - 1] + ticks[row - 1]:  # As in a flood: nothing has changed but that row's cell.
            for mark in range(width):
                sums[row, mark] = sums[row - 1, mark] + marks[row, mark]
        else:
            for mark in range(width):
                sums[row, mark] = marks[row, mark]
            home, own = here & (_SETS - 1), -1
            for step in range(1 - TICKS, TICKS):  # Adjacent sets: the span is one run of memory.
                near, tag = (here + step) & (_SETS - 1), _tag(here + step)
                for way in range(_WAYS):
                    if cells[near, way, 0] == tag:
                        own = own if step else way
                        for mark in range(width):
                            sums[row, mark] += cells[near, way, 1 + mark]
            if own < 0:
                _make_way(cells, home)
                own, cells[home, 0, 0] = 0, _tag(here)
        for mark in range(width):
            cells[home, own, 1 + mark] += marks[row, mark]
    return sums


@inner_kernel
def _make_way(cells: Cells, home: int) -> None:
    for field in range(cells.shape[2]):
        for way in range(_WAYS - 1, 0, -1):
            cells[home, way, field] = cells[home, way - 1, field]
        cells[home, 0, field] = 0


@inner_kernel
def _tag(key: int) -> int:
    return (key * _MIXER >> 32) | 1  # Never 0, which is an empty cell's.


@kernel
def sum_latest(keys: Ints, marks: Ints, span: int) -> Ints:
    """For each row, sum the marks of the rows of its key among the last `span`, itself included."""
    sums, totals = np.empty(marks.shape, np.int64), np.zeros(marks.shape, np.int64)
    # The rows of a key share the total of the first, for as long as each is within the span of the one before.
    owner, earlier, latest = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64), np.full(_BUCKETS, -span)
    for row, key in enumerate(keys):
        other = earlier[row] = latest[key % _BUCKETS]
        latest[key % _BUCKETS] = row
        while other > row - span and keys[other] != key:
            other = earlier[other]
        owner[row] = owner[other] if other > row - span else row
        for mark in range(marks.shape[1]):
            if row >= span:
                totals[owner[row - span], mark] -= marks[row - span, mark]
            totals[owner[row], mark] += marks[row, mark]
            sums[row, mark] = totals[owner[row], mark]
    return sums
