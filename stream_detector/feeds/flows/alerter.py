"""Alerts for the flows that the streaming detector finds unusual, which need no model."""

import numpy as np
import polars as pl

from stream_detector.alerts.intrusion import Finding, FlowVerdict, IntrusionAlert
from stream_detector.feeds.base import Alerter, Judgement
from stream_detector.feeds.flows.alert_groups import AlertGroups
from stream_detector.fnrof.approximations import Label


class OutlierAlerter(AlertGroups, Alerter):
    def process(self, first_row: int, judgement: Judgement) -> list[IntrusionAlert]:
        records, verdicts, reasons, faults, _ = judgement
        rows = np.flatnonzero(verdicts.label == Label.OUTLIER.value)
        attributes = pl.Series(dtype=pl.String).clear(len(records))
        if faults is not None and len(rows):
            worst = faults.filter(pl.col("record").is_first_distinct())
            attributes.scatter(worst["record"], worst["feature"])
        flagged = pl.DataFrame({"row": rows, "attribute": attributes.gather(rows)})

        def describe(row: int) -> Finding:
            details = {"score": verdicts.score.item(row)}
            return Finding(FlowVerdict.OUTLIER, reasons[row] or "unlike recent traffic", details)

        return self.raise_alerts(records, flagged.with_columns(name=pl.lit(FlowVerdict.OUTLIER.value)), describe)
