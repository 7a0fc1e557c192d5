"""Says in words why a table's record was flagged."""

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.records import Records
from stream_detector.feeds.reasons import HIGH, KIND, LOW, VALUE, explained, with_texts


def explain(records: Records, faults: pl.DataFrame) -> pl.DataFrame:
    """Give a kind and a reason to each fault that the detector found."""
    partner = pl.col("partner")
    kind = (
        pl.when(partner.is_not_null())
        .then(FaultKind.RELATION.value)
        .when(VALUE.is_between(LOW, HIGH))
        .then(FaultKind.COMBINATION.value)
        .otherwise(FaultKind.OUT_OF_RANGE.value)
    )
    faults = faults.with_columns(kind=kind, size=VALUE - (LOW + HIGH) / 2)
    together = pl.when(KIND == FaultKind.COMBINATION).then(pl.lit(": rare beside the other values"))
    tail = pl.coalesce(" given " + partner, together, pl.lit(""))
    return explained(with_texts(records, faults), pl.lit("usually"), tail)
