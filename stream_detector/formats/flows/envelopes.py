"""A probe's JSON lines, as it writes them or as Filebeat, Vector and their like pass them on."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import polars as pl

from stream_detector.feeds.flows.record import PROBE
from stream_detector.formats.base import LineBlock, Origin
from stream_detector.formats.flows.filebeat import zeek_line
from stream_detector.formats.limits import HEAD_BYTES
from stream_detector.formats.values import finite

# The keys under which shippers put the probe's line, as an object or as text.
_ENVELOPES = ("message", "json", "conn", "event", "original")
_SAMPLE_LINES = 50


class _Named(msgspec.Struct, gc=False):
    name: str | None = None


class Entry(msgspec.Struct, gc=False, kw_only=True):
    """A line, with the keys under which Filebeat, Vector, Suricata and AWS Network Firewall name the probe."""

    agent: _Named | str | None = None
    host: _Named | str | None = None
    firewall_name: str | None = None


class _Envelope(Entry, gc=False):
    """The commonest envelope, which is decoded without a search."""

    message: str


_Entry = TypeVar("_Entry", bound=Entry)


def has_entries(origin: Origin, pattern: str) -> bool:
    """Whether the content starts with JSON lines of which one matches."""
    lines = pl.Series(origin.lines[:_SAMPLE_LINES], dtype=pl.String)
    return lines.filter(lines.str.contains(r"^\s*\{")).str.contains(pattern).any()


def decode_entries(block: LineBlock, entry: type[_Entry], marker: str, what: str) -> tuple[list[int], list[_Entry]]:
    """Decode each line, giving numbers and entries. In an envelope, the entry is the object with the marker key."""
    decode, decode_envelope = msgspec.json.Decoder(entry).decode, msgspec.json.Decoder(_Envelope).decode

    def decode_enveloped(line: bytes) -> _Entry:
        envelope = decode_envelope(line)
        inner = decode(envelope.message)
        inner.agent, inner.host = envelope.agent, inner.host or envelope.host
        return inner

    numbers, entries = [], []
    decode_quickly = decode_enveloped if b'"message":' in block.data[:HEAD_BYTES] else decode
    for number, line in enumerate(block.raw_lines, block.first_line):
        try:
            entries.append(decode_quickly(line))
        except (ValueError, RecursionError):
            if not line.strip():
                continue
            try:
                outer = msgspec.json.decode(line.decode("utf-8-sig", "replace"))
                inner = _unwrap(outer, marker)
                names = {key: outer[key] for key in Entry.__struct_fields__ if inner and key in outer}
                entries.append(msgspec.convert(names | inner if inner else outer, entry, strict=False))
            except (ValueError, RecursionError) as error:
                block.rejects[number] = f"not {what}: {error}".replace("`", "")
                continue
        numbers.append(number)
    return numbers, entries


def columns_of(entries: Sequence[Entry], fields: Mapping[str, tuple[str, Any]]) -> pl.DataFrame:
    """Make a table of the entries, given each column's dotted attribute and type. It has the probe if any names one."""
    table = pl.DataFrame(
        pl.Series(name, list(map(attrgetter(path), entries)), kind, strict=False)
        for name, (path, kind) in fields.items()
    ).with_columns(finite(pl.col(pl.Float64)))
    if any(probes := [entry.agent or entry.host or entry.firewall_name for entry in entries]):
        names = [probe.name if isinstance(probe, _Named) else probe for probe in probes]
        return table.with_columns(pl.Series(PROBE, names, pl.String))
    return table


def _unwrap(value: object, marker: str) -> dict[str, Any] | None:
    if isinstance(value, str) and value.startswith("{"):
        value = msgspec.json.decode(value)
    if not isinstance(value, dict):
        return None
    if marker not in value:
        inner = (zeek_line(value), *map(value.get, _ENVELOPES))
        return next(filter(None, (_unwrap(each, marker) for each in inner)), None)
    # Shippers that allow no dots in keys nest Zeek's `id.orig_h`, or make it `id_orig_h`.
    ends = value["id"] if isinstance(value.get("id"), dict) else {}
    ends |= {key.removeprefix("id_"): field for key, field in value.items() if key.startswith("id_")}
    return value | {f"id.{key}": field for key, field in ends.items()}
