"""The alerts that a model's verdicts raise."""

from functools import lru_cache

import polars as pl

from stream_detector.alerts.intrusion import Finding, FlowVerdict, IntrusionAlert, Severity
from stream_detector.alerts.mutes import Mutes
from stream_detector.alerts.story import Sighting
from stream_detector.core.records import Records
from stream_detector.core.stage import Task
from stream_detector.feeds.flows.alert_groups import AlertGroups
from stream_detector.feeds.flows.behaviours import RULES
from stream_detector.feeds.flows.episodes import DAY, LONG_GAP
from stream_detector.feeds.flows.rules import GroupBy, Rule
from stream_detector.gasvm.model import ATTACK, BENIGN

MISMATCH = Rule("model_mismatch", GroupBy.NAME, 7 * DAY)
MISMATCH_REASON = "most traffic is unlike the flows that the model was trained on; train it on this network"

_IS_ATTACK, _MISFIT = pl.col("verdict") == ATTACK, pl.col("misfit")
_CLASSED = pl.format("classed as {}, with confidence {}", "predicted", pl.col("confidence").round(2))
_COLUMNS = {
    "name": pl.when(_MISFIT).then(pl.lit(MISMATCH.name)).when(_IS_ATTACK).then("predicted").otherwise("verdict"),
    "severity": pl.when(_MISFIT)
    .then(Severity.MEDIUM.value)
    .when(_IS_ATTACK)
    .then(Severity.HIGH.value)
    .otherwise(Severity.LOW.value),
    "reason": pl.when(_MISFIT)
    .then(pl.lit(MISMATCH_REASON))
    .when(_IS_ATTACK)
    .then(_CLASSED)
    .otherwise(pl.lit("fits no known attack and no benign pattern")),
    "amount": pl.col("confidence"),
}


class ModelAlerter(AlertGroups):
    def __init__(self, task: Task, mutes: Mutes) -> None:
        super().__init__(task, mutes, _rule_of)

    def process(self, records: Records, results: pl.DataFrame, version: str) -> list[IntrusionAlert]:
        """Take flows and their results. Those that the model does not fit share one alert, whatever their verdicts."""
        flagged = results.with_row_index("row").filter((pl.col("verdict") != BENIGN) | _MISFIT)

        def describe(flow: Sighting) -> Finding:
            result = results.row(flow.row, named=True)
            verdict = FlowVerdict.SUSPICIOUS if result["misfit"] else FlowVerdict(result["verdict"])
            return Finding(verdict, {"predicted": result["predicted"], "confidence": result["confidence"]}, version)

        return self.raise_alerts(records, flagged.select("row", **_COLUMNS), describe)


@lru_cache(1024)
def _rule_of(name: str) -> Rule:
    """Give a class's rule. One that is named like a behaviour has its gap and technique, and any other may be slow."""
    if like := RULES.get(name):
        return Rule(name, gap=like.gap, technique=like.technique, inbound_technique=like.inbound_technique)
    if name == FlowVerdict.SUSPICIOUS.value:
        return Rule(name)
    return MISMATCH if name == MISMATCH.name else Rule(name, gap=LONG_GAP)
