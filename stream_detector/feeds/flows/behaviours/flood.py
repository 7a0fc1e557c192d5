"""A host gets attempts or packets far faster than it answers them, from one source or from forged ones."""

import polars as pl

from stream_detector.alerts.techniques import DENIAL_OF_SERVICE
from stream_detector.core.arrays import Floats, Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.records import Attribute
from stream_detector.feeds.flows.behaviours.base import (
    HIGH,
    LOW,
    MEDIUM,
    SENT,
    SPAN,
    TOTALS,
    Behaviour,
    report,
    tally,
    whole,
)
from stream_detector.feeds.flows.episodes import MINUTE, EpisodeTable, TableSpec, faded_sum, join
from stream_detector.feeds.flows.rules import GroupBy, Rule

_MEMORY = 5.0  # Seconds.
_FLOOD, _HEAVY_FLOOD = 100, 1000  # Attempts within the memory: 20 and 200 a second, if they are kept up.
_BURST = 40  # From outside, this is told too, at low severity.
_PACKETS_AN_ATTEMPT = 50
# Packets a second in one unanswered flow. Calls, logs and tunnels are one-way streams too, above all on the inside.
_FAST, _FAST_INSIDE = 500, 50_000
_ANSWERED = 600  # Recent flows from one source to one target across the border. No browser opens 60 a second.


@kernel
def _observe(flows: Structured, table: EpisodeTable, measures: Floats, findings: Structured) -> None:
    for row, flow in enumerate(flows):
        hammers = flow.recent >= _ANSWERED and not (flow.internal or flow.upkeep)
        if not (flow.unanswered or hammers) or flow.to_group or findings[row].severity:
            continue
        fast = _FAST_INSIDE if flow.internal and not flow.tcp else _FAST
        attempts = 1 + flow.sent_packets // _PACKETS_AN_ATTEMPT * (flow.sent_packets >= fast * flow.duration)
        flood = join(table, flow.host_protocol, flow.time, flow.from_inside)
        tally(flood, flow)
        flood.longest = max(flood.longest, flow.duration)
        measures[row] = flood.attempts = faded_sum(flood.attempts, attempts, flood, _MEMORY)
        if flood.attempts >= (_BURST if flow.inbound else _FLOOD):
            heavy = flood.attempts >= _HEAVY_FLOOD
            severity = (MEDIUM if heavy else LOW) if flow.inbound else (HIGH if heavy else MEDIUM)
            report(findings[row], flood, severity, flood.flows)
            findings[row].last = max(flood.last, flood.first + flood.longest)


_PACKETS = pl.format("{} packets, {}", whole("sent_packets"), SENT)
_SIZE = (
    pl.when(pl.col("sent_packets") > pl.col("flows")).then(_PACKETS).otherwise(pl.format("{} flows", whole("flows")))
)
FLOOD = Behaviour(
    Rule("flood", GroupBy.DESTINATION, 5 * MINUTE, DENIAL_OF_SERVICE),
    Attribute("flood_attempts"),
    TableSpec(2**13, MINUTE, **TOTALS, attempts=0.0, longest=0.0),
    _observe,
    pl.format("flooded {} for {} with {}", "destination", SPAN, _SIZE),
)
