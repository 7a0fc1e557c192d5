"""Seeded streams, and the detector's verdicts on them."""

import numpy as np
from hypothesis import strategies as st

from stream_detector.fnrof.detector import Detector
from stream_detector.fnrof.window import numbered_names
from stream_detector.settings.detector import DetectorSettings

SMALL_SETTINGS = st.builds(
    DetectorSettings,
    window=st.sampled_from([512, 700]),
    grids=st.integers(1, 5),
    scoring=st.sampled_from(["default", "default", "paper"]),
    seed=st.integers(0, 9),
)


def judge(records, **settings):
    records = np.array(records, float).reshape(len(records), -1)
    return Detector(DetectorSettings(**settings)).score_learn(numbered_names(records.shape[1]), records)


@st.composite
def eventful_streams(draw, length=1800):
    """Correlated, skewed and discrete attributes, with gaps, spikes, a lasting shift, a trend and a late attribute."""
    random, width = np.random.default_rng(draw(st.integers(0, 2**16))), draw(st.integers(1, 9))
    records = random.normal(size=(length, width))
    records[:, 1::3] = np.exp(records[:, :1] + 0.1 * records[:, 1::3])
    records[:, 2::4] = records[:, 2::4] > 2
    records[random.random(records.shape) < 0.003] += 40
    records[draw(st.integers(0, length)) :, 0] += 25
    records[:, width // 2] += draw(st.sampled_from([0, 0.01])) * np.arange(length)
    records[: draw(st.integers(0, length // 2)), -1] = np.nan
    records[random.random(records.shape) < draw(st.sampled_from([0, 0.05]))] = np.nan
    return records


def cuts(length=1800):
    return st.lists(st.integers(0, length), max_size=12).map(sorted)
