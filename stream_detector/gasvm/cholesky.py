"""Inverts a kernel matrix with LAPACK. SciPy's own wrappers hold the interpreter's lock, and so one core would idle."""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from stream_detector.core.arrays import Floats32


def inverse_root(gram: Floats32, ridge: float) -> Floats32:
    """Give the lower triangle R for which R'R is the inverse of the kernel matrix plus a ridge.

    Overwrites the matrix.
    """
    gram[np.diag_indices_from(gram)] += ridge
    root = np.require(gram.T, np.float32, ["F", "W"])
    _call("spotrf", root, b"L")
    _call("strtri", root, b"L", b"N")
    for column in range(1, len(root)):
        root[:column, column] = 0
    return root


def _call(name: str, square: Floats32, *options: bytes) -> None:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    size, failure = ctypes.byref(ctypes.c_int(len(square))), ctypes.c_int()
    ctypes.CFUNCTYPE(None)(address)(*options, size, ctypes.c_void_p(square.ctypes.data), size, ctypes.byref(failure))
    if failure.value:
        raise np.linalg.LinAlgError(f"{name} failed with {failure.value}")
