"""A bounded, class-balanced sample of labelled rows."""

import zlib

import numpy as np
import polars as pl
from msgspec import Struct, field

from stream_detector.core.arrays import Floats
from stream_detector.core.errors import UserError
from stream_detector.core.records import ENTITY, TIME, Records
from stream_detector.gasvm.encoding import as_text

CLASS, PRIORITY = "\0class", "\0priority"  # No feature has such a name.
ORDER = ("\0hosts", "\0time")  # By these, flows that are alike lie together.
MOST_CLASSES = 256


class Reservoir(Struct):
    """Small classes are kept whole, and large ones share the rest of the room. Rows of higher priority stay."""

    size: int
    seen: dict[str, int] = field(default_factory=dict)
    parts: list[pl.DataFrame] = field(default_factory=list)

    def check(self, classes: pl.Series) -> None:
        if len(self.seen.keys() | set(classes.unique())) > MOST_CLASSES:
            raise UserError(f"more than {MOST_CLASSES} classes; is that the right label column?")

    def add(self, rows: pl.DataFrame) -> None:
        """Take features, a `CLASS` and a `PRIORITY`."""
        self.check(rows[CLASS])
        for name, count in rows[CLASS].value_counts().sort(CLASS).iter_rows():
            self.seen[name] = self.seen.get(name, 0) + count
        self.parts.append(rows)
        if len(self.parts) > 256 or sum(map(len, self.parts)) > 1.5 * self.size:
            self.rows()

    def rows(self) -> pl.DataFrame:
        """Trim the sample and give it. The quota only ever falls, so how often this is called does not matter."""
        rows = pl.concat(self.parts, how="diagonal_relaxed")
        self.parts = [rows.filter(pl.col(PRIORITY).rank("ordinal", descending=True).over(CLASS) <= self._quota())]
        return self.parts[0]

    def weights(self, classes: pl.Series) -> Floats:
        """Give how many rows each of these stands for, relative to their mean."""
        quota = self._quota()
        by_class = {name: max(1.0, seen / quota) for name, seen in self.seen.items()}
        weights = classes.replace_strict(by_class, default=1.0).to_numpy()
        return np.asarray(weights / weights.mean())

    def _quota(self) -> int:
        sizes = np.sort(list(self.seen.values()))
        shares = (self.size - (sizes.cumsum() - sizes)) // np.arange(len(sizes), 0, -1)
        return int(shares.max(initial=1))


def classes_in(column: pl.Series) -> pl.Series:
    """Read a column as classes, with null where a row has none."""
    return as_text(column).str.strip_chars().replace("", None).rename(CLASS)


def labelled_rows(records: Records, label: str, texts: tuple[str, ...] = ()) -> pl.DataFrame:
    """Give the attributes, the given text columns and the `CLASS` of each record that has one.

    Records that have hosts and times get the `ORDER` columns too.
    """
    names = [name for name in (*(attribute.name for attribute in records.attributes), *texts) if name != label]
    table = records.table
    rows = table[names].with_columns(classes_in(table[label]))
    if {ENTITY, "destination", TIME} <= set(table.columns):
        pairs = table.select(pl.format("{} {}", ENTITY, "destination").fill_null("")).to_series()
        hashes = {pair: zlib.crc32(pair.encode()) for pair in pairs.unique()}  # So that no address is stored.
        rows = rows.with_columns(
            pairs.replace_strict(hashes, return_dtype=pl.Int64).alias(ORDER[0]),
            table[TIME].to_physical().alias(ORDER[1]),
        )
    return rows.drop_nulls(CLASS)
