"""InfluxDB's line protocol: `measurement,tag=value field=1.5,other=2i 1700000000000000000`."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from stream_detector.core.records import Records
from stream_detector.formats.base import LINE, TEXT, Format, LineBlock, Origin
from stream_detector.formats.delimited import column_name
from stream_detector.formats.limits import MAX_COLUMNS
from stream_detector.formats.loggers.points import KNOWN, TIMESTAMP, coded, tag_columns
from stream_detector.formats.roles import is_carried
from stream_detector.formats.sparse import Cells, spread
from stream_detector.formats.table import open_table
from stream_detector.formats.values import finite

_POINT = r'^[^\s{\["#,=](?:[^ \\\n]|\\.)* (?:[^ =,\\\n]|\\.)+=(?:"|[-+.\dtTfF])'
_WHOLE_POINT = re.compile(_POINT + r'(?:.*")?\S*(?: -?\d+)?\s*$')
# Characters of private use stand for the separators that are escaped or quoted, until the lines are split.
_MASKS = {" ": "\ue000", ",": "\ue001", "=": "\ue002"}
_MASKING = str.maketrans(_MASKS)
_UNMASKING = {mask: character for character, mask in _MASKS.items()}
_ESCAPED_OR_QUOTED = re.compile(r'\\[ ,=]|(?<==)"(?:[^"\\]|\\.)*"')
_TRUE, _FALSE = ["t", "T", "true", "True", "TRUE"], ["f", "F", "false", "False", "FALSE"]


class LineProtocol(Format):
    name = "influx"
    message_pattern = f"(?m){_POINT}"

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._table = open_table(origin, KNOWN)

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        lines = [line for line in origin.lines[:20] if not line.startswith(("#", "CREATE "))]
        return sum(1 for line in lines if _WHOLE_POINT.match(line)) >= max(len(lines) / 2, 1)

    def read(self, block: LineBlock) -> Iterator[Records]:
        parts = _split(block)
        fields = parts.select(pl.int_range(pl.len()).alias("row"), pl.col("fields").str.split(",")).explode("fields")
        fields = fields.select("row", pl.col("fields").str.splitn("=", 2).struct.rename_fields(["key", "text"]))
        fields = _with_values(fields.unnest("fields"))
        bad = fields.filter(pl.col("number").is_null() & pl.col("word").is_null())
        if len(bad):
            for row, key, text in bad["row", "key", "text"].iter_rows():
                block.rejects[parts[row, LINE]] = f"{_unmasked(key)} is '{(text or '')[:40]}', not a value"
            fields = fields.filter(~pl.col("row").is_in(bad["row"].implode()))
            parts = parts[fields["row"].unique(maintain_order=True)]
            fields = fields.with_columns(pl.col("row").rle_id().cast(pl.Int64))
        if len(parts):
            for table in self._tables(parts, fields):
                yield from self._table.records(block, table)

    def _tables(self, parts: pl.DataFrame, fields: pl.DataFrame) -> Iterator[pl.DataFrame]:
        series, of_line = coded(parts["series"])
        measurements, named = [], []
        for measurement, *tags in (each.split(",") for each in series):
            pairs = {_unmasked(key): _unmasked(value) for key, _, value in (tag.partition("=") for tag in tags)}
            measurements.append(_unmasked(measurement))
            named.append(tag_columns(measurements[-1], pairs, self.origin.settings))
        tagged = (column.gather(of_line) for column in pl.DataFrame(named, infer_schema_length=None))
        base = pl.DataFrame([parts[LINE], *tagged, parts[TIMESTAMP]])
        rows, (keys, of_field) = fields["row"].to_numpy(), coded(fields["key"])
        kinds, of_series = coded(pl.Series(measurements))
        pairs_used, columns = coded(pl.Series(of_series[of_line[rows]] * len(keys) + of_field))
        names = [column_name(f"{kinds[n // len(keys)]}.{_unmasked(keys[n % len(keys)])}") for n in pairs_used]
        is_text = np.array([is_carried(name, self.origin.settings) for name in names])
        is_text[columns[fields["word"].is_not_null().to_numpy()]] = True
        texts = is_text[columns]
        words = fields.filter(texts).select(pl.coalesce("word", pl.col("text").str.strip_chars_end("iu"))).to_series()
        numbers = fields["number"].filter(~texts).to_frame().select(finite(pl.first())).to_series()
        return spread(
            base, names, [Cells(rows[~texts], columns[~texts], numbers), Cells(rows[texts], columns[texts], words)]
        )


def _split(block: LineBlock) -> pl.DataFrame:
    """Split the lines into the series, the fields and the time, rejecting those that are no points."""
    lines = block.lines.with_columns(pl.col(TEXT).str.strip_chars()).filter(~pl.col(TEXT).str.contains("^(#|CREATE )"))
    if b"\\" in block.data or b'"' in block.data:
        rows = lines[TEXT].str.contains(r'\\|"[^",]*[ =]|="[^"]*,').arg_true()
        masked = [_ESCAPED_OR_QUOTED.sub(_masked, line) for line in lines[TEXT].gather(rows)]
        lines = lines.with_columns(lines[TEXT].scatter(rows, pl.Series(masked, dtype=pl.String)))
    names = ["series", "fields", TIMESTAMP]
    parts = lines.select(LINE, pl.col(TEXT).str.splitn(" ", 3).struct.rename_fields(names)).unnest(TEXT)
    parts = block.reject(parts, ~pl.col("fields").str.contains("=", literal=True).fill_null(False), "has no fields")
    is_wide = pl.col("fields").str.count_matches(",", literal=True) >= MAX_COLUMNS
    if (parts["fields"].str.len_bytes() > MAX_COLUMNS).any():
        parts = block.reject(parts, is_wide, f"more than {MAX_COLUMNS:,} values")
    return parts


def _masked(found: re.Match[str]) -> str:
    return found[0].removeprefix("\\").translate(_MASKING)


def _unmasked(text: str) -> str:
    return text if text.isascii() else text.translate(str.maketrans(_UNMASKING))


def _with_values(fields: pl.DataFrame) -> pl.DataFrame:
    """Read each field as a number, or else as a word. A bad one is neither."""
    text = pl.col("text")
    fields = fields.with_columns(number=text.str.strip_chars_end("iu").cast(pl.Float64, strict=False))
    if not fields["number"].has_nulls():
        return fields.with_columns(word=pl.lit(None, pl.String))
    quoted = text.str.extract(r'^"(.*)"$').str.replace_all(r'\\(["\\])', "$1").str.replace_many(_UNMASKING)
    truth = pl.when(text.is_in(_TRUE)).then(pl.lit("true")).when(text.is_in(_FALSE)).then(pl.lit("false"))
    return fields.with_columns(word=truth.otherwise(quoted))
