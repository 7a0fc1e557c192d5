"""Checks frames that arrive from Kafka. A checksum proves no shape, and kernels check no bounds."""

from typing import Any

import numpy as np
import polars as pl

from consumers.frames import BatchPosition, BlockContext, ContextFrame, ScoreFrame, SubsetFrame
from stream_detector.core.errors import UserError
from stream_detector.core.records import ENTITY, TIME, TIME_TYPE, Records
from stream_detector.feeds.registry import feed_named
from stream_detector.fnrof.baseline import FARTHEST, Baseline
from stream_detector.fnrof.blocks import Block, Packed
from stream_detector.fnrof.preprocessor import MOST_ATTRIBUTES
from stream_detector.fnrof.relations import PIECES
from stream_detector.formats.limits import MAX_COLUMNS

_MOST_ROWS = 2**62  # Leaves room to count on in 64 bits.
_MOST_COLUMNS = 2 * MAX_COLUMNS  # With those that formats and features add.


def check_frame(frame: object, window: int = 0) -> None:
    """Raise `UserError` for a frame that none of our stages or producers could have made."""
    if isinstance(frame, SubsetFrame | ScoreFrame | ContextFrame):
        _check_position(frame.position)
    if isinstance(frame, Records):
        _check_records(frame)
    elif isinstance(frame, SubsetFrame):
        for block in frame.blocks:
            _check_block(block, window)
    elif isinstance(frame, ScoreFrame):
        for scores in filter(None, frame.blocks):
            _require(scores.subsets >= 0 and _shaped((scores.total.size,), scores.total, scores.exceedance), "scores")
    elif isinstance(frame, ContextFrame):
        _check_records(frame.records)
        _require(feed_named(frame.records.feed).fits(frame.records, frame.evidence), "features")
        _require(_shaped((len(frame.records),), frame.included), "included records")
        _require(sum(context.length for context in frame.blocks) == frame.included.sum(), "included records")
        for context in frame.blocks:
            _check_context(context)


def _check_position(position: BatchPosition) -> None:
    _require(all(0 <= number < _MOST_ROWS for number in position), "position")


def _check_records(records: Records) -> None:
    schema, names = records.table.schema, tuple(attribute.name for attribute in records.attributes)
    _require(len(schema) <= _MOST_COLUMNS and not any(kind.is_nested() for kind in schema.values()), "columns")
    _require(schema.get(ENTITY, pl.String) == pl.String and schema.get(TIME, TIME_TYPE) == TIME_TYPE, "entity or time")
    kinds = (pl.Float64, pl.String) if feed_named(records.feed).scores_text else (pl.Float64,)
    _require(len(set(names)) == len(names) and all(schema.get(name) in kinds for name in names), "attributes")
    _require(records.class_column is None or records.class_column in schema, "classes")


def _check_block(block: Block, window: int) -> None:
    records = block.counted.size
    _require(0 <= block.start < _MOST_ROWS and block.start % window + records <= window, "slot in the window")
    width = block.values.shape[0]
    _require(0 <= width <= MOST_ATTRIBUTES and _shaped((records,), block.counted), "values")
    _check_packed(block.values, width, records)
    if refit := block.refit:
        filled = min(block.start, window)
        _check_packed(refit.values, width, filled)
        _require(
            width > 0
            and 0 < refit.probability < 1
            and _shaped((filled,), refit.counted)
            and _shaped((width,), refit.coarse)
            and _indexes(refit.core, filled)
            and 0 < len(refit.core) <= window,
            "refit",
        )


def _check_packed(packed: Packed, width: int, records: int) -> None:
    indices = packed.indices
    _require(packed.shape == (width, records), "values")
    _require(_shaped(packed.shape if indices is None else (1, indices.size), packed.bits16), "values")
    _require(indices is None or _indexes(indices, width * records), "values")


def _check_context(context: BlockContext) -> None:
    _require(context.length > 0, "blocks")
    if view_scores := context.view_scores:
        _require(_shaped((context.length,), view_scores.exceedance, view_scores.counted), "view scores")
        _require(view_scores.cluster is None or _shaped((context.length,), view_scores.cluster), "view scores")
    if context.baseline:
        _check_baseline(context.baseline)


def _check_baseline(baseline: Baseline) -> None:
    _check_names(baseline.names)
    width, scales, views, relations = len(baseline.names), baseline.scales, baseline.views, baseline.views.relations
    related = relations.attribute.size
    _require(
        width > 0
        and 0 < baseline.probability < 1
        and _shaped((width,), scales.centre, scales.gain, scales.limit, baseline.coarse)
        and np.isfinite([scales.centre, scales.gain]).all()
        and (np.abs(scales.limit) <= FARTHEST).all()
        and _shaped((width, 2), baseline.usual)
        and _shaped((2, width, 2), views.value_lines)
        and _shaped((2,), views.distance_line),
        "baseline",
    )
    _require(
        related <= width
        and _shaped((related,), relations.attribute, relations.partner, relations.curved)
        and _shaped((related, 2), relations.span, views.relation_lines)
        and _shaped((related, PIECES + 1), relations.knots)
        and _indexes(relations.attribute, width)
        and _indexes(relations.partner, width),
        "relations",
    )


def _check_names(names: tuple[str, ...]) -> None:
    _require(len(set(names)) == len(names) <= MOST_ATTRIBUTES, "names")


def _shaped(shape: tuple[int, ...], *arrays: Any) -> bool:
    return all(array.shape == shape for array in arrays)


def _indexes(array: Any, length: int) -> bool:
    return bool(array.ndim == 1 and (not array.size or (array.min() >= 0 and array.max() < length)))


def _require(sound: object, part: str) -> None:
    if not sound:
        raise UserError(f"invalid content: something is wrong with the frame's {part}")
