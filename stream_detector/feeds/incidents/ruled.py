"""Applies operators' rules to a judged batch: limits to its labels, and the rest to what may join an incident."""

import numpy as np
import polars as pl

from stream_detector.alerts.faults import Cause, Direction, FaultKind
from stream_detector.alerts.incident import Severity
from stream_detector.alerts.rules import Rules
from stream_detector.core.records import Attribute
from stream_detector.feeds.base import Judgement
from stream_detector.feeds.reasons import HIGH, KIND, LOW, VALUE, reasons
from stream_detector.fnrof.approximations import Label
from stream_detector.settings.rules import Rule

_BEYOND_DOUBT = 1e6  # The exceedance of a value that breaks a limit.
_FACTORS = {"more": 2.0, "less": 0.5}  # On the exceedance.
_EXCEEDANCE, _SEVERITY = pl.col("exceedance"), pl.col("severity")


def with_limits(judgement: Judgement, rules: Rules) -> Judgement:
    """Make each value beyond a limit a critical outlier, whatever the detector made of it."""
    records, attributes = judgement.records, {each.name: each for each in judgement.records.attributes}
    parts = [
        _breaches(attributes[name], rule, records.table[name], applies)
        for name, rule, applies in rules.by_record(records, "min", "max")
    ]
    if not any(map(len, parts)):
        return judgement
    faults = breaches = pl.concat(parts).with_columns(cause=Cause.UNKNOWN.value, previous=None, level=None)
    if (found := judgement.faults) is not None:
        breaches = breaches.cast({name: found.schema[name] for name in ("record", "kind", "severity", "cause")})
        others = found.join(breaches, ["record", "feature"], "anti", maintain_order="left")
        faults = pl.concat([breaches, others], how="diagonal_relaxed")
    faults = faults.sort("record", maintain_order=True)
    broken, verdicts = np.zeros(len(records), np.bool_), judgement.verdicts
    broken[breaches["record"].to_numpy()] = True
    verdicts = verdicts._replace(
        label=np.where(broken, Label.OUTLIER.value, verdicts.label),
        lower=np.where(broken, 0.0, verdicts.lower),
        upper=np.where(broken, 0.0, verdicts.upper),
        cluster=np.where(broken, -1, verdicts.cluster),
    )
    # The detector was not shown these values, but they have not stopped.
    unseen = {(record, each) for record, name in breaches["record", "feature"].iter_rows() for each in (name, None)}
    stoppages = [each for each in judgement.stoppages if (each.record, each.attribute) not in unseen]
    return judgement._replace(
        verdicts=verdicts, faults=faults, reasons=reasons(len(records), faults), stoppages=stoppages
    )


def for_incidents(judgement: Judgement, rules: Rules) -> Judgement:
    """Drop the faults that do not matter, and weigh the rest. The labels that are published stay as they are."""
    if judgement.faults is None:
        return judgement
    faults, labels = judgement.faults.with_columns(matters=True, promoted=False), judgement.verdicts.label
    for name, rule, applies in rules.by_record(judgement.records, "direction", "least_change", "sensitivity"):
        ruled = (pl.col("feature") == name) & applies.gather(faults["record"]) & (FaultKind.LIMIT.value != KIND)
        factor = pl.when(ruled).then(_FACTORS.get(rule.sensitivity or "", 1.0)).otherwise(1.0)
        promoted = (factor > 1) & (_EXCEEDANCE * factor >= 1)
        # Where the feed grades its faults, such a one is a warning. Otherwise the incident counts the greater evidence.
        severity = (
            pl.when(promoted & _SEVERITY.eq(Severity.INFO.value)).then(Severity.WARNING.value).otherwise(_SEVERITY)
        )
        faults = faults.with_columns(
            exceedance=_EXCEEDANCE * factor,
            severity=severity,
            matters=pl.col("matters") & ~(ruled & _is_harmless(rule, _EXCEEDANCE * factor)),
            promoted=pl.col("promoted") | promoted,
        )
    faults, labels = faults.filter("matters"), labels.copy()
    labels[faults.filter("promoted")["record"].to_numpy()] = Label.OUTLIER
    return judgement._replace(verdicts=judgement.verdicts._replace(label=labels), faults=faults)


def _is_harmless(rule: Rule, exceedance: pl.Expr) -> pl.Expr:
    """Say which faults a rule excuses. A stuck value has no direction and no change, so neither excuses it."""
    direction, wraps = pl.col("direction").cast(pl.String), LOW > HIGH
    change = (VALUE - (LOW + HIGH) / 2 - 180 * wraps).abs()
    change = pl.when(wraps).then(pl.min_horizontal(change % 360, -change % 360)).otherwise(change)
    excuses = [
        direction != pl.lit(rule.direction, pl.String),
        (FaultKind.STUCK.value != KIND) & (change < pl.lit(rule.least_change, pl.Float64)),
        (exceedance < 1) & (rule.sensitivity == "less"),
    ]
    return pl.any_horizontal(each.fill_null(False) for each in excuses)


def _breaches(attribute: Attribute, rule: Rule, values: pl.Series, applies: pl.Series) -> pl.DataFrame:
    low, high = rule.limits
    unit, above = attribute.unit if attribute.unit in ("", "°") else f" {attribute.unit}", high < VALUE
    over, under = pl.lit(f"above its limit of {high:.12g}"), pl.lit(f"below its limit of {low:.12g}")
    text = VALUE.round_sig_figs(7).cast(pl.String).str.strip_suffix(".0")
    return (
        pl.DataFrame({"record": np.arange(len(values)), "value": values})
        .filter(applies & ~VALUE.is_between(low, high))
        .with_columns(
            feature=pl.lit(attribute.name),
            low=pl.lit(low, pl.Float64),
            high=pl.lit(high, pl.Float64),
            exceedance=_BEYOND_DOUBT,
            kind=FaultKind.LIMIT.value,
            unit=pl.lit(attribute.unit),
            severity=Severity.CRITICAL.value,
            direction=pl.when(above).then(pl.lit(Direction.UP.value)).otherwise(pl.lit(Direction.DOWN.value)),
            reason=pl.concat_str(
                pl.lit(f"{attribute.name} "), text, pl.lit(f"{unit}, "), pl.when(above).then(over).otherwise(under)
            ),
        )
    )
