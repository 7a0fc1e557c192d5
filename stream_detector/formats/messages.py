"""Messages from any Kafka client. What one becomes never depends on its neighbours."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from stream_detector.core.arrays import Ints
from stream_detector.core.errors import UserError
from stream_detector.core.records import Records, Reject
from stream_detector.core.stage import Messages
from stream_detector.feeds.flows import FLOWS
from stream_detector.formats.base import KEY, LINE, STAMP, Format, LineBlock, Origin, Refusal
from stream_detector.formats.flows.exported import FlowJson
from stream_detector.formats.json_table import JsonLinesTable
from stream_detector.formats.limits import HEAD_BYTES, MAX_LINE_BYTES
from stream_detector.formats.overrides import overruled
from stream_detector.formats.payloads import Lines, key_text, unpack
from stream_detector.formats.reader import FORMATS, POLARS_ERRORS, without_line_numbers
from stream_detector.formats.sparse import interleaved
from stream_detector.settings.reading import ReadSettings

_BATCH = 16_384


class _Batch(NamedTuple):
    """Lines to read, and the cause for each that proves unreadable."""

    lines: list[bytes]
    envelopes: pl.DataFrame
    settings: ReadSettings
    rejects: dict[int, str]


def read_messages(
    messages: Messages, settings: ReadSettings, refusal: Refusal = lambda _: None
) -> Iterator[Records | Reject]:
    """Parse messages into records and rejects. Each of the two keeps its order."""
    are_tables = settings.feed not in (None, FLOWS) or bool(refusal(FLOWS))  # Even those that hold addresses.
    for start in range(0, len(messages.values), _BATCH):
        lines = unpack(messages, start, start + _BATCH, settings)
        batch = _Batch(lines.texts, _envelopes(messages, lines, settings), settings, lines.rejects)
        streams = (_read(kind, rows, batch, refusal) for kind, rows in _by_format(lines, are_tables))
        for records in interleaved(streams):
            yield replace(without_line_numbers(records), live=True)
        for index, cause in sorted(batch.rejects.items()):
            owner = lines.owners[index]
            raw = messages.values[owner] if lines.is_whole(index) else lines.texts[index]
            yield Reject(messages.places[owner], cause, raw[:MAX_LINE_BYTES])


def _envelopes(messages: Messages, lines: Lines, settings: ReadSettings) -> pl.DataFrame:
    """Give each line its message's key and timestamp, where the settings need them."""
    columns = []
    if settings.key_as_entity:
        keys = [key_text(messages.keys[owner], messages.schemas) for owner in lines.owners]
        columns.append(pl.Series(KEY, keys, pl.String))
    if messages.timestamps:
        columns.append(pl.Series(STAMP, np.asarray(messages.timestamps, np.int64)[_as_index(lines.owners)]))
    return pl.DataFrame(columns)


def _as_index(owners: Sequence[int]) -> slice | Sequence[int]:
    return slice(owners.start, owners.stop) if isinstance(owners, range) else owners


@functools.cache
def _candidates(are_tables: bool) -> tuple[list[tuple[type[Format], str]], list[pl.Expr]]:
    """Give the formats that messages may have, each with its pattern, and the searches for their hints."""
    formats = [each for each in FORMATS if not (are_tables and each is FlowJson)]
    patterns = [(each, each.message_pattern) for each in formats if each.message_pattern]
    return patterns, [pl.first().str.contains(hint).alias(hint) for hint in {each.message_hint for each, _ in patterns}]


def _by_format(lines: Lines, are_tables: bool) -> Iterator[tuple[type[Format], Ints]]:
    """Group the lines by the format that reads them."""
    left = np.ones(len(lines.texts), np.bool_)
    joined = pl.Series([lines.joined.decode(errors="replace")])
    candidates, hints = _candidates(are_tables)
    hinted = joined.to_frame().select_seq(hints).row(0, named=True)
    if any(hinted.values()):
        text = joined.str.split("\n").explode()[1:-1]
        for format_type, pattern in candidates:
            if not hinted[format_type.message_hint]:
                continue
            if left.any() and (matches := text.str.contains(pattern).to_numpy() & left).any():
                yield format_type, np.flatnonzero(matches)
                left &= ~matches
    if left.any():
        yield JsonLinesTable, np.flatnonzero(left)


def _read(format_type: type[Format], rows: Ints, batch: _Batch, refusal: Refusal) -> list[Records]:
    """Read some of a batch's lines. The records' line numbers are the batch's."""
    is_all = len(rows) == len(batch.lines)
    lines = batch.lines if is_all else [batch.lines[row] for row in rows.tolist()]
    envelopes = batch.envelopes if is_all or not batch.envelopes.width else batch.envelopes[rows]
    block, found = LineBlock.of(lines, 0, {}), []
    try:
        origin = Origin("message", lines[0][:HEAD_BYTES], batch.settings, lambda _: None)
        origin.envelopes, origin.refusal = envelopes, refusal
        for records in filter(len, format_type(origin).read(block)):
            if cause := refusal(records.feed):
                block.rejects.update(dict.fromkeys(records.table[LINE], cause))
            else:
                found.append(overruled(records, batch.settings))
    except (UserError, *POLARS_ERRORS) as error:
        if half := len(rows) // 2:  # Find the message at fault.
            return _read(format_type, rows[:half], batch, refusal) + _read(format_type, rows[half:], batch, refusal)
        found, block.rejects[0] = [], str(error).partition("\n")[0]
    batch.rejects.update({int(rows[line]): cause for line, cause in block.rejects.items()} | batch.rejects)
    return found if is_all else [_renumbered(records, rows) for records in found]


def _renumbered(records: Records, rows: Ints) -> Records:
    return replace(records, table=records.table.with_columns(pl.Series(LINE, rows[records.table[LINE].to_numpy()])))
