"""Metrics, their samples, and the report that carries one process's samples."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

_Labels = tuple[str | int, ...]


class Sample(Struct, array_like=True, gc=False):
    name: str
    labels: dict[str, str]
    value: float


class MetricsReport(Struct, frozen=True):
    """One process's samples. The first three fields become labels of each."""

    pipeline: str
    stage: str
    worker: str
    ready: bool
    samples: list[Sample]


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    meaning: str
    buckets: tuple[float, ...] = ()

    def sample(self, value: float, *labels: str | int) -> Sample:
        return Sample(self.name, dict(zip(self.labels, map(str, labels), strict=True)), float(value))


class Counters:
    """What a process has counted since it started. Safe across threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: dict[tuple[Metric, _Labels], float] = {}
        self._histograms: dict[Metric, list[float]] = {}

    def add(self, metric: Metric, amount: float, *labels: str | int) -> None:
        """Increase a counter. Add 0 early: Prometheus cannot see the rise with which a series begins."""
        with self._lock:
            self._values[metric, labels] = self._values.get((metric, labels), 0) + amount

    def set(self, metric: Metric, value: float, *labels: str | int) -> None:
        with self._lock:
            self._values[metric, labels] = value

    def observe(self, metric: Metric, within: list[int], count: int, total: float) -> None:
        """Add values to a histogram. `within` has the number of values up to each bucket's bound."""
        news = [*within, count, total]
        with self._lock:
            earlier = self._histograms.get(metric, [0] * len(news))
            self._histograms[metric] = [old + new for old, new in zip(earlier, news, strict=True)]

    def samples(self) -> Iterator[Sample]:
        with self._lock:
            values, histograms = self._values.copy(), self._histograms.copy()
        for (metric, labels), value in values.items():
            yield metric.sample(value, *labels)
        for metric, (*counts, total) in histograms.items():
            for bound, count in zip([*map(str, map(float, metric.buckets)), "+Inf"], counts, strict=True):
                yield Sample(f"{metric.name}_bucket", {"le": bound}, float(count))
            yield Sample(f"{metric.name}_count", {}, float(counts[-1]))
            yield Sample(f"{metric.name}_sum", {}, float(total))
