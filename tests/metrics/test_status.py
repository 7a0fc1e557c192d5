"""What `status` makes of a stage that is running, but rejects its input."""

import pytest
from msgspec.structs import replace

from consumers.classifier import FlowClassifier
from consumers.specs import stage_specs
from producers.simulated_traffic import START
from stream_detector.bus.lag import Standing
from stream_detector.bus.observer import Work
from stream_detector.cli.status import _describe
from stream_detector.core.errors import UserError
from stream_detector.core.metrics.samples import MetricsReport
from stream_detector.core.records import Reject, Tick
from stream_detector.core.stage import Lane, Messages, Output, Task, Topic
from stream_detector.gasvm.model import Publication
from stream_detector.metrics import worker
from stream_detector.metrics.stages import meter_of
from stream_detector.metrics.status import summarise
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from tests.traffic import enriched, model_file, sliced


class Watched:
    """A pipeline of one stage, which commits after every frame."""

    def __init__(self, name, stage):
        self.name, self.stage, self.meter = name, stage, meter_of(name)
        self.meter.assigned([Task()])
        self.meter.restored(Task(), stage, 0, None)

    def state_after(self, frame):
        try:
            outputs = list(self.stage.process(frame))
        except UserError as error:
            outputs = [Output(Lane(Topic.REJECTED), Reject("somewhere", str(error), b""))]
        self.meter.committed(Work(Task(), self.stage, outputs))
        self.meter.polled({}, {})
        return self.status()["stages"][0]["state"]

    def status(self):
        report = MetricsReport("p", self.name, "worker", self.meter.ready, list(self.meter.samples()))
        return summarise("p", {self.name: Standing(workers=1, lag=0, has_run=True)}, [report])


@pytest.fixture(autouse=True)
def always_look(monkeypatch):
    monkeypatch.setattr(worker, "_GAUGE_SECONDS", (0, 0))


@pytest.mark.parametrize("cure", ["flows", "model"])
def test_a_classifier_whose_model_cannot_read_the_flows_is_not_well(cure):
    pipeline, flows = Watched("classifier", FlowClassifier(Task())), sliced(enriched(), 0, 20)
    model, foreign = Publication(model_file(), START, ""), replace(flows, table=flows.table.drop("duration"))
    frames = model, flows, replace(model, model=b"damaged"), foreign, Tick(START)
    assert list(map(pipeline.state_after, frames)) == ["up", "up", "up", "rejecting", "rejecting"]
    heading, _, facts = _describe(pipeline.status())
    assert "NOT well" in heading
    assert "The classifier stage rejects all that it gets" in facts
    assert pipeline.state_after(flows if cure == "flows" else model) == "up"
    assert pipeline.status()["well"]


def test_ingest_is_not_well_after_ten_rejects_in_a_row():
    spec = stage_specs(DetectorSettings(), ReadSettings(), PipelineSettings(groups=1))["ingest"]
    pipeline, bad, good = Watched("ingest", spec.build(Task())), b"{broken", b'{"x": 1}'

    def state_after(*values):
        return pipeline.state_after(Messages(list(values), ["somewhere"] * len(values)))

    assert state_after(*[bad] * 9, good, *[bad] * 9) == "up"
    assert state_after(bad) == pipeline.state_after(Tick(START)) == "rejecting"
    assert not pipeline.status()["well"]
    assert state_after(good) == "up"
