"""NOAA's JSON replies, which list their observations newest first."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import msgspec
import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import TIME, Records
from stream_detector.formats.base import Format, LineBlock, LineReject, Origin
from stream_detector.formats.noaa.weather import observations


class DocumentFormat(Format):
    """A saved reply, or a log that holds a reply or an observation on each line."""

    schema: ClassVar[dict[str, Any]]
    reorders = True

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self.whole = len(origin.lines) < 2 or not _is_json(origin.lines[0])

    def read(self, block: LineBlock) -> Iterator[Records]:
        rows = []
        for line, place, item in self._items_of_document(block) if self.whole else self._items_of_lines(block):
            try:
                rows.append(self._row(item))
            except ValueError as error:
                self.origin.report(LineReject(f"{self.origin.name} {place}", _cause(error), bytes(item), line))
        table = pl.DataFrame(rows, self.schema, orient="row")
        yield observations(self._convert(table).sort(TIME, maintain_order=True), self.origin.settings.ignore)

    @abstractmethod
    def _items(self, document: bytes) -> Iterable[msgspec.Raw]:
        """The document's observations, undecoded so that a bad one costs only itself."""

    @abstractmethod
    def _row(self, item: msgspec.Raw) -> tuple[Any, ...]:
        """The values for the schema, or a ValueError."""

    def _convert(self, table: pl.DataFrame) -> pl.DataFrame:
        return table

    def _items_of_document(self, block: LineBlock) -> Iterator[tuple[int, str, msgspec.Raw]]:
        try:
            items = self._items(block.data)
        except (ValueError, RecursionError) as error:
            raise UserError(f"not {self.name}: {_cause(error)}") from error
        return ((1, f"observation {number}", item) for number, item in enumerate(items, 1))

    def _items_of_lines(self, block: LineBlock) -> Iterator[tuple[int, str, msgspec.Raw]]:
        for number, line in block.lines.iter_rows():
            try:
                yield from [(number, f"line {number}", item) for item in self._items(line.encode())]
            except (ValueError, RecursionError) as error:
                block.rejects[number] = _cause(error)


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True


def _cause(error: Exception) -> str:
    return str(error).replace("`", "")
