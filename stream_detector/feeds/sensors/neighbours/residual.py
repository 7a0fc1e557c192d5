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
_MOST_LEARNED = 2.2  # Deviations of a difference, so that frequent faults do not make a neighbour seem loose.
_RIDGE = 1.05
_FEWEST_PAIRS = 24  # Until then, all neighbours weigh the same.
_KNOWN_PAIRS, _CLOSE = 240, 0.65  # Unrelated series can seem alike for some days.
_READINGS_A_FIT = 5  # Once the weights are known. Five readings do not keep step with the day.
_DISAGREEING = 2.0  # A weighted sum of squares about the mean difference, under which none is looked for that is far:
_FAR_FROM_OTHERS = 4.0  # A neighbour's difference is kept within this many of its deviations from the others' median.

STATE: dict[str, Default] = {
    "differences": np.zeros(NEIGHBOURS, np.float32),  # At this reading, in the series' own unit,
    "standings": np.zeros(NEIGHBOURS, np.uint8),  # and whether each is there and to be trusted.
    "learned": 0.0,  # Readings.
    "sound_weights": np.zeros(NEIGHBOURS, np.float32),  # The others' are 0.
    "weighted": 0,  # Which were sound then, as bits.
    **dict.fromkeys(("rates", "ordered"), np.zeros(NEIGHBOURS, np.float32)),  # Room to work in.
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
    """Give the residual and its standard deviation."""
    sound = 0
    for place in range(NEIGHBOURS):
        sound |= (state.standings[place] == SOUND) << place
    if sound != state.weighted or _is_due(state):
        _weigh(state)
        state.weighted = sound
    total, residual, squares = np.float32(0), np.float32(0), np.float32(0)
    for place in range(NEIGHBOURS):
        weight, difference = state.sound_weights[place], state.differences[place]
        total, residual, squares = total + weight, residual + weight * difference, squares + weight * difference**2
    if not total:
        return _median(state), math.inf
    if squares - residual**2 / total > _DISAGREEING:
        return _clipped_sum(state) / float(total), 1 / math.sqrt(total)
    return float(residual / total), 1 / math.sqrt(total)


@inner_kernel
def _is_due(state: Row) -> bool:
    return bool(state.learned < _KNOWN_PAIRS or not state.searches % _READINGS_A_FIT)


@inner_kernel
def _weigh(state: Row) -> None:
    """Bring the sound neighbours' weights nearer to the solution of least squares with none below 0.

    One sweep of Gauss-Seidel is enough, as it starts from the last solution.
    """
    weights, learned = state.sound_weights, state.learned > _FEWEST_PAIRS
    for place in range(NEIGHBOURS):
        weights[place] = state.weights[place] if state.standings[place] == SOUND else 0.0
    for place in range(NEIGHBOURS):
        if state.standings[place] == SOUND:
            rest, variance, weights[place] = np.float32(1), max(state.covariances[place, place], 1e-12), 0
            for other in range(NEIGHBOURS):
                rest -= state.covariances[place, other] * weights[other]
            weights[place] = (
                float(max(rest, np.float32(0))) * (1 / (variance * _RIDGE)) if learned else 1 / (1 + 8 * variance)
            )
            state.weights[place] = weights[place]


@inner_kernel
def _clipped_sum(state: Row) -> float:
    """Give the weighted sum of the differences, each kept near their median."""
    middle, total = _median(state), 0.0
    for place in range(NEIGHBOURS):
        if state.standings[place] == SOUND:
            reach = _FAR_FROM_OTHERS * math.sqrt(state.covariances[place, place])
            total += state.weights[place] * min(max(state.differences[place], middle - reach), middle + reach)
    return total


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
    rates, square = state.rates, (from_level / unit) ** 2
    for place in range(NEIGHBOURS):
        rates[place] = 0
        if state.standings[place] in _LEARNED:
            state.pairs[place] = min(state.pairs[place] + 1, memory)
            rates[place] = 1 / state.pairs[place]
            own = square
            if state.pairs[place] > _FEWEST_PAIRS and state.covariances[place, place] and state.own_variances[place]:
                most = _MOST_LEARNED * math.sqrt(state.covariances[place, place])
                state.differences[place] = min(max(state.differences[place], -most), most)
                own = min(square, _MOST_LEARNED**2 * state.own_variances[place])
            state.offsets[place] += state.differences[place] * unit * rates[place]
            state.own_variances[place] += (own - state.own_variances[place]) * rates[place]
    if _is_due(state):
        _learn_covariances(state, 1 if state.learned < _KNOWN_PAIRS else _READINGS_A_FIT)
    if state.blocks[CANDIDATE]:
        _learn_candidate(pool, state, unit)


@inner_kernel
def _learn_covariances(state: Row, readings: int) -> None:
    """Learn the differences' products, as standing for so many readings."""
    rates = state.rates
    for place in range(NEIGHBOURS):
        for other in range(place + 1):
            rate = min(readings * max(rates[place], rates[other]), 1.0) if min(rates[place], rates[other]) else 0.0
            covariance = state.covariances[place, other]
            covariance += rate * (state.differences[place] * state.differences[other] - covariance)
            state.covariances[place, other] = state.covariances[other, place] = covariance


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
    ordered, count = state.ordered, 0
    for place in range(NEIGHBOURS):
        sound = state.standings[place] == SOUND
        count, difference = count + sound, state.differences[place] if sound else np.float32(math.inf)
        for index in range(place):  # An insertion with no branches.
            ordered[index], difference = min(ordered[index], difference), max(ordered[index], difference)
        ordered[place] = difference
    return float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2 if count else 0.0
