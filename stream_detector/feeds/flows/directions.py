"""Tells the inside of the watched network from the outside."""

import hashlib
import ipaddress
import socket
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_detector.core.arrays import Bools, Floats, Ints, Structured
from stream_detector.core.columns import indices, whole_numbers
from stream_detector.core.kernels import inner_kernel, kernel
from stream_detector.core.records import ENTITY
from stream_detector.core.state import Fields
from stream_detector.feeds.flows.episodes import DAY, EpisodeTable, TableSpec, count_members, join, with_member
from stream_detector.feeds.flows.keys import FlowKeys
from stream_detector.feeds.flows.record import LOCAL_COLUMNS
from stream_detector.feeds.flows.window_sums import distinct_keys, joint_keys

Words = NDArray[np.uint64]  # One row an address: the two halves of its 128 bits. IPv4 is mapped into IPv6.

NETWORKS = TableSpec(2**15, 7 * DAY, peers=0)
_MANY_PEERS = 8  # Networks. An outside subnet is seen with the few inside ones alone, and an inside one with hundreds.
_ENOUGH_PEERS = 32
_MAPPED = bytes(10) + b"\xff\xff"
_END = Fields(network=0, subnet=0, inside=False, local=False)  # Its /16 and /24, or /32 and /48; and the probe's word.


class Direction(IntEnum):
    """In lower case, these are Elastic Common Schema's names."""

    EXTERNAL = 0
    INBOUND = 1
    OUTBOUND = 2
    INTERNAL = 3
    UNKNOWN = 4


DIRECTION_NAMES = pl.Series("direction", [direction.name.lower() for direction in Direction])


class AddressRanges:
    """Some ranges of addresses."""

    def __init__(self, ranges: Iterable[str]) -> None:
        networks = [ipaddress.ip_network(text, strict=False) for text in ranges]
        self._starts = _words(_packed(str(network.network_address)) for network in networks)
        self._masks = _words(network.netmask.packed.rjust(16, b"\xff") for network in networks)

    def hold(self, addresses: Words) -> Bools:
        high, low = (
            (addresses[:, half] & self._masks[:, half, None]) == self._starts[:, half, None] for half in range(2)
        )
        return np.asarray((high & low).any(axis=0))


def _words(packed: Iterable[bytes]) -> Words:
    return np.frombuffer(b"".join(packed), ">u8").astype(np.uint64).reshape(-1, 2)


@lru_cache(2**16)
def _packed(text: str | None) -> bytes:
    """Give an address's 16 bytes. Any other name, such as a pseudonym, gets those of a public address."""
    text = (text or "").partition("%")[0]
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text)
        return _MAPPED + socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError):
        return b"\x3f" + hashlib.blake2b(text.encode(), digest_size=15).digest()


_GROUPS = AddressRanges(["224.0.0.0/4", "255.255.255.255/32", "ff00::/8"])
_ON_LINK = ["0.0.0.0/32", "127.0.0.0/8", "169.254.0.0/16", "::/127", "fe80::/10"]
_PRIVATE = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"]


class Route(NamedTuple):
    """Where each flow of a batch goes."""

    direction: Ints
    to_group: Bools  # Multicast or broadcast.
    subnet: Ints  # A key for the destination's.


class Directions:
    """A host is inside if it is in a home network.

    With none given, it is inside if it is private, if the probe says so, or if the probe sees its network with more
    others than it sees the peer's.
    """

    def __init__(self, home_networks: Sequence[str]) -> None:
        self._given, self._inside = bool(home_networks), AddressRanges([*_ON_LINK, *(home_networks or _PRIVATE)])

    def route(self, table: pl.DataFrame, keys: FlowKeys, networks: EpisodeTable) -> Route:
        firsts, index = distinct_keys(np.concatenate([keys.source, keys.host]))
        addresses = _words(map(_packed, table[ENTITY].clone().append(table["destination"])[indices(firsts)].to_list()))
        is_group = _GROUPS.hold(addresses)
        ends = _ends(addresses, is_group | self._inside.hold(addresses)).take(index).reshape(2, -1)
        sources, destinations = ends
        if not self._given:
            for side, column in zip(ends, LOCAL_COLUMNS, strict=True):
                if column in table:
                    side["local"] = whole_numbers(table[column].cast(pl.Boolean))
            _learn(sources, destinations, keys.times / 1e6, networks)
        direction = 2 * sources["inside"].astype(np.int64) + destinations["inside"]
        if not self._given:
            direction[direction == Direction.EXTERNAL.value] = Direction.UNKNOWN.value
        return Route(direction, is_group[index[len(table) :]], destinations["subnet"])


def _ends(addresses: Words, inside: Bools) -> Structured:
    high, low = addresses.view(np.int64).T
    prefix = np.where(high == 0, low, high >> 8)  # Either way, the subnet ends 8 bits before the word does.
    ends = np.zeros(len(addresses), _END.dtype)
    ends["subnet"] = joint_keys(prefix >> 8, prefix >> 8)
    ends["network"], ends["inside"] = joint_keys(prefix >> np.where(high == 0, 16, 24), high * 0), inside
    return ends


@kernel
def _learn(sources: Structured, destinations: Structured, times: Floats, networks: EpisodeTable) -> None:
    """Mark as inside the public addresses that are, by the probe's word or by how many networks each is seen with."""
    for row in range(len(times)):
        source, destination, time = sources[row], destinations[row], times[row]
        if source.inside and destination.inside:
            continue
        wide = _peers(networks, source.network, destination.network, time) if not source.inside else 0
        other_wide = _peers(networks, destination.network, source.network, time) if not destination.inside else 0
        narrow = _peers(networks, source.subnet, destination.network, time) if not source.inside else 0
        other_narrow = _peers(networks, destination.subnet, source.network, time) if not destination.inside else 0
        # A probe that calls a public address local was told the networks. Otherwise it calls all such remote.
        told = (source.local and not source.inside) or (destination.local and not destination.inside)
        source.inside |= source.local if told else narrow >= _MANY_PEERS
        destination.inside |= destination.local if told else other_narrow >= _MANY_PEERS
        if not (source.inside or destination.inside):
            lead = wide - other_wide if wide != other_wide else narrow - other_narrow
            source.inside, destination.inside = lead > 0, lead < 0


@inner_kernel
def _peers(networks: EpisodeTable, key: int, peer: int, time: float) -> int:
    network = join(networks, key, time, key & 1 == 0)  # Which half is inside is the very question, so both serve.
    network.peers = with_member(network.peers, peer)
    return count_members(network.peers, _ENOUGH_PEERS)
