"""Puts faults into words. Each feed supplies the part of a reason that is its own."""

import numpy as np
import polars as pl

from stream_detector.alerts.faults import Cause, Direction, FaultKind
from stream_detector.core.arrays import Floats
from stream_detector.core.columns import nulls
from stream_detector.core.records import Records, own_name

# The columns of a table of faults, for expressions.
KIND, VALUE, LOW, HIGH, SIZE, UNIT = (pl.col(name) for name in ("kind", "value", "low", "high", "size", "unit"))

_MOST_NAMED, _MORE = 3, "; and {} more"
_NAMED = pl.col("reason").head(_MOST_NAMED).str.join("; ")
_REST = (
    pl.when(pl.len() > _MOST_NAMED).then(pl.format(_MORE, pl.len() - _MOST_NAMED)).otherwise(pl.lit("")).alias("more")
)
# The severity is left to the incident.
_UNJUDGED = {"severity": -1, "cause": Cause.UNKNOWN.value, "previous": None, "level": None}
_UNDIRECTED = [FaultKind[name].value for name in ("STUCK", "NEVER_MOVED", "NOISE", "SHAPE", "NEW_STATE", "LONG_STATE")]
_ROUNDABLE = 1e15  # Rounding a larger number would only add stray digits.
_FINER_DECIMALS = {"value": 2, "low": 0, "high": 0, "size": 0}
_NUMBER = pl.col("number")
_TIDY = (
    pl.when(_NUMBER.abs() < _ROUNDABLE)
    .then(_NUMBER.round_sig_figs(12))
    .otherwise(_NUMBER)
    .cast(pl.String)
    .str.strip_suffix(".0")
)


def with_texts(records: Records, faults: pl.DataFrame) -> pl.LazyFrame:
    """Add each fault's `unit`, and its numbers as they are to be shown: `value_text`, `low_text` and so on."""
    units = {own_name(attribute.name): attribute.unit for attribute in records.attributes}
    width = faults["high"].to_numpy() - faults["low"].to_numpy()
    shown = _text(np.concatenate([rounded(faults[name].to_numpy(), width, n) for name, n in _FINER_DECIMALS.items()]))
    texts = [shown.slice(n * len(faults), len(faults)).alias(f"{name}_text") for n, name in enumerate(_FINER_DECIMALS)]
    unit = pl.Series("unit", [units.get(name, "") for name in faults["feature"].to_list()], pl.String)
    return faults.hstack([unit, *texts]).lazy()


def explanation(lead: pl.Expr, tail: pl.Expr, judged: bool = False) -> list[pl.Expr]:
    """Select the faults' columns, with a `direction` and a `reason` of the form "NAME VALUE, lead LOW to HIGH tail".

    Where the lead is null, so is the range. Faults that are `judged` have their own `severity`, `cause` and
    `level`, and a counter's have its `previous` reading.
    """
    unit = pl.when(UNIT.is_in(["", "°"])).then(UNIT).otherwise(" " + UNIT)
    usual = pl.format(", {} {} to {}", lead, "low_text", "high_text").fill_null("")
    reason = pl.format("{} {}{}{}{}", "feature", "value_text", unit, usual, tail)
    direction = pl.when(SIZE > 0).then(pl.lit(Direction.UP.value)).otherwise(pl.lit(Direction.DOWN.value))
    direction = pl.when(~KIND.is_in(_UNDIRECTED)).then(direction)
    columns = pl.col("record", "feature", "value", "low", "high", "exceedance", "kind", "unit")
    verdicts = (pl.col(name) if judged else pl.lit(default).alias(name) for name, default in _UNJUDGED.items())
    return [columns, *verdicts, direction.alias("direction"), reason.alias("reason")]


def reasons(count: int, faults: pl.DataFrame | None) -> pl.Series:
    """Join the reasons of each record's faults. A record with none has null."""
    none = nulls(count)
    if faults is None:
        return none
    named = faults.group_by("record").agg(_NAMED, _REST)
    return none.scatter(named["record"], named["reason"] + named["more"])


def joined(parts: list[str]) -> str:
    """Join the reasons of an incident's faults, as `reasons` does a record's."""
    return "; ".join(parts[:_MOST_NAMED]) + (_MORE.format(len(parts) - _MOST_NAMED) if parts[_MOST_NAMED:] else "")


def rounded(numbers: Floats, width: Floats, finer: int = 0) -> Floats:
    """Round to as many decimals as a range of that width deserves, and `finer` more."""
    with np.errstate(all="ignore"):
        scale = 10 ** (1 + finer - np.floor(np.log10(np.abs(width) / 3)))
        result = np.round(numbers * scale) / scale + 0.0  # The sum turns -0 into 0.
    return np.where(np.abs(result) < _ROUNDABLE, result, numbers)


def _text(numbers: Floats) -> pl.Series:
    return pl.Series(numbers).to_frame("number").select_seq(_TIDY).to_series()
