import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_detector.core.codec import decode, encode
from stream_detector.fnrof.blocks import Packed, to_bfloat16
from stream_detector.fnrof.counter import Counter
from stream_detector.fnrof.detector import Detector, DetectorState
from stream_detector.fnrof.preprocessor import MOST_ATTRIBUTES
from stream_detector.fnrof.subsets import Share, even_subsets
from stream_detector.fnrof.window import numbered_names
from stream_detector.settings.detector import DetectorSettings
from tests.fnrof.streams import SMALL_SETTINGS, cuts, eventful_streams, judge


def verdicts(detector, records):
    return np.array(detector.score_learn(numbered_names(records.shape[1]), records))


@given(SMALL_SETTINGS, eventful_streams(), cuts())
def test_batch_boundaries_never_change_the_output(settings, records, places):
    detector = Detector(settings)
    in_parts = np.hstack([verdicts(detector, part) for part in np.split(records, places)])
    np.testing.assert_array_equal(in_parts, verdicts(Detector(settings), records))


@given(SMALL_SETTINGS, eventful_streams(), st.integers(0, 1800))
def test_snapshot_and_restore_equals_an_unbroken_run(settings, records, place):
    first, second = Detector(settings), Detector(settings)
    verdicts(first, records[:place])
    second.restore(decode(encode(first.snapshot()), DetectorState))
    np.testing.assert_array_equal(verdicts(second, records[place:]), verdicts(first, records[place:]))


@given(SMALL_SETTINGS, eventful_streams(), st.integers(1200, 1800))
def test_incremental_counts_equal_a_recount_of_the_window(settings, records, length):
    detector, fresh = Detector(settings), Counter(settings, Share())
    verdicts(detector, records[:length])
    fresh.restore(detector.counter.snapshot())  # Locates every record of the window anew.
    counts, counted = detector.counter.grids.tables.counts, detector.counter.counted
    for subset, grid in np.ndindex(counts.shape[:2]):
        recount = np.bincount(fresh.grids.tables.cells[subset, grid][counted], minlength=counts.shape[2])
        np.testing.assert_array_equal(counts[subset, grid], recount)


@given(eventful_streams())
def test_memberships_are_ordered_and_decide_the_label(records):
    result = judge(records, window=512)
    judged = result.label > 0
    lower, upper = result.lower[judged], result.upper[judged]
    assert np.isfinite(result.score[judged]).all()
    assert ((lower >= 0) & (lower <= upper) & (upper <= 1)).all()
    np.testing.assert_array_equal(result.label[judged], np.select([upper <= 0.2, lower <= 0.5], [3, 2], 1))


@given(eventful_streams())
def test_the_order_of_columns_changes_nothing(records):
    backwards = Detector(DetectorSettings()).score_learn(
        numbered_names(records.shape[1])[::-1], records[:, ::-1].copy()
    )
    np.testing.assert_array_equal(backwards.score, judge(records).score)


@given(st.integers(1, 500), st.integers(0, 99))
def test_subsets_overlap_and_cover_every_attribute_evenly(attributes, seed):
    uses = np.bincount(np.concatenate([subset.attributes for subset in even_subsets(attributes, seed)]))
    assert len(uses) == attributes
    assert uses.min() >= max(2 if attributes <= 192 else 1, uses.max() - 1)


def test_an_attribute_joins_at_the_first_refit_after_its_first_value():
    records = np.random.default_rng(0).normal(size=(3000, 3))
    records[:1000, 2] = np.nan
    records[[1010, 2500], 2] = 50
    assert (judge(records).label[[1010, 2500]] == 3).tolist() == [False, True]


def test_state_stays_the_same_size_however_long_the_stream():
    detector, random, sizes = Detector(DetectorSettings(window=512)), np.random.default_rng(0), []
    for _ in range(2):
        verdicts(detector, random.normal(size=(20_000, 4)))
        sizes.append(len(encode(detector.snapshot())))
    assert sizes[1] < sizes[0] + 100


def test_a_feed_of_ever_new_attributes_cannot_grow_the_window():
    detector = Detector(DetectorSettings(window=512))
    for batch in range(3):
        detector.score_learn(tuple(f"{batch}-{column}" for column in range(1000)), np.ones((1, 1000)))
    assert len(detector.preprocessor.state.window.names) == MOST_ATTRIBUTES
    assert len(detector.preprocessor.crowded_out) == 3000 - MOST_ATTRIBUTES


def test_attributes_that_were_crowded_out_are_scored_once_all_the_others_have_left():
    detector, random = Detector(DetectorSettings(window=512)), np.random.default_rng(0)
    detector.score_learn(tuple(f"old{i}" for i in range(MOST_ATTRIBUTES)), random.normal(size=(200, MOST_ATTRIBUTES)))
    records = random.normal(size=(2500, 2))
    records[-1, 0] = 30
    assert detector.score_learn(("a", "b"), records).flagged[-1]


@given(st.floats(-1e6, 1e6, width=32, allow_subnormal=False) | st.just(np.nan))
def test_a_half_is_within_a_256th_of_its_value_whatever_the_sign(value):
    bits16, _ = to_bfloat16(np.array([[value, -value]], np.float32))
    (back,) = (bits16.astype(np.uint32) << 16).view(np.float32)
    np.testing.assert_allclose(back, [value, -value], rtol=1 / 256)
    np.testing.assert_array_equal(back[0], -back[1])


@given(st.sampled_from([0, 0.05, 0.5, 1]), st.integers(0, 9))
def test_packing_loses_no_value(share, seed):
    random = np.random.default_rng(seed)
    scaled = np.where(random.random((7, 90)) < share, random.normal(size=(7, 90)), np.nan).astype(np.float32)
    np.testing.assert_array_equal(Packed.of(scaled).unpacked(), to_bfloat16(scaled)[0])
