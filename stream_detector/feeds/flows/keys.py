"""A batch of flows as arrays: the hashed keys that their history is kept by, and the numbers that it is made of."""

import functools
from collections.abc import Iterable

import numpy as np
import polars as pl

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.core.columns import indices, is_present, numbers, whole_numbers
from stream_detector.core.records import ENTITY, TIME
from stream_detector.feeds.flows.window_sums import distinct_keys, joint_keys, text_keys

IS_ICMP = pl.col("protocol").str.ends_with("icmp")


class FlowKeys:
    """A service is a protocol and a port, a target is one service on one host, and a channel a source and a target."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table
        self.times, self.source_port = whole_numbers(table[TIME]), whole_numbers(table["source_port"])
        self.source, self.host = text_keys(table[ENTITY]), text_keys(table["destination"])
        self.texts = {name: text_keys(table[name]) for name in ("protocol", "service", "state")}
        self.protocol = self.texts["protocol"]
        firsts, places = distinct_keys(self.protocol)
        self.icmp = integers(table[indices(firsts), ["protocol"]], IS_ICMP)[places, 0] > 0
        # ICMP keeps its type where the source port would be.
        port = np.where(self.icmp, self.source_port, whole_numbers(table["destination_port"]))
        self.service = joint_keys(self.protocol, port)
        self.target = joint_keys(self.host, self.service)
        self.pair = joint_keys(self.source, self.host)
        self.channel = joint_keys(self.source, self.target)

    def number(self, name: str) -> Floats:
        return numbers(self.table[name])

    def has(self, name: str, *texts: str) -> Bools:
        """Say which flows have one of these as their protocol, service or state."""
        return is_among(self.texts[name], keys_of(texts))

    def has_other(self, name: str, *texts: str) -> Bools:
        return ~self.has(name, *texts) & is_present(self.table[name])


def is_among(values: Ints | Floats, wanted: Iterable[int]) -> Bools:
    """Do as `np.isin`, which for so few values is slow to start."""
    found = np.zeros(len(values), np.bool_)
    for each in wanted:
        found |= values == each
    return found


@functools.lru_cache(64)
def keys_of(texts: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(text_keys(pl.Series(texts, dtype=pl.String)).tolist())


def integers(table: pl.DataFrame, *columns: pl.Expr) -> Ints:
    """Evaluate some columns, with 0 for null."""
    return np.column_stack([whole_numbers(column) for column in table.select(columns)])
