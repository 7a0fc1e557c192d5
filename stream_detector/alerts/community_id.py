"""Community ID, version 1 with seed 0: the hash by which Zeek, Suricata and Elastic all know one flow.

The `communityid` package gives the same, but takes as long as all the rest of opening an alert.
"""

import hashlib
import struct
from base64 import b64encode

from stream_detector.alerts.mutes import Address

_WITH_PORTS = (1, 6, 17, 58, 132)
# For ICMP and ICMPv6, the types of a request and of its reply.
_EXCHANGES = {
    1: ((8, 0), (10, 9), (13, 14), (15, 16), (17, 18)),
    58: ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)),
}
_COUNTERPARTS = {protocol: dict(pairs) | {b: a for a, b in pairs} for protocol, pairs in _EXCHANGES.items()}


def community_id(
    protocol: int, source: Address, destination: Address, source_port: int | None, destination_port: int | None
) -> str | None:
    """Give a flow's id, or None if it lacks a port. For ICMP, the ports are the type and the code."""
    ports, is_one_way = [b"", b""], False
    if protocol in _WITH_PORTS:
        if source_port is None or destination_port is None:
            return None
        if counterparts := _COUNTERPARTS.get(protocol):
            is_one_way, destination_port = (
                source_port not in counterparts,
                counterparts.get(source_port, destination_port),
            )
        ports = [source_port.to_bytes(2), destination_port.to_bytes(2)]
    ends = [(source.packed, ports[0]), (destination.packed, ports[1])]
    (first, first_port), (second, second_port) = ends if is_one_way else sorted(ends)
    hashed = bytes(2) + first + second + struct.pack("Bx", protocol) + first_port + second_port
    return "1:" + b64encode(hashlib.sha1(hashed, usedforsecurity=False).digest()).decode()
