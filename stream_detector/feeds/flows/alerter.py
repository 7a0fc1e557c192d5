"""Alerts for the flows that the streaming detector finds unusual, which need no model."""

import polars as pl

from stream_detector.alerts.intrusion import Finding
from stream_detector.core.records import Records
from stream_detector.core.stage import Alert
from stream_detector.feeds.flows.alert_groups import Floods

OUTLIER = "outlier"
_FIRST_ATTRIBUTE = r"^(?:\S+ to \S+: )?(\S+)"  # Of a reason.


class FlowOutlierAlerts(Floods):
    def process(self, records: Records, labels: pl.DataFrame) -> list[Alert]:
        """`labels` has each record's `label`, `score` and `reason`."""
        outliers = labels.select("label", "reason").with_row_index("place").filter(label=OUTLIER)
        flagged = outliers.select("place", name="label", attribute=pl.col("reason").str.extract(_FIRST_ATTRIBUTE))

        def describe(place: int) -> Finding:
            reason = labels[place, "reason"] or "unlike recent traffic"
            return Finding(OUTLIER, OUTLIER, reason, {"score": labels[place, "score"]})

        return self.raise_alerts(records, flagged, describe)
