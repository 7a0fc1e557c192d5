"""Combines the detector's scores for sensor records with what their own series found."""

import math

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Structured
from stream_detector.core.records import Records
from stream_detector.feeds.sensors.model.basics import USUAL
from stream_detector.feeds.sensors.reading import FINDING
from stream_detector.fnrof.approximations import Merged, Verdicts, approximate

_SCORE_WEIGHT = 0.05
_HIGH_SCORE = 20.0  # Stands in for the detector's score of a record that it was not shown.
_MOST_FAULTS = 3


class Findings(Struct):
    """What its own series says of each reading of a batch."""

    names: tuple[str, ...]
    found: Structured  # A `FINDING` for each name and record.
    decided: Bools  # Records that are outliers beyond doubt.

    def __post_init__(self) -> None:
        self.found = FINDING.adopt(self.found)


def exceedance_of(z_score: Floats, false_alarm_rate: float) -> Floats:
    """Scale z-scores to 0 at the edge of the usual range and 1 at the fixed cut, tuned on weather stations."""
    return (z_score / USUAL - 1) * math.pow(false_alarm_rate / 0.002, 0.4)


def combined_verdicts(merged: Merged, findings: Findings, false_alarm_rate: float) -> Verdicts:
    """Label records halfway between the fitted cuts, which follow the feed, and the fixed ones, which hold steady."""
    z_scores, decided = findings.found["z_score"], findings.decided
    greatest = np.fmax.reduce(z_scores, axis=0, initial=0)
    fixed, fitted = exceedance_of(greatest, false_alarm_rate), merged.exceedance
    # Only the fitted cuts allow for long tails and for many attributes, so the fixed ones may lower them just a little.
    most = 2 / np.maximum(np.isfinite(z_scores).sum(axis=0), 4)
    exceedance = np.where(decided, fixed, fitted + np.minimum((fixed - fitted) / 2, most))
    exceedance = np.where(fixed < 0, np.minimum(exceedance, fixed), exceedance)  # Usual readings are never doubted.
    score = np.log1p(greatest) + _SCORE_WEIGHT * np.where(decided, _HIGH_SCORE, merged.score)
    return approximate(merged._replace(exceedance=exceedance, score=score))


def sensor_faults(records: Records, findings: Findings, flagged: Bools, false_alarm_rate: float) -> pl.DataFrame:
    """List the readings of flagged records that are outside their usual range, worst first."""
    rows = np.flatnonzero(flagged)
    z_scores = findings.found["z_score"][:, rows].T
    ranked = np.argsort(-z_scores, axis=1, kind="stable")[:, :_MOST_FAULTS]
    worst = np.take_along_axis(z_scores, ranked, axis=1)
    index, rank = np.nonzero((worst > USUAL) | (np.arange(worst.shape[1]) == 0))
    attribute, record = ranked[index, rank], rows[index]
    found, value = findings.found[attribute, record], np.empty(len(record))
    for each in np.unique(attribute):
        value[attribute == each] = records.table[findings.names[each]].gather(record[attribute == each])
    return pl.DataFrame(
        {
            "record": record,
            "feature": pl.Series(findings.names, dtype=pl.String).gather(attribute),
            "value": value,
            "exceedance": exceedance_of(found["z_score"], false_alarm_rate),
            **{name: found[name].copy() for name in ("low", "high", "kind", "size")},
        }
    )
