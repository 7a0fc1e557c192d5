"""Every release must open what every earlier one stored, and carry on from it."""

import math
from types import SimpleNamespace

import pytest

from producers.files import Files, FilesPosition
from producers.follow import FollowedLog, FollowPosition
from producers.noaa.position import PollPosition
from producers.simulation import SimulationPosition, simulation
from stream_detector.bus.recovery import Checkpoint, CheckpointCopy, read_checkpoint
from stream_detector.bus.sender import SourceCommit
from stream_detector.core import codec
from stream_detector.core.stage import Labels, Topic
from stream_detector.feeds.flows import FLOWS
from stream_detector.settings.reading import ReadSettings
from tests.stored.samples import (
    AFTER,
    BEFORE,
    FEEDS,
    OBSERVED,
    SENT_FILE,
    STAGES,
    frames_of,
    restored,
    samples_of,
    take,
)


@pytest.fixture(params=range(1, codec.VERSION + 1))
def samples(request):
    return samples_of(request.param)


def carried_on(samples, feed, name):
    stage = restored(name, samples[f"{feed}-{name}-snapshot"])
    stage.reconfigure()
    return stage, [output for frame in frames_of(samples, feed, name) for output in take(name, stage, frame)]


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("first", ["ingest", "mapper", "reducer"])
def test_old_frames_and_snapshots_lead_to_labels_with_no_warm_up(samples, feed, first):
    _, outputs = carried_on(samples, feed, first)
    own_context = [codec.encode(output.payload) for output in outputs if output.lane.topic is Topic.CONTEXT]
    for name in STAGES[feed][STAGES[feed].index(first) + 1 : 3]:
        stage = restored(name, samples[f"{feed}-{name}-snapshot"])
        frames = [
            codec.encode(output.payload) for output in outputs if output.lane.topic in (Topic.SUBSETS, Topic.SCORES)
        ]
        context = (own_context or frames_of(samples, feed, name)[:1]) if name == "reducer" else []
        outputs = [output for frame in context + frames for output in take(name, stage, frame)]
    (labels,) = (output.payload.table for output in outputs if isinstance(output.payload, Labels))
    assert labels["row"].to_list() == list(range(BEFORE, BEFORE + AFTER))
    assert labels["score"].null_count() == 0
    assert labels["label"][-1] == "outlier"
    assert feed == FLOWS or (labels["label"] == "normal").mean() > 0.8


def test_the_classifier_goes_on_with_its_model_and_takes_a_stored_one(samples):
    stage, _ = carried_on(samples, FLOWS, "classifier")
    assert sum(stage.snapshot().verdicts.values()) == BEFORE + AFTER
    assert stage.snapshot().verdicts["attack"] > AFTER
    model, stage.classifier = stage.classifier.data, None
    take("classifier", stage, samples["publication"])
    assert stage.classifier.data == model


def test_the_trainer_keeps_its_flows(samples):
    stage, _ = carried_on(samples, FLOWS, "trainer")
    assert sum(len(stage.snapshot().archive.rows(holdout=holdout)) for holdout in (False, True)) == 2 * AFTER


@pytest.mark.parametrize(("name", "passed"), [("tick", "Pause"), ("mute", "Mute")])
def test_ticks_and_mutes_are_passed_on(samples, name, passed):
    outputs = take("ingest", restored("ingest", samples["flows-ingest-snapshot"]), samples[name])
    assert [type(output.payload).__name__ for output in outputs] == [passed] * 2


@pytest.mark.parametrize("feed", FEEDS)
def test_a_pipeline_keeps_its_kind(samples, feed):
    assert restored("ingest", samples[f"{feed}-ingest-snapshot"]).durable().feed == feed


def test_a_checkpoint_opens_as_a_copy_and_as_an_offsets_note(samples):
    copy = codec.decode(samples["checkpoint"], CheckpointCopy)
    note = SimpleNamespace(offset=7, metadata=samples["checkpoint-note"].decode())
    assert read_checkpoint({copy.offsets[0][0]: note}) == Checkpoint(dict(copy.offsets), copy.progress)


def test_producers_go_on_from_their_positions(samples, tmp_path):
    def position(name, kind):
        return codec.decode(codec.decode(samples[name], SourceCommit).position, kind)

    (path := tmp_path / "table.csv").write_bytes(SENT_FILE)
    first = next(Files([path], ReadSettings(), print).steps(position("place-in-files", FilesPosition)))
    assert first.items[0].table.rows() == [(3, 4)]
    steps = simulation("simulate:sensors:300", 12, 1000).steps(position("place-in-simulation", SimulationPosition))
    assert [len(step.items[0]) for step in steps] == [10]
    first = next(FollowedLog(path, ReadSettings(), print).steps(position("place-in-log", FollowPosition)))
    assert first.items[0].table.rows() == [(3, 4)]
    assert position("place-in-service", PollPosition).admit(OBSERVED, math.inf)["entity"].to_list() == ["KJFK"]
