"""Predicts a reading from its neighbours' latest, with the weights that give the least error.

What is compared is a value less its own daily cycle, and each pair's usual difference is taken off. Height, exposure
and a neighbour's reporting an hour earlier therefore only add to the error that is learned.
"""

import math

import numpy as np

from stream_detector.core.arrays import Row, Structured
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.neighbours.search import CANDIDATE, NEIGHBOURS, is_alive, try_candidate

ABSENT, LOOSE, SOUND, SUSPECT = range(4)  # A loose one is learned, but predicts too little to have a say.
_LEARNED = LOOSE, SOUND
_FIRST_CLOSE = 60  # Readings after which loose ones are told apart.
_FRESH_INTERVALS = 2.5
_AGREEING = 0.4  # The share of a move that a neighbour must have made too, or of a residual that it may leave.
_RIDGE = 1.05
_FEWEST_PAIRS = 24  # Until then, all neighbours weigh the same.
_KNOWN_PAIRS, _CLOSE = 240, 0.7  # Unrelated series can seem alike for some days.
_FAR_FROM_OTHERS = 4.0  # A neighbour's difference is kept within this many of its deviations from the others' median.

STATE: dict[str, Default] = {
    "differences": np.zeros(NEIGHBOURS, np.float32),  # At this reading, in the series' own unit,
    "standings": np.zeros(NEIGHBOURS, np.uint8),  # and whether each is there and to be trusted.
    "learned": 0.0,  # Readings.
}


@inner_kernel
def gather(pool: Structured, state: Row, unit: float) -> int:
    """Take the differences from the neighbours that have reported lately. Count the sound ones."""
    sound = 0
    for place in range(NEIGHBOURS):
        state.standings[place] = ABSENT
        if _is_fresh(pool, state, place):
            other = pool[state.blocks[place]]
            if not state.pairs[place]:
                state.offsets[place] = state.value - other.value
            state.differences[place] = (state.value - other.value - state.offsets[place]) / unit
            if state.learned > _FIRST_CLOSE and state.covariances[place, place] > _CLOSE * state.own_variances[place]:
                state.standings[place] = ABSENT if other.suspect else LOOSE
            else:
                state.standings[place] = SUSPECT if other.suspect else SOUND
                sound += not other.suspect
    return sound


@inner_kernel
def predict(state: Row) -> tuple[float, float]:
    """Give the residual and its standard deviation.

    The weights solve the least squares problem with none below 0. One sweep of Gauss-Seidel at each reading is enough,
    as it starts from the last solution.
    """
    covariances, weights, total, residual = state.covariances, state.weights, 0.0, 0.0
    middle = _median(state)
    for place in range(NEIGHBOURS):
        if state.standings[place] != SOUND:
            continue
        rest, variance = 1.0, max(covariances[place, place], 1e-12)
        for other in range(NEIGHBOURS):
            if other != place and state.standings[other] == SOUND and state.learned > _FEWEST_PAIRS:
                rest -= covariances[place, other] * weights[other]
        weights[place] = (
            max(rest, 0.0) / (variance * _RIDGE) if state.learned > _FEWEST_PAIRS else 1 / (1 + 8 * variance)
        )
        reach = _FAR_FROM_OTHERS * math.sqrt(variance)
        total += weights[place]
        residual += weights[place] * min(max(state.differences[place], middle - reach), middle + reach)
    return (residual / total, 1 / math.sqrt(total)) if total else (middle, math.inf)


@inner_kernel
def count_close(state: Row) -> int:
    """Count the neighbours that are there and move with the series: each alone predicts it better than its level."""
    close = 0
    for place in range(NEIGHBOURS):
        close += state.standings[place] >= SOUND and state.pairs[place] > min(state.learned / 2, _KNOWN_PAIRS)
    return close


@inner_kernel
def is_shared(pool: Structured, state: Row, off: float, unit: float) -> bool:
    """Say whether at least two neighbours, and half of those that are there, have gone the same way as this series.

    One that is suspect, or has yet to report again, has at least begun to move likewise.
    """
    there = agreeing = 0
    moved = state.move / (off * unit) > 1 - _AGREEING
    for place in range(NEIGHBOURS):
        if state.standings[place] >= SOUND:
            likewise = moved and pool[state.blocks[place]].move / state.move > _AGREEING
            there, agreeing = there + 1, agreeing + (likewise or state.differences[place] / off < _AGREEING)
    return agreeing >= 2 and 2 * agreeing >= there


@inner_kernel
def is_ahead(pool: Structured, state: Row) -> bool:
    """Say whether most neighbours have not reported since well before this reading."""
    balance = 0
    for place in range(NEIGHBOURS):
        if state.standings[place] >= SOUND:
            balance += 1 if state.time - pool[state.blocks[place]].time > state.interval / 2 else -1
    return balance >= 0


@inner_kernel
def learn(pool: Structured, state: Row, unit: float, memory: float, from_level: float) -> None:
    state.learned += 1
    for place in range(NEIGHBOURS):
        if state.standings[place] in _LEARNED:
            state.pairs[place] = min(state.pairs[place] + 1, memory)
            state.offsets[place] += state.differences[place] * unit / state.pairs[place]
            state.own_variances[place] += ((from_level / unit) ** 2 - state.own_variances[place]) / state.pairs[place]
    for place in range(NEIGHBOURS):
        if state.standings[place] not in _LEARNED:
            continue
        for other in range(NEIGHBOURS):
            if state.standings[other] in _LEARNED:
                product = state.differences[place] * state.differences[other]
                pairs = min(state.pairs[place], state.pairs[other])
                state.covariances[place, other] += (product - state.covariances[place, other]) / pairs
    if state.blocks[CANDIDATE]:
        _learn_candidate(pool, state, unit)


@inner_kernel
def _learn_candidate(pool: Structured, state: Row, unit: float) -> None:
    rival = state.rival
    error = state.differences[rival] ** 2 if state.standings[rival] in _LEARNED else state.covariances[rival, rival]
    fresh = _is_fresh(pool, state, CANDIDATE) and not pool[state.blocks[CANDIDATE]].suspect
    try_candidate(pool, state, fresh, error, unit)


@inner_kernel
def _is_fresh(pool: Structured, state: Row, place: int) -> bool:
    other = pool[state.blocks[place]]
    return is_alive(pool, state, place) and abs(state.time - other.time) <= _FRESH_INTERVALS * other.interval


@inner_kernel
def _median(state: Row) -> float:
    """Give the mean of the middle differences of the sound neighbours."""
    total, count = 0.0, 0
    for place in range(NEIGHBOURS):
        balance = 0
        for other in range(NEIGHBOURS):
            if state.standings[other] == SOUND and other != place:
                above = state.differences[other] > state.differences[place]
                balance += (
                    1 if above or (state.differences[other] == state.differences[place] and other > place) else -1
                )
        if state.standings[place] == SOUND and abs(balance) <= 1:
            total, count = total + state.differences[place], count + 1
    return total / count if count else 0.0
