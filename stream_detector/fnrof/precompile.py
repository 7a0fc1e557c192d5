"""Compiles the detector's kernels, in about the opposite order to that in which a stream needs them."""

import gc

import numpy as np

from stream_detector.fnrof.blocks import Block, Packed
from stream_detector.fnrof.counter import Counter
from stream_detector.fnrof.detector import Detector
from stream_detector.fnrof.relations import fit_relations
from stream_detector.fnrof.subsets import Share
from stream_detector.settings.detector import DetectorSettings


def main() -> None:
    records = np.random.default_rng(0).normal(size=(1000, 1)) + np.random.default_rng(1).normal(0, 0.1, (1000, 2))
    scaled, everything = records.T.astype(np.float32, order="C"), np.ones(len(records), np.bool_)
    counter = Counter(DetectorSettings(), Share())
    for start in (0, len(records)):
        counter.score_learn(Block(start, Packed.of(scaled), everything, None))
    fit_relations(scaled, everything, scaled[:, :2].copy())
    Detector(DetectorSettings()).score_learn(("a", "b"), records)


if __name__ == "__main__":
    gc.disable()
    main()
