"""Finds the two halves of each flow among one-way records, as NetFlow, IPFIX and cloud logs have them."""

from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from stream_detector.core.arrays import Bools, Floats, Ints, Row, Structured
from stream_detector.core.kernels import inner_kernel, kernel
from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.core.state import Fields
from stream_detector.feeds.flows.halves import CLIENT_SIGNS, ECHO_REPLIES, whole_flows
from stream_detector.feeds.flows.keys import IS_ICMP, integers
from stream_detector.feeds.flows.record import ONE_WAY, SCHEMA, TCP_FLAGS
from stream_detector.feeds.flows.window_sums import joint_keys, text_keys

_MOST_WAITED = 2**15  # Records.
_RECENT_IDS = 64
_NONE = -1
_HALF = Fields(
    key=0,
    reverse=0,  # The key that its other half would have.
    id=0,
    number=0,  # Its place among all records.
    start=0.0,
    end=0.0,
    wait=0.0,  # 0 for a whole flow.
    signs=0,  # The client's half has the greater, or else the earlier start, or else the higher port.
    port=0,
    counted=False,  # Whether `complete` has let it stand for its flow.
)
_SEEN = Fields(count=0, end=0.0, any_half=False, ids=(0,) * _RECENT_IDS)


class Released(NamedTuple):
    """The flows that have become known, as the rows of their halves."""

    clients: Ints
    servers: Ints  # Negative beside a record that has no other half.
    by: Ints  # The row that made each known.
    copies: Bools  # For each row, whether its flow has come in another form.
    left: Bools  # For each row, whether its other half may still come.


class Matches(NamedTuple):
    table: pl.DataFrame  # The remembered records, and then the new ones.
    halves: Structured
    released: Released


class Pairing(Struct):
    """Remembers each half until the other comes, or the records' own time is past its wait."""

    waiting: Records | None = None
    halves: Structured = field(default_factory=lambda: _HALF.new(0))
    seen: Structured = field(default_factory=lambda: _SEEN.new(1))

    def __post_init__(self) -> None:
        if (self.halves.dtype, self.seen.dtype, self.seen.shape) != (_HALF.dtype, _SEEN.dtype, (1,)):
            raise ValueError("the waiting flows are malformed")

    def applies_to(self, table: pl.DataFrame) -> bool:
        return bool(ONE_WAY in table or self.seen["any_half"][0]) and set(SCHEMA) <= set(table.columns)

    def pair(self, records: Records) -> Records:
        """Take a file's flow records, and give the whole flows that are now known."""
        if not self.applies_to(records.table):
            return records
        table, _, released = matches = self.match(records.table)
        self.remember(records, matches)
        return replace(records, table=joined(table, released.clients, released.servers))

    def match(self, table: pl.DataFrame) -> Matches:
        """Match new records with the remembered ones and with each other. `remember` must follow."""
        kinds = {ONE_WAY: pl.Float64, TCP_FLAGS: pl.Int64}
        table = table.with_columns(pl.lit(None, kind).alias(name) for name, kind in kinds.items() if name not in table)
        halves, first_new = np.concatenate([self.halves, _describe(table)]), len(self.halves)
        if self.waiting:
            table = pl.concat([table.clear(), self.waiting.table, table], how="diagonal_relaxed")
        return Matches(table, halves, _release(halves, first_new, self.seen))

    def remember(self, records: Records, matches: Matches) -> None:
        left = np.flatnonzero(matches.released.left)
        self.waiting, self.halves = replace(records, table=matches.table[left]), matches.halves[left]


def joined(table: pl.DataFrame, clients: Ints, servers: Ints) -> pl.DataFrame:
    """Make a flow of each client's row and its server's, which is negative where there is none."""
    others = pl.Series(servers).set(pl.Series(servers == _NONE), None)
    return whole_flows(table[clients], table.select(pl.all().gather(others)))


