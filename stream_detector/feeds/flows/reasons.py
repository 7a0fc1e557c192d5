"""Says in words why a flow was flagged."""

import numpy as np
import polars as pl

from stream_detector.core.records import ENTITY, Records
from stream_detector.feeds.flows.behaviours import BEHAVIOURS
from stream_detector.feeds.flows.behaviours.base import UNTOLD
from stream_detector.feeds.flows.features import scale_of
from stream_detector.feeds.flows.history import Findings
from stream_detector.feeds.reasons import reasons

_IN_SENTENCES = (ENTITY, "destination", "destination_port", "protocol", "service")


def behaviour_sentences(table: pl.DataFrame, findings: Findings) -> pl.DataFrame | None:
    """Give the flows that show a behaviour as `sightings` wants them, each with a sentence of evidence."""
    rows, found = findings.rows, findings.found
    if not len(rows):
        return None
    numbers = {name: found[name].copy() for name in found.dtype.names or () if name != "untold"}
    flows = table[rows, _IN_SENTENCES].hstack(pl.DataFrame(numbers))
    names, sentences = (pl.Series(dtype=pl.String).clear(len(rows)) for _ in range(2))
    for index in np.unique(numbers["behaviour"]):
        behaviour, some = BEHAVIOURS[index], np.flatnonzero(numbers["behaviour"] == index)
        said = flows[some].lazy().select(pl.format("{} {}", ENTITY, behaviour.sentence).fill_null(behaviour.rule.name))
        sentences.scatter(some, said.collect(engine="in-memory").to_series())
        names.scatter(some, behaviour.rule.name)
    untold = dict(zip(UNTOLD, found["untold"].T.copy(), strict=True))
    told = {"row": rows, "name": names, "severity": flows["severity"], "reason": sentences, "amount": flows["amount"]}
    counts = {"flows": untold.pop("flows").astype(np.int64), "since": (numbers["first"] * 1e6).round().astype(np.int64)}
    return pl.DataFrame(told | counts | untold)


def flow_reasons(records: Records, faults: pl.DataFrame | None, named: pl.DataFrame | None = None) -> pl.Series:
    """Give each flow's reason, or null. Values are the flow's own, not the features made of them."""
    table, said = records.table, reasons(len(records), None)
    if faults is not None and len(faults):
        by_feature = faults.with_row_index("rank").partition_by("feature")
        clauses = pl.concat(_clauses(some, table[some["feature"][0]].gather(some["record"])) for some in by_feature)
        said = reasons(len(records), clauses.sort("rank"))
        if ENTITY in table and "destination" in table:
            rows = said.is_not_null().arg_true()
            hosts = table[rows, (ENTITY, "destination")].select(pl.format("{} to {}: ", ENTITY, "destination"))
            said = said.scatter(rows, hosts.to_series().fill_null("") + said.gather(rows))
    return said if named is None else said.scatter(named["row"], named["reason"])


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
