"""What the trainer remembers of labelled flows and corrections: rows to learn from, and rows to judge models by."""

from typing import Self

import polars as pl
from msgspec import Struct, field

from stream_detector.core.errors import UserError
from stream_detector.gasvm.reservoir import CLASS, ORDER, PRIORITY, Reservoir

# The second of every five, so that two rows of a class are enough to prove it learnt.
_HOLDOUT_EVERY, _HOLDOUT_TURN = 5, 1
_MOST_CORRECTIONS = 5_000

Features = dict[str, float | str | None]


class _Corrected(Struct):
    true_class: str
    features: Features
    held_out: bool


class Archive(Struct):
    """The newest rows of each class. Corrections are kept apart, so that bulk labels cannot crowd them out."""

    training: Reservoir
    holdout: Reservoir  # No model of ours ever learns these.
    features: list[str] = field(default_factory=list)
    benign: str | None = None
    corrections: dict[str, _Corrected] = field(default_factory=dict)  # By alert, oldest first.
    corrected: dict[str, int] = field(default_factory=dict)  # Counts by class.

    @classmethod
    def empty(cls, size: int) -> Self:
        archive = cls(Reservoir(0), Reservoir(0))
        archive.resize(size)
        return archive

    def resize(self, size: int) -> None:
        self.training.size, self.holdout.size = size - size // _HOLDOUT_EVERY, size // _HOLDOUT_EVERY

    def add(self, rows: pl.DataFrame, benign: str | None) -> None:
        """Take features and a `CLASS`."""
        features, order = rows.drop(CLASS, *ORDER, strict=False).columns, ORDER if ORDER[0] in rows else ()
        self._check(features)
        if benign and self.benign:  # Two probes may spell it differently.
            rows = rows.with_columns(pl.col(CLASS).replace(benign, self.benign))
        self.training.check(rows[CLASS])
        self.features, self.benign = self.features or features, self.benign or benign
        counts = {name: seen + self.holdout.seen.get(name, 0) for name, seen in self.training.seen.items()}
        earlier = pl.col(CLASS).replace_strict(counts, default=0, return_dtype=pl.Int64)
        rows = rows.select(
            *self.features, *order, CLASS, (earlier + pl.int_range(pl.len()).over(CLASS)).alias(PRIORITY)
        )
        held_out = rows[PRIORITY] % _HOLDOUT_EVERY == _HOLDOUT_TURN
        self.training.add(rows.filter(~held_out))
        self.holdout.add(rows.filter(held_out))

    def correct(self, alert_id: str, true_class: str, features: Features) -> None:
        """Keep a correction. A later one of the same alert replaces the earlier."""
        self._check(list(features))
        self.training.check(pl.Series([*self.corrected, true_class]))
        earlier = self.corrections.pop(alert_id, None)
        if not earlier or earlier.true_class != true_class:
            turn = self.corrected.get(true_class, 0)
            self.corrected[true_class] = turn + 1
            earlier = _Corrected(true_class, features, turn % _HOLDOUT_EVERY == _HOLDOUT_TURN)
        self.corrections[alert_id] = earlier
        if len(self.corrections) > _MOST_CORRECTIONS:
            del self.corrections[next(iter(self.corrections))]

    def spelling(self, name: str) -> str:
        """Give the known class that an analyst means, whatever its letter case."""
        known = {each.casefold(): each for each in (*self.corrected, *self.training.seen)}
        return (known | {"benign": self.benign or "benign"}).get(name.casefold(), name)

    def rows(self, *, holdout: bool) -> pl.DataFrame:
        """Give the features and `CLASS` of the rows to judge by, or else of those to learn from. Corrections last."""
        rows = (self.holdout if holdout else self.training).rows().drop(PRIORITY)
        corrections = [
            each.features | {CLASS: self.spelling(each.true_class)}
            for each in self.corrections.values()
            if each.held_out == holdout and each.features.keys() >= set(self.features)
        ]
        columns = (
            pl.Series(name, [each.get(name) for each in corrections], kind, strict=False)
            for name, kind in rows.schema.items()
        )
        return pl.concat([rows, pl.DataFrame(list(columns))])

    def release_corrections(self) -> None:
        """Let the next model learn the corrections that were held out, now that they have judged one."""
        for correction in self.corrections.values():
            correction.held_out = False

    def _check(self, features: list[str]) -> None:
        if lacking := [name for name in self.features if name not in features]:
            raise UserError(f"this lacks features that earlier labelled flows have, such as {', '.join(lacking[:5])}")
