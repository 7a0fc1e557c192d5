"""The shape test: the distance from the latest readings to the nearest stretch that the series has had before.

It is a matrix profile in bounded memory. A stretch is kept as 16 block means, at three lengths, and the one that was
least recently matched gives way to a new one.
"""

import math

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Row
from stream_detector.core.kernels import inner_kernel
from stream_detector.feeds.reasons import SIZE
from stream_detector.feeds.sensors.checks.base import Check, suspect
from stream_detector.feeds.sensors.views import SHAPES

_POINTS, _KEPT = 16, 96
_BLOCKS = 1, 2, 8  # Readings in a point, at each length,
_STRIDES = 2, 4, 8  # and readings between searches. All are powers of two.
_LENGTHS = len(_BLOCKS)
_RAW, _DISTANCES = 0, 3  # The others are the centred and the normalised one.
_STEPS = 31  # Of a point in one standard deviation. So 8 bits hold any point, and 16 any squared distance.
_INDEX_BITS = 255  # The low bits of a distance are replaced by its index, so that one integer minimum finds both.
_FARTHEST = 0x7F000000

# Tuned on the sets of `python -m benchmarks.series`.
_FLAT = 0.4  # Of the usual amplitude. A flatter stretch is mostly noise, and is not scaled up in full.
_NEW, _NEW_WHILE_FILLING = 1.3, 0.7  # Usual distances beyond which a stretch is kept,
_SEARCHES_APART = 3  # though not so often that one odd passage would push out all the others.
_MEMORY = 1000  # In searches.


@inner_kernel
def _score(_: Row, state: Row, reading: Row) -> None:
    state.count += 1
    for length in range(_LENGTHS):
        block = _BLOCKS[length]
        state.block_sums[length] += reading.signal
        if not state.count & (block - 1):
            place = state.count // block % _POINTS
            state.recent[length, place] = state.recent[length, place + _POINTS] = state.block_sums[length] / block
            state.block_sums[length] = 0
        if state.count >= _POINTS * block and not state.count & (_STRIDES[length] - 1):
            _search_learn(state, length)
        if state.searches[length]:
            for kind in range(_DISTANCES):
                reading.views[SHAPES + length * _DISTANCES + kind] = state.distances[length, kind]


