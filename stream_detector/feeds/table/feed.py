"""The feed of plain tables."""

import functools
from collections.abc import Iterator

import numpy as np
import polars as pl
from msgspec.structs import replace

from stream_detector.alerts.mutes import Mutes
from stream_detector.core.arrays import Floats
from stream_detector.core.records import ENTITY, Records
from stream_detector.core.stage import Task
from stream_detector.feeds.base import Alerter, Extraction, Extractor, Feed, Judgement, Ranges
from stream_detector.feeds.incidents.guided import GuidedTracker
from stream_detector.feeds.incidents.metrics import IncidentMetrics
from stream_detector.feeds.reasons import reasons
from stream_detector.feeds.table import TABLE
from stream_detector.feeds.table.reasons import explain
from stream_detector.fnrof.batch import ScoredBatch
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings

_ADOPTED = "sensors"


class TableFeed(Feed):
    contents = "records with no entity"
    metrics = IncidentMetrics

    def extractor(self, detector: DetectorSettings, alerts: AlertSettings) -> Extractor:
        return TableExtractor()

    def judge(self, records: Records, evidence: None, scored: ScoredBatch) -> Judgement:
        verdicts, names, faults = scored.verdicts(), _names(records), None
        if (flagged := verdicts.flagged).any():
            faults = explain(records, scored.faults(names, lambda rows: _values(records.table[rows], names), flagged))

        @functools.cache
        def usual_ranges() -> Ranges:
            return scored.usual_ranges({name: np.isnan(records.table[name].to_numpy()) for name in names})

        return Judgement(records, verdicts, reasons(len(records), faults), faults, usual_ranges)

    def alerter(self, task: Task, settings: AlertSettings, mutes: Mutes) -> Alerter:
        return GuidedTracker(task, settings, mutes)

    def adopt(self, records: Records) -> Iterator[Records]:
        """Adopt the readings that name no sensor."""
        if records.feed != _ADOPTED:
            yield records
            return
        numeric = tuple(each for each in records.attributes if records.table[each.name].dtype == pl.Float64)
        start, names = 0, records.table.get_column(ENTITY, default=pl.Series().clear(len(records)))
        for length, named in names.is_not_null().rle().struct.unnest().rows():
            run, start = records.table.slice(start, length), start + length
            yield (
                replace(records, table=run)
                if named
                else replace(records, feed=TABLE, attributes=numeric, table=run.drop(ENTITY, strict=False))
            )


class TableExtractor(Extractor):
    def extract(self, records: Records) -> Extraction:
        names = _names(records)
        return Extraction(records, names, _values(records.table, names))


def _names(records: Records) -> tuple[str, ...]:
    return tuple(attribute.name for attribute in records.attributes)


def _values(table: pl.DataFrame, names: tuple[str, ...]) -> Floats:
    values = np.empty((len(table), len(names)))
    for column, name in enumerate(names):
        values[:, column] = table[name].to_numpy()
    return values
