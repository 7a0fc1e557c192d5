"""Messages from any Kafka client, one JSON object each. What one becomes never depends on its neighbours."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import pairwise

import polars as pl
from msgspec.structs import replace

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records, Reject
from stream_detector.core.stage import Messages
from stream_detector.formats.base import LINE, Format, LineBlock, Origin
from stream_detector.formats.json_lines import json_tables
from stream_detector.formats.limits import HEAD_BYTES, MAX_LINE_BYTES
from stream_detector.formats.reader import FORMATS, POLARS_ERRORS, TOO_LONG, without_line_numbers
from stream_detector.formats.roles import choose_roles, is_calendar, is_carried, may_have_role
from stream_detector.formats.table import DAY_FIRST, DECIMAL, assemble
from stream_detector.formats.values import replaced, split_numbers
from stream_detector.settings.reading import ReadSettings

_MESSAGE_FORMATS = [(each, each.message_pattern) for each in FORMATS if each.message_pattern]
_ANY_PATTERN = "|".join(f"(?:{pattern})" for _, pattern in _MESSAGE_FORMATS)
_BATCH = 16_384


class _AnyObject(Format):
    """Reads any JSON object. It keeps no state: each value is a number or text by itself."""

    name = "message"

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return True

    def read(self, block: LineBlock) -> Iterable[Records]:
        for table in json_tables(block, lambda name: is_carried(name, self.origin.settings)):
            yield from self._read_table(block, table)

    def _read_table(self, block: LineBlock, table: pl.DataFrame) -> Iterator[Records]:
        settings = self.origin.settings
        columns = table.get_columns()[1:]
        text = [column for column in columns if column.dtype == pl.String and not is_carried(column.name, settings)]
        numbers, words = split_numbers(pl.DataFrame(text), DECIMAL[settings.decimal]) if text else (pl.DataFrame(), {})
        named = [column for column in columns if may_have_role(column.name, settings) or is_calendar(column.name)]
        # Messages share a table as long as they agree on the entity and time keys, and on which values are numbers.
        traits = [column.is_null() for column in named if column.has_nulls()]
        traits += [mask for name, mask in words.items() if numbers[name].count()]
        for start, end in _runs(traits, len(table)):
            part = table[start:end]
            if text:
                worded = {name: mask[start:end] for name, mask in words.items() if mask[start:end].any()}
                as_text = [part[name] if mask.all() else part[name].set(~mask, None) for name, mask in worded.items()]
                part = replaced(part, [*numbers[start:end], *as_text])
            absent = [column.name for column in named if column[start] is None]
            part = part.drop(absent) if absent else part
            try:
                roles = choose_roles([column.name for column in named if column.name not in absent], settings)
            except UserError as error:
                block.rejects.update(dict.fromkeys(part[LINE], str(error)))
                continue
            scored = {each.name: each for each in part if each.dtype == pl.Float64 and each.null_count() < len(each)}
            if not (roles.entity or roles.time) and all(column.has_nulls() for column in scored.values()):
                part = _reject_numberless(block, part, list(scored))
            yield assemble(block, part, roles, scored, DAY_FIRST[settings.date_order])


def _reject_numberless(block: LineBlock, table: pl.DataFrame, scored: list[str]) -> pl.DataFrame:
    """Reject the objects that have neither a number nor a missing value."""
    empty = table.filter(pl.all_horizontal(True, *(pl.col(name).is_null() for name in scored)))[LINE]
    gaps = (b"null", b"NaN", b"Infinity", b'""')
    bad = [line for line in empty if not any(gap in block.raw_lines[line - block.first_line] for gap in gaps)]
    return block.reject(table, table[LINE].is_in(bad), "holds no number")


def read_messages(messages: Messages, settings: ReadSettings) -> Iterator[Records | Reject]:
    """Parse messages into records and rejects, in their order."""
    for start in range(0, len(messages.values), _BATCH):
        batch = Messages(messages.values[start : start + _BATCH], messages.places[start : start + _BATCH])
        rejects: dict[int, str] = {}
        lines = batch.values
        if max(map(len, lines)) > MAX_LINE_BYTES or not all(map(bytes.strip, lines)):
            rejects = {index: "empty" for index, line in enumerate(lines) if not line.strip()}
            rejects |= {index: TOO_LONG for index, line in enumerate(lines) if len(line) > MAX_LINE_BYTES}
            lines = [b"" if index in rejects else line for index, line in enumerate(lines)]
        found: list[Records] = []
        for format_type, first, end in _runs_by_format(lines):
            found += _read(format_type, lines[first:end], first, settings, rejects)
        yield from _in_order(found, rejects, batch)


def _runs_by_format(lines: list[bytes]) -> Iterator[tuple[type[Format], int, int]]:
    """Split the messages into runs that one format reads."""
    if (
        not _MESSAGE_FORMATS
        or not pl.Series([b"\n".join(lines).decode(errors="replace")]).str.contains(_ANY_PATTERN).item()
    ):
        yield _AnyObject, 0, len(lines)
        return
    text = pl.Series([line.decode(errors="replace") for line in lines])
    matches = [text.str.contains(pattern) for _, pattern in _MESSAGE_FORMATS]
    for start, end in _runs(matches, len(lines)):
        matching = (each for (each, _), match in zip(_MESSAGE_FORMATS, matches, strict=True) if match[start])
        yield next(matching, _AnyObject), start, end


def _read(
    format_type: type[Format], lines: list[bytes], first: int, settings: ReadSettings, rejects: dict[int, str]
) -> list[Records]:
    block = LineBlock.of([line.replace(b"\n", b" ") for line in lines], first, {})
    try:
        origin = Origin("message", lines[0][:HEAD_BYTES], settings, report=lambda _: None)
        found = [records for records in format_type(origin).read(block) if len(records)]
    except (UserError, *POLARS_ERRORS) as error:
        if half := len(lines) // 2:  # Find the message at fault.
            found = _read(format_type, lines[:half], first, settings, rejects)
            return found + _read(format_type, lines[half:], first + half, settings, rejects)
        found, block.rejects[first] = [], str(error).partition("\n")[0]
    rejects.update(block.rejects | rejects)
    return found


def _in_order(found: list[Records], rejects: dict[int, str], messages: Messages) -> Iterator[Records | Reject]:
    waiting = sorted(rejects, reverse=True)

    def reject() -> Reject:
        index = waiting.pop()
        return Reject(messages.places[index], rejects[index], messages.values[index][:MAX_LINE_BYTES])

    for records in found:
        lines = records.table[LINE].to_list() if waiting and LINE in records.table else []
        records, done = without_line_numbers(records), 0
        while waiting and lines and waiting[-1] < lines[-1]:
            if (end := bisect(lines, waiting[-1])) > done:
                yield replace(records, table=records.table[done:end])
                done = end
            yield reject()
        yield replace(records, table=records.table[done:]) if done else records
    while waiting:
        yield reject()


def _runs(traits: list[pl.Series], length: int) -> Iterable[tuple[int, int]]:
    """Find the spans over which no trait changes."""
    changes = {row + 1 for trait in traits for row in (trait[1:] != trait[:-1]).arg_true()}
    return pairwise(sorted({0, length, *changes}))
