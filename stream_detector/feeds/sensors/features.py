"""Sensor features: for each family of views, a record's greatest z-score within its own entity's series."""

import math
from collections.abc import Iterator

import numpy as np

from stream_detector.alerts.actions import Resolve
from stream_detector.alerts.faults import FaultKind, Stoppage
from stream_detector.core.arrays import Floats
from stream_detector.core.entities import entities, microseconds
from stream_detector.core.records import Records, StageNote, own_name
from stream_detector.core.stage import Lane, Output, Topic
from stream_detector.feeds.base import EntityCounts, Extraction, Extractor
from stream_detector.feeds.sensors.cells import by_record, cells_of, describe_columns, positions
from stream_detector.feeds.sensors.findings import FAULT, SUMMARY, Findings
from stream_detector.feeds.sensors.model.basics import USUAL
from stream_detector.feeds.sensors.reading import READING
from stream_detector.feeds.sensors.resolving import learn_from
from stream_detector.feeds.sensors.scoring import (
    FIRST_CODE,
    MOST_NOTICES,
    MOST_SERIES,
    NOTICE,
    PROGRESS,
    Batch,
    Results,
    score_batch,
)
from stream_detector.feeds.sensors.store import SensorState, SensorStore
from stream_detector.feeds.sensors.urgency import strictness
from stream_detector.feeds.sensors.verdicts import FEATURES, exceedance_of

# This exceedance makes an outlier without the detector, whose cuts one broken sensor would otherwise widen for all.
_DECISIVE = 2.0
_DECISIVE_JUMP = 12.0  # A lone jump needs more: some feeds have long tails, which the detector must see to allow for.
_TEXT_MARK = "\0"  # A name may hold numbers in one message and text in another, and those are two attributes.


class SensorExtractor(Extractor):
    state_type = SensorState

    def __init__(self, max_entities: int, budget: int, false_alarm_rate: float) -> None:
        self._max_entities, self._budget, self._false_alarm_rate = max_entities, budget, false_alarm_rate
        self._store, self._readings = SensorStore(max_entities, budget), READING.new(MOST_SERIES)

    def extract(self, records: Records) -> Extraction:
        store, table, denied = self._store, records.table, self._store.usage["denied"].item()
        attributes, cells = cells_of(records)
        names, columns = tuple(each.name for each in attributes), describe_columns(attributes, table.schema)
        keys = (own_name(name) + _TEXT_MARK * text for name, text in zip(names, columns["text"].tolist(), strict=True))
        columns["attribute"] = store.attributes.indices(keys)
        slots, order = store.slots(entities(table)), by_record(cells, len(table))
        batch = Batch(
            slots,
            microseconds(table),
            positions(table),
            cells.values,
            order,
            columns,
            strictness(self._false_alarm_rate),
        )
        results, notices = self._score(batch)
        faults, summaries = results.faults[: results.progress["faults"].item()].copy(), results.summaries
        lone = (faults["kind"] == FaultKind.JUMP.value) | (faults["kind"] == FaultKind.OUT_OF_RANGE.value)
        decided = exceedance_of(faults["z_score"], self._false_alarm_rate) >= np.where(lone, _DECISIVE_JUMP, _DECISIVE)
        decided |= ~lone & (faults["urgency"] >= 1)
        summaries["decided"][faults["record"][decided]] = True
        stoppages = [notice for notice in notices if notice.overdue != FIRST_CODE]
        ranges = results.ranges[:2] if np.isnan(results.ranges[2]).all() else results.ranges
        findings = Findings(names, summaries, faults, ranges, *cells[1:], stoppages)
        notes = [Output(Lane(Topic.NOTES), note) for note in self._notes(notices, denied)]
        store.sweep()
        unscored = [names[column] for column in np.flatnonzero(results.unscored)]
        return Extraction(records, FEATURES, _features(results), findings, summaries["decided"], unscored, notes)

    def resolve(self, resolve: Resolve) -> None:
        learn_from(self._store, resolve)

    def entity_counts(self) -> EntityCounts:
        return EntityCounts(self._store.usage["entities"].item(), self._store.usage["evicted"].item())

    def snapshot(self) -> SensorState:
        return self._store.snapshot()

    def restore(self, state: SensorState) -> None:
        self._store = SensorStore(self._max_entities, self._budget, state)

    def _score(self, batch: Batch) -> tuple[Results, list[Stoppage]]:
        records, cells = len(batch.slots), len(batch.values)
        results = Results(
            summaries=SUMMARY.new(records),
            features=np.full((records, len(FEATURES)), -1.0),
            ranges=np.full((3, cells), np.nan),
            faults=np.zeros(cells, FAULT.dtype),
            notices=np.empty(4 * MOST_NOTICES, NOTICE.dtype),
            progress=PROGRESS.new(1),
            unscored=np.zeros(len(batch.columns), np.int64),
        )
        notices: list[Stoppage] = []
        while results.progress["record"].item() < records:
            self._store.make_room(results.progress["blocks"].item())
            score_batch(self._store.tables(), batch, self._readings, results)
            for record, attribute, overdue, last_time, code in results.notices[
                : results.progress["notices"].item()
            ].tolist():
                empty = not results.summaries["readings"][record]
                notices.append(
                    Stoppage(record, self._store.attributes.names[attribute], overdue, last_time, code, empty)
                )
            results.progress["notices"] = 0
        return results, notices

    def _notes(self, notices: list[Stoppage], denied_before: bool) -> Iterator[StageNote]:
        for notice in notices:
            if notice.overdue == FIRST_CODE:
                text = f"{notice.code:g} is far outside the range of {notice.attribute}, so it is taken as missing"
                yield StageNote(f"code of {notice.attribute}", text)
        if self._store.usage["denied"].item() and not denied_before:
            text = "the memory budget is spent, so further series get only the basic checks; --memory-budget raises it"
            yield StageNote("budget", text)


def _features(results: Results) -> Floats:
    """Mark the families that said nothing, and stretch the tail of the readings' own z-scores.

    A station's fall faster than the detector's fit supposes. The stretch fades as attributes multiply, since each has
    less of the false alarms to spend.
    """
    features = results.features
    features[features < 0] = math.nan
    beyond = np.flatnonzero(features[:, 0] > USUAL)
    features[beyond, 0] *= (features[beyond, 0] / USUAL) ** (4 / np.maximum(results.summaries["readings"][beyond], 8))
    return features
