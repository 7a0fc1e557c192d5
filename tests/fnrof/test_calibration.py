"""With no settings, clean data is quiet and faults are flagged."""

import numpy as np
import pytest

from stream_detector.fnrof.approximations import Label
from stream_detector.fnrof.detector import Detector
from stream_detector.fnrof.window import numbered_names
from stream_detector.settings.detector import DetectorSettings
from tests.fnrof.streams import judge

CLEAN = {
    "gaussian": (lambda random, shape: random.normal(size=shape), 0.002),
    "coin flips": (lambda random, shape: random.random(shape) < 0.5, 0.002),
    "rare flags": (lambda random, shape: random.random(shape) < 0.01, 0.002),
    "counts": (lambda random, shape: random.poisson(2, shape), 0.002),
    "lognormal": (lambda random, shape: random.lognormal(size=shape), 0.005),
}


@pytest.fixture
def random():
    return np.random.default_rng(7)


def outliers(records, **settings):
    return judge(records, **settings).label == Label.OUTLIER


@pytest.mark.parametrize("width", [3, 30])
@pytest.mark.parametrize("kind", CLEAN)
def test_clean_data_has_few_outliers_and_few_boundary_cases(random, kind, width):
    make, allowed = CLEAN[kind]
    labels = judge(make(random, (100_000, width))).label
    assert (labels == Label.OUTLIER).mean() <= allowed
    assert (labels == Label.BOUNDARY).mean() <= 0.04


def test_no_stretch_is_doubted_while_the_window_fills(random):
    labels = judge(random.lognormal(size=(18_000, 30))).label[2000:]
    assert (labels == Label.BOUNDARY).reshape(-1, 2000).mean(axis=1).max() <= 0.06


def test_the_false_alarm_rate_sets_the_cuts(random):
    records = random.lognormal(size=(50_000, 5))
    rates = [0.0002, 0.002, 0.02]
    shares = [outliers(records, false_alarm_rate=rate).mean() for rate in rates]
    assert shares[0] < shares[1] < shares[2]
    assert np.less_equal(shares, np.multiply(rates, 2.5)).all()


def test_spikes_in_one_attribute_of_thirty(random):
    records, spiked = random.normal(size=(20_000, 30)), np.arange(500, 20_000, 97)
    records[spiked, random.integers(30, size=len(spiked))] += 10 * random.choice([-1, 1], len(spiked))
    assert outliers(records)[spiked].mean() >= 0.95


@pytest.mark.parametrize("width", [2, 30])
@pytest.mark.parametrize("relation", [np.negative, np.square])
def test_ordinary_values_that_break_a_tight_relation(random, relation, width):
    records, broken = random.normal(size=(20_000, width)), np.arange(1000, 20_000, 97)
    records[:, 1] = relation(records[:, 0]) + 0.05 * records[:, 1]
    records[broken, 0], records[broken, 1] = random.uniform(-0.2, 0.2, len(broken)), random.uniform(1, 1.5, len(broken))
    assert outliers(records)[broken].mean() >= 0.9


def test_records_in_the_empty_space_between_blobs(random):
    centres, strays = np.array([[0, 0], [20, 0], [10, 17]]), np.arange(3000, 20_000, 900)
    records = random.normal(size=(20_000, 2)) + centres[random.integers(3, size=20_000)]
    records[strays] = random.normal(centres.mean(axis=0), 1, (len(strays), 2))
    assert outliers(records)[strays].mean() >= 0.9


@pytest.mark.parametrize("length", [2000, 8192])
def test_a_burst_is_flagged_to_its_end(random, length):
    records = random.normal(50, 2, (20_000, 3))
    records[1000 : 1000 + length, 1] = random.normal(100, 0.1, length)
    flagged = outliers(records)
    assert flagged[1000 : 1000 + length].all()
    assert flagged[1000 + length :].mean() <= 0.002


def test_a_lasting_shift_becomes_normal_within_a_window_and_a_quarter(random):
    records = random.normal(50, 2, 40_000)
    records[5000:] += 18
    flagged = outliers(records)
    assert flagged[5000:13_000].mean() > 0.95
    assert flagged[5000 + 20_480 :].mean() <= 0.002


