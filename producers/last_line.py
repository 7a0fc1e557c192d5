"""Telling a last line that is still being written from one that only lacks a newline."""

import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from stream_detector.formats import parquet
from stream_detector.formats.content import is_plain
from stream_detector.formats.limits import MAX_LINE_BYTES

_FINISHED_SECONDS = 86_400  # A logger that buffers its output can leave half a line for hours.
_COMPARED_LINES = 100
_SEPARATOR = re.compile(rb"[,;|\t]")


def finished_size(path: Path) -> int:
    """Give the file's size, less a last line that its writer has yet to finish."""
    status = path.stat()
    with path.open("rb") as file:
        start = file.read(len(parquet.MAGIC))
        file.seek(max(status.st_size - MAX_LINE_BYTES, 0))
        *earlier, last = file.read(status.st_size - file.tell()).split(b"\n")
    if not earlier or not last.strip() or last.endswith(b"\r") or start == parquet.MAGIC or not is_plain(path):
        return status.st_size
    is_recent = time.time() - status.st_mtime < _FINISHED_SECONDS
    if (is_recent and _looks_cut(last.strip(), earlier[1:][-_COMPARED_LINES:])) or _is_being_written(path):
        return status.st_size - len(last)
    return status.st_size


def _looks_cut(line: bytes, earlier: list[bytes]) -> bool:
    """Say whether the line is broken JSON, or has fewer fields or a shorter last one than all the lines before it."""
    rows = [row for each in earlier if (row := each.strip()) and not row.startswith(b"#")]
    if not rows or line.startswith(b"#"):
        return False
    if rows[-1].startswith(b"{") and rows[-1].endswith(b"}") and line.startswith(b"{"):
        try:
            msgspec.json.decode(line.removesuffix(b"]"), type=msgspec.Raw)
        except (ValueError, RecursionError):
            return not line.endswith(b"}") or line.count(b"{") > line.count(b"}")
        return False
    if line.endswith((b"}", b"]")):
        return False
    lengths = [len(field) for field in map(_last_field, rows) if re.search(rb"\d", field)]
    has_gaps = any(not _last_field(row) for row in rows)
    is_short = len(field := _last_field(line)) < min(lengths, default=0) and not re.search(rb"[A-Za-z]", field)
    has_fewer = len(_SEPARATOR.findall(line)) < min(len(_SEPARATOR.findall(row)) for row in rows)
    return has_fewer or (is_short and bool(field or not has_gaps))


def _last_field(line: bytes) -> bytes:
    return re.split(rb"[,;|\s]", line)[-1]


def _is_being_written(path: Path) -> bool:
    """Say whether a process that we may see has the file open for writing. Only Linux tells."""
    status = path.stat()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in list((process / "fd").iterdir()):
                with suppress(OSError):  # A link's own mode is the one that the file was opened in.
                    if link.lstat().st_mode & stat.S_IWUSR and os.path.samestat(link.stat(), status):
                        return True
    return False
