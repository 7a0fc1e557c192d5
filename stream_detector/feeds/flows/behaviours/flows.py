"""A batch of flows as the behaviours see them. What is said here of ports is the services' public convention."""

import numpy as np
import polars as pl

from stream_detector.core.arrays import Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.state import Fields
from stream_detector.feeds.flows.directions import Direction, Route
from stream_detector.feeds.flows.episodes import (
    DAY,
    LONG_GAP,
    Table,
    TableSpec,
    count_members,
    faded_sum,
    join,
    with_member,
)
from stream_detector.feeds.flows.keys import IS_ICMP, FlowKeys
from stream_detector.feeds.flows.services import WEB_PORTS
from stream_detector.feeds.flows.window_sums import joint_keys

CHANNELS = TableSpec(2**17, LONG_GAP, recent=0.0)
DESTINATIONS = TableSpec(2**16, 7 * DAY, members=0)  # Of outside hosts, and of services.
RECENT_SECONDS = 10.0
SHARED = 3  # Inside hosts. A destination that so many use is part of this network's life.
_USUAL_PAIRS = 8  # Pairs of hosts. A service that so many have used is not rare.

_PORT, _SOURCE_PORT, _STATE = pl.col("destination_port"), pl.col("source_port"), pl.col("state")
_SENT, _PACKETS, _REPLIES = pl.col("source_bytes"), pl.col("source_packets"), pl.col("destination_packets")
_TCP, _UDP = pl.col("protocol") == "tcp", pl.col("protocol") == "udp"
_HEADERS = 100  # Bytes of a packet with no payload, at most.

_UNANSWERED = _STATE.is_in(["S0", "REJ", "RSTOS0", "SH"]) | ((_REPLIES == 0) & (_STATE != "SF"))
_IS_BARE = ((_PACKETS <= 12) & (_SENT <= _HEADERS * _PACKETS)).fill_null(True)
_IS_HALF_OPEN = (_STATE == "RSTO") & (_PACKETS <= 3) & (_REPLIES <= 2)  # As a SYN scan leaves an open port.
# A late reply from a server, whose request the probe has forgotten or never saw.
_IS_REPLY = (_SOURCE_PORT < 1024) & (_PORT >= 1024) & ~(_TCP & _STATE.is_in(["S0", "REJ", "RSTO"]))
_IS_TRACEROUTE = _UDP & _PORT.is_between(33_434, 33_689)
_IS_PING = IS_ICMP & _SOURCE_PORT.is_in([8, 13, 17, 128])
_PROBE = (
    (_TCP & _IS_BARE & (_UNANSWERED | _IS_HALF_OPEN) | _UDP & _UNANSWERED & (_PACKETS <= 12).fill_null(True))
    & ~(_IS_REPLY | _IS_TRACEROUTE).fill_null(False)
) | (_IS_PING & _UNANSWERED)
# Names, addresses, time, logs and NAT keep-alives; then encrypted DNS, mail checks and phones' push services.
_UPKEEP = (_UDP & _PORT.is_in([53, 67, 68, 123, 137, 138, 161, 162, 500, 514, 547, 1900, 3478, 4500, 19_302])) | (
    _TCP & _PORT.is_in([853, 110, 143, 993, 995, 5223, 5228])
)

_NUMBERS = {
    "source_port": _SOURCE_PORT,
    "duration": pl.col("duration"),
    "sent": _SENT,
    "received": pl.col("destination_bytes"),
    "sent_packets": _PACKETS,
    "received_packets": _REPLIES,
}
_FLAGS = {
    "tcp": _TCP,
    "icmp": IS_ICMP,
    "unanswered": _UNANSWERED,  # Or refused.
    "probe": _PROBE,  # An attempt that carried nothing, or got nothing.
    "refused": _TCP & _STATE.is_in(["S0", "REJ"]),  # By the probe's word, whatever its sizes.
    "upkeep": _UPKEEP,
    "web": _PORT.is_in(WEB_PORTS),
    "shell": pl.col("service").is_in(["ssh", "telnet", "rdp", "rfb", "ftp"]),  # Where people log in,
    "login": pl.col("service").is_in(["smb", "smtp", "pop3", "imap", "ldap", "mssql", "mysql", "postgresql"]),
}
_COLUMNS = [
    *(number.cast(pl.Float64).fill_null(0).clip(0, 1e15).alias(name) for name, number in _NUMBERS.items()),
    *(flag.fill_null(False).alias(name) for name, flag in _FLAGS.items()),
]
FLOW = Fields(
    **dict.fromkeys(("source", "host", "subnet", "service", "pair", "channel", "source_service", "host_protocol"), 0),
    **dict.fromkeys(("time", *_NUMBERS), 0.0),
    recent=0.0,  # Flows of its channel in about the last `RECENT_SECONDS`.
    users=0,  # For a flow that leaves, the inside hosts that have used its destination,
    pairs=0,  # and the pairs of hosts that have used its service.
    **dict.fromkeys((*_FLAGS, "from_inside", "inbound", "internal", "to_group"), False),
    leaves=False,  # Whether it is outbound, or may be.
    new=False,  # Whether it is its channel's first in hours.
    rare_service=False,
)


def behaviour_flows(table: pl.DataFrame, keys: FlowKeys, route: Route) -> Structured:
    """Describe each flow by itself. `add_history` then fills in the rest."""
    flows, direction = np.zeros(len(table), FLOW.dtype), route.direction
    for column in table.lazy().select(_COLUMNS).collect(engine="in-memory"):
        flows[column.name] = column.to_numpy()
    for name in ("source", "host", "service", "pair", "channel"):
        flows[name] = getattr(keys, name)
    flows["source_service"] = joint_keys(keys.source, keys.service)
    flows["host_protocol"] = joint_keys(keys.host, keys.protocol)
    flows["time"], flows["subnet"], flows["to_group"] = keys.times / 1e6, route.subnet, route.to_group
    flows["inbound"], flows["internal"] = direction == Direction.INBOUND.value, direction == Direction.INTERNAL.value
    flows["from_inside"] = flows["internal"] | (direction == Direction.OUTBOUND.value)
    flows["leaves"] = (direction == Direction.OUTBOUND.value) | (direction == Direction.UNKNOWN.value)
    return flows


@kernel
def add_history(flows: Structured, channels: Table, destinations: Table) -> None:
    """Fill in how new each flow's channel is, and how rare its destination and its service are on this network."""
    for flow in flows:
        channel = join(channels, flow.channel, flow.time, flow.from_inside)
        channel.recent = flow.recent = faded_sum(channel.recent, 1.0, channel, RECENT_SECONDS)
        flow.new = channel.flows == 1
        if flow.leaves:
            destination = join(destinations, flow.host, flow.time, True)
            destination.members = with_member(destination.members, flow.source)
            flow.users = count_members(destination.members, 2 * SHARED)
            service = join(destinations, flow.service, flow.time, False)
            if not (flow.unanswered or flow.probe):  # A sweep makes no service usual.
                service.members = with_member(service.members, flow.pair)
            flow.pairs = count_members(service.members, _USUAL_PAIRS)
            flow.rare_service = flow.pairs < _USUAL_PAIRS and not flow.web
