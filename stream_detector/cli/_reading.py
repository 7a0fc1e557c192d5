"""Reading files for a person: notes and bad lines on standard error, and a progress bar on a terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stream_detector.cli._terminal import say
from stream_detector.core.records import Records, Reject
from stream_detector.formats import read_files
from stream_detector.formats.notes import Note
from stream_detector.settings.reading import ReadSettings


def worded(news: Reject | Note) -> str:
    return str(news) if isinstance(news, Note) else f"{news.place}: rejected: {news.cause}"


def report(news: Reject | Note) -> None:
    say(worded(news))


def read_with_progress(
    files: Sequence[Path],
    reading: ReadSettings,
    tell: Callable[[Reject | Note], None] = report,
    *,
    packed: bool = False,
) -> Iterator[Records]:
    with byte_progress(files) as advance:
        yield from read_files(files, reading, tell, advance, packed=packed)


@contextmanager
def byte_progress(files: Sequence[Path]) -> Iterator[Callable[[int], None]]:
    """Give a function to call with each count of further bytes read."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    total = sum(file.stat().st_size for path in files for file in (path, *path.rglob("*")) if file.is_file())
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("Reading", total=total or None)
        yield lambda count: progress.advance(task, count)
