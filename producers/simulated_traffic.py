"""A seeded office network with labelled attacks, as flow records."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from stream_detector.core.arrays import Floats
from stream_detector.core.records import ENTITY, TIME, TIME_TYPE, Records
from stream_detector.feeds.flows.record import CLASS, flow_records

BENIGN = "benign"
START = datetime(2026, 1, 5, 9, tzinfo=UTC)
FLOWS_PER_SECOND = 20  # Benign ones, on average.
EPISODE_SECONDS = 100  # Traffic is made an episode at a time, with one attack in each,
QUIET_EPISODES = 2  # after these.


def _addresses(network: str, first: int, last: int) -> list[str]:
    return [f"{network}.{host}" for host in range(first, last + 1)]


_CLIENTS = _addresses("10.0.1", 10, 129)
_SERVERS = _addresses("10.0.0", 10, 17)
_WEB = _addresses("198.51.100", 1, 250)
_STRANGERS = _addresses("203.0.113", 1, 250)


class _Service(NamedTuple):
    name: str
    protocol: str
    port: int
    share: float
    hosts: list[str]
    burst: float  # Mean flows a visit.
    seconds: float  # Medians.
    sent: float
    received: float
    spread: float  # Of their logarithms.


_SERVICES = (
    _Service("tls", "tcp", 443, 0.32, _WEB, 2.5, 2.0, 2200, 14_000, 1.1),
    _Service("http", "tcp", 80, 0.10, _WEB[:40] + _SERVERS[2:4], 2.0, 0.4, 700, 5000, 1.0),
    _Service("dns", "udp", 53, 0.44, _SERVERS[:2], 1.5, 0.02, 70, 140, 0.25),
    _Service("smb", "tcp", 445, 0.05, _SERVERS[4:6], 1.2, 8.0, 5000, 20_000, 1.2),
    _Service("ntp", "udp", 123, 0.04, _SERVERS[:1], 1.0, 0.01, 76, 76, 0.0),
    _Service("smtp", "tcp", 25, 0.03, _SERVERS[6:7], 1.0, 1.0, 9000, 900, 0.9),
    _Service("ssh", "tcp", 22, 0.02, _SERVERS[2:], 1.0, 40.0, 9000, 25_000, 1.2),
)


def simulate_traffic(
    flows: int | None = None, *, seed: int = 0, attacks: tuple[str, ...] | None = None, start: datetime = START
) -> Iterator[Records]:
    """Yield that many flows, or flows without end, in time order. The attacks (by default all) take turns."""
    made = 0
    for number in count():
        if made == flows:
            return
        records = traffic_episode(number, seed=seed, attacks=attacks, start=start)
        records = records if flows is None else replace(records, table=records.table.head(flows - made))
        made += len(records)
        yield records


def traffic_episode(
    number: int, *, seed: int = 0, attacks: tuple[str, ...] | None = None, start: datetime = START
) -> Records:
    """Any episode by itself, so that a producer can resume at one."""
    kinds = ATTACKS if attacks is None else attacks
    random = np.random.default_rng([seed, number])
    parts = [_visits(random, service) for service in _SERVICES]
    if kinds and number >= QUIET_EPISODES:
        kind = kinds[(number - QUIET_EPISODES) % len(kinds)]
        parts.append(_ATTACKS[kind](random, random.uniform(5, 40)).with_columns(pl.lit(kind).alias(CLASS)))
    table = pl.concat(parts).filter(pl.col(TIME) < EPISODE_SECONDS).sort(TIME, maintain_order=True)
    table = table.with_columns(
        ((pl.col(TIME) + start.timestamp() + number * EPISODE_SECONDS) * 1e6).cast(pl.Int64).cast(TIME_TYPE),
        flow_id=pl.format(f"{seed}-{number}-{{}}", pl.int_range(pl.len())),
        source_port=random.integers(32_768, 61_000, table.height),
    )
    return flow_records(table, BENIGN)


def _flows(times: Floats, source: Any, destination: Any, port: Any, kind: Any, sizes: Any) -> pl.DataFrame:
    """Flows from values or arrays. `kind` is protocol, service and state; `sizes` is seconds and bytes each way."""
    names = [TIME, ENTITY, "destination", "destination_port", "protocol", "service", "state"]
    names += ["duration", "source_bytes", "destination_bytes"]
    columns = np.broadcast_arrays(times, source, destination, port, *kind, *sizes)
    sent, received = (pl.col(name).cast(pl.Float64).round() for name in names[-2:])
    # A TCP session spends a few packets on its handshakes, and acknowledges every other one.
    session = (pl.col("protocol") == "tcp") & (pl.min_horizontal(sent, received) > 100)
    return pl.DataFrame({name: column.tolist() for name, column in zip(names, columns, strict=True)}).with_columns(
        pl.col("duration").cast(pl.Float64).round(6),
        sent,
        received,
        pl.lit(BENIGN).alias(CLASS),
        source_packets=(sent / 1400 + session * (3 + received / 2800)).ceil(),
        destination_packets=(received / 1400 + session * (2 + sent / 2800)).ceil(),
    )


def _visits(random: np.random.Generator, service: _Service) -> pl.DataFrame:
    """Clients visit a service in short bursts. Some clients and hosts are busier than others; a few flows fail."""
    visits = random.poisson(EPISODE_SECONDS * FLOWS_PER_SECOND * service.share / 1.8)
    visit = np.repeat(np.arange(visits), random.geometric(1 / service.burst, visits))
    size = len(visit)

    def favourites(choices: list[str]) -> Any:
        return np.array(choices)[(len(choices) * random.random(visits) ** 2).astype(int)][visit]

    times = random.uniform(0, EPISODE_SECONDS, visits)[visit] + random.exponential(0.3, size)
    medians = np.array([service.seconds, service.sent, service.received])[:, None]
    sizes = medians * np.exp(service.spread * (0.7 * random.normal(size=size) + 0.7 * random.normal(size=(3, size))))
    states = np.full(size, "SF")
    if service.protocol == "tcp":
        states = random.choice(["SF", "RSTO", "RSTR", "S0", "REJ"], size, p=[0.87, 0.08, 0.035, 0.01, 0.005])
        sizes[1:] += 200
        sizes[:, states == "S0"], sizes[:, states == "REJ"] = [[3], [180], [0]], [[0.02], [60], [40]]
    kind = (service.protocol, service.name, states)
    return _flows(times, favourites(_CLIENTS), favourites(service.hosts), service.port, kind, sizes)


def _port_scan(random: np.random.Generator, begin: float) -> pl.DataFrame:
    """A stranger tries many ports of one server."""
    size = random.integers(100, 200)
    times = _paced(random, begin, size, 50)
    ports = random.choice(np.arange(1, 10_000), size, replace=False)
    refused = random.random(size) < 0.8
    kind = ("tcp", "other", np.where(refused, "REJ", "S0"))
    sizes = (refused * random.uniform(0.0002, 0.002, size), 44, refused * 40)
    return _flows(times, random.choice(_STRANGERS), random.choice(_SERVERS), ports, kind, sizes)


def _syn_flood(random: np.random.Generator, begin: float) -> pl.DataFrame:
    """A stranger opens connections to a web server and completes none."""
    times = _paced(random, begin, random.integers(200, 400), 200)
    return _flows(times, random.choice(_STRANGERS), _SERVERS[2], 80, ("tcp", "http", "S0"), (0, 60, 0))


def _host_sweep(random: np.random.Generator, begin: float) -> pl.DataFrame:
    """An infected client looks for file shares across a network."""
    hosts = _addresses("10.0.2", 1, int(random.integers(80, 160)))
    times = _paced(random, begin, len(hosts), 10)
    return _flows(times, random.choice(_CLIENTS), hosts, 445, ("tcp", "smb", "S0"), (3, 156, 0))


def _password_guessing(random: np.random.Generator, begin: float) -> pl.DataFrame:
    """A stranger makes short SSH sessions that are all alike."""
    size = random.integers(80, 140)
    sizes = np.array([[2.2], [2100], [2900]]) * random.normal(1, 0.04, (3, size))
    times = _paced(random, begin, size, 4)
    return _flows(times, random.choice(_STRANGERS), random.choice(_SERVERS[2:]), 22, ("tcp", "ssh", "SF"), sizes)


def _exfiltration(random: np.random.Generator, begin: float) -> pl.DataFrame:
    """A client uploads a great deal to a stranger."""
    size = random.integers(8, 16)
    sizes = np.array([[60], [2e8], [3e6]]) * random.lognormal(0, 0.3, size)
    times = _paced(random, begin, size, 0.4)
    return _flows(times, random.choice(_CLIENTS), random.choice(_STRANGERS), 443, ("tcp", "tls", "SF"), sizes)


def _paced(random: np.random.Generator, begin: float, size: int | np.integer, per_second: float) -> Floats:
    return begin + np.cumsum(random.exponential(1 / per_second, int(size)))


_ATTACKS: dict[str, Callable[[np.random.Generator, float], pl.DataFrame]] = {
    "port_scan": _port_scan,
    "syn_flood": _syn_flood,
    "host_sweep": _host_sweep,
    "password_guessing": _password_guessing,
    "exfiltration": _exfiltration,
}
ATTACKS = tuple(_ATTACKS)
