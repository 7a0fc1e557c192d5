"""Points as JSON, the way Telegraf and InfluxDB's clients write them: a name, tags, fields and a time."""

import re
from collections.abc import Iterator
from itertools import permutations

import msgspec
import numpy as np
import polars as pl

from stream_detector.core.records import Records
from stream_detector.formats.base import LINE, Format, LineBlock, Origin
from stream_detector.formats.delimited import column_name
from stream_detector.formats.json_lines import decode_lines, json_tables
from stream_detector.formats.loggers.points import KNOWN, TIMESTAMP, coded, tagged
from stream_detector.formats.roles import is_carried
from stream_detector.formats.sparse import Cells, spread
from stream_detector.formats.table import open_table

_KEYS = (r'"fields"\s*:\s*\{', r'"tags"\s*:\s*\{', r'"(?:name|measurement)"\s*:\s*"')
_POINT = "|".join(".*".join(order) for order in permutations(_KEYS))
_BATCH = re.compile(r'\s*\{\s*"metrics"\s*:\s*\[')
_TAGS, _FIELDS = "tags.", "fields."


class _Batch(msgspec.Struct):
    metrics: list[msgspec.Raw] | None = None


class Telegraf(Format):
    name = "telegraf"
    message_hint = '"fields"'
    message_pattern = _POINT

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self.reorders = origin.envelopes is None and bool(
            _BATCH.match(origin.head)
        )  # A line holds many records, so its number is no position.
        origin.can_sort &= not self.reorders
        self._table = open_table(origin, KNOWN)

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        lines = [line for line in origin.lines[:3] if line.lstrip().startswith("{")]
        return any(all(re.search(key, line) for key in _KEYS) for line in lines)

    def read(self, block: LineBlock) -> Iterator[Records]:
        if not self.reorders:
            yield from self._read_points(block)
            return
        batches = zip(*decode_lines(block, _Batch), strict=True)
        found: list[tuple[int, msgspec.Raw]] = []
        for line, batch in batches:
            found += [(line, item) for item in batch.metrics or [msgspec.Raw(block.raw_lines[line - block.first_line])]]
        points = LineBlock.of([bytes(item) for _, item in found], 0, {})
        yield from self._read_points(points) if found else ()
        block.rejects.update((found[index][0], cause) for index, cause in points.rejects.items())

    def _read_points(self, block: LineBlock) -> Iterator[Records]:
        settings = self.origin.settings
        for table in json_tables(block, lambda name: name.startswith(_TAGS) or name in ("name", "measurement")):
            table = table.with_columns(_either(table, "name", "measurement"), _either(table, TIMESTAMP, "time"))
            table = block.reject(table, table["name"].fill_null("") == "", "not a point: it has no name")
            if table.is_empty():
                continue
            tags = pl.DataFrame([each.alias(each.name[len(_TAGS) :]) for each in table if each.name.startswith(_TAGS)])
            base = pl.DataFrame([table[LINE], *tagged(table["name"], tags, settings), table[TIMESTAMP]])
            for part in self._by_measurement(base, table):
                yield from self._table.records(block, part)

    def _by_measurement(self, base: pl.DataFrame, table: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Add a column for each field of each measurement."""
        measurements, of_row = coded(table["name"])
        names, parts = list[str](), []
        for field in (each for each in table if each.name.startswith(_FIELDS)):
            rows = np.flatnonzero(field.is_not_null().to_numpy()) if field.has_nulls() else np.arange(len(field))
            key = field.name.removeprefix(_FIELDS)
            own = [column_name(f"{measurement}.{key}") for measurement in measurements]
            cells = Cells(rows, of_row[rows] + len(names), field.drop_nulls())
            are_carried = [is_carried(name, self.origin.settings) for name in own]
            if any(are_carried) and (carried := np.array(are_carried)[of_row[rows]]).any():
                texts = cells.values.filter(carried).cast(pl.String).str.strip_suffix(".0")
                parts.append(Cells(rows[carried], cells.columns[carried], texts))
                cells = Cells(rows[~carried], cells.columns[~carried], cells.values.filter(~carried))
            parts.append(cells)
            names += own
        return spread(base, names, parts)


def _either(table: pl.DataFrame, name: str, other: str) -> pl.Expr:
    """Give a column that may have another name."""
    return pl.coalesce(*(pl.col(each) for each in (name, other) if each in table), pl.lit(None, pl.String)).alias(name)
