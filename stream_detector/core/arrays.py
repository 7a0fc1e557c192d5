"""The types of array that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Ints32 = NDArray[np.int32]
Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Floats16 = NDArray[np.float16]
Float32 = (
    Any  # A single-precision number in a kernel. numpy's own type cannot be compared with a float in `min` or `max`.
)
Structured = NDArray[np.void]  # An array with named fields.
Row = Any  # One element of such an array, whose fields a kernel reads and writes as attributes.


def as_floats(values: Any) -> Floats:
    """Convert to the one memory layout that kernels are compiled for. Any other would be compiled anew."""
    return np.require(values, np.float64, ["C", "W"])


def aligned_zeros(rows: int, columns: int) -> Floats32:
    """Make a table whose rows each begin a cache line, which vectors load fastest. It may have more columns."""
    line = 16
    columns += -columns % line
    memory = np.zeros(rows * columns + line, np.float32)
    first = -memory.ctypes.data // memory.itemsize % line
    return memory[first : first + rows * columns].reshape(rows, columns)
