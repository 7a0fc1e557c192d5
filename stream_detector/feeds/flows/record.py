"""The one flow record that Zeek, Suricata and the simulator all give."""

from enum import StrEnum

import polars as pl
from msgspec.structs import replace

from stream_detector.core.records import ENTITY, TIME, TIME_TYPE, Attribute, Records
from stream_detector.feeds.flows import FLOWS

CLASS = "class"
PROBE = "probe"  # A carried column, where the shipper or the format names the probe.
LOCAL_COLUMNS = ("source_local", "destination_local")  # Where the probe says which ends are inside.
# For one half of a flow: the seconds within which the other may come, and the flags that its source sent.
HALF_COLUMNS = ONE_WAY, TCP_FLAGS = "one_way", "tcp_flags"
DIRECTION, BEHAVIOUR = "direction", "behaviour"  # `FlowHistory` adds these.
PART = "flow_part"


class Part(StrEnum):
    """What a one-way record is, if another stands for its flow."""

    FIRST = "first"  # Its other half is expected.
    REPEAT = "repeat"  # Its flow has been counted.


IS_COUNTED = ~pl.col(PART).cast(pl.String).is_in([part.value for part in Part]).fill_null(False)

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


def counted(records: Records) -> Records:
    """Keep the records that stand for their flows."""
    if PART not in records.table:
        return records
    return replace(records, table=records.table.filter(IS_COUNTED).drop(PART))


def flow_records(table: pl.DataFrame, benign_class: str | None = None) -> Records:
    """Make records of a table that has every column of `SCHEMA`. Its other columns are carried."""
    carried = [column for column in table if column.name not in SCHEMA]
    table = pl.DataFrame([*(table[name].cast(kind) for name, kind in SCHEMA.items()), *carried])
    if CLASS not in table.columns:
        return Records(FLOWS, table, ATTRIBUTES)
    return Records(FLOWS, table, ATTRIBUTES, CLASS, benign_class)
