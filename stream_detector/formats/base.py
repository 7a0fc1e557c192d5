"""What a format is: a way to recognise content, and to turn blocks of its lines into records."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import Records, Reject
from stream_detector.formats.content import whole_lines
from stream_detector.formats.notes import Note, NoteKind
from stream_detector.settings.reading import ReadSettings

# No input column can have these names, since theirs are stripped.
LINE = " line"
TEXT = " text"
ROW = " row"  # From 1 in a block whose records were put in another order, with LINE the line before it. Else 0.
FILE = " file"  # The index of a record's file.
KEY = " key"  # Of a message.
STAMP = " timestamp"  # Of a message, in milliseconds.

Reporter = Callable[[Reject | Note], None]
Refusal = Callable[[str], str | None]  # Gives the cause for refusing a kind of feed, if there is one.


class NoDataError(UserError):
    """A file holds nothing to score. Where it only happens to lie in a folder, that is no failure."""


class LineReject(Reject, frozen=True):
    """A reject of a file, with the number of its line, item or row."""

    line: int


@dataclass
class Origin:
    """A file, a reply or a topic, as a format sees it before reading."""

    name: str
    start: bytes
    settings: ReadSettings
    report: Reporter
    preview: Callable[[], Iterable[bytes]] = tuple  # The content from its start, if it can be read twice.
    stem: str = ""  # What `--file-as-entity` calls the file.
    can_sort: bool = False  # Whether all the records can be read before the first is given.
    # A table that wants its records in time order sets this, to what is to be done with them then.
    after_sorting: Callable[[Records], Iterable[Records]] | None = None
    envelopes: pl.DataFrame | None = None  # Only for messages: the KEY and STAMP of each line, from line 0.
    refusal: Refusal = lambda _: None

    @cached_property
    def head(self) -> str:
        """The start of the content, which may end in the middle of a line."""
        return self.start.decode("utf-8-sig", "replace")

    @cached_property
    def lines(self) -> list[str]:
        """The lines of the head that are not blank."""
        return [line.rstrip("\r") for line in self.head.split("\n") if line.strip()]

    def note(self, kind: NoteKind, text: str, column: str | None = None) -> None:
        self.report(Note(kind, text, self.name, column))

    def number_of(self, line: str) -> int:
        """Give the line number, from 1, of one of the head's lines."""
        return self.head.count("\n", 0, self.head.index(line)) + 1


class LineBlock:
    """Consecutive whole lines, and the cause for each that proves unreadable."""

    def __init__(self, data: bytes, first_line: int = 1) -> None:
        self.data, self.first_line = data, first_line
        self.rejects: dict[int, str] = {}

    @classmethod
    def of(cls, lines: list[bytes], first_line: int, rejects: dict[int, str]) -> "LineBlock":
        block = cls.__new__(cls)  # With no `data` until a format asks for it.
        block.raw_lines, block.first_line, block.rejects = lines, first_line, rejects
        return block

    @cached_property
    def data(self) -> bytes:
        return b"\n".join(self.raw_lines)

    @cached_property
    def raw_lines(self) -> list[bytes]:
        return self.data.split(b"\n")

    @cached_property
    def lines(self) -> pl.DataFrame:
        """The number and text of each line that is not blank."""
        text = self.data if self.data.isascii() else self.data.decode(errors="replace").encode()
        # The added line keeps polars from taking the first bytes for a compressed file's.
        lines = pl.read_lines(b"\n" + text, name=TEXT)
        numbered = lines.select((pl.int_range(pl.len()) + (self.first_line - 1)).alias(LINE), TEXT)
        return numbered.filter(pl.col(TEXT).str.strip_chars_start() != "")

    def part(self, start: int, end: int) -> "LineBlock":
        """Take some of the lines, by index. The part shares this block's rejects."""
        return LineBlock.of(self.raw_lines[start:end], self.first_line + start, self.rejects)

    def reject(self, table: pl.DataFrame, bad: pl.Expr | pl.Series, cause: str | pl.Expr) -> pl.DataFrame:
        """Drop the bad rows of a table that has line numbers, and remember why."""
        mask = table.select(bad).to_series() if isinstance(bad, pl.Expr) else bad
        if not mask.any():
            return table
        causes = table.filter(mask).select(LINE, cause=pl.lit(cause) if isinstance(cause, str) else cause)
        self.rejects.update(causes.iter_rows())
        return table.filter(~mask.fill_null(False))


class Format(ABC):
    """Reads one input. It takes its header from the head, so reading can resume at any line."""

    name: ClassVar[str]
    message_pattern: ClassVar[str | None] = None  # Kafka messages that match it are read in this format.
    message_hint: ClassVar[str] = r"\n[^{]"  # A quick pattern that all of those match, with a newline in front.
    unit: ClassVar[str] = "line"  # What the number in a reject's place counts.
    whole: bool = False  # Whether all the content must come as one block.
    reorders: bool = False  # Whether a block's records may come in another order than its lines.

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    @classmethod
    @abstractmethod
    def recognises(cls, origin: Origin) -> bool: ...

    def cut(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Cut the content into blocks of whole lines, one record a line."""
        return whole_lines(chunks)

    @abstractmethod
    def read(self, block: LineBlock) -> Iterable[Records]:
        """Parse a block into records. Their tables keep the line numbers, unless the format reorders them."""
