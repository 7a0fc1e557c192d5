"""From a probe's own fields to the flow record."""

import numpy as np
import polars as pl
from msgspec.structs import replace

from stream_detector.core.columns import indices, numbers
from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.feeds.flows.record import ONE_WAY, flow_records
from stream_detector.feeds.flows.services import NO_SERVICE, SERVICE_OF_PORT, SYNONYMS, WITH_PORTS
from stream_detector.feeds.flows.window_sums import distinct_keys
from stream_detector.formats.base import LineBlock, Origin
from stream_detector.formats.roles import unignored
from stream_detector.formats.times import from_unix, parse_times
from stream_detector.formats.values import is_not, replaced

_PROTOCOLS = {"1": "icmp", "2": "igmp", "6": "tcp", "17": "udp", "47": "gre", "58": "ipv6-icmp", "132": "sctp"}
_PROTOCOLS |= {"50": "esp", "icmp6": "ipv6-icmp", "icmpv6": "ipv6-icmp"}
USUAL_WAIT = 90.0  # Seconds for a one-way record's other half. Exporters send a flow within a minute of its end.
_UNNAMED = ("", "-", "failed", "unknown")
_PORTS = ("source_port", "destination_port")
_SERVICE = pl.first().str.split_exact(",", 0).struct[0].replace(SYNONYMS | dict.fromkeys(_UNNAMED))
_IS_ICMP6 = (pl.col("protocol") == "icmp") & pl.col(ENTITY).str.contains(":", literal=True)
_PROTOCOL = pl.when(_IS_ICMP6).then(pl.lit("ipv6-icmp")).otherwise("protocol")
# A flow with no payload shows no service, so its port speaks for it, as in the KDD sets.
_GUESS = pl.when(pl.col("protocol").is_in(WITH_PORTS).fill_null(True)).then(SERVICE_OF_PORT).fill_null(NO_SERVICE)


def protocol_name(protocol: pl.Expr) -> pl.Expr:
    return protocol.str.to_lowercase().replace(_PROTOCOLS)


def port_number(text: pl.Expr) -> pl.Expr:
    """A port in decimal or hexadecimal, or else null."""
    hexadecimal = text.str.extract("^0x(.+)").str.to_integer(base=16, strict=False)
    port = text.cast(pl.Int64, strict=False).fill_null(hexadecimal)
    return pl.when(port.is_between(0, 65_535)).then(port)


def with_times(block: LineBlock, table: pl.DataFrame, is_unix: bool = False) -> pl.DataFrame:
    """Parse the time column, rejecting the flows that have none."""
    times = from_unix(table[TIME]) if is_unix else parse_times(table[TIME])
    if not times.has_nulls():
        return replaced(table, [times])
    block.reject(table, times.is_null(), is_not(TIME, "a time").fill_null("the time is missing"))
    return table.with_columns(times).drop_nulls(TIME)


def connection_records(block: LineBlock, table: pl.DataFrame, origin: Origin, benign: str | None = None) -> Records:
    """Check and finish a table that has the flow record's columns, with services as the probe wrote them."""
    if table[ENTITY].has_nulls() or table["destination"].has_nulls():
        table = block.reject(table, table[ENTITY].is_null() | table["destination"].is_null(), "an address is missing")
    for port in _PORTS:
        if (((ports := numbers(table[port])) < 0) | (ports > 65_535)).any():
            table = block.reject(table, ~table[port].is_between(0, 65_535), is_not(port, "a port"))

    protocol, seen = _respelt(table["protocol"], protocol_name(pl.first())), _respelt(table["service"], _SERVICE)
    table = replaced(table, [protocol, seen])
    # Which port of a one-way record is the server's shows only once the halves are paired.
    guess = pl.when(pl.col(ONE_WAY).is_null()).then(_GUESS) if ONE_WAY in table else _GUESS
    table = replaced(table, table.select(protocol=_PROTOCOL, service=pl.coalesce("service", guess)))
    records = flow_records(table, benign)
    return replace(records, attributes=unignored(records.attributes, origin.settings.ignore))


def _respelt(column: pl.Series, spelling: pl.Expr) -> pl.Series:
    """Apply an expression to a column that has few distinct values."""
    column = column.cast(pl.String)
    rows, places = distinct_keys(column.hash().to_numpy().view(np.int64))
    return column[indices(rows)].to_frame().select(spelling).to_series()[indices(places)].alias(column.name)
