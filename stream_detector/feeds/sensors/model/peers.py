"""Compares a reading with its entity's other attributes: weather moves several at once, and a fault only one.

An anomaly is a distance from the level, in spreads. Each series learns to explain its own by a sum of its peers'.
"""

import math

from stream_detector.core.arrays import Row, Structured
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.model.basics import FAR_JUMP, FAR_LEVEL, clip, pace_of

PEERS = 10  # Attributes are compared in blocks of this many, so that cost grows only as their number does.

_BROKEN = 2 * FAR_JUMP  # A peer that jumps farther is left out.
_FARTHER = 3.0  # So is one that is far, and this many times as far from its level: it is the likelier to be wrong.
_MOST_OF_A_PEER = 4.0  # No peer's jump or anomaly counts for more, so one fault cannot excuse another.
_MEAN_SQUARE = math.pi / 2  # Of an anomaly, whose mean size is 1.
_LEAST_SQUARE = 0.01  # Peers that have explained everything so far are still not trusted to.

_FASTEST_SQUARE_RATE = 0.05
_MOST_RESIDUAL = 4  # A residual is clipped to this many usual ones before it is learned.
_WEIGHT_PRIOR = 30  # Readings that the first weights, of 0, are worth.
_WEIGHT_RATE = 0.003  # An hour's share in the weights, once they have settled.
_MOST_WEIGHT = 2.0

STATE: dict[str, Default] = {
    "peers": (0.0,) * PEERS,  # The weights.
    "above": 1.0,  # Mean squares of what the peers leave unexplained. The two sides differ:
    "below": 1.0,  # a dew point may fall far below the air's temperature, and cannot rise above it.
}


@inner_kernel
def compare(series: Row, readings: Structured, attribute: int) -> None:
    """Fill in one reading's `peer_jump`, `peer_anomaly`, `unexplained` and `unexplained_z`."""
    reading, start = readings[attribute], attribute - attribute % PEERS
    unexplained, unknown = reading.anomaly, min(reading.youth, 1.0) ** 2  # What is unknown widens the usual amount.
    jumps, anomalies, count = 0.0, 0.0, 0
    for peer in range(start, min(start + PEERS, len(readings))):
        other, weight = readings[peer], series.peers[peer - start]
        if not _is_sound(other, reading):
            unknown += _MEAN_SQUARE * weight * weight
        elif peer != attribute:
            unexplained -= weight * clip(other.anomaly, FAR_LEVEL)
            jumps += min(abs(other.jump), _MOST_OF_A_PEER)
            anomalies += min(abs(other.anomaly), _MOST_OF_A_PEER)
            count += 1
    usual_square = max(series.above if unexplained > 0 else series.below, _LEAST_SQUARE)
    reading.unexplained, reading.unexplained_z = unexplained, abs(unexplained) / math.sqrt(usual_square + unknown)
    reading.peer_jump, reading.peer_anomaly = (jumps / count, anomalies / count) if count else (1.0, 1.0)


@inner_kernel
def learn(series: Row, readings: Structured, attribute: int, spread_rate: float) -> None:
    reading, start = readings[attribute], attribute - attribute % PEERS
    square_rate = min(2 * spread_rate, _FASTEST_SQUARE_RATE)  # Each side sees half of the readings.
    if reading.unexplained > 0:
        residual = min(reading.unexplained, _MOST_RESIDUAL * math.sqrt(series.above + _LEAST_SQUARE))
        series.above += square_rate * (residual**2 - series.above)
    else:
        residual = max(reading.unexplained, -_MOST_RESIDUAL * math.sqrt(series.below + _LEAST_SQUARE))
        series.below += square_rate * (residual**2 - series.below)

    weight_rate = max(1 / (series.readings + _WEIGHT_PRIOR), _WEIGHT_RATE * min(pace_of(series), 1.0))
    for peer in range(start, min(start + PEERS, len(readings))):
        if peer != attribute and _is_sound(readings[peer], reading):
            step = weight_rate * residual * clip(readings[peer].anomaly, FAR_LEVEL)
            series.peers[peer - start] = clip(series.peers[peer - start] + step, _MOST_WEIGHT)


@inner_kernel
def _is_sound(peer: Row, reading: Row) -> bool:
    farthest = max(_MOST_OF_A_PEER, _FARTHER * abs(reading.anomaly))
    return bool(peer.present and abs(peer.jump) <= _BROKEN and abs(peer.anomaly) <= farthest)
