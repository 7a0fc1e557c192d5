"""One source probes one service on many hosts, and most of them do not answer."""

import polars as pl

from stream_detector.alerts.techniques import ACTIVE_SCANNING, SYSTEM_DISCOVERY
from stream_detector.core.arrays import Floats, Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.records import Attribute
from stream_detector.feeds.flows.behaviours.base import (
    HAS_PORT,
    SPAN,
    TOTALS,
    Behaviour,
    report,
    scan_severity,
    tally,
    whole,
)
from stream_detector.feeds.flows.episodes import (
    ABSENT,
    HOUR,
    LONG_GAP,
    EpisodeTable,
    TableSpec,
    faded_sum,
    join,
    look_up,
)
from stream_detector.feeds.flows.rules import Counted, GroupBy, Rule

_HOSTS = 25  # As in Zeek's scan detection.
_MEMORY = 12 * HOUR
# When the line goes down, a browser or a resolver fails with dozens of scattered servers. Each counts only so much.
_EVERYDAY_WEIGHT = 0.2


@kernel
def _observe(flows: Structured, table: EpisodeTable, measures: Floats, findings: Structured) -> None:
    for row, flow in enumerate(flows):
        if (flow.probe or flow.refused) and not flow.to_group:
            sweep = join(table, flow.source_service, flow.time, flow.from_inside)
            tally(sweep, flow)
            everyday = flow.leaves and (flow.web or flow.upkeep) and flow.subnet != sweep.subnet
            weight = flow.new * (_EVERYDAY_WEIGHT if everyday else 1.0)
            sweep.hosts, sweep.subnet = sweep.hosts + flow.new, flow.subnet
            measures[row] = sweep.excess = faded_sum(sweep.excess, weight, sweep, _MEMORY)
            if sweep.excess > _HOSTS - 0.5:
                report(findings[row], sweep, scan_severity(flow), sweep.hosts)
        # Each new host that answers cancels one that did not, as in Jung and Paxson's threshold random walk.
        elif flow.new:
            slot = look_up(table, flow.source_service, flow.time, flow.from_inside)
            if slot != ABSENT:
                table.rows[slot].excess = max(table.rows[slot].excess - 1, 0)


_SERVICE = pl.when(HAS_PORT).then(pl.format("{} port {}", "protocol", "destination_port")).otherwise("protocol")
HOST_SWEEP = Behaviour(
    Rule("host_sweep", GroupBy.SOURCE, LONG_GAP, SYSTEM_DISCOVERY, ACTIVE_SCANNING, counts=Counted.DESTINATIONS),
    Attribute("hosts_probed"),
    TableSpec(2**14, LONG_GAP, **TOTALS, hosts=0.0, excess=0.0, subnet=0),
    _observe,
    pl.format("probed {} hosts on {} in {}", whole("amount"), _SERVICE, SPAN),
)
