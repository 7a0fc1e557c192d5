"""Says in words why a record was flagged."""

import numpy as np
import polars as pl

from stream_detector.core.arrays import Floats
from stream_detector.core.records import Records

_KIND, _VALUE, _LOW, _HIGH, _SIZE = (pl.col(name) for name in ("kind", "value", "low", "high", "size"))
_ROUNDABLE = 1e15  # Rounding a larger number would only add stray digits.
_TEMPERATURE = r"(?i)temp|dew_?point"  # The name of an attribute that has no unit, and may well be in °C.


def explain(records: Records, faults: pl.DataFrame) -> pl.DataFrame:
    """Give each fault its `kind`, `unit`, `direction` and `reason`. A sensor's come with a kind and a `size`."""
    units = {attribute.name: attribute.unit for attribute in records.attributes}
    sensed = "kind" in faults
    low, high = faults["low"].to_numpy(), faults["high"].to_numpy()
    shown = {
        f"{name}_text": _text(rounded(faults[name].to_numpy(), high - low, finer))
        for name, finer in (("value", 2), ("low", 0), ("high", 0), ("size", 0))
        if name in faults
    }
    faults = faults.with_columns(unit=faults["feature"].replace_strict(units, return_dtype=pl.String), **shown)
    described = _sensor_words(faults.lazy()) if sensed else _table_words(faults.lazy())
    unit = pl.when(pl.col("unit").is_in(["", "°"])).then("unit").otherwise(" " + pl.col("unit"))
    reason = pl.format("{} {}{}, {} {} to {}{}", "feature", "value_text", unit, "lead", "low_text", "high_text", "tail")
    direction = pl.when(_KIND != "stuck").then(pl.when(_SIZE > 0).then(pl.lit("up")).otherwise(pl.lit("down")))
    columns = "record", "feature", "value", "low", "high", "strain", "kind", "unit"
    return described.select(*columns, direction=direction, reason=reason).collect()


def reasons(count: int, explained: pl.DataFrame) -> pl.Series:
    """One for each of `count` records, null where it has no fault."""
    joined = explained.group_by("record").agg(pl.col("reason").str.join("; "))
    return pl.Series(dtype=pl.String).clear(count).scatter(joined["record"], joined["reason"])


def _table_words(faults: pl.LazyFrame) -> pl.LazyFrame:
    partner, inside = pl.col("partner"), _VALUE.is_between(_LOW, _HIGH)
    kind = pl.when(partner.is_not_null()).then(pl.lit("relation")).when(inside).then(pl.lit("combination"))
    together = pl.when(inside).then(pl.lit(": rare beside the other values")).otherwise(pl.lit(""))
    return faults.with_columns(
        kind=kind.otherwise(pl.lit("out of range")),
        size=_VALUE - (_LOW + _HIGH) / 2,
        lead=pl.lit("usually"),
        tail=pl.coalesce(" given " + partner, together),
    )


def _sensor_words(faults: pl.LazyFrame) -> pl.LazyFrame:
    celsius = (pl.col("unit") == "°C") | (pl.col("unit") == "") & pl.col("feature").str.contains(_TEMPERATURE)
    fahrenheit = celsius & _KIND.is_in(["jump", "offset", "drift"]) & ((_VALUE - 32) / 1.8).is_between(_LOW, _HIGH)
    size = pl.col("size_text").str.strip_prefix("-")
    side = pl.when(_SIZE > 0).then(pl.lit("above")).otherwise(pl.lit("below"))
    tails = {
        "jump": pl.when(pl.col("unit") == "°")
        .then(": a turn of " + size)
        .when(_SIZE > 0)
        .then(": a jump of " + size)
        .otherwise(": a drop of " + size),
        "drift": pl.format(": {} {} its level", size, side),
        "offset": pl.format(": still {} {} its last sound reading", size, side),
        "stuck": pl.format(": unchanged for {} readings", _SIZE.round().cast(pl.Int64, strict=False)),
        "wrong units": pl.lit(": it looks like °F"),
        "impossible": pl.lit(" is possible"),
    }
    return faults.with_columns(kind=pl.when(fahrenheit).then(pl.lit("wrong units")).otherwise(_KIND)).with_columns(
        lead=pl.when(_KIND == "impossible").then(pl.lit("but only")).otherwise(pl.lit("usually")),
        tail=pl.coalesce(pl.when(kind == _KIND).then(tail) for kind, tail in tails.items()),
    )


def rounded(numbers: Floats, width: Floats, finer: int = 0) -> Floats:
    """To as many decimals as a range of that width deserves, and `finer` more."""
    with np.errstate(all="ignore"):
        scale = 10 ** (1 + finer - np.floor(np.log10(np.abs(width) / 3)))
        result = np.round(numbers * scale) / scale + 0.0  # The sum turns -0 into 0.
    return np.where(np.abs(result) < _ROUNDABLE, result, numbers)


def _text(numbers: Floats) -> pl.Series:
    exact = pl.Series(numbers)
    tidy = exact.round_sig_figs(12).zip_with(pl.Series(np.abs(numbers) < _ROUNDABLE), exact)
    return tidy.cast(pl.String).str.strip_suffix(".0")
