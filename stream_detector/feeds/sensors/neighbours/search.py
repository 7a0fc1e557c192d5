"""Finds each series' neighbours, at a fixed cost for each reading.

Series leave their number in a directory, under their attribute and the grid cell that they are in. Each reading takes
one candidate from there, or from a neighbour's neighbours. A young series keeps the nearest. After that, a candidate
must move with it better than its worst neighbour does, over a trial.
"""

import math

import numpy as np

from stream_detector.core.arrays import Ints32, Row, Structured
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default

NEIGHBOURS = 8
CANDIDATE = NEIGHBOURS  # Its place after them.
DIRECTORY_SIZE = 2**16
SEARCH_READINGS = 48  # Before anything is learned of them.

_CELLS = 0.3, 1.5, 6.0, 1000.0  # In degrees. The last holds everything, and those with no position.
_SELDOM = 8
_EAGER_READINGS = 500  # After these, it searches seldom.
_KM_A_DEGREE = 111.0
_MOVED = 25.0  # Kilometres after which a ship or buoy starts again.
_TRIAL_READINGS, _TRIAL_PATIENCE = 48, 96
_BETTER = 0.8  # The share of the worst neighbour's squared error that a candidate must stay under.
_NEWCOMERS_CORRELATION = 0.7  # Assumed of its error and the others', until that is learned.

STATE: dict[str, Default] = {
    "serial": 0,  # Unlike that of any block before it, so that a neighbour that was evicted is noticed.
    "key": 0,  # Of its attribute.
    "latitude": math.nan,
    "longitude": math.nan,
    "searches": 0,
    # Its latest reading, for the others.
    "time": math.nan,
    "value": 0.0,
    "move": 0.0,  # From its recent readings.
    "interval": 0.0,
    "suspect": np.False_,
    # Of each neighbour, and of the candidate:
    "blocks": np.zeros(NEIGHBOURS + 1, np.int32),
    "serials": (0,) * (NEIGHBOURS + 1),
    "distances": np.zeros(NEIGHBOURS + 1, np.float32),
    "offsets": (0.0,) * (NEIGHBOURS + 1),  # The usual difference,
    "pairs": np.zeros(NEIGHBOURS + 1, np.float32),  # from this many readings.
    "covariances": np.zeros((NEIGHBOURS, NEIGHBOURS), np.float32),  # Of the differences.
    "own_variances": np.zeros(NEIGHBOURS, np.float32),  # Of the series about its level, over the same readings.
    "weights": np.zeros(NEIGHBOURS, np.float32),
    "rival": 0,  # The neighbour that the candidate is tried against,
    "trial_errors": (0.0, 0.0),  # and the squared errors of the two.
    "trial_age": 0,
}


@inner_kernel
def begin(state: Row, serial: int, key: int, reading: Row) -> None:
    state.serial, state.key, state.latitude, state.longitude = serial, key, reading.latitude, reading.longitude


@inner_kernel
def has_moved(state: Row, reading: Row) -> bool:
    still = state.latitude == reading.latitude and state.longitude == reading.longitude
    return not (still or math.isnan(state.latitude)) and distance(state, reading) > _MOVED


@inner_kernel
def distance(one: Row, other: Row) -> float:
    """Give the kilometres between two positions, well enough to rank near ones, or NaN."""
    east = (abs(one.longitude - other.longitude) + 180) % 360 - 180
    east *= math.cos(math.radians(one.latitude))
    return _KM_A_DEGREE * math.sqrt((one.latitude - other.latitude) ** 2 + east**2)


@inner_kernel
def is_alive(pool: Structured, state: Row, place: int) -> bool:
    return bool(state.blocks[place] and pool[state.blocks[place]].serial == state.serials[place])


@inner_kernel
def search(pool: Structured, directory: Ints32, own: int) -> None:
    state = pool[own]
    state.searches += 1
    if state.searches > _EAGER_READINGS and state.searches % _SELDOM:
        return
    random = _mixed(state.serial, state.searches)
    found = _visit_directory(directory, state, own, random)
    through = (random >> 8) % NEIGHBOURS
    if random & 64 and is_alive(pool, state, through):
        found = pool[state.blocks[through]].blocks[(random >> 16) % NEIGHBOURS]
    if state.blocks[CANDIDATE] or found == own or pool[found].key != state.key or not pool[found].serial:
        return
    if not _is_neighbour(state, pool[found].serial):
        _consider(pool, state, found)


