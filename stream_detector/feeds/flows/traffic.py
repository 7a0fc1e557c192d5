"""Traffic windows: what else was going on around each flow."""

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from stream_detector.core.arrays import Floats, Ints
from stream_detector.core.records import ENTITY, TIME, Attribute, Records
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.record import SCHEMA
from stream_detector.feeds.flows.window_sums import (
    TICKS,
    Cells,
    empty_cells,
    joint_keys,
    sum_latest,
    sum_nearby,
    text_keys,
)

LAST_FLOWS = 100
_SECOND = 1_000_000
_SPANS = {"2s": 2 * _SECOND, "1m": 60 * _SECOND}

_IS_TCP = pl.col("protocol") == "tcp"
_MARKS = (
    pl.repeat(True, pl.len()).alias("flow"),
    (_IS_TCP & pl.col("state").is_in(["S0", "S1", "S2", "S3", "SH"])).alias("syn_error"),
    (_IS_TCP & pl.col("state").is_in(["REJ", "RSTO", "RSTOS0", "RSTR"])).alias("reject"),
)
_FAILED = pl.col("state").is_in(["S0", "REJ", "RSTOS0", "SH"]) | (pl.col("destination_packets") == 0)
# ICMP keeps its type where the source port would be.
_SERVICE_PORT = pl.when(pl.col("protocol").str.ends_with("icmp")).then("source_port").otherwise("destination_port")


class TrafficState(Struct):
    """Each window's contents, by the window's name."""

    timed: dict[str, Cells] = field(default_factory=dict)
    latest: dict[str, Ints] = field(default_factory=dict)  # A row is a flow's key, then its marks.


class TrafficWindows:
    """Adds counts and shares of the flows logged before each flow, the same however they are batched.

    "Host" is the destination, a service is a protocol and port, and a target is one service on one host.
    """

    def __init__(self) -> None:
        self._state = TrafficState()

    def enrich(self, records: Records) -> Records:
        """Add the traffic attributes to flow records. Other records, and those that have them, pass through."""
        table = records.table
        if records.feed != FLOWS or not set(SCHEMA) <= set(table.columns) or "flows_to_host_2s" in table.columns:
            return records
        flows = _Flows(table)
        added = self._last_two_seconds(flows) | self._last_hundred(flows) | self._attacker_counts(flows)
        return replace(
            records,
            table=table.with_columns(pl.Series(name, values, pl.Float64) for name, values in added.items()),
            attributes=(*records.attributes, *map(Attribute, added)),
        )

    def snapshot(self) -> TrafficState:
        return self._state

    def restore(self, state: TrafficState) -> None:
        self._state = state

    def _last_two_seconds(self, flows: "_Flows") -> dict[str, Floats | Ints]:
        host = self._within("2s", "host", flows, flows.host, flows.marks)
        service = self._within("2s", "service", flows, flows.service, flows.marks)
        (both,) = self._within("2s", "target", flows, flows.target, flows.ones)
        return _shares("2s", host, service, both)

    def _last_hundred(self, flows: "_Flows") -> dict[str, Floats | Ints]:
        host = self._among_last("host", flows.host, flows.marks)
        service = self._among_last("service", flows.service, flows.marks)
        (both,) = self._among_last("target", flows.target, flows.ones)
        (same_port,) = self._among_last("host_source_port", joint_keys(flows.host, flows.source_port), flows.ones)
        return _shares("100", host, service, both) | {"host_same_source_port_share_100": same_port / host[0]}

    def _attacker_counts(self, flows: "_Flows") -> dict[str, Floats | Ints]:
        """Count what singles out an attacker, whom the paper's windows cannot tell from its victim's other clients."""
        attempt = joint_keys(flows.source, flows.target)
        (burst,) = self._within("2s", "attempt", flows, attempt, flows.ones)
        (repeats,) = self._within("1m", "attempt", flows, attempt, flows.ones)
        first = (repeats == 1).astype(np.int64)[:, None]
        (ports,) = self._within("1m", "pair", flows, joint_keys(flows.source, flows.host), first)
        (failures,) = self._within("1m", "source", flows, flows.source, first * flows.failed)
        (alike,) = self._within("2s", "outcome", flows, joint_keys(flows.host, flows.outcome), flows.ones)
        return {
            "repeats_2s": burst,
            "repeats_1m": repeats,
            "ports_tried_1m": ports,
            "failed_targets_1m": failures,
            "like_flows_to_host_2s": alike,  # From any source, since a flood's may be forged.
        }

    def _within(self, span: str, name: str, flows: "_Flows", keys: Ints, marks: Ints) -> Ints:
        window = f"{name}_{span}"
        if window not in self._state.timed:
            self._state.timed[window] = empty_cells(marks.shape[1])
        return sum_nearby(self._state.timed[window], keys, flows.times // (_SPANS[span] // TICKS), marks).T

    def _among_last(self, name: str, keys: Ints, marks: Ints) -> Ints:
        rows = np.column_stack([keys, marks])
        rows = np.concatenate([self._state.latest.get(name, rows[:0]), rows])
        self._state.latest[name] = rows[1 - LAST_FLOWS :].copy()
        return sum_latest(rows[:, 0].copy(), rows[:, 1:].copy(), LAST_FLOWS)[len(rows) - len(keys) :].T


class _Flows:
    """A batch as the keys that windows go by and the marks that they add up."""

    def __init__(self, table: pl.DataFrame) -> None:
        def numbers(*columns: pl.Expr) -> Ints:
            chosen = table.select(column.cast(pl.Int64).fill_null(0) for column in columns)
            return np.array(chosen.to_numpy(), order="C")  # A copy: kernels would compile again for read-only arrays.

        self.times, self.source_port, port = numbers(pl.col(TIME), pl.col("source_port"), _SERVICE_PORT.alias("port")).T
        self.source, self.host = text_keys(table[ENTITY]), text_keys(table["destination"])
        protocol = text_keys(table["protocol"])
        self.service, self.outcome = joint_keys(protocol, port), joint_keys(protocol, text_keys(table["state"]))
        self.target = joint_keys(self.host, self.service)
        self.marks, self.failed = numbers(*_MARKS), numbers(_FAILED)
        self.ones = np.ones((table.height, 1), np.int64)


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
