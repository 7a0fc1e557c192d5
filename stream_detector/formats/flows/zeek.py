"""Zeek's conn.log, as TSV and as JSON."""

import re
from collections.abc import Iterable
from operator import attrgetter

import polars as pl
from msgspec import field

from stream_detector.core.errors import UserError
from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.feeds.flows.record import CLASS, LOCAL_COLUMNS
from stream_detector.formats.base import LINE, TEXT, Format, LineBlock, Origin
from stream_detector.formats.delimited import sections, split_fields, split_header, split_tidy
from stream_detector.formats.flows.classes import benign_spelling, is_benign, known_class
from stream_detector.formats.flows.connections import connection_records, with_times
from stream_detector.formats.flows.envelopes import Entry, columns_of, decode_entries, has_entries
from stream_detector.formats.flows.filebeat import ZEEK_MODULE
from stream_detector.formats.values import parse_numbers

_WORDS = {
    "ts": TIME, "uid": "flow_id", "id.orig_h": ENTITY, "id.resp_h": "destination",
    "proto": "protocol", "service": "service", "conn_state": "state",
}  # fmt: skip
# The `ip_bytes` are measured. The payload counts are estimated from sequence numbers, and often unset.
_NUMBERS = {
    "id.orig_p": "source_port", "id.resp_p": "destination_port", "duration": "duration",
    "orig_ip_bytes": "source_bytes", "resp_ip_bytes": "destination_bytes",
    "orig_pkts": "source_packets", "resp_pkts": "destination_packets",
}  # fmt: skip
_LOCAL = dict(zip(("local_orig", "local_resp"), LOCAL_COLUMNS, strict=True))
_YES = (True, "T", "true", "True", "TRUE")
_LABELS = ("label", "detailed-label", "detailedlabel", "detailed_label")
_REQUIRED = ("ts", "id.orig_h", "id.resp_h", "conn_state")

_HEADER = r'(?i)(^|[\t,;|])"?id[._]orig_h"?[\t,;|]'
_BARE_ROW = re.compile(r"[^\t]+\tC\w+(\t[\da-f.:]+\t\d+){2}\t(tcp|udp|icmp)(\t[^\t]+){4}\t[A-Z][A-Z\d]+\t")
_USUAL_FIELDS = (
    *("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service", "duration", "orig_bytes"),
    *("resp_bytes", "conn_state", "local_orig", "local_resp", "missed_bytes", "history", "orig_pkts"),
    *("orig_ip_bytes", "resp_pkts", "resp_ip_bytes", "tunnel_parents", "ip_proto"),
)
_SAMPLE_LINES = 20
_UNSET = ("-", "(empty)")
_PLAINLY_SECONDS = 1e9, 1.9e9  # The digits of other numbers may spell a date.


class _ConnLog(Format):
    _benign_class = "Benign"

    def _records(self, block: LineBlock, table: pl.DataFrame) -> Records:
        """Make records of columns that have Zeek's names."""
        table = with_times(block, table.rename(_WORDS | _NUMBERS), is_unix=table["ts"].dtype == pl.Float64)
        said = [
            pl.col(name).cast(pl.String).is_in(_YES[1:]).alias(ours) for name, ours in _LOCAL.items() if name in table
        ]
        table = table.with_columns(said).drop(_LOCAL, strict=False)
        if "label" in table:
            label = known_class(pl.col("label"))
            details = [known_class(pl.col(name)) for name in _LABELS[1:] if name in table]
            attack = pl.when(label.is_not_null()).then(pl.coalesce(*details, label))
            specific = pl.when(is_benign(label)).then(label).otherwise(attack)
            table = table.with_columns(specific.alias(CLASS))
            self._benign_class = benign_spelling(table[CLASS], self._benign_class)
        return connection_records(block, table, self.origin, self._benign_class)


