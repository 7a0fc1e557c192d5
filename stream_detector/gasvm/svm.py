"""A one-versus-rest SVM with a Laplacian kernel, whose cost is bounded by a fixed number of landmark rows."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Floats32
from stream_detector.gasvm.distances import Landmarks
from stream_detector.gasvm.similarity import weighted_sums

OFFSET = -1.0  # A flow far from every landmark belongs to no class.


class Svm(Struct, frozen=True, dict=True):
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
        return np.add(weighted_sums(values, self._prepared, self.coefficients), OFFSET, dtype=np.float64)

    @cached_property
    def _prepared(self) -> Landmarks:
        return Landmarks.of(self.landmarks, self.widths)
