"""One source probes many ports of one host, in seconds or over a day."""

import polars as pl

from stream_detector.alerts.techniques import ACTIVE_SCANNING, SERVICE_DISCOVERY
from stream_detector.core.arrays import Floats, Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.records import Attribute
from stream_detector.feeds.flows.behaviours.base import SPAN, TOTALS, Behaviour, report, scan_severity, tally, whole
from stream_detector.feeds.flows.episodes import HOUR, LONG_GAP, EpisodeTable, TableSpec, faded_sum, join
from stream_detector.feeds.flows.rules import Counted, GroupBy, Rule

_PORTS = 15  # As in Zeek's scan detection, which looks back only five minutes.
_MEMORY = 12 * HOUR  # One port every 45 minutes is then enough in the end.


@kernel
def _observe(flows: Structured, table: EpisodeTable, measures: Floats, findings: Structured) -> None:
    for row, flow in enumerate(flows):
        if not (flow.probe or flow.refused) or flow.icmp or flow.to_group:
            continue
        scan = join(table, flow.pair, flow.time, flow.from_inside)
        tally(scan, flow)
        scan.ports += flow.new
        measures[row] = scan.recent_ports = faded_sum(scan.recent_ports, 1.0 * flow.new, scan, _MEMORY)
        if scan.recent_ports > _PORTS - 0.5:
            report(findings[row], scan, scan_severity(flow), scan.ports)


PORT_SCAN = Behaviour(
    Rule("port_scan", GroupBy.SOURCE, LONG_GAP, SERVICE_DISCOVERY, ACTIVE_SCANNING, counts=Counted.PORTS),
    Attribute("ports_probed"),
    TableSpec(2**14, LONG_GAP, **TOTALS, ports=0.0, recent_ports=0.0),
    _observe,
    pl.format("probed {} ports of {} in {}", whole("amount"), "destination", SPAN),
)
