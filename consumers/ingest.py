"""The first stage: parses records, computes their features, and decides what all mappers must agree on."""

from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec import Struct

from consumers.frames import BlockContext, ContextFrame, Position, SubsetFrame
from stream_detector.core.records import Mute, Records, Reject, Tick
from stream_detector.core.stage import Lane, Messages, Output, Stage, Task, Topic
from stream_detector.feeds.base import Featured
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.features import FlowFeatures, FlowState
from stream_detector.feeds.flows.traffic import TrafficState, TrafficWindows
from stream_detector.feeds.sensors import SENSORS
from stream_detector.feeds.sensors.features import SensorFeatures, SensorState
from stream_detector.feeds.table import TABLE
from stream_detector.feeds.table.feed import table_features
from stream_detector.fnrof.blocks import Block
from stream_detector.fnrof.preprocessor import MOST_ATTRIBUTES, Screen, ScreenState
from stream_detector.fnrof.values import with_values
from stream_detector.formats import read_messages
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.reading import ReadSettings

_REMINDER_ROWS = 256  # The baseline is sent again this often, for a reducer that has lost its state.
_FEEDS = {TABLE: "records with no entity", SENSORS: "records that name a sensor", FLOWS: "flows"}


class IngestState(Struct, frozen=True):
    position: Position
    screen: ScreenState
    traffic: TrafficState
    flows: FlowState
    sensors: SensorState
    feed: str = TABLE


class Ingest(Stage):
    awaits = Lane(Topic.RECORDS)

    def __init__(
        self, task: Task, detector: DetectorSettings, reading: ReadSettings, alerts: AlertSettings, groups: int
    ) -> None:
        self._detector, self._reading, self._groups = detector, reading, groups
        self._position, self._feed = Position(task.epoch, 0), TABLE
        self._screen = Screen(detector)
        self._traffic, self._flows = TrafficWindows(), FlowFeatures()
        self.sensors = SensorFeatures(alerts.max_entities, detector.false_alarm_rate)

    def process(self, frame: Records | Tick | Mute | Messages) -> Iterator[Output]:
        for item in read_messages(frame, self._reading) if isinstance(frame, Messages) else [frame]:
            if isinstance(item, Reject):
                yield Output(Lane(Topic.REJECTED), item)
            elif not isinstance(item, Records):
                yield Output(Lane(Topic.CONTEXT), item)
                yield Output(Lane(Topic.FLOWS), item)
            elif len(item):
                yield from self._distribute(item) if self._carries(item.feed) else self._refuse(item)

    def snapshot(self) -> IngestState:
        features = self._traffic.snapshot(), self._flows.snapshot(), self.sensors.snapshot()
        return IngestState(self._position, self._screen.state, *features, self._feed)

    def restore(self, state: IngestState) -> None:
        self._position, self._screen.state, self._feed = state.position, state.screen, state.feed
        self._traffic.restore(state.traffic)
        self._flows.restore(state.flows)
        self.sensors.restore(state.sensors)

    def _carries(self, feed: str) -> bool:
        """One detector cannot judge two kinds of feed. A few plain messages at first, as of a test, settle nothing."""
        if feed != self._feed == TABLE and not self._screen.baseline:
            self._feed, self._screen = feed, Screen(self._detector)
        return feed == self._feed

    def _refuse(self, records: Records) -> Iterator[Output]:
        cause = f"this pipeline carries {_FEEDS[self._feed]}, not {_FEEDS[records.feed]}; use another --pipeline"
        for row in records.table.iter_rows(named=True):
            raw = msgspec.json.encode({name: value for name, value in row.items() if value is not None})
            yield Output(Lane(Topic.REJECTED), Reject(f"before row {self._position.row}", cause, raw))

    def _distribute(self, records: Records) -> Iterator[Output]:
        if records.feed == FLOWS:
            records = self._traffic.enrich(records)
            yield Output(Lane(Topic.FLOWS), records)
        featured = self._features(records)
        screened = with_values(featured.values)
        if featured.decided is not None:
            screened &= ~featured.decided
        blocks, contexts, floods = list[Block](), [], records.feed == FLOWS
        places = np.flatnonzero(screened)
        for block, screening in self._screen.blocks(featured.names, featured.values, places, floods=floods):
            reminder = not blocks and block.start % _REMINDER_ROWS + len(block) >= _REMINDER_ROWS
            baseline = self._screen.baseline if block.refit or reminder else None
            blocks.append(block)
            contexts.append(BlockContext(len(block), screening, baseline))
        yield from self._report_crowding()
        position, self._position = self._position, self._position._replace(row=self._position.row + len(records))
        derived = None if records.feed == TABLE else featured
        yield Output(Lane(Topic.CONTEXT), ContextFrame(position, records, derived, screened, contexts))
        for group in range(self._groups):
            yield Output(Lane(Topic.SUBSETS, group), SubsetFrame(position, blocks))

    def _report_crowding(self) -> Iterator[Output]:
        if names := sorted(self._screen.crowded_out | self.sensors.crowded_out):
            cause = f"{len(names)} attributes, such as {names[0]!r}, are not scored: the limit is {MOST_ATTRIBUTES}"
            yield Output(Lane(Topic.REJECTED), Reject(f"from row {self._position.row}", cause, b""))
            self._screen.crowded_out.clear()
            self.sensors.crowded_out.clear()

    def _features(self, records: Records) -> Featured:
        compute = {TABLE: table_features, SENSORS: self.sensors.compute, FLOWS: self._flows.compute}
        return compute[records.feed](records)
