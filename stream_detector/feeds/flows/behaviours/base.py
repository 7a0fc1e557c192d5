"""What a behaviour is: a kernel that follows flows over hours, and the words for what it finds."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from stream_detector.alerts.intrusion import Severity
from stream_detector.core.arrays import Floats, Row, Structured
from stream_detector.core.kernels import inner_kernel
from stream_detector.core.records import Attribute
from stream_detector.core.state import Default, Fields
from stream_detector.feeds.flows.episodes import DAY, HOUR, MINUTE, EpisodeTable, TableSpec
from stream_detector.feeds.flows.rules import Rule

LOW, MEDIUM, HIGH = Severity.LOW.value, Severity.MEDIUM.value, Severity.HIGH.value  # As numbers, for kernels.

UNTOLD = ("flows", "sent", "received", "sent_packets", "received_packets")
# The fields that a behaviour's episode needs for `tally` and `report`.
TOTALS: dict[str, Default] = {
    "sent": 0.0,
    "received": 0.0,
    "sent_packets": 0.0,
    "received_packets": 0.0,
    "told": (0.0,) * len(UNTOLD),
}
FINDING = Fields(
    behaviour=0,  # Its index in `BEHAVIOURS`.
    severity=0,  # 0 where nothing is found.
    decisive=False,  # Whether the flow is an outlier for it. A mild finding about an inside host is only told.
    amount=0.0,  # What the behaviour counts. Of an alert's flows, the one with the greatest tells its story.
    detail=0.0,
    spread=0.0,
    first=0.0,  # The episode so far: its times in seconds, its flows and their totals.
    last=0.0,
    flows=0.0,
    sent=0.0,
    received=0.0,
    sent_packets=0.0,
    untold=(0.0,) * len(UNTOLD),  # What the episode has gained since its last finding.
)


class Behaviour(NamedTuple):
    """`observe(flows, table, measures, findings)` gives each flow its measure, and reports those that show it."""

    rule: Rule
    measure: Attribute
    table: TableSpec
    observe: Callable[[Structured, EpisodeTable, Floats, Structured], None]
    sentence: pl.Expr  # Over the flow's columns and its finding's.


@inner_kernel
def tally(episode: Row, flow: Row) -> None:
    """Add a flow to its episode's totals."""
    episode.sent += flow.sent
    episode.received += flow.received
    episode.sent_packets += flow.sent_packets
    episode.received_packets += flow.received_packets


@inner_kernel
def report(finding: Row, episode: Row, severity: int, amount: float) -> bool:
    """Say that a flow shows the behaviour, unless an earlier behaviour has named it. Give whether it was said."""
    if finding.severity:
        return False
    finding.severity, finding.amount = severity, amount
    finding.first, finding.last, finding.flows = episode.first, episode.last, episode.flows
    finding.sent, finding.received, finding.sent_packets = episode.sent, episode.received, episode.sent_packets
    totals = episode.flows, episode.sent, episode.received, episode.sent_packets, episode.received_packets
    for index, total in enumerate(totals):
        finding.untold[index], episode.told[index] = total - episode.told[index], total
    return True


@inner_kernel
def scan_severity(flow: Row) -> int:
    """Rate a scan. The Internet scans everyone all day, but an inside host has no business to."""
    return LOW if flow.inbound else HIGH if flow.from_inside else MEDIUM


def whole(column: str | pl.Expr) -> pl.Expr:
    return (pl.col(column) if isinstance(column, str) else column).round().cast(pl.Int64, strict=False)


def in_units(value: pl.Expr, units: dict[str, float], least: float) -> pl.Expr:
    """Spell a value in the largest unit of which it has at least so many. The units are in rising order."""
    index = pl.sum_horizontal(value >= least * size for size in list(units.values())[1:])
    size, unit = (pl.lit(pl.Series(list(column))).gather(index) for column in (units.values(), units))
    return pl.format("{} {}", whole(value / size), unit)


SPAN = in_units(
    (pl.col("last") - pl.col("first")).clip(1), {"s": 1.0, "minutes": MINUTE, "hours": HOUR, "days": DAY}, 2
)
SENT = in_units(pl.col("sent"), {"B": 1.0, "kB": 1e3, "MB": 1e6, "GB": 1e9}, 10)
_HOST = pl.col("destination")
_BRACKETED = pl.when(_HOST.str.contains(":", literal=True)).then("[" + _HOST + "]").otherwise(_HOST)
HAS_PORT = pl.col("protocol").is_in(["tcp", "udp", "sctp"]) & pl.col("destination_port").is_not_null()
TARGET = pl.when(HAS_PORT).then(pl.format("{}:{}", _BRACKETED, "destination_port")).otherwise(_HOST)
