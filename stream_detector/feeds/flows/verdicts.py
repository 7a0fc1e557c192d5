"""Combines the detectors' scores for flows with the behaviours that they show."""

import copy
import functools

import numpy as np
import polars as pl

from stream_detector.alerts.intrusion import Severity
from stream_detector.core.columns import indices
from stream_detector.core.records import Records
from stream_detector.feeds.base import Judgement, Ranges
from stream_detector.feeds.flows.behaviours import BEHAVIOURS
from stream_detector.feeds.flows.extractor import FlowEvidence
from stream_detector.feeds.flows.features import scale_of
from stream_detector.feeds.flows.reasons import behaviour_sentences, flow_reasons
from stream_detector.fnrof.approximations import approximate
from stream_detector.fnrof.batch import ScoredBatch

# What stands in for the detector's figures, for a flow of medium severity. Few other flows score so high.
_NAMED_EXCEEDANCE, _NAMED_SCORE = 3.0, 20.0
_MEASURES = pl.Series("feature", [behaviour.measure.name for behaviour in BEHAVIOURS])


def judge_flows(records: Records, evidence: FlowEvidence, scored: ScoredBatch) -> Judgement:
    """Label a batch. The judgement's details are the flows that show a behaviour, with their findings."""
    merged, faults = copy.deepcopy(scored.merged), []
    if (flagged := scored.verdicts().flagged).any():
        faults.append(scored.faults(evidence.names, lambda rows: evidence.values[rows].astype(np.float64), flagged))
    for part in evidence.by_direction:
        merged.surprise[part.rows], merged.exceedance[part.rows], merged.score[part.rows] = part.scores
        faults += [] if part.faults is None else [part.faults]
    blamed = pl.concat(faults) if faults else None

    findings, named = evidence.findings, behaviour_sentences(records.table, evidence.findings)
    decisive = findings.found["decisive"]
    rows, found = findings.rows[decisive], findings.found
    gravity = found["severity"][decisive] / Severity.MEDIUM.value
    merged.surprise[rows], merged.exceedance[rows] = 0, _NAMED_EXCEEDANCE * gravity
    merged.score[rows] = 1 if scored.settings.scoring == "paper" else _NAMED_SCORE * gravity
    reasons = flow_reasons(records, blamed)
    if named is not None and len(rows):
        reasons.scatter(indices(rows), named["reason"][indices(np.flatnonzero(decisive))])
        measures = pl.DataFrame({"record": rows, "feature": _MEASURES[indices(found["behaviour"][decisive])]})
        blamed = measures if blamed is None else pl.concat([blamed, measures], how="diagonal")
    usual_ranges = functools.cache(lambda: _usual_ranges(records, evidence, scored))
    return Judgement(records, approximate(merged, scored.settings.scoring), reasons, blamed, usual_ranges, named)


def _usual_ranges(records: Records, evidence: FlowEvidence, scored: ScoredBatch) -> Ranges:
    """Give the numeric attributes' ranges in their own units. The blur reaches below zero where no value does."""
    table, missing = records.table, dict(zip(evidence.names, np.isnan(evidence.values.T), strict=True))
    ranges = scored.usual_ranges({name: gaps for name, gaps in missing.items() if table[name].dtype == pl.Float64})
    for part in evidence.by_direction:
        for name, usual in zip(evidence.names, part.usual, strict=True):
            if name in ranges:
                ranges[name][:, part.rows] = np.where(missing[name][part.rows], np.nan, usual[:, None])
    return {
        name: np.maximum(scale_of(name).undo(usual), np.fmin(table[name].to_numpy(), 0))
        for name, usual in ranges.items()
    }