class Zeek(_ConnLog):
    """Reads conn.log as TSV, also with its header cut off, or saved again as CSV."""

    name = "zeek"

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        header = _find_header(origin)
        if header is None:
            raise UserError("not zeek: found no #fields line")
        self._adopt(header)
        self._titles = origin.lines[: origin.lines.index(header)] if header in origin.lines else []

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return _find_header(origin) is not None

    def read(self, block: LineBlock) -> Iterable[Records]:
        if (table := self._tidy_rows(block)) is not None:
            yield self._records(block, table)
            return
        for header, body in sections(block.lines, block.lines.filter(pl.col(TEXT).str.contains(_HEADER))):
            if header:
                self._adopt(header)
            if len(body):
                yield self._read_rows(block, body)

    def _adopt(self, header: str) -> None:
        self._separator = max("\t,;|", key=header.count)
        self._spaced = "   " in header  # As one edition of IoT-23 parts its labels.
        header = header.strip().lower().removeprefix(f"#fields{self._separator}").replace("   ", self._separator)
        self._fields = split_header(re.sub(r"\bid_(?=orig_|resp_)", "id.", header), self._separator)
        if missing := [name for name in _REQUIRED if name not in self._fields]:
            raise UserError(f"a Zeek log with no {missing[0]} field: flows are in conn.log")
        self._kept = [name for name in self._fields if name in (*_WORDS, *_NUMBERS, *_LOCAL, *_LABELS)]

    def _tidy_rows(self, block: LineBlock) -> pl.DataFrame | None:
        """Read a block in one pass, if it is just as Zeek writes its rows."""
        if self._spaced or self._titles or self._fields[0] != "ts" or not {*_WORDS, *_NUMBERS} <= set(self._kept):
            return None
        table = split_tidy(block, self._fields, self._separator, ("ts", *_NUMBERS), _UNSET)
        if table is None or table["ts"].has_nulls() or not table["ts"].is_between(*_PLAINLY_SECONDS).all():
            return None
        return table[[LINE, *self._kept]]

    def _read_rows(self, block: LineBlock, lines: pl.DataFrame) -> Records:
        line = pl.col(TEXT)
        lines = lines.filter(line.str.contains(r"^[,;|\s]*[^,;|\s#]"), ~line.is_in(self._titles))
        if self._spaced:
            lines = lines.with_columns(line.str.replace_all("   ", self._separator, literal=True))
        kept = self._kept
        table = split_fields(block, lines, self._fields, self._separator, quoted=self._separator != "\t", keep=kept)
        table = table.with_columns(
            *(pl.when(pl.col(name) != word for word in _UNSET).then(name) for name in kept),
            *(pl.lit(None, pl.String).alias(name) for name in (*_WORDS, *_NUMBERS) if name not in kept),
        )
        return self._records(block, parse_numbers(block, table, list(_NUMBERS)))


def _find_header(origin: Origin) -> str | None:
    lines = [line for line in origin.lines[:_SAMPLE_LINES] if not line.lstrip().startswith(("{", "["))]
    header = next((line for line in lines if re.search(_HEADER, line)), None)
    row = next(filter(_BARE_ROW.match, lines), "")
    if header is None and row.count("\t") >= 20:
        return "\t".join(_USUAL_FIELDS[: row.count("\t") + 1])
    return header


class _Connection(Entry, gc=False):
    ts: float | str
    conn_state: str
    id_orig_h: str = field(name="id.orig_h")
    id_resp_h: str = field(name="id.resp_h")
    id_orig_p: float | None = field(name="id.orig_p", default=None)
    id_resp_p: float | None = field(name="id.resp_p", default=None)
    uid: str | None = None
    proto: str | None = None
    service: str | None = None
    duration: float | None = None
    orig_ip_bytes: float | None = None
    resp_ip_bytes: float | None = None
    orig_pkts: float | None = None
    resp_pkts: float | None = None
    local_orig: bool | str | None = None
    local_resp: bool | str | None = None
    label: str | None = None
    detailedlabel: str | None = None
    detailed_label: str | None = field(name="detailed-label", default=None)


class ZeekJson(_ConnLog):
    name = "zeek-json"
    message_hint = 'orig_h|"zeek"'
    message_pattern = rf'["._]orig_h\\*"\s*:|{ZEEK_MODULE}'

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return has_entries(origin, cls.message_pattern)

    def read(self, block: LineBlock) -> Iterable[Records]:
        numbers, entries = decode_entries(block, _Connection, "conn_state", "a line of Zeek's conn.log")
        labels = _LABELS[:3] if any(entry.label for entry in entries) else ()
        kinds = dict.fromkeys((*_WORDS, *labels), pl.String) | dict.fromkeys(_NUMBERS, pl.Float64)
        least, most = _PLAINLY_SECONDS
        if all(type(time := entry.ts) is float and least <= time <= most for entry in entries):
            kinds["ts"] = pl.Float64
        table = columns_of(entries, {name: (re.sub("[-.]", "_", name), kind) for name, kind in kinds.items()})
        local = (
            pl.Series(name, [each in _YES for each in map(attrgetter(name), entries)], pl.Boolean) for name in _LOCAL
        )
        yield self._records(block, table.with_columns(*local, pl.Series(LINE, numbers, pl.Int64)))
