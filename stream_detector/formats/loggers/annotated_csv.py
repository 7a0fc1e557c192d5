"""InfluxDB's annotated CSV, which Flux queries give: one table a series, with or without the annotations."""

import re
from collections.abc import Iterator

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records
from stream_detector.formats.base import LINE, TEXT, Format, LineBlock, Origin
from stream_detector.formats.delimited import sections, split_fields, split_header, split_line
from stream_detector.formats.loggers.points import KNOWN, TIMESTAMP, tagged
from stream_detector.formats.table import Table

_HEADER = r'^(?:"")?[,;]?"?result"?[,;]"?table"?[,;]'
_NEITHER_TAG_NOR_FIELD = ("unnamed", "result", "table", "_start", "_stop", "_time", "_measurement", "_field", "_value")


class AnnotatedCsv(Format):
    name = "influx-csv"

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._header = _first_header(origin) or ""
        if not self._header:
            raise UserError("no header of InfluxDB's was found")
        self._separator = max(",;", key=self._header.count)
        self._grouped = next((line for line in origin.lines[:3] if line.startswith("#group")), "")
        self._table = Table(origin, KNOWN)

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return _first_header(origin) is not None

    def read(self, block: LineBlock) -> Iterator[Records]:
        text = pl.col(TEXT)
        lines = block.lines.filter(~text.str.contains(r"^(?:#(?:datatype|default)|[,;\s]*$)"))
        for header, body in sections(lines, lines.filter(text.str.starts_with("#group") | text.str.contains(_HEADER))):
            if header and header.startswith("#"):
                self._grouped = header
            self._header = header if header and not header.startswith("#") else self._header
            if len(body := body.filter(~text.str.starts_with("#"))):
                names = split_header(self._header, self._separator)
                yield from self._table.records(block, self._points(split_fields(block, body, names, self._separator)))

    def _points(self, table: pl.DataFrame) -> pl.DataFrame:
        """Rename the columns to those of a long table, or of a wide one where the query has pivoted the fields."""
        others = [name for name in table.columns[1:] if name not in _NEITHER_TAG_NOR_FIELD]
        grouped = dict(zip(table.columns[1:], split_line(self._grouped, self._separator), strict=False))
        is_text = {name: table[name].cast(pl.Float64, strict=False).count() == 0 for name in others}
        tags = [n for n in others if "_value" in table or (grouped[n] == "true" if n in grouped else is_text[n])]
        measurement = table.get_column("_measurement", default=pl.repeat("", len(table), eager=True)).fill_null("")
        columns = [table[LINE], *tagged(measurement, table[tags], self.origin.settings)]
        columns += [table[name].alias(TIMESTAMP) for name in ("_time", "_stop") if name in table][:1]
        if "_value" not in table:
            prefix = f"{measurement[0]}." if measurement.n_unique() == 1 and measurement[0] else ""
            return pl.DataFrame([*columns, *(table[name].alias(prefix + name) for name in others if name not in tags)])
        field = table.get_column("_field", default=pl.repeat("value", len(table), eager=True))
        metric = (measurement + "." + field).str.strip_prefix(".")
        return pl.DataFrame([*columns, metric.alias("metric"), table["_value"].alias("value")])


def _first_header(origin: Origin) -> str | None:
    rows = (line for line in origin.lines[:10] if not line.startswith("#"))
    return line if re.match(_HEADER, line := next(rows, "")) and "_" in line else None
