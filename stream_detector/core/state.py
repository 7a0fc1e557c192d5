"""Arrays of state with named fields, which a release can add to without losing what was stored."""

from collections.abc import Mapping

import numpy as np

from stream_detector.core.arrays import Structured

Default = float | tuple[float, ...] | np.generic | np.ndarray


class Fields:
    """The fields of a structured array, each with the value that it starts from.

    A float gives a float64 field, an int an int64 one, and a tuple or an array gives a small array.

    >>> stored = Fields(mean=0.0).new(2)
    >>> stored["mean"] = 7
    >>> Fields(count=1, mean=0.0).adopt(stored).tolist()
    [(1, 7.0), (1, 7.0)]
    """

    def __init__(self, **defaults: Default) -> None:
        self.defaults: Mapping[str, Default] = defaults
        arrays = {name: np.asarray(default) for name, default in defaults.items()}
        self.dtype = np.dtype([(name, array.dtype, array.shape) for name, array in arrays.items()], align=True)
        self.initial: Structured = np.zeros(1, self.dtype)  # A kernel resets a row with `rows[index] = initial[0]`.
        for name, array in arrays.items():
            self.initial[name] = array

    def new(self, shape: int | tuple[int, ...]) -> Structured:
        rows = np.empty(shape, self.dtype)
        rows.view(np.uint8).reshape(-1, self.dtype.itemsize)[:] = self.initial.view(
            np.uint8
        )  # Far quicker than by field.
        return rows

    def adopt(self, stored: Structured) -> Structured:
        """Convert a stored array to these fields. One that it lacks, or has in another shape, gets its default."""
        if stored.dtype == self.dtype:
            return stored
        rows = self.new(stored.shape)
        for name in self.defaults.keys() & set(stored.dtype.names or ()):
            if stored.dtype[name].shape == self.dtype[name].shape:
                rows[name] = stored[name]
        return rows
