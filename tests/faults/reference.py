"""What an undisturbed pipeline gives: the same stages in this process, on the input that Kafka committed.

Two runs never share a clock, so the reference takes its ticks, and its changes of settings, at the same places in
each shard's input as the disturbed run did.
"""

from collections import Counter, deque
from types import SimpleNamespace

from msgspec.structs import replace

from consumers.classifier import classifier_spec
from consumers.frames import ContextFrame
from consumers.specs import stage_specs
from consumers.trainer import trainer_spec
from stream_detector.bus.driver import Driver
from stream_detector.bus.task import _foreign
from stream_detector.bus.wire import as_part, to_messages
from stream_detector.core import codec
from stream_detector.core.records import Records, Tick
from stream_detector.core.stage import Lane, Task, Topic
from stream_detector.formats import read_files
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.training import RefreshSettings, TrainingSettings
from tests.faults import verifier
from tests.faults.saboteur import CHANGES
from tests.kafka_support import read_json, read_messages


def _steps(frame):
    """How far a frame for the reducer moves a shard on, however its records were batched. A tick does not."""
    return len(frame.records) if isinstance(frame, ContextFrame) else int(not isinstance(frame, Tick))


class _Shard(Driver):
    def __init__(self, layout, shard, specs):
        super().__init__(specs, 1)
        self.tasks = [(spec, spec.build(Task(shard))) for spec in specs]
        self.layout, self.shard, self.steps, self.messages = layout, shard, 0, []

    def take(self, event):
        if isinstance(event, AlertSettings):
            (reducer,) = (stage for spec, stage in self.tasks if spec.name == "reducer")
            reducer._own_alerts = event
            reducer.reconfigure()
        else:
            for output in self.send(event):
                self.messages += to_messages(self.layout, "ingest", self.shard, output)

    def _route(self, outputs):
        outputs = [output for output in outputs if output.lane.topic != Topic.RECORDS]  # Those are in the input.
        self.steps += sum(_steps(output.payload) for output in outputs if output.lane.topic == Topic.CONTEXT)
        return super()._route(outputs)


def expected_results(layout, publication):
    """Give the streams that `verifier.read_results` should find."""
    shape = PipelineSettings(layout.shards, 1, label_normal=True)
    specs = [*stage_specs(DetectorSettings(), ReadSettings(), shape).values(), classifier_spec()]
    changes, messages = read_json(layout.cluster, CHANGES), []
    for shard in range(layout.shards):
        pipeline, events = _Shard(layout, shard, specs), deque(_events(layout, shard, changes))
        if publication:
            pipeline.tasks[-1][1].process(publication)
        for frame in [*_input(layout, Topic.RECORDS, shard, specs[0]), None]:
            while events and events[0][0] <= pipeline.steps:
                pipeline.take(events.popleft()[1])
            if frame is not None:
                pipeline.take(frame)
        messages += pipeline.messages
    by_topic = {
        topic: [(each.key, each.value) for each in messages if each.partition.topic == layout.name(topic)]
        for topic in verifier.RESULTS
    }
    return verifier.streams_of(by_topic, _trained(layout, publication) if publication else None)


def missent(layout, topic, paths):
    """Say how the records that producers committed differ from the files': each must be there once, and in order."""
    batches = (batch for path in paths for batch in read_files([path], ReadSettings(), lambda note: None))
    wanted = [row for batch in batches for row in _rows(batch)]
    found, lines = Counter(), []
    for shard in range(layout.shards if topic == Topic.RECORDS else 1):
        frames = _input(layout, topic, shard, verifier.SPECS["ingest"])
        rows, remaining = [row for each in frames if isinstance(each, Records) for row in _rows(each)], iter(wanted)
        found.update(rows)
        if not all(row in remaining for row in rows):
            lines.append(f"{topic} of shard {shard}: not in the files' order")
    if (lost := Counter(wanted) - found) | (extra := found - Counter(wanted)):
        lines.append(f"{topic}: {lost.total()} lost, {extra.total()} repeated or unexpected")
    return lines


def _rows(records):
    return records.table.select(sorted(records.table.columns)).rows()


def _input(layout, topic, shard, spec):
    partition = layout.partition(Lane(topic), shard)
    for each in read_messages(layout.cluster, topic, partition=shard):
        if each.value().startswith(codec.MAGIC):
            yield codec.decode(each.value(), spec.frame_type)
        else:
            fetched = {"offset": each.offset(), "key": each.key(), "timestamp": each.timestamp()[1]}
            yield _foreign(partition, [SimpleNamespace(value=each.value(), headers=[], **fetched)], {})


def _events(layout, shard, changes):
    """Yield each tick and change of settings, after the steps that the shard had made by then."""
    steps, parts, waiting = 0, [], deque(change for change in changes if change["shard"] == shard)
    for message in read_messages(layout.cluster, Topic.CONTEXT, partition=shard):
        part = as_part(message.value())
        parts.append(part.data if part else message.value())
        if part and len(parts) < part.total:
            continue
        frame, parts = codec.decode(b"".join(parts), verifier.SPECS["reducer"].frame_type), []
        while waiting and _comes_before(waiting[0], frame, message.offset()):
            yield steps, replace(AlertSettings(), **waiting.popleft()["settings"])
        if isinstance(frame, Tick):
            yield steps, frame
        steps += _steps(frame)


def _comes_before(change, frame, offset):
    """A batch that the reducer had taken, but was still joining, is labelled under the new settings."""
    return offset >= change["offset"] or (isinstance(frame, ContextFrame) and frame.position.row == change["joining"])


def _trained(layout, publication):
    spec = trainer_spec(TrainingSettings(), RefreshSettings())
    trainer = spec.build(Task())
    for frame in (publication, *_input(layout, Topic.LABELLED, 0, spec)):
        list(trainer.process(frame))
    return trainer.snapshot()
