"""Joins the detector's verdicts on sensor records with what their entities' histories found."""

import numpy as np
import polars as pl

from stream_detector.core.arrays import Bools
from stream_detector.core.records import Records
from stream_detector.feeds.base import Findings
from stream_detector.feeds.sensors.checks import USUAL
from stream_detector.feeds.sensors.features import strain_of
from stream_detector.fnrof.approximations import Label, Verdicts, labels_of, memberships

_KINDS = pl.Series(["jump", "offset", "drift", "stuck", "impossible"])
_SCORE_WEIGHT = 0.05
_HIGH_SCORE = 20.0  # Stands in for the detector's score of a record that it was not shown.
_MOST_FAULTS = 3


def settle(verdicts: Verdicts, findings: Findings, decided: Bools, false_alarm_rate: float) -> None:
    """Meet halfway between the fitted cuts, which follow the feed, and the fixed ones, which hold steady."""
    strangest = np.fmax.reduce(findings.strangeness, axis=0, initial=0)
    fixed = strain_of(strangest, false_alarm_rate)
    # Only the fitted cuts allow for long tails and for many attributes, so the fixed ones may lower them just a little.
    most = 2 / np.maximum(np.isfinite(findings.strangeness).sum(axis=0), 4)
    strain = np.where(decided, fixed, verdicts.strain + np.minimum((fixed - verdicts.strain) / 2, most))
    verdicts.strain[:] = np.where(fixed < 0, np.minimum(strain, fixed), strain)  # Usual readings are never doubted.
    verdicts.lower[:], verdicts.upper[:] = memberships(verdicts.strain)
    verdicts.label[:] = np.where(np.isnan(strain), Label.WARMING, labels_of(verdicts.lower, verdicts.upper))
    verdicts.cluster[verdicts.label != Label.NORMAL] = -1
    verdicts.score[:] = np.log1p(strangest) + _SCORE_WEIGHT * np.where(decided, _HIGH_SCORE, verdicts.score)


def sensor_faults(records: Records, findings: Findings, flagged: Bools, false_alarm_rate: float) -> pl.DataFrame:
    """The readings of flagged records that are outside their usual range, worst first."""
    places = np.flatnonzero(flagged)
    strangeness = findings.strangeness[:, places].T
    ranked = np.argsort(-strangeness, axis=1, kind="stable")[:, :_MOST_FAULTS]
    worst = np.take_along_axis(strangeness, ranked, axis=1)
    place, rank = np.nonzero((worst > USUAL) | (np.arange(worst.shape[1]) == 0))
    at = attribute, record = ranked[place, rank], places[place]
    value = np.empty(len(record))
    for index in np.unique(attribute):
        value[attribute == index] = records.table[findings.names[index]].gather(record[attribute == index])
    return pl.DataFrame(
        {
            "record": record,
            "feature": pl.Series(findings.names, dtype=pl.String).gather(attribute),
            "value": value,
            "low": findings.low[at],
            "high": findings.high[at],
            "strain": strain_of(findings.strangeness[at], false_alarm_rate),
            "kind": _KINDS.gather(findings.kind[at].astype(np.int64)),
            "size": findings.size[at],
        }
    )
