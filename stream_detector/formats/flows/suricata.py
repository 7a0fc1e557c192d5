"""Suricata's EVE log. Only its `flow` events are records."""

from collections.abc import Iterable
from functools import cache
from itertools import compress

import polars as pl
from msgspec import Struct

from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.formats.base import LINE, Format, LineBlock, Origin
from stream_detector.formats.flows.connections import connection_records, with_times
from stream_detector.formats.flows.envelopes import Entry, columns_of, decode_entries, has_entries
from stream_detector.formats.times import parse_times

_FIN, _SYN, _RST = 1, 2, 4
# Other products have an `event_type` too, but not beside a flow's id, Suricata's spelling of time or its `stats`.
_SIGN = r'(?:"flow_id\\*"|"timestamp\\*":\s*\\*"[^"]+\.\d{6}[-+]\d{4}\\*"|"stats\\*":\s*\{)'


class _Flow(Struct, gc=False, frozen=True):
    start: str | None = None
    end: str | None = None
    bytes_toserver: float | None = None
    bytes_toclient: float | None = None
    pkts_toserver: float | None = None
    pkts_toclient: float | None = None


class _Tcp(Struct, gc=False, frozen=True):
    tcp_flags_ts: str | None = None
    tcp_flags_tc: str | None = None


class _Event(Entry, gc=False):
    event_type: str
    flow_id: int | str | None = None
    src_ip: str | None = None
    dest_ip: str | None = None
    src_port: float | None = None
    dest_port: float | None = None
    icmp_type: float | None = None
    icmp_code: float | None = None
    proto: str | None = None
    app_proto: str | None = None
    flow: _Flow = _Flow()
    tcp: _Tcp = _Tcp()


_WORDS = {
    ENTITY: "src_ip", "destination": "dest_ip", "flow_id": "flow_id", "protocol": "proto", "service": "app_proto",
    TIME: "flow.start", "end": "flow.end", "sent": "tcp.tcp_flags_ts", "answered": "tcp.tcp_flags_tc",
}  # fmt: skip
_NUMBERS = {
    "source_port": "src_port", "destination_port": "dest_port", "type": "icmp_type", "code": "icmp_code",
    "source_bytes": "flow.bytes_toserver", "destination_bytes": "flow.bytes_toclient",
    "source_packets": "flow.pkts_toserver", "destination_packets": "flow.pkts_toclient",
}  # fmt: skip
_FIELDS = {name: (path, pl.String if name in _WORDS else pl.Float64) for name, path in (_WORDS | _NUMBERS).items()}


class Suricata(Format):
    name = "suricata"
    message_pattern = rf'(?s:"event_type\\*".*{_SIGN}|{_SIGN}.*"event_type\\*")'

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return has_entries(origin, cls.message_pattern)

    def read(self, block: LineBlock) -> Iterable[Records]:
        numbers, events = decode_entries(block, _Event, "event_type", "a Suricata event")
        is_flow = [event.event_type == "flow" for event in events]
        table = columns_of(list(compress(events, is_flow)), _FIELDS)
        table = with_times(block, table.with_columns(pl.Series(LINE, list(compress(numbers, is_flow)), pl.Int64)))
        flags = pl.col("sent", "answered").str.to_integer(base=16, strict=False).fill_null(0)
        table = table.with_columns(flags).with_columns(
            source_port=pl.coalesce("type", "source_port"),
            destination_port=pl.coalesce("code", "destination_port"),
            duration=(parse_times(table["end"]) - table[TIME]).dt.total_microseconds() / 1e6,
            state=_state(),
        )
        yield connection_records(block, table.drop("end", "sent", "answered", "type", "code"), self.origin)


@cache
def _state() -> pl.Expr:
    """Zeek's `conn_state`, as nearly as the flags that each side sent can tell it."""

    def has(side: str, flag: int) -> pl.Expr:
        return pl.col(side) & flag != 0

    protocol, accepted = pl.col("protocol").str.to_lowercase(), has("answered", _SYN)
    first_that_holds = (
        ((protocol == "udp") & (pl.col("destination_packets") > 0), "SF"),
        (protocol == "udp", "S0"),
        (~has("sent", _SYN), "OTH"),
        (~accepted & has("answered", _RST), "REJ"),
        (~accepted & has("sent", _RST), "RSTOS0"),
        (~accepted & has("sent", _FIN), "SH"),
        (~accepted, "S0"),
        (has("sent", _FIN) & has("answered", _FIN), "SF"),
        (has("sent", _RST), "RSTO"),
        (has("answered", _RST), "RSTR"),
        (has("sent", _FIN), "S2"),
        (has("answered", _FIN), "S3"),
    )
    return pl.coalesce(*(pl.when(holds).then(pl.lit(state)) for holds, state in first_that_holds), pl.lit("S1"))
