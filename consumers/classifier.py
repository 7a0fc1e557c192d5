"""The classifier stage: applies the current model to flows, and raises their alerts."""

from collections.abc import Iterator
from datetime import datetime

import polars as pl
from msgspec import Struct

from consumers.shapes import check_frame
from stream_detector.alerts.intrusion import Finding
from stream_detector.core.records import Mute, Records, Tick
from stream_detector.core.stage import Alert, Lane, Output, Stage, StageSpec, Task, Topic
from stream_detector.feeds.flows.alert_groups import Floods, FloodState
from stream_detector.gasvm.model import ATTACK, BENIGN, Classifier, Publication


class ClassifierState(Struct, frozen=True):
    model: bytes | None
    published: datetime | None
    verdicts: dict[str, int]  # Flows classified so far.
    floods: FloodState


class FlowClassifier(Stage):
    """Until there is a model, flows pass with no alert from here."""

    awaits = Lane(Topic.FLOWS)

    def __init__(self, task: Task) -> None:
        self.classifier: Classifier | None = None
        self.rejecting = False  # Whether this model refused the latest flows. It is for metrics, and is not stored.
        self._published: datetime | None = None
        self._verdicts: dict[str, int] = {}
        self._floods = Floods(task)

    def process(self, frame: Records | Tick | Mute | Publication) -> Iterator[Output]:
        alerts: list[Alert] = []
        if isinstance(frame, Publication):
            self.classifier, self._published = Classifier(frame.model), frame.time
            self.rejecting = False
        elif isinstance(frame, Mute):
            self._floods.mute(frame)
        elif isinstance(frame, Tick):
            alerts = self._floods.tick(frame)
        elif self.classifier:
            alerts = self._judge(self.classifier, frame)
        return (Output(Lane(Topic.ALERTS), alert) for alert in alerts)

    def snapshot(self) -> ClassifierState:
        model = self.classifier.data if self.classifier else None
        return ClassifierState(model, self._published, self._verdicts, self._floods.snapshot())

    def restore(self, state: ClassifierState) -> None:
        self.classifier = Classifier(state.model) if state.model else None
        self._published, self._verdicts = state.published, state.verdicts
        self._floods.restore(state.floods)

    def _judge(self, classifier: Classifier, records: Records) -> list[Alert]:
        self.rejecting = True  # It stays so if the model raises.
        results = classifier.classify(records.table)
        self.rejecting = False
        for verdict, count in results["verdict"].value_counts().iter_rows():
            self._verdicts[verdict] = self._verdicts.get(verdict, 0) + count
        name = pl.when(verdict=ATTACK).then("predicted").otherwise("verdict")
        flagged = results.with_row_index("place").filter(pl.col("verdict") != BENIGN)

        def describe(place: int) -> Finding:
            predicted, verdict, confidence = results.row(place)
            details = {"predicted": predicted, "confidence": confidence}
            if verdict == ATTACK:
                reason = f"classed as {predicted}, with confidence {confidence:.2f}"
                return Finding(verdict, predicted, reason, details, classifier.version)
            return Finding(verdict, verdict, "fits no known attack and no benign pattern", details, classifier.version)

        return self._floods.raise_alerts(records, flagged.select("place", name=name, attribute=None), describe)


def classifier_spec() -> StageSpec:
    frames = Records | Tick | Mute | Publication
    return StageSpec(
        "classifier", (Topic.FLOWS,), frames, ClassifierState, FlowClassifier, watches=Topic.MODELS, check=check_frame
    )
