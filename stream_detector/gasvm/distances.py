"""Distances from rows to landmarks, over features that each count for 1 at most.

The cost grows only with a row's unusual values. Most of a flow's numbers are at one end of their range, such as 0.
Measured from that end, |a - b| is a + b - 2 min(a, b), so such a number adds b alone, and the sum of those is worked
out once for all rows. Every row takes the same steps, so no result depends on its batch.
"""

from typing import NamedTuple, Self

import numpy as np

from stream_detector.core.arrays import Floats32, Ints, aligned_zeros
from stream_detector.core.kernels import inner_kernel, kernel

_TILE, _FIRST_TILE = 256, 64  # Landmarks that are searched at a time.
_ZERO, _ONE, _TWO = np.float32(0), np.float32(1), np.float32(2)
_ROUNDING = np.float32(1e-9)  # What an encoding may be off by at the end of a range.
_MOST_CODES = 256
_AT_ONCE = 4  # Terms. More than one spare most of the stores.


class Landmarks(NamedTuple):
    """Tables have one column a landmark. A feature runs from 0 to 1, or holds the codes of a text, or is neither."""

    values: Floats32  # One row a feature.
    widths: Floats32
    origins: Floats32  # The usual end of each feature that runs from 0 to 1, and NaN for any other.
    far: Floats32  # Each feature's part of the distance from its origin, or from an unknown text,
    totals: Floats32  # and the sum of the parts.
    nearer: Floats32  # The most that a number or a text can take off that distance. The first row is all 0.
    starts: Ints  # Where each feature's rows begin in `nearer`, and where the last one's end.

    @classmethod
    def of(cls, values: Floats32, widths: Floats32) -> Self:
        low, high = values.min(axis=1), values.max(axis=1)
        is_unit = (low >= -_ROUNDING) & (high <= 1)
        is_text = ~is_unit & (low >= -1) & (high < _MOST_CODES) & (values == values.round()).all(axis=1)
        origins = np.where(is_unit, 2 * (values == 1).sum(axis=1) > values.shape[1], np.nan).astype(np.float32)
        far = widths[:, None] * np.where(is_unit[:, None], np.abs(values - origins[:, None]), is_text[:, None])
        starts = np.cumsum([1, *np.where(is_text, high + 2, is_unit).astype(np.int64)])
        nearer = aligned_zeros(starts[-1], values.shape[1])
        nearer[starts[:-1][is_unit], : values.shape[1]] = 2 * far[is_unit]
        for text in np.flatnonzero(is_text):
            nearer[starts[text] + 1 + values[text].astype(np.int64), np.arange(values.shape[1])] = widths[text]
        return cls(values, widths, origins, far, far.sum(axis=0, dtype=np.float64).astype(np.float32), nearer, starts)


class Terms(NamedTuple):
    """Scratch for what sets one row apart from the origins."""

    rows: Ints  # Of `Landmarks.nearer`,
    amounts: Floats32  # and the most that the row takes of each.
    others: Ints  # The features that must be measured in full.

    @classmethod
    def of(cls, landmarks: Landmarks) -> Self:
        size = len(landmarks.widths) + _AT_ONCE
        return cls(np.zeros(size, np.int64), np.zeros(size, np.float32), np.zeros(size, np.int64))


def nearest_distances(rows: Floats32, landmarks: Landmarks, enough: Floats32) -> Floats32:
    """Give each row's distance to its nearest landmark, or to any that is near `enough` for that row."""
    return _nearest(rows, landmarks, Terms.of(landmarks), enough)


@inner_kernel
def find_terms(row: Floats32, landmarks: Landmarks, terms: Terms) -> tuple[int, int, np.float32]:
    """Fill in a row's terms. Give how many there are, how many other features, and its distance from the origins."""
    count, others, own = 0, 0, _ZERO
    for feature in range(len(row)):
        value, width, start = row[feature], landmarks.widths[feature], landmarks.starts[feature]
        offset, codes = abs(value - landmarks.origins[feature]), landmarks.starts[feature + 1] - start
        if offset == offset and -_ROUNDING <= value <= 1:
            terms.rows[count], terms.amounts[count] = start, _TWO * width * offset
            count, own = count + (offset > _ROUNDING), own + width * offset
        elif offset != offset and -1 <= value < codes - 1 and value == int(value):
            terms.rows[count], terms.amounts[count], count = start + 1 + int(value), width, count + 1
        else:
            terms.others[others], others = feature, others + 1
    for spare in range(count, count + _AT_ONCE):
        terms.rows[spare] = 0
    return count, others, own


@inner_kernel
def measure(
    row: Floats32, landmarks: Landmarks, terms: Terms, found: tuple[int, int, np.float32], first: int, result: Floats32
) -> None:
    """Measure from a row to the landmarks from the first on. A distance may be off by a millionth, and under 0."""
    (count, others, own), nearer, start = found, landmarks.nearer, np.uint64(first)
    marks = range(np.uint64(len(result)))
    for mark in marks:
        result[mark] = landmarks.totals[start + mark] + own
    for at in range(0, count, _AT_ONCE):
        a, b, c, d = terms.rows[at], terms.rows[at + 1], terms.rows[at + 2], terms.rows[at + 3]
        w, x, y, z = terms.amounts[at], terms.amounts[at + 1], terms.amounts[at + 2], terms.amounts[at + 3]
        for mark in marks:
            shared = lesser(nearer[a, start + mark], w) + lesser(nearer[b, start + mark], x)
            result[mark] -= shared + (lesser(nearer[c, start + mark], y) + lesser(nearer[d, start + mark], z))
    for at in range(others):
        feature = terms.others[at]
        value, width = row[feature], landmarks.widths[feature]
        for mark in marks:
            gap = lesser(abs(value - landmarks.values[feature, start + mark]), _ONE)
            result[mark] += width * gap - landmarks.far[feature, start + mark]


@inner_kernel
def lesser(one: np.float32, other: np.float32) -> np.float32:
    """Give the lesser of two numbers. Unlike `min`, this is one instruction."""
    return one if one < other else other


@kernel
def _nearest(rows: Floats32, landmarks: Landmarks, terms: Terms, enough: Floats32) -> Floats32:
    nearest, scratch, total = np.empty(len(rows), np.float32), np.empty(_TILE, np.float32), len(landmarks.totals)
    bits = scratch.view(np.int32)  # Distances' bits are in the same order, and integers vectorise.
    for index in range(len(rows)):
        row, first, best, distance = rows[index], 0, np.int32(2**31 - 1), np.float32(np.inf)
        found = find_terms(row, landmarks, terms)
        while first < total and distance > enough[index]:
            size, least = min(_TILE if first else _FIRST_TILE, total - first), best
            measure(row, landmarks, terms, found, first, scratch[:size])
            for mark in range(np.uint64(size)):
                least = min(least, bits[mark])
            if least < best:
                best, mark = least, 0
                while bits[mark] != least:
                    mark += 1
                distance = lesser(distance, _exact_distance(row, landmarks, first + mark))
            first += size
        nearest[index] = distance
    return nearest


@inner_kernel
def _exact_distance(row: Floats32, landmarks: Landmarks, mark: int) -> np.float32:
    """Measure to one landmark. A copy of it must be at just 0, since many are, and distances are ranked."""
    total = _ZERO
    for feature in range(len(row)):
        total += landmarks.widths[feature] * lesser(abs(row[feature] - landmarks.values[feature, mark]), _ONE)
    return total
