"""Combines the detector's scores for sensor records with what their own series found."""

import math

import numpy as np
import polars as pl

from stream_detector.alerts.faults import FaultKind
from stream_detector.core.arrays import Bools, Floats, Structured
from stream_detector.core.packed import packed_values
from stream_detector.core.records import Records, own_name
from stream_detector.feeds.sensors.findings import Findings
from stream_detector.feeds.sensors.model.basics import USUAL
from stream_detector.feeds.sensors.urgency import DOUBTED
from stream_detector.feeds.sensors.views import Family
from stream_detector.fnrof.approximations import Verdicts, approximate
from stream_detector.fnrof.batch import ScoredBatch

FEATURES = tuple(family.name.lower() for family in Family)

_GRID_WEIGHT = 0.02  # Tuned on the sets of `python -m benchmarks.series`.
_MOST_Z, _MOST_PEERS = 4.0, 1.5
_FIXED_SHARE, _MOST_OF_FIXED = 0.8, 4.0
_LEEWAY = 16.0  # The fitted cuts hold back an alarm at a lone reading, the more so the more attributes there are.
_HIGH_SCORE, _PLAIN_SCORE = 20.0, 5.0  # These stand in for the detector's score of a record that it has not judged.


def exceedance_of(z_score: Floats, false_alarm_rate: float) -> Floats:
    """Scale z-scores to 0 at the edge of the usual range and 1 at the fixed cut, tuned on weather stations."""
    return (z_score / USUAL - 1) * math.pow(false_alarm_rate / 0.002, 0.4)


def combined_verdicts(scored: ScoredBatch, findings: Findings) -> Verdicts:
    """Label records between the fitted cuts, which follow the feed, and the fixed ones, which hold steady.

    The fixed ones alone judge while the detector warms up. An alarm is an outlier.
    """
    summaries, merged = findings.summaries, scored.merged
    fixed, fitted = exceedance_of(summaries["z_score"], scored.settings.false_alarm_rate), merged.exceedance
    fitted_rows = np.zeros(len(fixed), np.bool_)
    for baseline, rows in scored.parts:
        fitted_rows[rows] = FEATURES[0] in baseline.names
    # Only the fitted cuts allow for long tails and for many attributes, so the fixed ones may lower them just a little.
    most = 4 / np.maximum(summaries["readings"], 4)
    alone = np.where(summaries["decided"], fixed, np.minimum(fixed, most * fixed))
    exceedance = np.where(fitted_rows, fitted + np.minimum(_FIXED_SHARE * (fixed - fitted), most), alone)
    # A usual reading is never doubted, nor a nearly usual one blamed for what the views show of an earlier fault.
    exceedance = np.minimum(exceedance, np.maximum(fixed, _MOST_OF_FIXED * fixed))
    of_views = _exceedance_of_urgency(summaries)
    allowed = np.where(fitted_rows, fitted, 0) + _LEEWAY / np.maximum(summaries["readings"], 1.0) ** 3
    exceedance = np.maximum(exceedance, np.where(summaries["decided"], of_views, np.minimum(of_views, allowed)))
    of_grids = np.where(fitted_rows, merged.score, np.where(summaries["decided"], _HIGH_SCORE, _PLAIN_SCORE))
    # A z-score is surer where the entity's other attributes have had their say in it.
    own = np.log(np.clip(summaries["z_score"] / USUAL, 1, _MOST_Z)) * np.minimum(summaries["readings"] - 1, _MOST_PEERS)
    score = summaries["score"] + own + _GRID_WEIGHT * of_grids
    return approximate(merged._replace(exceedance=exceedance, score=score))


def sensor_faults(records: Records, findings: Findings, flagged: Bools, false_alarm_rate: float) -> pl.DataFrame:
    """List the unusual readings of flagged records, each record's worst first."""
    found = findings.faults[flagged[findings.faults["record"]]]
    exceedance = np.maximum(exceedance_of(found["z_score"], false_alarm_rate), _exceedance_of_urgency(found))
    shared = found["kind"] == FaultKind.RELATION.value  # Either of two attributes may be to blame.
    order = np.lexsort((-exceedance, -found["z_score"].clip(USUAL), shared, found["record"]))
    found, names = found[order], pl.Series([*map(own_name, findings.names), None], dtype=pl.String)
    features, text = names.gather(found["column"].copy()), pl.Series(dtype=pl.String).clear(len(found))
    value = packed_values(records.table, found["record"].astype(np.int64), features)
    for column in np.unique(found["column"][unpacked := np.isnan(value)]):
        rows = np.flatnonzero(unpacked & (found["column"] == column))
        cells = records.table[findings.names[column]].gather(found["record"][rows])
        if cells.dtype == pl.String:
            text.scatter(rows, cells)
        else:
            value[rows] = cells
    return pl.DataFrame(
        {
            "record": found["record"].astype(np.int64),
            "feature": features,
            "partner": names.gather(found["partner"].copy()),
            "value": value,
            "text": text,
            "previous": pl.Series(found["previous"].copy(), nan_to_null=True),
            "level": found["level"].copy(),
            "exceedance": exceedance[order],
            **{
                name: found[name].copy()
                for name in ("low", "high", "kind", "size", "severity", "cause", "neighbours", "since")
            },
        }
    )


def _exceedance_of_urgency(found: Structured) -> Floats:
    """Scale urgencies to 0 where doubt begins, and just past 1 at an alarm."""
    urgency = found["urgency"].astype(np.float64)
    return np.where(urgency >= 1, 1e-6, 0) + (urgency - DOUBTED) / (1 - DOUBTED)
