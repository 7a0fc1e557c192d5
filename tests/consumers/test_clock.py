"""Ingest alone tells the time."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

from consumers.specs import stage_specs
from producers.simulated_traffic import simulate_traffic
from stream_detector.core import codec
from stream_detector.core.records import Pause, Tick
from stream_detector.core.stage import Task, Topic
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
INGEST = stage_specs(DetectorSettings(), ReadSettings(), PipelineSettings())["ingest"]


def sent(outputs):
    return {output.lane.topic: output.payload for output in outputs}


def test_the_reducer_and_the_classifier_are_told_the_time_and_no_state_changes():
    ingest = INGEST.build(Task())
    for batch in simulate_traffic(200):
        list(ingest.process(batch))
    before = codec.encode(ingest.snapshot())
    assert sent(ingest.tick(NOON)) == {Topic.CONTEXT: Tick(NOON), Topic.FLOWS: Tick(NOON)}
    assert codec.encode(ingest.snapshot()) == before


def test_a_producers_tick_is_only_a_pause():
    assert sent(INGEST.build(Task()).process(Tick(NOON)))[Topic.CONTEXT] == Pause()


def test_ticks_slow_down_while_idle_and_speed_up_with_input():
    ingest, ticked = INGEST.build(Task()), []
    for second in range(305):
        if second >= 300:
            list(ingest.process(Pause()))
        if ingest.due(now := NOON + timedelta(seconds=second)):
            ticked += [second] * bool(list(ingest.tick(now)))
    assert ticked[:10] == list(range(10))
    assert max(later - earlier for earlier, later in pairwise(ticked)) == 10
    assert ticked[-5:] == list(range(300, 305))
    assert ingest.due(NOON)  # The clock was set back.
