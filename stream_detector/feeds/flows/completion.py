"""Gives each one-way record of a stream its result as it comes. A second half is completed from the first.

A flow must count once in the history, so one of its records stands for it. That is the second, unless the first is
unlikely to get one.
"""

import numpy as np
import polars as pl
from msgspec.structs import replace

from stream_detector.core.arrays import Ints, Row, Structured
from stream_detector.core.kernels import inner_kernel, kernel
from stream_detector.core.records import Records
from stream_detector.core.state import Fields
from stream_detector.feeds.flows.episodes import HOUR, LONG_GAP, EpisodeTable, TableSpec, faded_sum, join
from stream_detector.feeds.flows.halves import CLIENT_SIGNS, IS_ATTEMPT
from stream_detector.feeds.flows.keys import FlowKeys, integers
from stream_detector.feeds.flows.pairing import Pairing, joined
from stream_detector.feeds.flows.record import PART, Part
from stream_detector.feeds.flows.window_sums import joint_keys

# Recent first and second halves: of each client's datagrams to each service, and of all TCP and long flows together.
ANSWERS = TableSpec(2**14, LONG_GAP, firsts=0.0, seconds=0.0)
_MEMORY = HOUR
_ANSWERED_SHARE = 0.25  # Of first halves. Where fewer get a second, none is expected.
_FEW_PACKETS = 12
_LONG_ONES = 2  # A call looks like a flood from one side, so this many long halves of datagrams may go unanswered.
_WHOLE, _FIRST, _REPEAT = range(3)
_PARTS = pl.Series(PART, [None, Part.FIRST.value, Part.REPEAT.value], pl.String)
_RECORD = Fields(
    row=0, other=0, key=0, time=0.0, **dict.fromkeys(("is_copy", "is_reply", "is_attempt", "is_tcp", "is_long"), False)
)
_KINDS = CLIENT_SIGNS, IS_ATTEMPT, pl.col("protocol") == "tcp", pl.col("source_packets") > _FEW_PACKETS
_UNKNOWN = ("state", "destination_bytes", "destination_packets")  # Until the server's half comes.


def complete(records: Records, pairing: Pairing, answers: EpisodeTable) -> Records:
    """Give one flow record for each record. Those that do not stand for their flows have a `PART`."""
    if not pairing.applies_to(records.table):
        return records
    table, halves, released = matches = pairing.match(records.table)
    first_new = len(table) - len(records)
    rows = np.arange(first_new, len(table))
    clients, servers = rows.copy(), np.full(len(rows), -1)
    at_once = (released.clients == released.by) | (released.servers == released.by)
    completed = released.by[at_once] - first_new
    clients[completed], servers[completed] = released.clients[at_once], released.servers[at_once]
    flows = joined(table, clients, servers)

    new = np.zeros(len(rows), _RECORD.dtype)
    keys = FlowKeys(flows)
    signs, new["is_attempt"], new["is_tcp"], new["is_long"] = integers(table[clients], *_KINDS).T
    new["row"], new["other"], new["time"] = rows, np.where(clients == rows, servers, clients), keys.times / 1e6
    new["key"] = joint_keys(keys.source, keys.service)
    new["is_copy"], new["is_reply"] = released.copies[first_new:], signs < 0
    parts = _parts(new, halves, answers)
    pairing.remember(records, matches)
    if parts.any():
        is_early = pl.lit(pl.Series((parts == _FIRST) & (signs >= 0)))
        flows = flows.with_columns(pl.when(~is_early).then(pl.col(_UNKNOWN)), _PARTS.gather(parts))
    return replace(records, table=flows)


@kernel
def _parts(records: Structured, halves: Structured, answers: EpisodeTable) -> Ints:
    parts = np.full(len(records), _WHOLE)
    for index, record in enumerate(records):
        half = halves[record.row]
        if record.is_copy:
            parts[index] = _REPEAT
        elif record.other >= 0:
            if not record.is_attempt:
                _is_answered(answers, record, False)
            parts[index] = _REPEAT if halves[record.other].counted else _WHOLE
        elif half.wait:
            half.counted = not record.is_reply and (record.is_attempt or not _is_answered(answers, record, True))
            parts[index] = _WHOLE if half.counted else _FIRST
    return parts


@inner_kernel
def _is_answered(answers: EpisodeTable, record: Row, is_first: bool) -> bool:
    """Count a half among its like, and say whether those usually get a second."""
    of_all = not (record.is_tcp or record.is_long) or _count(answers, 0, record.time, is_first, 0)
    of_own = record.is_tcp or _count(answers, record.key, record.time, is_first, _LONG_ONES * record.is_long)
    return bool(of_all and of_own)


@inner_kernel
def _count(answers: EpisodeTable, key: int, time: float, is_first: bool, spared: int) -> bool:
    like = join(answers, key, time, key & 1 == 0)
    like.firsts = faded_sum(like.firsts, 1.0 * is_first, like, _MEMORY)
    like.seconds = faded_sum(like.seconds, 1.0 * (not is_first), like, _MEMORY)
    return bool(like.seconds >= _ANSWERED_SHARE * (like.firsts - spared))
