"""Reads what a pipeline has committed, through another client than the product's, and compares two runs."""

import json
from collections import Counter, defaultdict
from contextlib import closing
from types import SimpleNamespace

import confluent_kafka

from consumers.classifier import classifier_spec
from consumers.specs import stage_specs
from consumers.trainer import TrainerState, trainer_spec
from stream_detector.bus.recovery import Snapshot
from stream_detector.bus.store import from_store
from stream_detector.core import codec
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.training import RefreshSettings, TrainingSettings
from tests.kafka_support import read_messages, wait_for

RESULTS = ("labels", "alerts", "rejected")
SPECS = stage_specs(DetectorSettings(), ReadSettings(), PipelineSettings()) | {
    "classifier": classifier_spec(),
    "trainer": trainer_spec(TrainingSettings(), RefreshSettings()),
}


def wait_until_caught_up(layout, stage, seconds):
    lanes = [at for task in layout.tasks(SPECS[stage]) for at in layout.inputs(SPECS[stage], task).values()]
    config = {"bootstrap.servers": layout.cluster.servers, "group.id": layout.name(stage), "log_level": 0}
    with closing(confluent_kafka.Consumer(config | {"isolation.level": "read_uncommitted"})) as consumer:

        def caught_up():
            try:
                committed = consumer.committed([confluent_kafka.TopicPartition(*at) for at in lanes], 10)
                return all(at.offset >= consumer.get_watermark_offsets(at, 10)[1] for at in committed)
            except confluent_kafka.KafkaException:
                return False  # A broker is still coming back.

        wait_for(caught_up, seconds)


def read_results(layout, with_trainer):
    by_topic = {topic: [(m.key(), m.value()) for m in read_messages(layout.cluster, topic)] for topic in RESULTS}
    trainer = None
    if with_trainer:
        messages = [SimpleNamespace(key=m.key(), value=m.value()) for m in read_messages(layout.cluster, "snapshots")]
        trainer = codec.decode(from_store(messages)["trainer/0/0"], Snapshot[TrainerState]).state
    return streams_of(by_topic, trainer)


def streams_of(by_topic, trainer):
    """The messages, byte for byte, in streams whose order is fixed."""
    streams = defaultdict(list)
    for _, value in by_topic["labels"]:
        streams["labels", json.loads(value)["shard"]].append(value)
    for key, value in by_topic["alerts"]:
        rule = json.loads(value).get("rule")
        streams[f"{rule['ruleset']} alerts" if rule else "incidents", key].append(value)
    streams["rejects", None] = sorted(value for _, value in by_topic["rejected"])
    if trainer:
        rows = [*trainer.archive.rows(holdout=False).iter_rows(), *trainer.archive.rows(holdout=True).iter_rows()]
        streams["flows that the trainer keeps", None] = sorted(map(repr, rows))
    return streams


def count(streams):
    totals = Counter()
    for (kind, _), values in streams.items():
        totals[kind] += len(values)
    return totals


def differences(expected, found):
    """A changed message counts as one lost and one unexpected."""
    lines = []
    for key in expected.keys() | found.keys():
        if (wanted := expected.get(key, [])) != (got := found.get(key, [])):
            lost, extra = Counter(wanted) - Counter(got), Counter(got) - Counter(wanted)
            repeated = sum(extra[value] for value in extra.keys() & set(wanted))
            lines.append(
                f"{key}: {lost.total()} lost, {repeated} repeated, {extra.total() - repeated} unexpected; "
                f"the first are {next(iter(lost), None)} and {next(iter(extra), None)}"
            )
    return sorted(lines)
