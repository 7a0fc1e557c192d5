"""Writes reports in Prometheus's text format. prometheus-client takes five times as long over thousands of stations."""

from collections.abc import Iterable

from stream_detector.core.metrics.catalogue import METRICS, READY
from stream_detector.core.metrics.samples import MetricsReport

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def exposition(reports: Iterable[MetricsReport]) -> bytes:
    lines: dict[str, list[str]] = {name: [] for name in METRICS}
    for report in reports:
        identity = _written({"pipeline": report.pipeline, "stage": report.stage, "worker": report.worker})
        last, labels = None, ""
        for sample in (READY.sample(report.ready), *report.samples):
            if sample.labels != last:  # A station's series come together.
                last, labels = sample.labels, f"{_written(sample.labels)},{identity}" if sample.labels else identity
            family = lines.get(sample.name)
            if family is not None or (family := lines.get(sample.name.rpartition("_")[0])) is not None:
                family.append(f"{sample.name}{{{labels}}} {sample.value}\n")
    return "".join(
        f"# HELP {name} {METRICS[name].meaning}\n# TYPE {name} {METRICS[name].kind}\n{''.join(family)}"
        for name, family in lines.items()
        if family
    ).encode(errors="replace")


def _written(labels: dict[str, str]) -> str:
    return ",".join([f'{name}="{value.translate(_ESCAPES)}"' for name, value in sorted(labels.items())])
