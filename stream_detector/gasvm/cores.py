"""Training uses as many cores as BLAS may, so that `OMP_NUM_THREADS` and its like limit all of it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_info, threadpool_limits

_MOST = 8  # A generation has two dozen masks.


def core_count() -> int:
    return min([_MOST, *(each["num_threads"] for each in threadpool_info())])


@contextmanager
def one_task_a_core() -> Iterator[ThreadPoolExecutor]:
    """Give threads for small fits, on which BLAS's own threads would mostly wait for each other."""
    with ThreadPoolExecutor(core_count()) as pool, threadpool_limits(1):
        yield pool
