"""Tells glibc when to keep freed memory, and when to give it back. Other C libraries are left alone."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Reuse freed memory. glibc would map fresh pages for each of the client's copies of a message."""
    if _GLIBC:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for parameter, megabytes in (trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32):
            _GLIBC.mallopt(parameter, megabytes << 20)


def release_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