@inner_kernel
def try_candidate(pool: Structured, state: Row, fresh: bool, rivals_error: float, unit: float) -> None:
    """Count a reading in the candidate's trial, and at its end let it replace its rival or go."""
    state.trial_age += 1
    if fresh:
        error = state.value - pool[state.blocks[CANDIDATE]].value - state.offsets[CANDIDATE]
        pairs = state.pairs[CANDIDATE] = state.pairs[CANDIDATE] + 1
        state.offsets[CANDIDATE] += error / pairs
        state.trial_errors[0] += (error / unit) ** 2 * (pairs - 1) / pairs
        state.trial_errors[1] += rivals_error
    if state.pairs[CANDIDATE] >= _TRIAL_READINGS and state.trial_errors[0] < _BETTER * state.trial_errors[1]:
        _promote(state)
    if state.pairs[CANDIDATE] >= _TRIAL_READINGS or state.trial_age >= _TRIAL_PATIENCE:
        state.blocks[CANDIDATE] = state.serials[CANDIDATE] = 0


@inner_kernel
def _mixed(first: int, second: int) -> int:
    """Hash two integers to 31 bits."""
    mixed = (first * 0x2545F4914F6CDD1D + second) * 0x5851F42D4C957F2D
    return int((((mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D) >> 33) & 0x7FFFFFFF)


@inner_kernel
def _visit_directory(directory: Ints32, state: Row, own: int, random: int) -> int:
    """Give a block that has been in this one's cell, and now and then leave its own number there.

    Entities often report in a fixed order, and would otherwise only ever meet the one before them.
    """
    level, cell = random % len(_CELLS), 0
    if level < len(_CELLS) - 1 and not math.isnan(state.latitude + state.longitude):
        north, east = int((state.latitude + 90) / _CELLS[level]), int((state.longitude + 360) / _CELLS[level])
        cell = 1 + level + len(_CELLS) * (north * 10_000 + east)
    bucket = _mixed(state.key, cell) % DIRECTORY_SIZE
    found = directory[bucket]
    if (random >> 24) % _SELDOM == 0:
        directory[bucket] = own
    return int(found)


@inner_kernel
def _is_neighbour(state: Row, serial: int) -> bool:
    known = False
    for place in range(NEIGHBOURS):
        known |= state.serials[place] == serial
    return known


@inner_kernel
def _consider(pool: Structured, state: Row, found: int) -> None:
    """Give a candidate an empty place, or that of a farther neighbour, or a trial."""
    young, farthest, worst, greatest = state.searches <= SEARCH_READINGS, 0, 0, -1.0
    for place in range(NEIGHBOURS):
        if not is_alive(pool, state, place):
            farthest, worst, greatest = place, place, math.inf
            break
        if state.distances[place] > greatest:
            farthest, greatest = place, state.distances[place]
        if _error_of(pool, state, place) > _error_of(pool, state, worst):
            worst = place
    away = distance(state, pool[found])
    if young and (greatest == math.inf or away < greatest):
        _put(pool, state, farthest, found)
    elif not young and not (away > 1.5 * greatest and _error_of(pool, state, worst) < math.inf):
        _put(pool, state, CANDIDATE, found)
        state.rival, state.trial_age = worst, 0
        state.trial_errors[0] = 0.0
        state.trial_errors[1] = math.inf if _error_of(pool, state, worst) == math.inf else 0.0


@inner_kernel
def _error_of(pool: Structured, state: Row, place: int) -> float:
    """Give a neighbour's squared error, or infinity for one that is gone or has long been silent."""
    silence = abs(state.time - pool[state.blocks[place]].time)
    gone = not is_alive(pool, state, place) or silence > _TRIAL_PATIENCE * state.interval
    return math.inf if gone else float(state.covariances[place, place])


@inner_kernel
def _put(pool: Structured, state: Row, place: int, block: int) -> None:
    state.blocks[place], state.serials[place] = block, pool[block].serial
    state.offsets[place], state.pairs[place], state.distances[place] = 0, 0, distance(state, pool[block])


@inner_kernel
def _promote(state: Row) -> None:
    """Put the candidate in its rival's place. A short trial understates its error, which is therefore doubled."""
    place, variance = state.rival, 2 * state.trial_errors[0] / state.pairs[CANDIDATE]
    state.blocks[place], state.serials[place] = state.blocks[CANDIDATE], state.serials[CANDIDATE]
    state.offsets[place], state.pairs[place], state.weights[place] = state.offsets[CANDIDATE], state.pairs[CANDIDATE], 0
    state.distances[place] = state.distances[CANDIDATE]
    for other in range(NEIGHBOURS):
        shared = _NEWCOMERS_CORRELATION * math.sqrt(variance * state.covariances[other, other])
        state.covariances[place, other] = state.covariances[other, place] = shared
    state.covariances[place, place] = state.own_variances[place] = variance  # It has yet to prove close.
