"""An inside host sends an outside one a great deal, and far more than it gets back."""

import polars as pl

from stream_detector.alerts.techniques import EXFILTRATION_CHANNEL
from stream_detector.core.arrays import Floats, Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.records import Attribute
from stream_detector.feeds.flows.behaviours.base import (
    HIGH,
    MEDIUM,
    SENT,
    SPAN,
    TARGET,
    TOTALS,
    Behaviour,
    report,
    tally,
)
from stream_detector.feeds.flows.behaviours.flows import SHARED
from stream_detector.feeds.flows.episodes import HOUR, LONG_GAP, EpisodeTable, TableSpec, faded_sum, join
from stream_detector.feeds.flows.rules import GroupBy, Rule

# Bytes sent for each byte received. Acknowledgements are a few hundredths of an upload, and a call is nearer even.
_TCP_RATIO, _OTHER_RATIO = 8, 20
_SMALLEST = 10_000  # Bytes of a flow that counts.
_ACK_BYTES = 150  # Packets that are this small on average only acknowledge a download, whose other half was not seen.
_MEMORY = 12 * HOUR
# Bytes that raise an alert. People send photos and attachments to the web, and more to what their colleagues use too.
_TO_RARE_SERVICE, _TO_USUAL_SERVICE, _SHARED_FACTOR = 10e6, 200e6, 10
_HIGH_FACTOR = 10


@kernel
def _observe(flows: Structured, table: EpisodeTable, measures: Floats, findings: Structured) -> None:
    for row, flow in enumerate(flows):
        ratio = _TCP_RATIO if flow.tcp else _OTHER_RATIO
        if not flow.leaves or flow.sent < max(_SMALLEST, ratio * flow.received, _ACK_BYTES * flow.sent_packets):
            continue
        upload = join(table, flow.pair, flow.time, True)
        tally(upload, flow)
        upload.end = max(upload.end, flow.time + flow.duration)
        measures[row] = upload.recent = faded_sum(upload.recent, flow.sent, upload, _MEMORY)
        allowed = _TO_RARE_SERVICE if flow.rare_service else _TO_USUAL_SERVICE
        allowed *= _SHARED_FACTOR if flow.users >= SHARED else 1
        if upload.recent >= allowed:
            severity = HIGH if upload.recent >= _HIGH_FACTOR * allowed else MEDIUM
            if report(findings[row], upload, severity, upload.sent):
                findings[row].last, findings[row].detail = upload.end, flow.users


_ALONE = pl.when(pl.col("detail") == 1).then(pl.lit(", which no other inside host uses")).otherwise(pl.lit(""))
EXFILTRATION = Behaviour(
    Rule("exfiltration", GroupBy.PAIR, LONG_GAP, EXFILTRATION_CHANNEL),
    Attribute("uploaded_bytes", "B"),
    TableSpec(2**14, LONG_GAP, **TOTALS, recent=0.0, end=0.0),
    _observe,
    pl.format("sent {} in {} to {}{}", SENT, SPAN, TARGET, _ALONE),
)
