"""A batch of flows as the behaviours see them. What is said here of ports is the services' public convention."""

import numpy as np

from stream_detector.core.arrays import Bools, Structured
from stream_detector.core.kernels import kernel
from stream_detector.core.state import Fields
from stream_detector.feeds.flows.directions import Direction, Route
from stream_detector.feeds.flows.episodes import (
    DAY,
    LONG_GAP,
    EpisodeTable,
    TableSpec,
    count_members,
    faded_sum,
    join,
    with_member,
)
from stream_detector.feeds.flows.keys import FlowKeys, is_among
from stream_detector.feeds.flows.services import WEB_PORTS
from stream_detector.feeds.flows.window_sums import joint_keys

CHANNELS = TableSpec(2**17, LONG_GAP, recent=0.0)
DESTINATIONS = TableSpec(2**16, 7 * DAY, members=0)  # Of outside hosts, and of services.
RECENT_SECONDS = 10.0
SHARED = 3  # Inside hosts. A destination that so many use is part of this network's life.
_USUAL_PAIRS = 8  # Pairs of hosts. A service that so many have used is not rare.

_HEADERS = 100  # Bytes of a packet with no payload, at most.
# Names, addresses, time, logs and NAT keep-alives; then encrypted DNS, mail checks and phones' push services.
_UDP_UPKEEP = (53, 67, 68, 123, 137, 138, 161, 162, 500, 514, 547, 1900, 3478, 4500, 19_302)
_TCP_UPKEEP = (853, 110, 143, 993, 995, 5223, 5228)
_NUMBERS = {
    "source_port": "source_port",
    "duration": "duration",
    "sent": "source_bytes",
    "received": "destination_bytes",
    "sent_packets": "source_packets",
    "received_packets": "destination_packets",
}
_FLAGS = ("tcp", "icmp", "unanswered", "probe", "refused", "upkeep", "web", "shell", "login")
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


def behaviour_flows(keys: FlowKeys, route: Route) -> Structured:
    """Describe each flow by itself. `add_history` then fills in the rest."""
    flows, direction = np.zeros(len(keys.times), FLOW.dtype), route.direction
    for name, column in _NUMBERS.items():
        flows[name] = np.minimum(np.fmax(keys.number(column), 0), 1e15)
    for name, flags in _flags(keys).items():
        flows[name] = flags
    for name in ("source", "host", "service", "pair", "channel"):
        flows[name] = getattr(keys, name)
    flows["source_service"] = joint_keys(keys.source, keys.service)
    flows["host_protocol"] = joint_keys(keys.host, keys.protocol)
    flows["time"], flows["subnet"], flows["to_group"] = keys.times / 1e6, route.subnet, route.to_group
    flows["inbound"], flows["internal"] = direction == Direction.INBOUND.value, direction == Direction.INTERNAL.value
    flows["from_inside"] = flows["internal"] | (direction == Direction.OUTBOUND.value)
    flows["leaves"] = (direction == Direction.OUTBOUND.value) | (direction == Direction.UNKNOWN.value)
    return flows


def _flags(flows: FlowKeys) -> dict[str, Bools]:
    """Say what sort each flow is. A missing number is NaN, of which no comparison holds."""
    port, source_port = flows.number("destination_port"), flows.number("source_port")
    sent, packets, replies = map(flows.number, ("source_bytes", "source_packets", "destination_packets"))
    tcp, udp, refused = flows.has("protocol", "tcp"), flows.has("protocol", "udp"), flows.has("state", "S0", "REJ")
    unanswered = refused | flows.has("state", "RSTOS0", "SH") | (replies == 0) & flows.has_other("state", "SF")
    is_short = ~(packets > 12)
    is_bare = is_short & ~(sent > _HEADERS * packets)
    is_half_open = flows.has("state", "RSTO") & (packets <= 3) & (replies <= 2)  # As a SYN scan leaves an open port.
    # A late reply from a server, whose request the probe has forgotten or never saw.
    is_reply = (source_port < 1024) & (port >= 1024) & (udp | flows.has_other("state", "S0", "REJ", "RSTO"))
    is_traceroute = udp & (port >= 33_434) & (port <= 33_689)
    is_ping = flows.icmp & is_among(source_port, (8, 13, 17, 128))
    is_attempt = tcp & is_bare & (unanswered | is_half_open) | udp & unanswered & is_short
    return {
        "tcp": tcp,
        "icmp": flows.icmp,
        "unanswered": unanswered,  # Or refused.
        "probe": is_attempt & ~(is_reply | is_traceroute) | is_ping & unanswered,  # It carried nothing, or got nothing.
        "refused": tcp & refused,  # By the probe's word, whatever its sizes.
        "upkeep": udp & is_among(port, _UDP_UPKEEP) | tcp & is_among(port, _TCP_UPKEEP),
        "web": is_among(port, WEB_PORTS),
        "shell": flows.has("service", "ssh", "telnet", "rdp", "rfb", "ftp"),  # Where people log in.
        "login": flows.has("service", "smb", "smtp", "pop3", "imap", "ldap", "mssql", "mysql", "postgresql"),
    }


@kernel
def add_history(flows: Structured, channels: EpisodeTable, destinations: EpisodeTable) -> None:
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
