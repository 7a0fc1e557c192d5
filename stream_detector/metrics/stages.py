"""The metrics that are particular to each stage."""

from stream_detector.metrics.classification import ClassifierMetrics, TrainerMetrics
from stream_detector.metrics.intake import IngestMetrics
from stream_detector.metrics.reducer import ReducerMetrics
from stream_detector.metrics.worker import StageMetrics, WorkerMeter

_BY_STAGE = {
    "ingest": IngestMetrics,
    "reducer": ReducerMetrics,
    "classifier": ClassifierMetrics,
    "trainer": TrainerMetrics,
}


def meter_of(stage: str) -> WorkerMeter:
    return WorkerMeter(_BY_STAGE.get(stage, StageMetrics))
