"""An entity's other attributes, as witnesses: weather moves several at once, and a fault only one.

An anomaly is a distance from the level, in spreads. Each track learns to explain its own by a sum of its peers'.
"""

import math

from stream_detector.core.kernels import kernel
from stream_detector.feeds.sensors.checks.basics import FAR_JUMP, FAR_LEVEL, clip, pace_of
from stream_detector.feeds.sensors.series import PEERS, Record, Table

_BROKEN = 2 * FAR_JUMP  # A peer that jumps farther is no witness.
_MOST_STIR = 4.0  # No peer's jump or anomaly counts for more, so one fault cannot excuse another.
_LEAST_SQUARE = 0.01  # Peers that have explained everything so far are still not trusted to.

_FASTEST_SQUARE_RATE = 0.05
_MOST_RESIDUAL = 4  # No residual teaches more than one of this many usual ones would.
_WEIGHT_PRIOR = 30  # Readings that the first weights, of 0, are worth.
_WEIGHT_RATE = 0.003  # An hour's share in the weights, once they have settled.
_MOST_WEIGHT = 2.0


@kernel
def consult_peers(track: Record, looks: Table, attribute: int) -> tuple[float, float, float]:
    """Give the peers' mean jump, their mean anomaly, and what they leave unexplained of this one, in usual amounts."""
    look, start = looks[attribute], attribute - attribute % PEERS
    unexplained, unknown = look.anomaly, min(look.youth, 1.0) ** 2  # What is unknown widens the usual amount.
    jumps, anomalies, witnesses = 0.0, 0.0, 0
    for peer in range(start, min(start + PEERS, len(looks))):
        other, weight = looks[peer], track.peers[peer - start]
        if not other.present or abs(other.jump) > _BROKEN:
            unknown += weight * weight
        elif peer != attribute:
            unexplained -= weight * clip(other.anomaly, FAR_LEVEL)
            jumps += min(abs(other.jump), _MOST_STIR)
            anomalies += min(abs(other.anomaly), _MOST_STIR)
            witnesses += 1
    look.unexplained = unexplained
    usual_square = max(track.above if unexplained > 0 else track.below, _LEAST_SQUARE)
    alone = abs(unexplained) / math.sqrt(usual_square + unknown)
    return (jumps / witnesses, anomalies / witnesses, alone) if witnesses else (1.0, 1.0, alone)


@kernel
def learn_peers(track: Record, looks: Table, attribute: int, spread_rate: float) -> None:
    look, start = looks[attribute], attribute - attribute % PEERS
    square_rate = min(2 * spread_rate, _FASTEST_SQUARE_RATE)  # Each side sees half of the readings.
    if look.unexplained > 0:
        residual = min(look.unexplained, _MOST_RESIDUAL * math.sqrt(track.above + _LEAST_SQUARE))
        track.above += square_rate * (residual**2 - track.above)
    else:
        residual = max(look.unexplained, -_MOST_RESIDUAL * math.sqrt(track.below + _LEAST_SQUARE))
        track.below += square_rate * (residual**2 - track.below)

    weight_rate = max(1 / (track.readings + _WEIGHT_PRIOR), _WEIGHT_RATE * min(pace_of(track), 1.0))
    for peer in range(start, min(start + PEERS, len(looks))):
        if peer != attribute and looks[peer].present:
            nudge = weight_rate * residual * clip(looks[peer].anomaly, FAR_LEVEL)
            track.peers[peer - start] = clip(track.peers[peer - start] + nudge, _MOST_WEIGHT)
