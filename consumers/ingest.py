"""The first stage: parses records, computes their features, and decides what all mappers must agree on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from consumers.frames import BatchPosition, BlockContext, ContextFrame, SubsetFrame
from consumers.routing import routed
from stream_detector.alerts.actions import Instruction, Resolve
from stream_detector.alerts.rules import Rules
from stream_detector.core.codec import typed
from stream_detector.core.packed import with_own_columns
from stream_detector.core.records import Carried, Mute, Pause, Records, Reject, StageNote, Tick
from stream_detector.core.stage import Lane, Messages, Output, Remains, Routed, Stage, Task, Topic
from stream_detector.feeds.base import Extraction, Extractor
from stream_detector.feeds.registry import FIRST_FEED, feed_named
from stream_detector.fnrof.blocks import Block
from stream_detector.fnrof.preprocessor import MOST_ATTRIBUTES, Preprocessor, PreprocessorState
from stream_detector.fnrof.schedule import WARM_UP
from stream_detector.fnrof.values import with_values
from stream_detector.formats import read_messages
from stream_detector.formats.packing import unpacked
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.rules import Rule

_REMINDER_ROWS = 256  # The baseline is sent again this often, for a reducer that has lost its state.
# A tick costs each stage a transaction, so they come less often the longer the input has been idle.
_SHORTEST_TICK, _LONGEST_TICK = timedelta(seconds=1), timedelta(seconds=10)
_TICK_SHARE = 0.1  # Of the idle time.


class IngestState(Struct, frozen=True):
    position: BatchPosition
    preprocessor: PreprocessorState
    feed: str
    extractor: Any  # Of its `state_type`.
    seen: dict[str, int] | None = None  # Records of each kind. If not known, all were of `feed`.
    others: dict[str, tuple[PreprocessorState, Any]] = {}  # The other kinds' states, until one kind is settled.
    rules: Rules = field(default_factory=Rules)


class IngestDurable(Carried, frozen=True):
    rules: tuple[Rule, ...] = ()

    def unsettled(self) -> "IngestDurable | None":
        return IngestDurable("", self.rules) if self.rules else None


class Ingest(Stage):
    """Takes every kind of feed until one has sent a warm-up's worth of records, and from then on only that one."""

    awaits = Lane(Topic.RECORDS)

    def __init__(
        self,
        task: Task,
        detector: DetectorSettings,
        reading: ReadSettings,
        alerts: AlertSettings,
        shape: PipelineSettings,
    ) -> None:
        self._detector, self._reading, self._alerts, self._groups = detector, reading, alerts, shape.group_count
        self._routed = partial(routed, shard=task.shard, shards=shape.shards)
        self._position, self._seen = BatchPosition(task.epoch, 0), Counter[str]()
        self._kinds: dict[str, tuple[Preprocessor, Extractor]] = {}
        self._carried: Carried | None = None
        self._rules = Rules()
        self._durable: IngestDurable | None = None
        self._last_tick: datetime | None = None
        self._idle_since: datetime | None = None  # The first tick after the latest input.
        self._turn_to(FIRST_FEED)

    def process(self, frame: Records | Tick | Pause | Instruction | Messages) -> Iterator[Output]:
        self._idle_since = None
        for item in self._routed(self._read(frame)) if isinstance(frame, Messages) else [frame]:
            if isinstance(item, Reject):
                yield Output(Lane(Topic.REJECTED), item)
            elif isinstance(item, Routed):
                yield Output(Lane(Topic.RECORDS), item)
            elif not isinstance(item, Records):
                self._obey(item)
                yield from self._announce(Pause() if isinstance(item, Tick) else item)  # A producer has no clock.
            elif len(item):
                takers = feed_named(item.feed), feed_named(self._feed if self._carried else item.feed)
                for records in [item] if all(each.takes_packed for each in takers) else unpacked(item):
                    yield from self._take(records)

    def due(self, now: datetime) -> bool:
        idle = abs(now - (self._idle_since or now))
        interval = min(max(idle * _TICK_SHARE, _SHORTEST_TICK), _LONGEST_TICK)
        return not self._last_tick or abs(now - self._last_tick) >= interval  # The system's clock may be set back.

    def tick(self, now: datetime) -> Iterator[Output]:
        self._last_tick, self._idle_since = now, self._idle_since or now
        return self._announce(Tick(now))

    def snapshot(self) -> IngestState:
        states = {feed: (each.state, extractor.snapshot()) for feed, (each, extractor) in self._kinds.items()}
        preprocessor, extractor = states.pop(self._feed)
        return IngestState(self._position, preprocessor, self._feed, extractor, dict(self._seen), states, self._rules)

    def restore(self, state: IngestState) -> None:
        self._position, self._seen = state.position, Counter(state.seen or {state.feed: state.position.row})
        self._rules = state.rules
        for feed, (preprocessor, extractor) in (
            *state.others.items(),
            (state.feed, (state.preprocessor, state.extractor)),
        ):
            self._turn_to(feed)
            self._preprocessor.state = preprocessor
            self.extractor.restore(typed(extractor, self.extractor.state_type))
        self._settle_if_due()

    def reconfigure(self) -> bool:
        return self.extractor.reconfigure()

    def durable(self) -> IngestDurable | None:
        if not self._durable and (self._carried or self._rules):
            self._durable = IngestDurable(self._feed if self._carried else "", tuple(self._rules.rules.values()))
        return self._durable

    def salvage(self, remains: Remains) -> Iterable[Output]:
        for rule in remains.durable.rules if remains.durable else ():
            self._obey(rule)
        if remains.durable and remains.durable.feed:
            self._turn_to(remains.durable.feed)
            self._seen[self._feed] = WARM_UP
            self._settle_if_due()
        return ()

    def _read(self, messages: Messages) -> Iterator[Records | Reject]:
        """Read messages. That depends on whether the kind is settled, so they are cut at the one that settles it."""
        if self._carried:
            yield from read_messages(messages, self._reading, self._refusal)
            return
        items = list(read_messages(messages, self._reading))
        count = sum(len(item) for item in items if isinstance(item, Records))
        if (half := len(messages.values) // 2) and count + max(self._seen.values(), default=0) >= WARM_UP:
            del items
            yield from self._read(messages.part(0, half))
            yield from self._read(messages.part(half, None))
        else:
            yield from items

    def _refusal(self, feed: str) -> str | None:
        if feed == self._feed:
            return None
        ours, theirs = feed_named(self._feed).contents, feed_named(feed).contents
        return f"this pipeline carries {ours}, not {theirs}; use another --pipeline, or start anew with --rewarm"

    def _take(self, records: Records) -> Iterator[Output]:
        if self._carried:
            for run in [records] if records.feed == self._feed else feed_named(self._feed).adopt(records):
                yield from self._distribute(run) if run.feed == self._feed else self._refuse(run)
            return
        self._turn_to(records.feed)
        # The reducer drops the other kinds at the record that settles this one, wherever its batch ends.
        before = WARM_UP - 1 - self._seen[self._feed]
        cut = [before] if len(self._kinds) > 1 and 0 < before < len(records) else []
        for start, end in pairwise([0, *cut, len(records)]):
            self._seen[self._feed] = min(self._seen[self._feed] + end - start, WARM_UP)
            self._settle_if_due()
            yield from self._distribute(replace(records, table=records.table[start:end]))

    def _turn_to(self, feed: str) -> None:
        self._kinds = {name: kind for name, kind in self._kinds.items() if self._seen[name]}
        if feed not in self._kinds:
            self._kinds[feed] = Preprocessor(self._detector), feed_named(feed).extractor(self._detector, self._alerts)
        self._feed, (self._preprocessor, self.extractor) = feed, self._kinds[feed]

    def _settle_if_due(self) -> None:
        if self._seen[self._feed] >= WARM_UP:
            self._carried, self._kinds = Carried(self._feed), {self._feed: self._kinds[self._feed]}
            self._durable = None

    def _obey(self, frame: object) -> None:
        if isinstance(frame, Rule):
            self._rules.add(frame)
            self._durable = None
        elif isinstance(frame, Resolve):
            self.extractor.resolve(frame)

    def _announce(self, frame: Tick | Pause | Instruction) -> Iterator[Output]:
        yield Output(Lane(Topic.CONTEXT), frame)
        classified = feed_named(self._feed).classified and isinstance(frame, Tick | Pause | Mute | Resolve)
        if classified or (isinstance(frame, Mute) and not self._carried):
            yield Output(Lane(Topic.FLOWS), frame)

    def _refuse(self, records: Records) -> Iterator[Output]:
        cause = self._refusal(records.feed) or ""
        for row in records.table.iter_rows(named=True):
            raw = msgspec.json.encode({name: value for name, value in row.items() if value is not None})
            yield Output(Lane(Topic.REJECTED), Reject(f"before row {self._position.row}", cause, raw))

    def _extract(self, records: Records) -> Extraction:
        """Keep codes and values beyond a limit from the detector. The latter go on to the reducer, to be labelled."""
        if not self._rules or not feed_named(self._feed).takes_rules:
            return self.extractor.extract(records)
        records = self._rules.without_codes(with_own_columns(records, {name for name, _ in self._rules.rules}))
        batch = self.extractor.extract(self._rules.within_limits(records))
        return batch._replace(records=replace(batch.records, table=batch.records.table.with_columns(records.table)))

    def _distribute(self, records: Records) -> Iterator[Output]:
        batch = self._extract(records)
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
        context = ContextFrame(position, batch.records, batch.evidence, included, contexts, bool(self._carried))
        yield Output(Lane(Topic.CONTEXT), context)
        subsets = SubsetFrame(position, blocks)
        yield from (Output(Lane(Topic.SUBSETS, group), subsets) for group in range(self._groups))

    def _report_unscored(self, batch: Extraction) -> Iterator[Output]:
        if names := sorted({*self._preprocessor.crowded_out, *batch.unscored}):
            text = f"{len(names)} attributes, such as {names[0]!r}, are not scored: the limit is {MOST_ATTRIBUTES}"
            yield Output(Lane(Topic.NOTES), StageNote("unscored", text))
            self._preprocessor.crowded_out.clear()
