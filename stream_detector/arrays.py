"""Array types, and the decorator that compiles a hot loop over them."""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Ints32 = NDArray[np.int32]
Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def as_floats(values: Any) -> Floats:
    """The one layout that kernels are compiled for. Any other would be compiled anew."""
    return np.require(values, np.float64, ["C", "W"])


@functools.cache
def _announce_compiling() -> None:
    """Say once that kernels are being compiled, so that the wait is not taken for a hang."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, started: Any) -> None:
            if not self.said and started.data["dispatcher"].py_func.__module__.startswith(__package__):
                self.said = True
                logging.getLogger(__package__).warning("Compiling for this machine. Later runs will start at once.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def kernel(function: _Function) -> _Function:
    """Compile a function on first use and cache it on disk.

    There is no fast-math: it would let results depend on where a batch ends.
    """
    return _compiled(function, fastmath=False)


def fitting_kernel(function: _Function) -> _Function:
    """A kernel whose sums may be reordered, so that they vectorise. Only for fits, which no batch's end can cut."""
    return _compiled(function, fastmath={"reassoc"})


def _compiled(function: _Function, fastmath: bool | set[str]) -> _Function:
    import numba  # Here, so that modules which only need the types start quickly.

    _announce_compiling()
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)(function))
