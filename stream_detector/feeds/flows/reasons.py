"""Says in words why a flow was flagged."""

import numpy as np
import polars as pl

from stream_detector.core.columns import indices, nulls, numbers
from stream_detector.core.records import ENTITY, Records
from stream_detector.feeds.flows.behaviours import BEHAVIOURS
from stream_detector.feeds.flows.behaviours.base import FINDING, UNTOLD
from stream_detector.feeds.flows.features import scale_of
from stream_detector.feeds.flows.history import Findings
from stream_detector.feeds.reasons import reasons


def _spelt(number: pl.Expr) -> pl.Expr:
    return (number.round(3) + 0.0).cast(pl.String).str.strip_suffix(".0")


_NAMES = pl.Series([behaviour.rule.name for behaviour in BEHAVIOURS])
_SENTENCES = [pl.format("{} {}", ENTITY, each.sentence).fill_null(each.rule.name) for each in BEHAVIOURS]
_HOSTS = pl.format("{} to {}: ", ENTITY, "destination").fill_null("")
_USUAL = (_spelt(pl.col(end).round_sig_figs(2)) for end in ("low", "high"))
_CLAUSE = pl.coalesce(
    pl.format("{} {} is unusual", "feature", "text"),
    pl.format("{} {}, usually {} to {}", "feature", _spelt(pl.col("value")), *_USUAL),
) + (" given " + pl.col("partner")).fill_null("")


def behaviour_sentences(table: pl.DataFrame, findings: Findings) -> pl.DataFrame | None:
    """Give the flows that show a behaviour as `sightings` wants them, each with a sentence of evidence."""
    rows, found = findings.rows, findings.found
    if not len(rows):
        return None
    sentences, behaviours = nulls(len(rows)), found["behaviour"].copy()
    for index in np.flatnonzero(np.bincount(behaviours)):
        some, sentence = np.flatnonzero(behaviours == index), _SENTENCES[index]
        at, needed = indices(rows[some]), dict.fromkeys(sentence.meta.root_names())
        flows = pl.DataFrame(
            {name: found[name][some] if name in FINDING.defaults else table[name][at] for name in needed}
        )
        sentences.scatter(indices(some), flows.lazy().select(sentence).collect(engine="in-memory").to_series())
    untold = dict(zip(UNTOLD, found["untold"].T.copy(), strict=True))
    told = {"row": rows, "name": _NAMES[indices(behaviours)], "reason": sentences}
    told |= {name: found[name].copy() for name in ("severity", "amount")}
    counts = {"flows": untold.pop("flows").astype(np.int64), "since": (found["first"] * 1e6).round().astype(np.int64)}
    return pl.DataFrame(told | counts | untold)


def flow_reasons(records: Records, faults: pl.DataFrame | None) -> pl.Series:
    """Give each flow's reason, or null. Values are the flow's own, not the features made of them."""
    table = records.table
    if faults is None or faults.is_empty():
        return nulls(len(table))
    said = reasons(len(table), _clauses(table, faults))
    if ENTITY in table and "destination" in table:
        rows = indices(np.unique(faults["record"].to_numpy()))
        flows = pl.DataFrame([table[ENTITY][rows], table["destination"][rows], said[rows].alias("said")])
        said.scatter(rows, flows.select(_HOSTS + pl.col("said")).to_series())
    return said


def _clauses(table: pl.DataFrame, faults: pl.DataFrame) -> pl.DataFrame:
    """Describe each fault."""
    records, features = faults["record"].to_numpy(), faults["feature"].to_numpy()
    texts, values = nulls(len(faults)), np.full(len(faults), np.nan)
    usual = np.array([numbers(faults[end]) for end in ("low", "high")])
    for name in set(features):
        some, column = np.flatnonzero(features == name), table[name]
        if column.dtype == pl.String:
            texts.scatter(indices(some), column[indices(records[some])])
        else:
            values[some], usual[:, some] = numbers(column)[records[some]], scale_of(name).undo(usual[:, some])
    low, high = np.maximum(usual, np.fmin(values, 0))  # The blur reaches below zero where no value does.
    own = pl.DataFrame({"text": texts, "value": pl.Series(values, nan_to_null=True), "low": low, "high": high})
    return own.hstack([faults[name] for name in ("record", "feature", "partner")]).select("record", reason=_CLAUSE)
