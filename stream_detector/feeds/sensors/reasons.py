"""Says in words why a sensor's reading was flagged."""

import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.records import Records
from stream_detector.feeds.reasons import HIGH, KIND, LOW, UNIT, VALUE, explained, with_texts
from stream_detector.feeds.sensors.checks import CHECKS

_TEMPERATURE = r"(?i)temp|dew_?point"  # The name of an attribute that has no unit, and may well be in °C.
_WORDING = {
    **{kind: words for check in CHECKS for kind, words in check.wording.items()},
    FaultKind.WRONG_UNITS: pl.lit(": it looks like °F"),
    FaultKind.IMPOSSIBLE: pl.lit(" is possible"),
}


def explain(records: Records, faults: pl.DataFrame) -> pl.DataFrame:
    """Give each fault its reason. A temperature that would be usual in °F is one of wrong units."""
    celsius = (UNIT == "°C") | (UNIT == "") & pl.col("feature").str.contains(_TEMPERATURE)
    moved = KIND.is_in([FaultKind.JUMP.value, FaultKind.OFFSET.value, FaultKind.DRIFT.value])
    fahrenheit = celsius & moved & ((VALUE - 32) / 1.8).is_between(LOW, HIGH)
    kind = pl.when(fahrenheit).then(FaultKind.WRONG_UNITS.value).otherwise(KIND).alias("kind")
    lead = pl.when(KIND == FaultKind.IMPOSSIBLE).then(pl.lit("but only")).otherwise(pl.lit("usually"))
    tail = pl.coalesce(pl.when(each.value == KIND).then(words) for each, words in _WORDING.items())
    return explained(with_texts(records, faults).with_columns(kind), lead, tail)
