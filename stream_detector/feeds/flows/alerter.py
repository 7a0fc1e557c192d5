"""The alerts that need no model: for behaviours, and for the other flows that the detectors find unusual."""

import functools

import numpy as np
import polars as pl

from stream_detector.alerts.intrusion import Finding, FlowVerdict, IntrusionAlert, Severity
from stream_detector.alerts.mutes import Mutes
from stream_detector.alerts.story import Sighting
from stream_detector.core.columns import indices, nulls
from stream_detector.core.stage import Task
from stream_detector.feeds.base import Alerter, Judgement
from stream_detector.feeds.flows.alert_groups import AlertGroups
from stream_detector.feeds.flows.behaviours import RULES
from stream_detector.feeds.flows.record import BEHAVIOUR, DIRECTION, IS_COUNTED, PART
from stream_detector.feeds.flows.rules import Rule
from stream_detector.fnrof.approximations import Label

_OUTLIER = Rule(FlowVerdict.OUTLIER.value)
# An inside host's outlier is for an analyst if the flow's size is this far out. Rates are the behaviours' to judge.
_FAR = 4.0
# It must be large as well: where most flows are look-ups, any document from a file server is far out. Not tuned.
_LARGE = pl.sum_horizontal("source_bytes", "destination_bytes") >= 100e6
_SIZES = ("source_bytes", "source_packets", "destination_bytes", "destination_packets")
_NOTABLE = pl.col("attribute").is_in(_SIZES) & _LARGE & (pl.col(DIRECTION).cast(pl.String) != "inbound")


class FlowAlerter(AlertGroups, Alerter):
    def __init__(self, task: Task, mutes: Mutes) -> None:
        super().__init__(task, mutes, (RULES | {_OUTLIER.name: _OUTLIER}).__getitem__)

    def process(self, first_row: int, judgement: Judgement) -> list[IntrusionAlert]:
        parts = [part for part in (_outliers(judgement), judgement.details) if part is not None]
        flagged = parts[0] if parts else pl.DataFrame()
        if len(parts) > 1:
            flagged = pl.concat(parts, how="diagonal_relaxed")
            flagged = flagged[indices(flagged["row"].to_numpy().argsort(kind="stable"))]
        return self.raise_alerts(judgement.records, flagged, functools.partial(_describe, judgement))


def _describe(judgement: Judgement, flow: Sighting) -> Finding:
    if flow.name != _OUTLIER.name:
        return Finding(FlowVerdict.BEHAVIOUR, {})
    return Finding(FlowVerdict.OUTLIER, {"score": judgement.verdicts.score.item(flow.row), "attribute": flow.attribute})


def _outliers(judgement: Judgement) -> pl.DataFrame | None:
    """List the outliers that show no behaviour."""
    table, verdicts, faults = judgement.records.table, judgement.verdicts, judgement.faults
    is_outlier = verdicts.label == Label.OUTLIER.value
    if judgement.details is not None:
        is_outlier[judgement.details["row"].to_numpy()] = False
    if not len(rows := np.flatnonzero(is_outlier)):
        return None
    attributes, exceedance, at = nulls(len(table)), verdicts.exceedance[rows], indices(rows)
    if faults is not None:
        blamed, worst = np.unique(faults["record"].to_numpy(), return_index=True)
        attributes.scatter(indices(blamed), faults["feature"][indices(worst)])
    # Where no behaviour can be named, outliers are all that an analyst has.
    grave = np.full(len(rows), BEHAVIOUR not in table)
    if (exceedance >= _FAR).any() and {DIRECTION, *_SIZES} <= set(table.columns):
        flows = pl.DataFrame([attributes[at].alias("attribute"), *(table[name][at] for name in (DIRECTION, *_SIZES))])
        grave |= (exceedance >= _FAR) & flows.select(_NOTABLE).to_series().fill_null(False).to_numpy()
    if PART in table:  # The whole flow is judged when its other half comes.
        grave &= table[rows].select(IS_COUNTED).to_series().to_numpy()
    return pl.DataFrame(
        {
            "row": rows,
            "name": _OUTLIER.name,
            "severity": np.where(grave, Severity.MEDIUM.value, Severity.LOW.value),
            "reason": judgement.reasons[at].fill_null("unlike recent traffic"),
            "amount": exceedance,
            "weight": exceedance,
            "attribute": attributes[at],
        }
    )