def _describe(table: pl.DataFrame) -> Structured:
    # A ping and its reply have no ports, and differ in their types.
    kind = pl.col("source_port").replace(ECHO_REPLIES)
    ports = (pl.when(IS_ICMP).then(kind).otherwise(name).alias(name) for name in ("source_port", "destination_port"))
    ours, theirs, signs, start = integers(table, *ports, CLIENT_SIGNS, pl.col(TIME)).T
    protocol = text_keys(table["protocol"])
    source = joint_keys(text_keys(table[ENTITY]), ours)
    destination = joint_keys(text_keys(table["destination"]), theirs)
    halves = np.zeros(len(table), _HALF.dtype)
    halves["key"] = joint_keys(joint_keys(source, protocol), destination)
    halves["reverse"] = joint_keys(joint_keys(destination, protocol), source)
    halves["id"], halves["signs"], halves["port"] = text_keys(table["flow_id"]), signs, ours
    halves["start"] = start / 1e6
    halves["end"] = halves["start"] + _filled(table["duration"]).clip(0, 1e7)
    halves["wait"] = _filled(table[ONE_WAY])
    return halves


def _filled(column: pl.Series) -> Floats:
    return column.cast(pl.Float64).fill_null(0).to_numpy()


@kernel
def _release(halves: Structured, first_new: int, seen: Structured) -> Released:
    """Match each new record with the oldest that waits for it, and let go of those whose wait is over."""
    clients, servers, count = np.empty(len(halves), np.int64), np.full(len(halves), _NONE), 0
    by, copies = np.empty(len(halves), np.int64), np.zeros(len(halves), np.bool_)
    done, later = np.zeros(len(halves), np.bool_), np.full(len(halves), _NONE)
    oldest, newest = {0: _NONE}, {0: _NONE}  # By key. `later` links those between, as a long flow has several.
    state, head = seen[0], 0
    for row, half in enumerate(halves):
        if row >= first_new:
            state.any_half |= half.wait > 0
            state.count += state.any_half
            half.number = state.count
            # Two records must agree that a wait is over, so that one wrong time ends none.
            while head < row and (done[head] or _is_over(halves[head], half.number, half.end, state.end)):
                if not done[head]:
                    clients[count], by[count], done[head], count = head, row, True, count + 1
                    oldest[halves[head].key] = later[head]
                head += 1
            state.end = half.end
            other = oldest[half.reverse] if half.wait and half.reverse in oldest else _NONE
            if other != _NONE:
                oldest[half.reverse], done[other] = later[other], True
            if other != _NONE or not half.wait:
                done[row] = True
                copies[row] = state.any_half and _is_repeat(state.ids, state.count, half.id, half.wait > 0)
                if not copies[row]:
                    is_client = other == _NONE or _is_client(half, halves[other])
                    clients[count], servers[count] = (row, other) if is_client else (other, row)
                    by[count], count = row, count + 1
                continue
            if half.id and _was_whole(state.ids, half.id):
                done[row] = copies[row] = True
                continue
        if half.key in oldest and oldest[half.key] != _NONE:
            later[newest[half.key]] = row
        else:
            oldest[half.key] = row
        newest[half.key] = row
    return Released(clients[:count], servers[:count], by[:count], copies, ~done)


@inner_kernel
def _is_over(half: Row, number: int, end: float, earlier_end: float) -> bool:
    return bool(
        number - half.number > _MOST_WAITED or min(abs(end - half.end), abs(earlier_end - half.end)) > half.wait
    )


@inner_kernel
def _is_client(half: Row, other: Row) -> bool:
    if half.signs != other.signs:
        return bool(half.signs > other.signs)
    return bool(half.start < other.start if half.start != other.start else half.port > other.port)


@inner_kernel
def _is_repeat(ids: Ints, number: int, flow_id: int, is_pair: bool) -> bool:
    """Say whether a flow has just come in the other form, as Suricata can log both. An id's last bit is its form."""
    if not flow_id:
        return False
    ids[number % _RECENT_IDS] = flow_id & ~1 | is_pair
    return (flow_id & ~1 | (not is_pair)) in ids


@inner_kernel
def _was_whole(ids: Ints, flow_id: int) -> bool:
    return (flow_id & ~1) in ids
