"""A one-versus-rest SVM with a Laplacian kernel, whose cost is bounded by a fixed number of landmark rows."""

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Floats32
from stream_detector.core.kernels import kernel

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
        # BLAS sums in an order that depends on the batch. In double precision, that is lost in the final rounding.
        coefficients = self.coefficients.astype(np.float64)
        scores = np.empty((len(values), coefficients.shape[1]))
        for start in range(0, len(values), _BLOCK):
            block = slice(start, start + _BLOCK)
            scores[block] = similarities(values[block], self.landmarks, self.widths) @ coefficients
        return scores + OFFSET


def nearest_similarity(values: Floats32, landmarks: Floats32, widths: Floats32) -> Floats32:
    """Give the kernel between each row and the landmark that is most like it."""
    blocks = np.split(values, range(_BLOCK, len(values), _BLOCK))
    return np.concatenate([similarities(block, landmarks, widths).max(axis=1) for block in blocks])


def similarities(values: Floats32, landmarks: Floats32, widths: Floats32) -> Floats32:
    """Give the kernel between each row and each landmark."""
    exponents = np.zeros((len(values), landmarks.shape[1]), np.float32)
    _subtract_distances(values, landmarks, widths, exponents)
    return np.exp(exponents, out=exponents)


@kernel
def _subtract_distances(values: Floats32, landmarks: Floats32, widths: Floats32, totals: Floats32) -> None:
    for row in range(len(values)):
        total = totals[row]
        for feature in range(len(widths)):
            value, width, marks = values[row, feature], widths[feature], landmarks[feature]
            for mark in range(len(total)):
                total[mark] -= width * min(abs(value - marks[mark]), np.float32(1))
