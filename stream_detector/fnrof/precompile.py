"""Compiles the detector's kernels, in about the opposite order to that in which a stream needs them."""

import gc

import numpy as np

from stream_detector.fnrof.approximations import merge
from stream_detector.fnrof.baseline import Views
from stream_detector.fnrof.blocks import Block, Packed
from stream_detector.fnrof.clusters import fit_clusters
from stream_detector.fnrof.counter import Counter
from stream_detector.fnrof.detector import Detector
from stream_detector.fnrof.holding import FREE, hold
from stream_detector.fnrof.preprocessor import ViewScores
from stream_detector.fnrof.relations import PIECES, Relations, explained_by_curves
from stream_detector.fnrof.schedule import moments
from stream_detector.fnrof.subsets import Share
from stream_detector.fnrof.tails import exceedance_lines
from stream_detector.fnrof.views import score_views
from stream_detector.settings.detector import DetectorSettings


def main() -> None:
    records = np.random.default_rng(0).normal(size=(1000, 1)) + np.random.default_rng(1).normal(0, 0.1, (1000, 2))
    scaled, everything = records.T.astype(np.float32, order="C"), np.ones(len(records), np.bool_)
    lines, none = np.eye(2), np.arange(0)

    counter = Counter(DetectorSettings(), Share())
    counter.score_learn(Block(0, Packed.of(scaled), everything, None))
    scores = counter.score_learn(Block(len(records), Packed.of(scaled), everything, None))
    assert scores
    merge("default", ViewScores(scores.exceedance, everything, None), [scores])
    explained_by_curves(scaled, scaled.T.copy(), lines)

    relations = Relations(none, none, lines, everything, np.empty((0, PIECES + 1)))
    views = Views(np.ones((2, 2, 2)), relations, lines, lines[0], 1.0)
    exceedance, culprit = score_views(scaled, scaled[0], views, np.empty((3, 1, len(records)), np.float32))
    hold(exceedance, culprit, exceedance[:1].copy(), FREE)
    moments(lines, np.arange(2), lines[0], lines[0])
    fit_clusters(scaled, culprit, 2)
    exceedance_lines(scaled, 0.001, 1.0)

    Detector(DetectorSettings()).score_learn(("a", "b"), records)


if __name__ == "__main__":
    gc.disable()
    main()
