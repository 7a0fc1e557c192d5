"""The classifier stage: applies the current model to flows, and raises their alerts."""

from collections.abc import Iterator
from copy import deepcopy
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from consumers.shapes import check_frame
from stream_detector.alerts.abandoned import abandoned
from stream_detector.alerts.actions import Resolve
from stream_detector.alerts.intrusion import IntrusionAlert
from stream_detector.alerts.mutes import Mutes
from stream_detector.core.records import Mute, Pause, Records, Tick
from stream_detector.core.stage import Lane, Output, Remains, Stage, StageSpec, Task, Topic
from stream_detector.feeds.flows.alert_state import AlertGroupsState
from stream_detector.feeds.flows.classifying import ModelFit
from stream_detector.feeds.flows.model_alerts import ModelAlerter
from stream_detector.gasvm.model import Classifier, Publication


class ClassifierState(Struct, frozen=True):
    model: bytes | None
    published: datetime | None
    verdicts: dict[str, int]  # Flows classified so far.
    mutes: Mutes
    alerts: AlertGroupsState
    fit: ModelFit = field(default_factory=ModelFit)


class FlowClassifier(Stage):
    """Classifies flows. Until there is a model, flows pass with no alert from here."""

    awaits = Lane(Topic.FLOWS)
    classifier: Classifier | None
    _published: datetime | None

    def __init__(self, task: Task) -> None:
        self._task = task
        self._durable: Mutes | None = None
        self.rejecting = False  # Whether this model refused the latest flows. It is for metrics, and is not stored.
        self.restore(ClassifierState(None, None, {}, Mutes(), AlertGroupsState()))

    def process(self, frame: Records | Tick | Pause | Mute | Resolve | Publication) -> Iterator[Output]:
        alerts: list[IntrusionAlert] = []
        if isinstance(frame, Publication):
            self.classifier, self._published = Classifier(frame.model), frame.time
            self.rejecting, self._fit = False, ModelFit()
        elif isinstance(frame, Mute):
            self._mutes.add(frame)
            self._durable = None
        elif isinstance(frame, Resolve):
            alerts = self._groups.act(frame)
        elif isinstance(frame, Tick):
            self._mutes.tick(frame.time)
            alerts = self._groups.tick(frame.time)
        elif isinstance(frame, Pause):
            alerts = self._groups.pause()
        elif self.classifier:
            alerts = self._classify(self.classifier, frame)
        return (Output(Lane(Topic.ALERTS), alert) for alert in alerts)

    def snapshot(self) -> ClassifierState:
        model = self.classifier.data if self.classifier else None
        return ClassifierState(model, self._published, self._verdicts, self._mutes, self._groups.snapshot(), self._fit)

    def restore(self, state: ClassifierState) -> None:
        self.classifier = Classifier(state.model) if state.model else None
        self._published = state.published
        self._verdicts, self._mutes, self._fit = state.verdicts, state.mutes, state.fit
        self._groups = ModelAlerter(self._task, state.mutes)
        self._groups.restore(state.alerts)

    def durable(self) -> Mutes | None:
        self._durable = self._durable or deepcopy(self._mutes) or None
        return self._durable

    def salvage(self, remains: Remains) -> list[Output]:
        mutes = remains.durable or (remains.state.mutes if remains.state else self._mutes)
        self.restore(replace(self.snapshot(), mutes=mutes))
        closed = abandoned(self._task.shard, (), remains.alerts, remains.time, of_model=True)
        return [Output(Lane(Topic.ALERTS), alert) for alert in closed]

    def _classify(self, classifier: Classifier, records: Records) -> list[IntrusionAlert]:
        self.rejecting = True  # It stays so if the model raises.
        results = self._fit.classify(classifier, records.table)
        self.rejecting = False
        for verdict, count in results["verdict"].value_counts().iter_rows():
            self._verdicts[verdict] = self._verdicts.get(verdict, 0) + count
        return self._groups.process(records, results, classifier.version)


def classifier_spec() -> StageSpec:
    frames = Records | Tick | Pause | Mute | Resolve | Publication
    return StageSpec(
        "classifier",
        (Topic.FLOWS,),
        frames,
        ClassifierState,
        FlowClassifier,
        watches=Topic.MODELS,
        check=check_frame,
        durable_type=Mutes,
    )
