"""What a reader tells the user about its input, besides the lines that it rejects."""

from enum import Enum, auto

from msgspec import Struct


class NoteKind(Enum):
    """What a note is about."""

    ROLES = auto()  # The kind of feed, and each column's role. The note's column is the entity's.
    REPEATED_TIMES = auto()
    LOCAL_TIME = auto()  # Times with no zone show a clock change.
    NOT_A_TIME = auto()
    ENCODING = auto()
    SKIPPED = auto()  # A file of a folder, an archive or a workbook is left out.
    FILE_AS_ENTITY = auto()
    NO_SUCH_COLUMN = auto()  # A flag names a column that the input lacks.
    LATE_COLUMNS = auto()
    MIXED_COLUMN = auto()
    ORDER = auto()
    TITLE = auto()
    FAILURE = auto()  # A file could not be read to its end.
    UNFINISHED_LINE = auto()
    RESUMED = auto()  # Some or all of a file was sent before.


class Note(Struct, frozen=True):
    """A remark on an input. `str` gives the line to print."""

    kind: NoteKind
    text: str
    origin: str | None = None  # The input's name, unless the text has it.
    column: str | None = None  # The one that the note is about, if any.

    def __str__(self) -> str:
        return f"{self.origin}: {self.text}" if self.origin else self.text
