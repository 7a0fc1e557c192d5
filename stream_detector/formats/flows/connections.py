"""From a probe's own fields to the flow record."""

import polars as pl
from msgspec.structs import replace

from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.feeds.flows.record import flow_records
from stream_detector.formats.base import LineBlock, Origin
from stream_detector.formats.roles import unignored
from stream_detector.formats.times import parse_times
from stream_detector.formats.values import is_not

_PROTOCOLS = {"1": "icmp", "2": "igmp", "6": "tcp", "17": "udp", "47": "gre", "58": "ipv6-icmp", "132": "sctp"}
# Where Zeek and Suricata name a service differently.
_SYNONYMS = {"ssl": "tls", "krb_tcp": "krb", "krb5": "krb", "dcerpc": "dce_rpc"}
_NO_SERVICE = ("", "-", "failed", "unknown")
_WELL_KNOWN = {
    20: "ftp-data", 21: "ftp", 22: "ssh", 23: "telnet", 25: "smtp", 53: "dns", 67: "dhcp", 68: "dhcp", 69: "tftp",
    80: "http", 88: "krb", 110: "pop3", 123: "ntp", 135: "dce_rpc", 137: "netbios", 138: "netbios", 139: "smb",
    143: "imap", 161: "snmp", 389: "ldap", 443: "tls", 445: "smb", 514: "syslog", 587: "smtp", 993: "tls",
    1433: "mssql", 1883: "mqtt", 1900: "ssdp", 3306: "mysql", 3389: "rdp", 5060: "sip", 5353: "dns", 5355: "dns",
    5432: "postgresql", 5900: "rfb", 6667: "irc", 8080: "http",
}  # fmt: skip
_PORTS = ("source_port", "destination_port")


def protocol_name(protocol: pl.Expr) -> pl.Expr:
    return protocol.str.to_lowercase().replace(_PROTOCOLS)


def port_number(text: pl.Expr) -> pl.Expr:
    """A port in decimal or hexadecimal, or else null."""
    hexadecimal = text.str.extract("^0x(.+)").str.to_integer(base=16, strict=False)
    port = text.cast(pl.Int64, strict=False).fill_null(hexadecimal)
    return pl.when(port.is_between(0, 65_535)).then(port)


def with_times(block: LineBlock, table: pl.DataFrame) -> pl.DataFrame:
    """Parse the time column, rejecting the flows that have none."""
    times = parse_times(table[TIME])
    block.reject(table, times.is_null(), is_not(TIME, "a time").fill_null("the time is missing"))
    return table.with_columns(times).drop_nulls(TIME)


def connection_records(block: LineBlock, table: pl.DataFrame, origin: Origin, benign: str | None = None) -> Records:
    """Check and finish a table that has the flow record's columns, with services as the probe wrote them."""
    table = block.reject(table, table[ENTITY].is_null() | table["destination"].is_null(), "an address is missing")
    for port in _PORTS:
        table = block.reject(table, ~table[port].is_between(0, 65_535), is_not(port, "a port"))

    protocol = protocol_name(pl.col("protocol"))
    is_icmp6 = (protocol == "icmp") & pl.col(ENTITY).str.contains(":", literal=True)
    # A flow with no payload shows no service, so its port speaks for it, as in the KDD sets.
    seen = pl.col("service").str.split_exact(",", 0).struct[0].replace(_SYNONYMS | dict.fromkeys(_NO_SERVICE))
    usual = pl.col("destination_port").cast(pl.Int64).replace_strict(_WELL_KNOWN, default=None)
    table = table.with_columns(
        protocol=pl.when(is_icmp6).then(pl.lit("ipv6-icmp")).otherwise(protocol),
        service=pl.coalesce(seen, usual, pl.lit("other")),
    )
    records = flow_records(table, benign)
    return replace(records, attributes=unignored(records.attributes, origin.settings.ignore))
