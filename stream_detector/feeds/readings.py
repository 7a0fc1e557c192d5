"""What charts need of a judged batch. The report keeps it in a scratch file, and the console gets it over Kafka."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats
from stream_detector.core.packed import slots_of
from stream_detector.core.records import ENTITY, POSITION, TIME, Attribute
from stream_detector.feeds.presentation import Presentation

if TYPE_CHECKING:  # The console must not load the detector.
    from stream_detector.feeds.base import Judgement

WARMING, NORMAL, BOUNDARY, OUTLIER = range(4)  # The detector's labels.
SCORE = Attribute("score")
COORDINATES = POSITION[:2]
LONGEST_REASON = 400  # That a chart shows.
_CURVES = 4  # The value, the usual low and high, and what the neighbours suggest.
_OPTIONAL = {  # Each column, and what stands for it where records lack it.
    ENTITY: (pl.col(ENTITY).fill_null(""), pl.lit("").alias(ENTITY)),
    TIME: (pl.col(TIME).to_physical() // 1000, pl.lit(None, pl.Int64).alias(TIME)),
    **{
        name: (pl.col(name).cast(pl.Float64, strict=False), pl.lit(None, pl.Float64).alias(name))
        for name in COORDINATES
    },
}


class Readings(Struct, frozen=True, tag="readings"):
    presentation: Presentation
    records: pl.DataFrame  # row, entity, time (in milliseconds), label, score, reason, latitude and longitude.
    # An attribute may be a slot, whose names are then a further column.
    attributes: tuple[Attribute, ...]  # Those that can be drawn.
    values: Floats  # By attribute, curve and record, or NaN. Curves that the feed lacks are left out.
    blamed: Bools  # By attribute and record: whether it is at fault in a flagged record.

    def curves(self) -> Floats:
        """Give every curve of the scores, and then of each attribute."""
        curves = np.full((1 + len(self.attributes), _CURVES, len(self.records)), np.nan)
        curves[1:, : self.values.shape[1]] = self.values
        if self.presentation.draws_scores:
            curves[0, 0] = self.records["score"].to_numpy().round(3)
        return curves

    def marks(self) -> Bools:
        """Say which of those readings are marked. Every flagged record is, among the scores."""
        return np.vstack([self.records["label"].to_numpy() >= BOUNDARY, self.blamed])


def readings_of(first_row: int, judgement: "Judgement", presentation: Presentation, stride: int = 1) -> Readings:
    """Take the flagged records, and those whose row is a multiple of the stride."""
    table, verdicts, ranges = judgement.records.table, judgement.verdicts, judgement.usual_ranges()
    rows, schema = np.arange(first_row, first_row + len(table)), table.schema
    kept = slice(None) if stride == 1 else np.flatnonzero(verdicts.flagged | (rows % stride == 0))
    attributes = tuple(
        each for each in judgement.records.attributes if each.name in ranges and schema[each.name].is_numeric()
    )
    values = np.full((len(attributes), 1 + max(map(len, ranges.values()), default=2), len(rows[kept])), np.nan)
    for curves, attribute in zip(values, attributes, strict=True):
        usual = ranges[attribute.name]
        curves[0], curves[1 : 1 + len(usual)] = table[attribute.name].to_numpy()[kept], usual[:, kept]
    slots = slots_of(table)
    blamed = np.zeros((len(attributes) + 1, len(table)), np.bool_)  # The last row takes features with no chart.
    if (faults := judgement.faults) is not None:
        numbers = {attribute.name: number for number, attribute in enumerate(attributes)}
        blamed[[numbers.get(name, -1) for name in faults["feature"].to_list()], faults["record"].to_numpy()] = True
        for slot in (each for each in slots if each.value in numbers):
            at_fault = faults["record"].filter(table[slot.name].gather(faults["record"]) == faults["feature"])
            blamed[numbers[slot.value], at_fault.to_numpy()] = True

    named = [name for name in (ENTITY, TIME, *COORDINATES, *(slot.name for slot in slots)) if name in schema]
    about = table[named].hstack([judgement.reasons.alias("reason")]) if named else judgement.reasons.to_frame("reason")
    about = about[kept].with_columns(
        pl.Series("row", rows[kept]),
        pl.Series("label", verdicts.label[kept].astype(np.int8)),
        pl.Series("score", verdicts.score[kept], nan_to_null=True),
        *(expression if name in schema else absent for name, (expression, absent) in _OPTIONAL.items()),
    )
    return Readings(presentation, about, attributes, values, blamed[:-1, kept])
