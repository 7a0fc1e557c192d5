"""Puts faults into words. Each feed supplies the part of a reason that is its own."""

import numpy as np
import polars as pl

from stream_detector.alerts.faults import Direction, FaultKind
from stream_detector.core.arrays import Floats
from stream_detector.core.records import Records

# The columns of a table of faults, for expressions.
KIND, VALUE, LOW, HIGH, SIZE, UNIT = (pl.col(name) for name in ("kind", "value", "low", "high", "size", "unit"))

_ROUNDABLE = 1e15  # Rounding a larger number would only add stray digits.
_FINER_DECIMALS = {"value": 2, "low": 0, "high": 0, "size": 0}


def with_texts(records: Records, faults: pl.DataFrame) -> pl.LazyFrame:
    """Add each fault's `unit`, and its numbers as they are to be shown: `value_text`, `low_text` and so on."""
    units = {attribute.name: attribute.unit for attribute in records.attributes}
    width = faults["high"].to_numpy() - faults["low"].to_numpy()
    texts = {
        f"{name}_text": _text(rounded(faults[name].to_numpy(), width, finer)) for name, finer in _FINER_DECIMALS.items()
    }
    return faults.with_columns(unit=faults["feature"].replace_strict(units, return_dtype=pl.String), **texts).lazy()


def explained(faults: pl.LazyFrame, lead: pl.Expr, tail: pl.Expr) -> pl.DataFrame:
    """Give each fault its `direction`, and a `reason` of the form "NAME VALUE, lead LOW to HIGH tail"."""
    unit = pl.when(UNIT.is_in(["", "°"])).then(UNIT).otherwise(" " + UNIT)
    reason = pl.format("{} {}{}, {} {} to {}{}", "feature", "value_text", unit, lead, "low_text", "high_text", tail)
    direction = pl.when(SIZE > 0).then(pl.lit(Direction.UP.value)).otherwise(pl.lit(Direction.DOWN.value))
    columns = "record", "feature", "value", "low", "high", "exceedance", "kind", "unit"
    return faults.select(*columns, direction=pl.when(KIND != FaultKind.STUCK).then(direction), reason=reason).collect()


def reasons(count: int, faults: pl.DataFrame | None) -> pl.Series:
    """Join the reasons of each record's faults. A record with none has null."""
    none = pl.Series(dtype=pl.String).clear(count)
    if faults is None:
        return none
    joined = faults.group_by("record").agg(pl.col("reason").str.join("; "))
    return none.scatter(joined["record"], joined["reason"])


def rounded(numbers: Floats, width: Floats, finer: int = 0) -> Floats:
    """Round to as many decimals as a range of that width deserves, and `finer` more."""
    with np.errstate(all="ignore"):
        scale = 10 ** (1 + finer - np.floor(np.log10(np.abs(width) / 3)))
        result = np.round(numbers * scale) / scale + 0.0  # The sum turns -0 into 0.
    return np.where(np.abs(result) < _ROUNDABLE, result, numbers)


def _text(numbers: Floats) -> pl.Series:
    exact = pl.Series(numbers)
    tidy = exact.round_sig_figs(12).zip_with(pl.Series(np.abs(numbers) < _ROUNDABLE), exact)
    return tidy.cast(pl.String).str.strip_suffix(".0")
