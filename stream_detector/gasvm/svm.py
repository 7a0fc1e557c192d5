"""A one-versus-rest SVM with a Laplacian kernel, whose cost is bounded by a fixed number of landmark rows."""

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Floats32
from stream_detector.gasvm.distances import similarities, weighted_sums

OFFSET = -1.0  # A flow far from every landmark belongs to no class.
_BLOCK = 64  # Rows whose similarities stay in the cache until they are multiplied.


class Svm(Struct, frozen=True):
    landmarks: Floats32  # One row a feature, one column a landmark.
    widths: Floats32  # Each feature's weight in the distance.
    coefficients: Floats32  # One row a landmark, one column a class.

    def __post_init__(self) -> None:
        if (self.widths.ndim, self.coefficients.ndim) != (1, 2):
            raise ValueError("the SVM's arrays are malformed")
        if self.landmarks.shape != (len(self.widths), len(self.coefficients)):
            raise ValueError("the SVM's arrays do not fit each other")
        if not all(np.isfinite(array).all() for array in (self.landmarks, self.widths, self.coefficients)):
            raise ValueError("the SVM holds a value that is not finite")

    def scores(self, values: Floats32) -> Floats:
        """Score rows, one column a class: about 1 or more inside it, and -1 or less outside."""
        weights, scores = self.coefficients.T.copy(), np.empty((len(values), self.coefficients.shape[1]))
        padded = np.concatenate([values, np.zeros((-len(values) % 4, values.shape[1]), np.float32)])
        for start in range(0, len(values), _BLOCK):
            kernels = similarities(padded[start : start + _BLOCK], self.landmarks, self.widths)
            scores[start : start + _BLOCK] = weighted_sums(kernels, weights)[: len(values) - start]
        return scores + OFFSET