def test_a_steady_trend_is_followed(random):
    assert outliers(np.arange(30_000)[:, None] + random.normal(size=(30_000, 2))).mean() <= 0.002


@pytest.mark.parametrize("width", [3, 30])
def test_wandering_attributes_are_followed(random, width):
    assert outliers(random.normal(size=(100_000, width)).cumsum(axis=0)).mean() <= 0.02


def test_a_drifting_feed_is_counted_from_a_sample_until_it_settles(random):
    records, spiked = random.normal(size=(70_000, 3)), np.arange(3000, 70_000, 997)
    records[:30_000, 0] += np.linspace(-30, 0, 30_000)
    records[spiked, 1] += 10
    detector, labels, counted = Detector(DetectorSettings(window=4096)), [], []
    for part in np.split(records, 70):
        labels.append(detector.score_learn(numbered_names(3), part).label)
        counted.append(detector.counter.counted.sum())
    flagged = np.concatenate(labels) == Label.OUTLIER
    assert max(counted[15:30]) < 3200
    assert min(counted[45:]) > 4000
    assert flagged[spiked].all()
    assert np.delete(flagged, spiked).mean() <= 0.002


@pytest.mark.parametrize("seed", range(4))
def test_a_chance_likeness_of_wandering_attributes_is_no_relation(seed):
    walks = np.random.default_rng(seed).normal(size=(60_000, 40)).cumsum(axis=0)
    detector, names = Detector(DetectorSettings()), numbered_names(40)
    for _ in detector.scored_blocks(names, walks):
        assert np.isnan(detector.preprocessor.baseline.views.relation_lines).all()


def test_a_true_relation_of_wandering_attributes_is_kept(random):
    gauges = random.normal(size=(30_000, 1)).cumsum(axis=0) + random.normal(0, 0.5, (30_000, 2))
    gauges[-1, 0] += 10
    assert outliers(gauges)[-1]


def test_one_blip_in_a_constant():
    assert np.flatnonzero(judge([1] * 1000 + [2] + [1] * 500).label >= Label.BOUNDARY).tolist() == [1000]
    assert outliers([1] * 1000 + [2])[-1]


def test_a_spike_hides_neither_the_next_nor_a_later_one(random):
    records = random.normal(50, 2, 12_000)
    records[[1000, 1002]] = records[2000:2060] = records[10_192:10_252] = 90
    assert outliers(records)[records == 90].all()


def test_a_spike_is_flagged_soon_after_the_start(random):
    assert outliers([*random.uniform(4, 6, 150), 41])[-1]


@pytest.mark.parametrize(("factor", "shift"), [(1e6, 1e9), (1e-9, 0), (-1.8, 32)])
def test_scaling_or_shifting_an_attribute_changes_no_label(random, factor, shift):
    records = random.lognormal(size=(20_000, 4))
    records[:, 2] += 3 * records[:, 1]
    records[:, 3] = random.poisson(1, 20_000)
    before = judge(records).label
    assert (before == Label.OUTLIER).any()
    for column in range(4):
        changed = records.copy()
        changed[:, column] = changed[:, column] * factor + shift
        np.testing.assert_array_equal(judge(changed).label, before)


def test_a_far_value_is_not_folded_into_a_busy_edge_cell(random):
    records = np.array([*random.random(2000), 1.001, 100])[:, None]
    *_, (_, merged) = Detector(DetectorSettings()).scored_blocks(("a",), records)
    assert judge(records).label[-2] != Label.OUTLIER
    assert merged.surprise[-1] > 2 * merged.surprise[-2]


@pytest.mark.parametrize("place", [3, 3000])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e308, -1e308])
def test_an_absurd_value_harms_no_later_record(random, value, place):
    records = random.normal(50, 2, (8000, 3))
    records[place, 0], records[6000, 0] = value, 70
    result = judge(records)
    assert np.isfinite(result.score[128:]).all()
    assert result.label[6000] == Label.OUTLIER
    assert (result.label[3001:] == Label.OUTLIER).mean() <= 0.002


def test_a_missing_value_abstains(random):
    records = random.normal(size=(10_000, 1)) + 0.01 * random.normal(size=(10_000, 3))
    records[2000::10, 1] = np.nan
    assert outliers(records)[2000::10].mean() <= 0.005
