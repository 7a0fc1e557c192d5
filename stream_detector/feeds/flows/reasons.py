"""Says in words why a flow was flagged."""

import polars as pl

from stream_detector.core.records import ENTITY, Records
from stream_detector.feeds.flows.features import scale_of
from stream_detector.feeds.reasons import reasons


def flow_reasons(records: Records, faults: pl.DataFrame | None) -> pl.Series:
    """Give each flow's reason, or null. Values are the flow's own, not the features made of them."""
    table = records.table
    if faults is None or faults.is_empty():
        return reasons(len(records), None)
    by_feature = faults.with_row_index("rank").partition_by("feature")
    clauses = pl.concat(_clauses(some, table[some["feature"][0]].gather(some["record"])) for some in by_feature)
    said = reasons(len(records), clauses.sort("rank"))
    if ENTITY not in table or "destination" not in table:
        return said
    return table.select(pl.format("{} to {}: ", ENTITY, "destination").fill_null("") + said).to_series()


def _clauses(faults: pl.DataFrame, values: pl.Series) -> pl.DataFrame:
    """Describe the faults of one attribute."""
    if values.dtype == pl.String:
        clause = pl.format("{} {} is unusual", "feature", values)
    else:
        low, high = (pl.lit(scale_of(values.name).undo(faults[end].to_numpy())) for end in ("low", "high"))
        # The blur reaches below zero where no value does.
        ends = (end.clip(pl.lit(values).clip(upper_bound=0)).round_sig_figs(2) for end in (low, high))
        clause = pl.format("{} {}, usually {} to {}", "feature", *map(_spelt, (pl.lit(values), *ends)))
    return faults.select("rank", "record", reason=clause + (" given " + pl.col("partner")).fill_null(""))


def _spelt(number: pl.Expr) -> pl.Expr:
    return (number.round(3) + 0.0).cast(pl.String).str.strip_suffix(".0")
