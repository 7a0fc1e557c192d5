"""Says in words why a table's record was flagged."""

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.records import Records
from stream_detector.feeds.reasons import HIGH, KIND, LOW, VALUE, explanation, with_texts

_PARTNER = pl.col("partner")
_KIND = (
    pl.when(_PARTNER.is_not_null())
    .then(FaultKind.RELATION.value)
    .when(VALUE.is_between(LOW, HIGH))
    .then(FaultKind.COMBINATION.value)
    .otherwise(FaultKind.OUT_OF_RANGE.value)
)
_SIZE = VALUE - (LOW + HIGH) / 2
_TOGETHER = pl.when(KIND == FaultKind.COMBINATION).then(pl.lit(": rare beside the other values"))
_EXPLANATION = explanation(pl.lit("usually"), pl.coalesce(" given " + _PARTNER, _TOGETHER, pl.lit("")))


def explain(records: Records, faults: pl.DataFrame) -> pl.DataFrame:
    """Give a kind and a reason to each fault that the detector found."""
    return with_texts(records, faults.with_columns(kind=_KIND, size=_SIZE)).select(_EXPLANATION).collect()
