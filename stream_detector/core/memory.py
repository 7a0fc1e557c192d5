"""Tells Python when to collect garbage, and glibc when to keep or give back freed memory."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextmanager
def loading() -> Iterator[None]:
    """Keep the garbage collector from what a block imports, now and later. That is a fifth of a command's start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_freed_memory() -> None:
    """Reuse freed memory. glibc would map fresh pages for each of the client's copies of a message."""
    if _GLIBC:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for parameter, megabytes in (trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32):
            _GLIBC.mallopt(parameter, megabytes << 20)


def release_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
