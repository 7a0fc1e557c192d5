"""Points as JSON, the way Telegraf and InfluxDB's clients write them: a name, tags, fields and a time."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations
from typing import Any

import msgspec

from stream_detector.core.records import Records
from stream_detector.formats.base import Format, LineBlock, Origin
from stream_detector.formats.json_lines import decode_lines, object_tables
from stream_detector.formats.loggers.points import KNOWN, TIMESTAMP, tag_columns
from stream_detector.formats.roles import is_carried
from stream_detector.formats.table import open_table

_KEYS = (r'"fields"\s*:\s*\{', r'"tags"\s*:\s*\{', r'"(?:name|measurement)"\s*:\s*"')
_POINT = "|".join(".*".join(order) for order in permutations(_KEYS))
_BATCH = re.compile(r'\s*\{\s*"metrics"\s*:\s*\[')
_SLICE = 4096


class _Point(msgspec.Struct, gc=False):
    """One point, or a batch of them under `metrics`."""

    fields: dict[str, Any] = {}
    tags: dict[str, str | int | float | bool | None] = {}
    name: str = ""
    measurement: str = ""
    timestamp: str | int | float | None = None
    time: str | int | float | None = None
    metrics: "list[_Point] | None" = None


class Telegraf(Format):
    name = "telegraf"
    message_pattern = _POINT

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self.reorders = bool(_BATCH.match(origin.head))  # A line holds many records, so its number is no position.
        origin.can_sort &= not self.reorders
        self._table = open_table(origin, KNOWN)
        self._tag_columns = lru_cache(2**16)(lambda name, *tags: tag_columns(name, dict(tags), origin.settings))

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        lines = [line for line in origin.lines[:3] if line.lstrip().startswith("{")]
        return any(all(re.search(key, line) for key in _KEYS) for line in lines)

    def read(self, block: LineBlock) -> Iterator[Records]:
        for start in range(0, len(block.raw_lines), _SLICE):
            lines, objects = [], []
            for line, item in zip(*decode_lines(block.part(start, start + _SLICE), _Point), strict=True):
                for point in item.metrics or (item,):
                    if not (name := point.name or point.measurement) or not point.fields:
                        block.rejects[line] = "not a point: it has no name, or no fields"
                        continue
                    time = point.time if point.timestamp is None else point.timestamp
                    lines.append(line)
                    objects.append(
                        {**self._tag_columns(name, *point.tags.items()), TIMESTAMP: time, name: point.fields}
                    )
            for table in object_tables(block, lines, objects, lambda name: is_carried(name, self.origin.settings)):
                yield from self._table.records(block, table)
