"""What the series of a batch's entities say of it. It travels from ingest to the reducer."""

import math
from itertools import pairwise

import numpy as np
from msgspec import Struct

from stream_detector.alerts.faults import Cause, FaultKind, Stoppage
from stream_detector.alerts.incident import Severity
from stream_detector.core.arrays import Floats, Ints, Ints32, Structured
from stream_detector.core.packed import packed_cells, packed_names, slots_of
from stream_detector.core.records import Records
from stream_detector.core.state import Fields

# Of each record: the greatest of its readings'.
SUMMARY = Fields(
    z_score=math.nan,  # NaN where there is no value, or too little history.
    urgency=np.float32(0),
    score=np.float32(math.nan),
    readings=np.int16(0),  # Those that were judged.
    decided=np.False_,  # Whether it is an outlier beyond doubt.
)
# A reading that is outside its usual range, or doubted.
FAULT = Fields(
    record=np.int32(0),
    column=np.int32(0),
    partner=np.int32(-1),  # The column that it was compared with.
    kind=np.uint8(0),
    severity=np.int8(-1),  # -1 leaves it to the incident.
    cause=np.uint8(0),
    neighbours=np.uint8(0),
    urgency=np.float32(0),
    since=math.nan,
    previous=math.nan,  # Of a counter: the reading before.
    level=0.0,
    z_score=0.0,
    low=0.0,
    high=0.0,
    size=0.0,
)


class Findings(Struct):
    names: tuple[str, ...]  # Of the columns.
    summaries: Structured
    faults: Structured
    # For each value as `cells.Cells` lists them: the usual low and high, and if any has one, the neighbours' estimate.
    ranges: Floats
    records: Ints32
    column_starts: Ints
    stoppages: list[Stoppage] = []

    def __post_init__(self) -> None:
        self.summaries, self.faults = SUMMARY.adopt(self.summaries), FAULT.adopt(self.faults)

    def usual_ranges(self, records: Records) -> dict[str, Floats]:
        """Give each numeric attribute's `ranges` by record, with NaN where there is none."""
        ranges = {name: np.full((len(self.ranges), len(records)), np.nan) for name in records.numeric_attributes()}
        for name, (start, end) in zip(self.names, pairwise(self.column_starts.tolist()), strict=True):
            if name in ranges:
                ranges[name][:, self.records[start:end]] = self.ranges[:, start:end]
        return ranges | self._packed_ranges(records) if slots_of(records.table) else ranges

    def _packed_ranges(self, records: Records) -> dict[str, Floats]:
        packed, count, slots = packed_cells(records.table), len(records), slots_of(records.table)
        indices = {name: index for index, name in enumerate(self.names)}
        columns = np.array([indices.get(name, -1) for name in packed.names], np.int64)[packed.columns]
        places = np.arange(len(self.names)).repeat(np.diff(self.column_starts)) * count + self.records
        cells = places.searchsorted(columns * count + packed.rows)
        ranges = np.full((len(slots), len(self.ranges), count), np.nan)
        ranges[packed.slots, :, packed.rows] = self.ranges[:, cells].T
        return {slot.value: rows for slot, rows in zip(slots, ranges, strict=True)}

    def describes(self, records: Records) -> bool:
        """Say whether every shape and index suits the records."""
        count, faults, cells = len(records), self.faults, self.records.shape
        indices = [
            (self.records, 0, count),
            (faults["record"], 0, count),
            (np.array([each.record for each in self.stoppages], object), 0, count),
            (faults["column"], 0, len(self.names)),
            (faults["partner"], -1, len(self.names)),
            (faults["kind"], 0, len(FaultKind)),
            (faults["cause"], 0, len(Cause)),
            (faults["severity"], -1, len(Severity)),
        ]
        return (
            self.summaries.shape == (count,)
            and self.ranges.shape in ((2, *cells), (3, *cells))
            and faults.ndim == len(cells) == 1
            and self.column_starts.shape == (len(self.names) + 1,)
            and {*(each.name for each in records.attributes), *packed_names(records.table)}.issuperset(self.names)
            and all(not array.size or (array.min() >= least and array.max() < end) for array, least, end in indices)
        )
