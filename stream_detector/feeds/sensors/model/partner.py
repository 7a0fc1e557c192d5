"""Finds the attribute of the same entity that predicts a reading best, if a line through it is tight."""

import numpy as np

from stream_detector.core.arrays import Row, Structured
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.state import Default
from stream_detector.feeds.sensors.model.basics import USUAL
from stream_detector.feeds.sensors.model.peers import PEERS

_MEMORY = np.float32(2000)  # In readings.
_FEWEST_READINGS = 100
_TIGHT = 0.9  # The share of the variance that the line explains.
_BY_PEER = np.zeros(PEERS, np.float32)

# The moments are kept for each pair, over the records that have both.
STATE: dict[str, Default] = {
    **dict.fromkeys(("pairs", "own_means", "peer_means"), _BY_PEER),
    **dict.fromkeys(("own_variances", "peer_variances", "covariances"), _BY_PEER),
    "best_peer": np.int32(-1),
}


@inner_kernel
def compare_learn(state: Row, readings: Structured, position: int, sound: bool) -> None:
    """Fill in a reading's `partner` and `partner_residual`, and learn it if it is sound."""
    reading, start = readings[position], position - position % PEERS
    signal, one = np.float32(reading.signal), np.float32(1)
    if reading.ends_block:
        state.best_peer = _best_peer(state)
    for peer in range(min(PEERS, len(readings) - start)):
        other = readings[start + peer]
        if start + peer == position or not other.viewed:
            continue
        own, theirs = signal - state.own_means[peer], np.float32(other.signal) - state.peer_means[peer]
        covariance, variance = state.covariances[peer], state.peer_variances[peer]
        if peer == state.best_peer:
            reading.partner, reading.partner_residual = other.column, own - covariance / variance * theirs
            reading.partner_jumped = other.z_score > max(USUAL, reading.z_score)
        if sound and not (other.set_aside or other.z_score > USUAL):
            state.pairs[peer] = min(state.pairs[peer] + one, _MEMORY)
            rate = one / state.pairs[peer]
            state.own_means[peer] += rate * own
            state.peer_means[peer] += rate * theirs
            state.own_variances[peer] = (one - rate) * (state.own_variances[peer] + rate * own * own)
            state.peer_variances[peer] = (one - rate) * (variance + rate * theirs * theirs)
            state.covariances[peer] = (one - rate) * (covariance + rate * own * theirs)


@inner_kernel
def _best_peer(state: Row) -> int:
    """Give the peer with the tightest line, or -1. No other stands in when it has no value: its errors are larger."""
    best, share = -1, _TIGHT
    for peer in range(PEERS):
        variances = state.peer_variances[peer] * state.own_variances[peer]
        if state.pairs[peer] >= _FEWEST_READINGS and state.covariances[peer] ** 2 > share * variances:
            best, share = peer, state.covariances[peer] ** 2 / variances
    return best
