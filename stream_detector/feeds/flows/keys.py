"""A batch of flows as the hashed keys that their history is kept by."""

import numpy as np
import polars as pl

from stream_detector.core.arrays import Ints
from stream_detector.core.records import ENTITY, TIME
from stream_detector.feeds.flows.window_sums import joint_keys, text_keys

IS_ICMP = pl.col("protocol").str.ends_with("icmp")
# ICMP keeps its type where the source port would be.
SERVICE_PORT = pl.when(IS_ICMP).then("source_port").otherwise("destination_port").alias("port")


class FlowKeys:
    """A service is a protocol and a port, a target is one service on one host, and a channel a source and a target."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.times, self.source_port, port = integers(table, pl.col(TIME), pl.col("source_port"), SERVICE_PORT).T
        self.source, self.host = text_keys(table[ENTITY]), text_keys(table["destination"])
        self.protocol = text_keys(table["protocol"])
        self.service = joint_keys(self.protocol, port)
        self.target = joint_keys(self.host, self.service)
        self.pair = joint_keys(self.source, self.host)
        self.channel = joint_keys(self.source, self.target)


def integers(table: pl.DataFrame, *columns: pl.Expr) -> Ints:
    """Evaluate some columns, with 0 for null."""
    chosen = table.select(column.cast(pl.Int64).fill_null(0) for column in columns)
    return np.array(chosen.to_numpy(), order="C")  # A copy: kernels would compile again for read-only arrays.
