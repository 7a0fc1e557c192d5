"""One summary of a pipeline, from what Kafka and the workers say."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from stream_detector.bus.lag import Standing
from stream_detector.core.metrics import catalogue
from stream_detector.core.metrics.samples import Metric, MetricsReport
from stream_detector.metrics.health import State, stage_reasons, stage_state, unjudged_reasons, untold_reasons

_OPTIONAL_STAGES = ("classifier", "trainer")
_SEVERITIES = ("closed", "info", "warning", "critical")
_IDS_SEVERITIES = ("low", "medium", "high")

Row = dict[str, Any]


class _Samples:
    def __init__(self, reports: Sequence[MetricsReport]) -> None:
        self._by_name = defaultdict(list)
        for report in reports:
            for sample in report.samples:
                self._by_name[sample.name].append((report.stage, sample))

    def values(self, metric: Metric, stage: str | None = None) -> list[float]:
        return [sample.value for origin, sample in self._by_name[metric.name] if stage in (None, origin)]

    def sums(self, metric: Metric, label: str) -> dict[str, int]:
        sums = Counter[str]()
        for _, sample in self._by_name[metric.name]:
            sums[sample.labels[label]] += int(sample.value)
        return dict(sums)

    def rows(self, **columns: Metric) -> list[Row]:
        """Join metrics that have the same labels."""
        rows: dict[tuple[str, ...], Row] = {}
        for column, metric in columns.items():
            for _, sample in self._by_name[metric.name]:
                row = rows.setdefault(tuple(sample.labels.values()), {**sample.labels, **dict.fromkeys(columns)})
                row[column] = sample.value
        return list(rows.values())


def summarise(
    pipeline: str, standings: Mapping[str, Standing], reports: Sequence[MetricsReport], hanging: Sequence[object] = ()
) -> Row:
    """Sum up a pipeline. Counts run from each worker's start, and times are in Unix seconds."""
    samples = _Samples(reports)
    stages = [
        _stage(name, standing, [report for report in reports if report.stage == name], samples)
        for name, standing in standings.items()
    ]
    warming = samples.sums(catalogue.WARMING, "shard")
    reasons = stage_reasons({stage["stage"]: stage["state"] for stage in stages}) + unjudged_reasons(reports)
    reasons += [*untold_reasons(reports), *map(str, hanging)]
    return {
        "pipeline": pipeline,
        "well": not reasons,
        "reasons": reasons,
        "critical": sorted(samples.rows(start=catalogue.CRITICAL), key=lambda row: -row["start"]),
        "stages": stages,
        "unmeasured": [stage["stage"] for stage in stages if stage["workers"] > stage["measured"]],
        "last_record": max(samples.values(catalogue.LAST_RECORD, "ingest"), default=None),
        "labels": samples.sums(catalogue.LABELS, "label"),
        "rejects": int(sum(samples.values(catalogue.REJECTS))),
        "missing_values": sum(samples.sums(catalogue.MISSING, "attribute").values()),
        "evicted_entities": int(sum(samples.values(catalogue.EVICTED))),
        "warming_shards": sorted(int(shard) for shard, warms in warming.items() if warms) if warming else None,
        "feeds": samples.rows(
            answered=catalogue.FEED_ANSWERED, observed=catalogue.FEED_OBSERVED, failing=catalogue.FEED_FAILING
        ),
        "model": _model(samples),
        "open_incidents": samples.sums(catalogue.OPEN_INCIDENTS, "severity"),
        "incidents": _incidents(samples),
        "weather": _weather(samples),
        "notes": [row["text"] for row in sorted(samples.rows(time=catalogue.NOTE), key=lambda row: row["time"])],
        "hosts": _hosts(samples),
        "alerts": sorted(
            samples.rows(flows=catalogue.FLOOD_FLOWS, time=catalogue.FLOOD_TIME),
            key=lambda row: (-_IDS_SEVERITIES.index(row["severity"]), -(row["time"] or 0) // 60, -row["flows"]),
        ),
    }


def _stage(name: str, standing: Standing, reports: list[MetricsReport], samples: _Samples) -> Row:
    stalled = max(samples.values(catalogue.STALL, name), default=0)
    if standing.workers:
        state = stage_state(name, reports)
    elif reports:
        state = State.STARTING
    elif name in _OPTIONAL_STAGES and not standing.has_run:
        state = State.UNUSED
    else:
        state = State.RESTING if name == "trainer" else State.DOWN  # A trainer may run to a schedule.
    return {
        "stage": name,
        "state": state,
        "workers": standing.workers,
        "measured": len(reports),
        "lag": standing.lag,
        "stalled_seconds": round(stalled),
    }


def _model(samples: _Samples) -> Row | None:
    if not (versions := samples.sums(catalogue.MODEL, "version")):
        return None
    mask = samples.sums(catalogue.MODEL_MASK, "feature")
    return {
        "version": ", ".join(versions),
        "published": max(samples.values(catalogue.MODEL_TIME)),
        "f_measure": max(samples.values(catalogue.MODEL_F)),
        "unfamiliar_share": max(samples.values(catalogue.UNFAMILIAR), default=0),
        "features": [name for name, kept in mask.items() if kept],
        "dropped": [name for name, kept in mask.items() if not kept],
    }


def _hosts(samples: _Samples) -> list[Row]:
    """Rank inside hosts by what they have done lately."""
    by_host = defaultdict(list)
    for row in sorted(samples.rows(risk=catalogue.HOST_RISK), key=lambda row: -row["risk"]):
        by_host[row["host"]].append(row)
    hosts: list[Row] = [
        {"host": host, "risk": round(sum(row["risk"] for row in rows), 1), "classes": [row["class"] for row in rows]}
        for host, rows in by_host.items()
    ]
    return sorted(hosts, key=lambda row: -row["risk"])


def _weather(samples: _Samples) -> Row | None:
    """Sum up the open incidents whose cause is the weather. A station has one at most."""
    if not (rows := samples.rows(start=catalogue.WEATHER)):
        return None
    return {
        "stations": samples.sums(catalogue.OPEN_INCIDENTS, "cause")["weather"],
        "attributes": sorted({row["attribute"] for row in rows}),
        "start": min(row["start"] for row in rows),
    }


def _incidents(samples: _Samples) -> list[Row]:
    rows = samples.rows(
        severity=catalogue.INCIDENT_SEVERITY,
        start=catalogue.INCIDENT_START,
        value=catalogue.INCIDENT_VALUE,
        usual_low=catalogue.INCIDENT_LOW,
        usual_high=catalogue.INCIDENT_HIGH,
    )
    rows.sort(key=lambda row: (-row["severity"], -(row["start"] or 0)))
    return [row | {"severity": _SEVERITIES[int(row["severity"])]} for row in rows if row["severity"]]
