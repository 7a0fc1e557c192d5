"""Whether stages work and records are being judged, and if not, why. `status` and /readyz both go by this."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Metric, MetricsReport, Sample
from stream_detector.metrics.recent import OVERDUE_GAPS, Cause

_STALLED_SECONDS = 60
_SEE_REJECTED = "`stream-detector tail rejected` says why"


class State(StrEnum):
    UP = "up"
    TRAINING = "training"
    RESTING = "resting"
    UNUSED = "unused"
    STARTING = "starting"
    STALLED = "stalled"
    REJECTING = "rejecting"
    DOWN = "down"


_FAULTS = {
    State.STARTING: "is starting",
    State.STALLED: "has taken none of its input for over a minute",
    State.REJECTING: f"rejects all that it gets: {_SEE_REJECTED}",
    State.DOWN: "has no worker",
}
_CAUSES = {
    Cause.REJECTED: f"most were rejected, and {_SEE_REJECTED}",
    Cause.EVICTED: "entities are forgotten before they have warmed up, as there is no room for so many",
    Cause.WARMING: "they are still warming up",
    Cause.EMPTY: "they hold no values",
}


class Readiness(NamedTuple):
    ready: bool
    reasons: list[str]


def readiness(reports: Sequence[MetricsReport]) -> Readiness:
    """Say whether some processes work. One that waits for records is ready, or none might ever be sent."""
    stages = dict.fromkeys(report.stage for report in reports)
    faults = stage_reasons(
        {name: stage_state(name, [each for each in reports if each.stage == name]) for name in stages}
    )
    return Readiness(not faults, faults + unjudged_reasons(reports))


def stage_state(name: str, reports: Sequence[MetricsReport]) -> State:
    """Give the state of a stage that has workers."""
    if any(sample.value > _STALLED_SECONDS for sample in _samples(reports, catalogue.STALL)):
        return State.TRAINING if name == "trainer" else State.STALLED
    if any(sample.value for sample in _samples(reports, catalogue.REJECTING)):
        return State.REJECTING
    return State.UP if all(report.ready for report in reports) else State.STARTING


def stage_reasons(states: Mapping[str, State]) -> list[str]:
    return [f"the {name} stage {_FAULTS[state]}" for name, state in states.items() if state in _FAULTS]


def unjudged_reasons(reports: Sequence[MetricsReport]) -> list[str]:
    """Say why, if records have stopped coming or most of a shard's latest got no verdict."""
    shares: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for sample in _samples(reports, catalogue.UNJUDGED):
        shares[int(sample.labels["shard"])][sample.labels["cause"]] = sample.value
    shards = defaultdict(list)
    for shard, share in sorted(shares.items()):
        if cause := _main_cause(share):
            shards[cause].append(shard)
    reasons = [
        f"the latest records{_of(some) if len(shares) > 1 else ''} were not judged: {_CAUSES[cause]}"
        for cause, some in shards.items()
    ]
    warming = _samples(reports, catalogue.WARMING)
    silent_since = [sample.value for sample in _samples(reports, catalogue.SILENT_SINCE)]
    if not shares and warming and all(sample.value for sample in warming):
        reasons.append("no record has been judged yet")
    elif silent_since and all(silent_since):
        reasons.append(f"no live record has come for {max(time.time() - max(silent_since), 0):,.0f} s")
    elif overdue := _overdue(reports):
        since = "" if _samples(reports, catalogue.LAST_RECORD, "ingest") else ", since ingest started"
        reasons.append(f"no record has come for {overdue:,.0f} s{since}")
    return reasons


def untold_reasons(reports: Sequence[MetricsReport]) -> list[str]:
    """Name the destinations that are not taking their notifications."""
    return [
        f"destination {sample.labels['destination']} is not being told (failed tries in a row: {sample.value:,.0f})"
        for sample in _samples(reports, catalogue.NOTIFY_FAILURES)
        if sample.value
    ]


def _overdue(reports: Sequence[MetricsReport]) -> float:
    """Give the time for which records have been overdue, or zero.

    Until ingest has learned their gaps, as after a restart, a slow feed is allowed a few of its entities' intervals.
    """
    overdue = min((sample.value for sample in _samples(reports, catalogue.OVERDUE)), default=0)
    if any(sample.value for sample in _samples(reports, catalogue.GAPS_KNOWN)):
        return overdue
    interval = max((sample.value for sample in _samples(reports, catalogue.INTERVAL)), default=0)
    return overdue if overdue > OVERDUE_GAPS * interval else 0


def _main_cause(share: dict[str, float]) -> Cause | None:
    accepted = 1 - share[Cause.REJECTED]
    lost = {cause: accepted * share[cause] for cause in (Cause.WARMING, Cause.EMPTY)} | {Cause.REJECTED: 1 - accepted}
    if sum(lost.values()) <= 0.5:
        return None
    cause = max(lost, key=lost.__getitem__)
    # An entity needs tens of records to warm up, so few evictions keep many records from being judged.
    return Cause.EVICTED if cause is Cause.WARMING and share[Cause.EVICTED] > 0.02 else cause


def _of(shards: list[int]) -> str:
    return f" of shard {', '.join(map(str, shards))}"


def _samples(reports: Sequence[MetricsReport], metric: Metric, stage: str | None = None) -> list[Sample]:
    chosen = (report for report in reports if stage in (None, report.stage))
    return [sample for report in chosen for sample in report.samples if sample.name == metric.name]
