"""Says in words why a sensor's reading was flagged."""

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.records import TIME, TIME_TYPE, Records
from stream_detector.feeds.reasons import HIGH, KIND, LOW, VALUE, explanation, with_texts
from stream_detector.feeds.sensors import physics
from stream_detector.feeds.sensors.checks import CHECKS
from stream_detector.feeds.sensors.neighbours import verdict

_WORDING = {
    **{kind: words for check in CHECKS for kind, words in check.wording.items()},
    **verdict.WORDING,
    **physics.WORDING,
    FaultKind.IMPOSSIBLE: pl.lit(" is possible"),
}
_NUMBERS, _PREVIOUS = ["value", "low", "high"], pl.col("previous")
_VALUE_TEXT = pl.when("rose").then("rose by " + pl.col("value_text")).otherwise(pl.coalesce("text", "value_text"))
_TAIL = pl.coalesce(*(pl.when(each.value == KIND).then(words) for each, words in _WORDING.items()), pl.lit(""))


def explain(records: Records, faults: pl.DataFrame) -> pl.DataFrame:
    """Give each fault its reason. A range that is unknown, or is the whole circle, is left out."""
    table, angles = records.table, [each.name for each in records.attributes if each.circular]
    time = table[TIME].gather(faults["record"]) if TIME in table else pl.lit(None, TIME_TYPE).alias(TIME)
    whole_circle = pl.col("feature").is_in(angles) & (HIGH - LOW >= 360)
    lead = (
        pl.when(KIND == FaultKind.IMPOSSIBLE)
        .then(pl.lit("but only"))
        .when(
            LOW.is_not_nan()
            & ~whole_circle
            & ~KIND.is_in([kind.value for kind in (*verdict.WORDING, *physics.WORDING)])
        )
        .then(pl.lit("usually"))
    )
    texts = with_texts(records, _as_rises(faults).with_columns(time))
    texts = texts.with_columns(*faults[_NUMBERS], value_text=_VALUE_TEXT)
    return texts.select(explanation(lead, _TAIL, judged=True)).collect()


def _as_rises(faults: pl.DataFrame) -> pl.DataFrame:
    """Give a counter's value and range as rises, since its totals say little."""
    if not faults["previous"].count():
        return faults.with_columns(rose=False)
    rose = (VALUE >= _PREVIOUS).fill_null(False) & ~KIND.is_in([FaultKind.STUCK.value, FaultKind.DRIFT.value])
    rises = (pl.when(rose).then((pl.col(name) - _PREVIOUS).clip(0)).otherwise(name).alias(name) for name in _NUMBERS)
    return faults.with_columns(*rises, rose=rose)
