"""Overlaps the steps of a job on several cores. Kernels and polars release the interpreter's lock as they work."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

_Item = TypeVar("_Item")


def started(call: Callable[[], _Item]) -> Future[_Item]:
    """Make a call on another thread. Unlike an executor's, that thread is not awaited at exit."""
    done: Future[_Item] = Future()

    def run() -> None:
        try:
            done.set_result(call())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return done


@contextmanager
def ahead(items: Iterable[_Item], most: int = 2) -> Iterator[Iterator[_Item]]:
    """Make the items on another thread, which starts now and stays a few ahead. An error is passed on."""
    made: queue.Queue[list[_Item] | BaseException] = queue.Queue(most)
    stopping = threading.Event()

    def make() -> None:
        try:
            for item in items:
                made.put([item])
                if stopping.is_set():
                    return
            made.put([])
        except BaseException as error:
            made.put(error)

    def take() -> Iterator[_Item]:
        while next_up := made.get():
            if isinstance(next_up, BaseException):
                raise next_up
            yield next_up.pop()

    # Not an executor: its threads are awaited at exit, and this one may be waiting on a silent pipe.
    thread = threading.Thread(target=make, daemon=True)
    thread.start()
    try:
        yield take()
    finally:
        stopping.set()
        with suppress(queue.Empty):
            while True:
                made.get_nowait()
        thread.join(timeout=1)