@inner_kernel
def _explain(_series: Row, _state: Row, _history: Row, reading: Row) -> None:
    for view in range(_LENGTHS * _DISTANCES):
        suspect(reading, SHAPES + view, FaultKind.SHAPE, float(_POINTS * _BLOCKS[view // _DISTANCES]))


@inner_kernel
def _search_learn(state: Row, length: int) -> None:
    mean, amplitude = _take_stretch(state, length)
    usual = state.usual_amplitudes[length] or amplitude
    state.usual_amplitudes[length] = usual + (amplitude - usual) / min(state.searches[length] + 1, _MEMORY)
    nearest, now = _nearest(state, length, mean, amplitude), np.uint16(state.count)
    new = nearest[_RAW] >= _FARTHEST
    if not new:
        state.searches[length] = searches = min(state.searches[length] + 1, _MEMORY)
        enough = _NEW if state.kept[length] == _KEPT else _NEW_WHILE_FILLING
        for kind in range(len(nearest)):
            state.distances[length, kind] = distance = math.sqrt(np.int32(nearest[kind]).view(np.float32))
            state.usual_distances[length, kind] += (distance - state.usual_distances[length, kind]) / searches
            state.matched[length, nearest[kind] & _INDEX_BITS] = now
            new |= distance > enough * state.usual_distances[length, kind]
    if new and state.count - state.last_kept[length] >= _SEARCHES_APART * _STRIDES[length]:
        _keep(state, length, mean, amplitude)


@inner_kernel
def _take_stretch(state: Row, length: int) -> tuple[float, float]:
    """Put the latest stretch into `stretch`, standardised. Give its mean and standard deviation."""
    first, total, squares = state.count // _BLOCKS[length] % _POINTS + 1, 0.0, 0.0
    origin = float(state.recent[length, first])
    for point in range(_POINTS):
        off = state.recent[length, first + point] - origin
        total, squares = total + off, squares + off * off
    mean, amplitude = origin + total / _POINTS, math.sqrt(max(squares / _POINTS - (total / _POINTS) ** 2, 0.0))
    gain = _STEPS / amplitude if amplitude else 0.0
    for point in range(_POINTS):
        state.stretch[point] = np.floor((state.recent[length, first + point] - mean) * gain + 0.5)
    return mean, amplitude


@inner_kernel
def _nearest(state: Row, length: int, mean: float, amplitude: float) -> tuple[np.int32, np.int32, np.int32]:
    """Give each kind's least squared distance, as the bits of a float with the index in the lowest.

    The loops use narrow numbers and no branches, so that they compile to vector instructions.
    """
    f32, i32 = np.float32, np.int32
    flat, own_mean, own = f32(_FLAT * state.usual_amplitudes[length] + 1e-30), f32(mean), f32(amplitude)
    own_share, now = own / (own + flat), np.uint16(state.count)
    readings, filled = np.uint16(_POINTS * _BLOCKS[length]), state.kept[length]
    raw = centred = normalised = i32(_FARTHEST)
    for kept in range(np.uint64(_KEPT)):
        squares = np.uint16(0)
        for point in range(_POINTS):
            gap = np.int16(state.stretch[point] - state.points[length, point, kept])
            squares = np.uint16(squares + np.uint16(gap * gap))
        state.squares[kept] = squares
    for kept in range(np.uint64(_KEPT)):
        unlike = f32(state.squares[kept]) * f32(1 / (_POINTS * _STEPS**2))
        theirs = state.amplitudes[length, kept]
        their_share = theirs / (theirs + flat)
        as_centred = (own - theirs) ** 2 + own * theirs * unlike
        as_raw = as_centred + (own_mean - state.kept_means[length, kept]) ** 2
        as_normalised = (own_share - their_share) ** 2 + own_share * their_share * unlike
        # A stretch that overlaps the latest would match it trivially.
        overlaps = np.uint16(now - state.born[length, kept]) < readings
        least = i32(_FARTHEST if overlaps | (i32(kept) >= filled) else 0)
        raw = min(raw, i32(max(f32(as_raw).view(i32), least) & ~_INDEX_BITS | i32(kept)))
        centred = min(centred, i32(max(f32(as_centred).view(i32), least) & ~_INDEX_BITS | i32(kept)))
        normalised = min(normalised, i32(max(f32(as_normalised).view(i32), least) & ~_INDEX_BITS | i32(kept)))
    return raw, centred, normalised


@inner_kernel
def _keep(state: Row, length: int, mean: float, amplitude: float) -> None:
    index, now = state.kept[length], np.uint16(state.count)
    if index < _KEPT:
        state.kept[length] += 1
    else:
        index, idlest = 0, np.uint16(0)
        for kept in range(_KEPT):
            idle = np.uint16(now - state.matched[length, kept])
            if idle > idlest:
                index, idlest = kept, idle
    for point in range(_POINTS):
        state.points[length, point, index] = state.stretch[point]
    state.kept_means[length, index], state.amplitudes[length, index] = mean, amplitude
    state.born[length, index] = state.matched[length, index] = now
    state.last_kept[length] = state.count


CHECK = Check(
    _score,
    state={
        "count": 0,
        "block_sums": np.zeros(_LENGTHS, np.float32),
        "recent": np.zeros((_LENGTHS, 2 * _POINTS), np.float32),  # A ring of points, twice, so that none wraps.
        # Room to work in. Anywhere but in this block, the compiler would not vectorise the search.
        "stretch": np.zeros(_POINTS, np.int16),
        "squares": np.zeros(_KEPT, np.uint16),
        "last_kept": (0,) * _LENGTHS,
        **dict.fromkeys(("kept", "searches"), np.zeros(_LENGTHS, np.int32)),
        "usual_amplitudes": np.zeros(_LENGTHS, np.float32),
        **dict.fromkeys(("distances", "usual_distances"), np.zeros((_LENGTHS, _DISTANCES), np.float32)),
        "points": np.zeros((_LENGTHS, _POINTS, _KEPT), np.int8),
        **dict.fromkeys(("kept_means", "amplitudes"), np.zeros((_LENGTHS, _KEPT), np.float32)),
        **dict.fromkeys(("born", "matched"), np.zeros((_LENGTHS, _KEPT), np.uint16)),  # Counts, which wrap.
    },
    wording={
        FaultKind.SHAPE: pl.format(
            ": its last {} readings make a shape not seen before", SIZE.cast(pl.Int64, strict=False)
        )
    },
    explain=_explain,
)
