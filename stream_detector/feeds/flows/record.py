"""The one flow record that Zeek, Suricata and the simulator all give."""

import polars as pl

from stream_detector.core.records import ENTITY, TIME, TIME_TYPE, Attribute, Records
from stream_detector.feeds.flows import FLOWS

CLASS = "class"
PROBE = "probe"  # A carried column, where the shipper or the format names the probe.
LOCAL_COLUMNS = ("source_local", "destination_local")  # Where the probe says which ends are inside.
# For one half of a flow: the seconds that it may wait for the other, and the flags that its source sent.
HALF_COLUMNS = ONE_WAY, TCP_FLAGS = "one_way", "tcp_flags"
DIRECTION, BEHAVIOUR = "direction", "behaviour"  # `FlowHistory` adds these.

SCHEMA = pl.Schema(
    {
        ENTITY: pl.String(),  # The source's address.
        TIME: TIME_TYPE,  # The first packet's.
        "flow_id": pl.String(),
        "source_port": pl.Int64(),  # For ICMP, the type,
        "destination": pl.String(),
        "destination_port": pl.Int64(),  # and the code.
        "protocol": pl.String(),
        "service": pl.String(),
        "state": pl.String(),  # One of Zeek's `conn_state` codes.
        "duration": pl.Float64(),
        "source_bytes": pl.Float64(),
        "destination_bytes": pl.Float64(),
        "source_packets": pl.Float64(),
        "destination_packets": pl.Float64(),
    }
)

ATTRIBUTES = (
    Attribute("protocol"),
    Attribute("service"),
    Attribute("state"),
    Attribute("duration", "s"),
    Attribute("source_bytes", "B"),
    Attribute("destination_bytes", "B"),
    Attribute("source_packets"),
    Attribute("destination_packets"),
)


def flow_records(table: pl.DataFrame, benign_class: str | None = None) -> Records:
    """Make records of a table that has every column of `SCHEMA`. Its other columns are carried."""
    table = table.select(*(pl.col(name).cast(kind) for name, kind in SCHEMA.items()), pl.exclude(*SCHEMA))
    if CLASS not in table.columns:
        return Records(FLOWS, table, ATTRIBUTES)
    return Records(FLOWS, table, ATTRIBUTES, CLASS, benign_class)
