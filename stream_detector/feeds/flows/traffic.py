"""Traffic windows: what else was going on around each flow."""

import numpy as np
from msgspec import Struct, field

from stream_detector.core.arrays import Floats, Ints
from stream_detector.feeds.flows.keys import FlowKeys
from stream_detector.feeds.flows.window_sums import (
    TICKS,
    Cells,
    empty_cells,
    joint_keys,
    sum_latest,
    sum_nearby,
)

LAST_FLOWS = 100
_SECOND = 1_000_000
_SPANS = {"2s": 2 * _SECOND, "1m": 60 * _SECOND}


class TrafficState(Struct):
    """Each window's contents, by the window's name."""

    timed: dict[str, Cells] = field(default_factory=dict)
    latest: dict[str, Ints] = field(default_factory=dict)  # A row is a flow's key, then its marks.


class TrafficWindows:
    """Adds counts and shares of the flows logged before each flow, the same however they are batched.

    "Host" is the destination, a service is a protocol and port, and a target is one service on one host.
    """

    def __init__(self, state: TrafficState) -> None:
        self._state = state
        self._ticks: dict[str, Ints] = {}  # Of the batch at hand.

    def measure(self, flows: FlowKeys) -> dict[str, Floats | Ints]:
        marks, tcp = np.ones((len(flows.times), 3), np.int64), flows.has("protocol", "tcp")
        marks[:, 1] = tcp & flows.has("state", "S0", "S1", "S2", "S3", "SH")  # A SYN error,
        marks[:, 2] = tcp & flows.has("state", "REJ", "RSTO", "RSTOS0", "RSTR")  # and a reject.
        self._ticks = {span: flows.times // (length // TICKS) for span, length in _SPANS.items()}
        return self._last_two_seconds(flows, marks) | self._last_hundred(flows, marks) | self._attacker_counts(flows)

    def snapshot(self) -> TrafficState:
        return self._state

    def _last_two_seconds(self, flows: FlowKeys, marks: Ints) -> dict[str, Floats | Ints]:
        host = self._within("2s", "host", flows.host, marks)
        service = self._within("2s", "service", flows.service, marks)
        (both,) = self._within("2s", "target", flows.target, _ones(flows))
        return _shares("2s", host, service, both)

    def _last_hundred(self, flows: FlowKeys, marks: Ints) -> dict[str, Floats | Ints]:
        host = self._among_last("host", flows.host, marks)
        service = self._among_last("service", flows.service, marks)
        (both,) = self._among_last("target", flows.target, _ones(flows))
        (same_port,) = self._among_last("host_source_port", joint_keys(flows.host, flows.source_port), _ones(flows))
        return _shares("100", host, service, both) | {"host_same_source_port_share_100": same_port / host[0]}

    def _attacker_counts(self, flows: FlowKeys) -> dict[str, Floats | Ints]:
        """Count what singles out an attacker, whom the paper's windows cannot tell from its victim's other clients."""
        outcome = joint_keys(flows.protocol, flows.texts["state"])
        failed = flows.has("state", "S0", "REJ", "RSTOS0", "SH") | (flows.number("destination_packets") == 0)
        (burst,) = self._within("2s", "attempt", flows.channel, _ones(flows))
        (repeats,) = self._within("1m", "attempt", flows.channel, _ones(flows))
        first = (repeats == 1).astype(np.int64)[:, None]
        (ports,) = self._within("1m", "pair", flows.pair, first)
        (failures,) = self._within("1m", "source", flows.source, first * failed[:, None])
        (alike,) = self._within("2s", "outcome", joint_keys(flows.host, outcome), _ones(flows))
        return {
            "repeats_2s": burst,
            "repeats_1m": repeats,
            "ports_tried_1m": ports,
            "failed_targets_1m": failures,
            "like_flows_to_host_2s": alike,  # From any source, since a flood's may be forged.
        }

    def _within(self, span: str, name: str, keys: Ints, marks: Ints) -> Ints:
        window = f"{name}_{span}"
        if window not in self._state.timed:
            self._state.timed[window] = empty_cells(marks.shape[1])
        return sum_nearby(self._state.timed[window], keys, self._ticks[span], marks).T

    def _among_last(self, name: str, keys: Ints, marks: Ints) -> Ints:
        count, earlier = len(keys), self._state.latest.get(name, np.zeros((0, 1 + marks.shape[1]), np.int64))
        keys, marks = np.concatenate([earlier[:, 0], keys]), np.concatenate([earlier[:, 1:], marks])
        self._state.latest[name] = np.column_stack([keys[1 - LAST_FLOWS :], marks[1 - LAST_FLOWS :]])
        return sum_latest(keys, marks, LAST_FLOWS)[len(keys) - count :].T


def _ones(flows: FlowKeys) -> Ints:
    return np.ones((len(flows.times), 1), np.int64)


def _shares(span: str, host: Ints, service: Ints, both: Ints) -> dict[str, Floats | Ints]:
    """Compute the paper's features of one span, from the sums for the same host, the same service and both."""
    (to_host, host_syn_errors, host_rejects), (to_service, service_syn_errors, service_rejects) = host, service
    return {
        f"flows_to_host_{span}": to_host,
        f"host_syn_error_share_{span}": host_syn_errors / to_host,
        f"host_reject_share_{span}": host_rejects / to_host,
        # Windows forget cells independently, so in a badly shuffled log `both` can outlive its wider sums.
        f"host_same_service_share_{span}": np.minimum(both / to_host, 1),
        f"host_other_service_share_{span}": np.maximum(1 - both / to_host, 0),
        f"flows_to_service_{span}": to_service,
        f"service_syn_error_share_{span}": service_syn_errors / to_service,
        f"service_reject_share_{span}": service_rejects / to_service,
        f"service_other_host_share_{span}": np.maximum(1 - both / to_service, 0),
    }
