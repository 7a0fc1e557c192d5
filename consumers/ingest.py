"""The first stage: parses records, computes their features, and decides what all mappers must agree on."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from consumers.frames import BatchPosition, BlockContext, ContextFrame, SubsetFrame
from consumers.routing import routed
from stream_detector.core.codec import typed
from stream_detector.core.records import Mute, Pause, Records, Reject, Tick
from stream_detector.core.stage import Lane, Messages, Output, Routed, Stage, Task, Topic
from stream_detector.feeds.base import Extraction
from stream_detector.feeds.registry import FIRST_FEED, feed_named
from stream_detector.fnrof.blocks import Block
from stream_detector.fnrof.preprocessor import MOST_ATTRIBUTES, Preprocessor, PreprocessorState
from stream_detector.fnrof.values import with_values
from stream_detector.formats import read_messages
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings

_REMINDER_ROWS = 256  # The baseline is sent again this often, for a reducer that has lost its state.
# A tick costs each stage a transaction, so they come less often the longer the input has been idle.
_SHORTEST_TICK, _LONGEST_TICK = timedelta(seconds=1), timedelta(seconds=10)
_TICK_SHARE = 0.1  # Of the idle time.


class IngestState(Struct, frozen=True):
    position: BatchPosition
    preprocessor: PreprocessorState
    feed: str
    extractor: Any  # Of its `state_type`.


class Ingest(Stage):
    awaits = Lane(Topic.RECORDS)

    def __init__(
        self,
        task: Task,
        detector: DetectorSettings,
        reading: ReadSettings,
        alerts: AlertSettings,
        shape: PipelineSettings,
    ) -> None:
        self._detector, self._reading, self._alerts, self._groups = detector, reading, alerts, shape.groups
        self._routed = partial(routed, shard=task.shard, shards=shape.shards)
        self._position = BatchPosition(task.epoch, 0)
        self._begin(FIRST_FEED)
        self._last_tick: datetime | None = None
        self._idle_since: datetime | None = None  # The first tick after the latest input.

    def process(self, frame: Records | Tick | Pause | Mute | Messages) -> Iterator[Output]:
        self._idle_since = None
        for item in self._routed(read_messages(frame, self._reading)) if isinstance(frame, Messages) else [frame]:
            if isinstance(item, Reject):
                yield Output(Lane(Topic.REJECTED), item)
            elif isinstance(item, Routed):
                yield Output(Lane(Topic.RECORDS), item)
            elif not isinstance(item, Records):
                yield from self._announce(Pause() if isinstance(item, Tick) else item)  # A producer has no clock.
            elif len(item) and self._carries(item.feed):
                yield from self._distribute(self.extractor.extract(item))
            else:
                yield from self._refuse(item)

    def due(self, now: datetime) -> bool:
        idle = abs(now - (self._idle_since or now))
        interval = min(max(idle * _TICK_SHARE, _SHORTEST_TICK), _LONGEST_TICK)
        return not self._last_tick or abs(now - self._last_tick) >= interval  # The system's clock may be set back.

    def tick(self, now: datetime) -> Iterator[Output]:
        self._last_tick, self._idle_since = now, self._idle_since or now
        return self._announce(Tick(now))

    def snapshot(self) -> IngestState:
        return IngestState(self._position, self._preprocessor.state, self._feed, self.extractor.snapshot())

    def restore(self, state: IngestState) -> None:
        self._begin(state.feed)
        self._position, self._preprocessor.state = state.position, state.preprocessor
        self.extractor.restore(typed(state.extractor, self.extractor.state_type))

    def _begin(self, feed: str) -> None:
        self._feed, self._preprocessor = feed, Preprocessor(self._detector)
        self.extractor = feed_named(feed).extractor(self._detector, self._alerts)

    def _announce(self, frame: Tick | Pause | Mute) -> Iterator[Output]:
        yield Output(Lane(Topic.CONTEXT), frame)
        if isinstance(frame, Mute) or feed_named(self._feed).classified:
            yield Output(Lane(Topic.FLOWS), frame)

    def _carries(self, feed: str) -> bool:
        """Say whether this shard takes a kind of feed. It takes only one, but a few plain messages settle nothing."""
        if feed != self._feed == FIRST_FEED and not self._preprocessor.baseline:
            self._begin(feed)
        return feed == self._feed

    def _refuse(self, records: Records) -> Iterator[Output]:
        ours, theirs = feed_named(self._feed).contents, feed_named(records.feed).contents
        cause = f"this pipeline carries {ours}, not {theirs}; use another --pipeline"
        for row in records.table.iter_rows(named=True):
            raw = msgspec.json.encode({name: value for name, value in row.items() if value is not None})
            yield Output(Lane(Topic.REJECTED), Reject(f"before row {self._position.row}", cause, raw))

    def _distribute(self, batch: Extraction) -> Iterator[Output]:
        yield from batch.outputs
        included = with_values(batch.values)
        if batch.withheld is not None:
            included &= ~batch.withheld
        blocks, contexts, preprocessor = list[Block](), [], self._preprocessor
        rows, floods = np.flatnonzero(included), feed_named(self._feed).has_floods
        for block, view_scores in preprocessor.blocks(batch.names, batch.values, rows, floods=floods):
            reminder = not blocks and block.start % _REMINDER_ROWS + len(block) >= _REMINDER_ROWS
            baseline = preprocessor.baseline if block.refit or reminder else None
            blocks.append(block)
            contexts.append(BlockContext(len(block), view_scores, baseline))
        yield from self._report_unscored(batch)
        position, self._position = self._position, self._position._replace(row=self._position.row + len(included))
        yield Output(Lane(Topic.CONTEXT), ContextFrame(position, batch.records, batch.evidence, included, contexts))
        for group in range(self._groups):
            yield Output(Lane(Topic.SUBSETS, group), SubsetFrame(position, blocks))

    def _report_unscored(self, batch: Extraction) -> Iterator[Output]:
        if names := sorted({*self._preprocessor.crowded_out, *batch.unscored}):
            cause = f"{len(names)} attributes, such as {names[0]!r}, are not scored: the limit is {MOST_ATTRIBUTES}"
            yield Output(Lane(Topic.REJECTED), Reject(f"from row {self._position.row}", cause, b""))
            self._preprocessor.crowded_out.clear()
