"""What a shard remembers of its sensors, and what it gives up when that must fit a budget."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_detector.core.codec import decode, encode
from stream_detector.feeds.sensors.features import SensorExtractor
from stream_detector.feeds.sensors.store import SensorState
from tests.sensor_feeds import feed, normal, pieces, run


def extractor(max_entities=1000, budget=10**9):
    return SensorExtractor(max_entities, budget, false_alarm_rate=0.002)


def judged(features, records):
    return ~np.isnan(features.extract(records).values[:, 0])


def test_the_longest_idle_entity_is_evicted_and_counted():
    features, names = extractor(max_entities=2), ["a", "b"] * 40 + ["a", "c", "a", "b"]
    assert judged(features, feed(normal(84), entity=names))[-4:].tolist() == [True, False, True, False]
    assert features.entity_counts() == (2, 2)


def test_one_wide_message_changes_nothing_for_the_other_entities():
    fleet = feed(normal(6000), entity=[f"s{row % 100}" for row in range(6000)])
    wide = feed({f"a{number}": [1] for number in range(1100)}, entity="wide")
    early, late = pieces(fleet, 1000)
    plain, disturbed = extractor(max_entities=101), extractor(max_entities=101)
    for records in early, wide:
        disturbed.extract(records)
    plain.extract(early)
    np.testing.assert_array_equal(disturbed.extract(late).values, plain.extract(late).values)


def test_state_is_kept_only_for_the_attributes_that_an_entity_has():
    features = extractor()
    for kind in range(50):
        features.extract(
            feed({f"{kind}.{each}": normal(10) for each in range(4)}, entity=[f"{kind}/{n}" for n in range(10)])
        )
    assert len(encode(features.snapshot())) < 1100 * 50 * 10 * 4


def test_beyond_the_budget_series_keep_the_basic_checks_and_that_is_said():
    values = normal(40 * 200)
    values[-1] = 99
    results = run(feed(values, entity=[f"s{row % 40}" for row in range(len(values))]), memory_budget=1)
    assert results.outliers[-1] == len(values) - 1
    assert [note.partition(",")[0] for note in results.notes] == ["the memory budget is spent"]


@st.composite
def churning_feeds(draw):
    random, count = np.random.default_rng(draw(st.integers(0, 2**32))), 1500
    names = random.zipf(1.3, count).clip(max=500).astype(str).tolist()
    values = {f"a{each}": np.where(random.random(count) < 0.6, normal(count, each), np.nan) for each in range(5)}
    seconds = np.arange(count) * 60 - random.choice([0, 10**6, 10**7], count, p=[0.9, 0.09, 0.01])
    return feed(values, seconds=seconds, entity=names)


@settings(max_examples=15)
@given(churning_feeds(), st.lists(st.integers(1, 1499), max_size=6, unique=True), st.sampled_from([30_000, 200_000]))
def test_a_small_budget_holds_and_gives_the_same_results_however_records_are_batched(records, cuts, budget):
    whole, cut, parts = extractor(budget=budget), extractor(budget=budget), []
    for piece in pieces(records, *cuts):
        parts.append(cut.extract(piece).values)
        stored, cut = encode(cut.snapshot()), extractor(budget=budget)
        cut.restore(decode(stored, SensorState))
    np.testing.assert_array_equal(np.concatenate(parts), whole.extract(records).values)
    assert whole.entity_counts() == cut.entity_counts()
    assert whole.entity_counts().evicted
    assert sum(pool[1:].nbytes for pool in whole.snapshot().pools.values()) <= budget


@pytest.mark.parametrize("hours", [-30_000, 30_000])
def test_one_wrong_time_costs_no_history(hours):
    seconds, values = np.arange(600) * 60, normal(600)
    seconds[500] += hours * 3600
    values[510] = 90
    assert run(feed(values, seconds=seconds)).outliers == [510]
