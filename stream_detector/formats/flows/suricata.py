"""Suricata's EVE log. Only its `flow` and `netflow` events are records."""

from collections.abc import Iterable
from itertools import compress

import polars as pl
from msgspec import Struct

from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.feeds.flows.record import ONE_WAY, TCP_FLAGS
from stream_detector.feeds.flows.tcp import state_of
from stream_detector.formats.base import LINE, Format, LineBlock, Origin
from stream_detector.formats.flows.connections import USUAL_WAIT, connection_records, with_times
from stream_detector.formats.flows.envelopes import Entry, columns_of, decode_entries, has_entries
from stream_detector.formats.times import parse_times

_STATE = state_of(pl.col("sent"), pl.col("answered"))
# Other products have an `event_type` too, but not beside a flow's id, Suricata's spelling of time or its `stats`.
_SIGN = r'(?:"flow_id\\*"|"timestamp\\*":\s*\\*"[^"]+\.\d{6}[-+]\d{4}\\*"|"stats\\*":\s*\{)'


class _Flow(Struct, gc=False, frozen=True):
    start: str | None = None
    end: str | None = None
    bytes_toserver: float | None = None
    bytes_toclient: float | None = None
    pkts_toserver: float | None = None
    pkts_toclient: float | None = None


class _Netflow(Struct, gc=False, frozen=True):
    start: str | None = None
    end: str | None = None
    bytes: float | None = None
    pkts: float | None = None


class _Tcp(Struct, gc=False, frozen=True):
    tcp_flags_ts: str | None = None
    tcp_flags_tc: str | None = None
    tcp_flags: str | None = None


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
    netflow: _Netflow = _Netflow()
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
    message_hint = "event_type"
    message_pattern = rf'(?s:"event_type\\*".*{_SIGN}|{_SIGN}.*"event_type\\*")'

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return has_entries(origin, cls.message_pattern)

    def read(self, block: LineBlock) -> Iterable[Records]:
        numbers, events = decode_entries(block, _Event, "event_type", "a Suricata event")
        is_flow = [event.event_type in ("flow", "netflow") for event in events]
        events, numbers = list(compress(events, is_flow)), list(compress(numbers, is_flow))
        halves = [event.event_type == "netflow" for event in events]
        for event in compress(events, halves):
            half, event.tcp = event.netflow, _Tcp(event.tcp.tcp_flags)
            event.flow = _Flow(half.start, half.end, bytes_toserver=half.bytes, pkts_toserver=half.pkts)
        table = columns_of(events, _FIELDS).with_columns(pl.Series(LINE, numbers, pl.Int64))
        if any(halves):
            table = table.with_columns(pl.when(pl.Series(halves)).then(USUAL_WAIT).alias(ONE_WAY))
        table = with_times(block, table)
        flags = pl.col("sent", "answered").str.to_integer(base=16, strict=False).fill_null(0)
        table = table.with_columns(flags).with_columns(
            source_port=pl.coalesce("type", "source_port"),
            destination_port=pl.coalesce("code", "destination_port"),
            duration=(parse_times(table["end"]) - table[TIME]).dt.total_microseconds() / 1e6,
            state=_STATE,
        )
        if ONE_WAY in table:
            is_half = pl.col(ONE_WAY).is_not_null()
            table = table.with_columns(
                pl.when(is_half).then("sent").alias(TCP_FLAGS), state=pl.when(~is_half).then("state")
            )
        yield connection_records(block, table.drop("end", "sent", "answered", "type", "code"), self.origin)
