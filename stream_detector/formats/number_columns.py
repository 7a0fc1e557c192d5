"""Which of a file's columns hold numbers, and how those are spelt. Both are learned as the file is read."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import polars as pl

from stream_detector.core.errors import UserError
from stream_detector.core.records import WORDS_SUFFIX
from stream_detector.formats.base import LineBlock, Origin
from stream_detector.formats.limits import MAX_NAMES
from stream_detector.formats.notes import NoteKind
from stream_detector.formats.roles import Roles, is_among, is_value
from stream_detector.formats.units import factor, split_units
from stream_detector.formats.values import (
    AMBIGUOUS_NUMBER,
    DECIMAL,
    NO_READING,
    decimal_mark,
    is_one_of,
    reject_words,
    replaced,
    split_numbers,
)

_ENOUGH = 10  # Values that make a pattern.


class NumberColumns:
    """Parses the numbers of one file's successive tables."""

    def __init__(self, origin: Origin, likely_decimal: str | None) -> None:
        self.scored: dict[str, None] = {}
        self.units: dict[str, set[str]] = defaultdict(set)  # Those that cells have had, by column or by metric.
        self._origin, self._likely_decimal = origin, likely_decimal
        self._decimal = DECIMAL[origin.settings.decimal]
        self._no_reading = (*NO_READING, *(word.strip().lower() for word in origin.settings.missing_values))
        self._numbers: Counter[str] = Counter()
        self._words: Counter[str] = Counter()
        self._mixed: set[str] = set()  # Columns in which words are too common to be faults.
        self._plain_position: set[str] = set()
        self._learned_units: dict[str, set[str]] = defaultdict(set)
        self._series_units: dict[tuple[Any, ...], str] = {}

    @property
    def plain(self) -> Collection[str]:
        """The columns that are known by now to hold numbers, and to have no decimal comma."""
        return {*self.scored, *self._plain_position} if (self._decimal or self._likely_decimal) != "," else ()

    def parse(self, block: LineBlock, table: pl.DataFrame, names: list[str], roles: Roles) -> pl.DataFrame:
        """Turn those of the named columns that hold numbers into Float64, as `assemble` wants them."""
        kinds = dict(zip(table.columns, table.dtypes, strict=True))
        text = [name for name in names if kinds[name] == pl.String]
        numbers, words = self._split(table, text, roles) if text else (pl.DataFrame(), {})
        gaps = {name: gap for part in (table, numbers) if part.width for name, gap in _gaps(part)}
        strays = {name: mask & ~is_one_of(table[name], self._no_reading) for name, mask in words.items()}
        forced = {roles.value, *(name for name, _ in roles.position)}
        self._plain_position = {name for name, _ in roles.position if name in names and _is_plain(table[name])}
        for name in names:
            if name not in forced:
                self._classify(name, len(table) - gaps[name], int(strays[name].sum()) if name in strays else 0)
        if roles.value:
            self.scored[roles.value] = None
        parsed = [
            each
            for each in numbers
            if each.name in self.scored or each.name in forced or not (self._words[each.name] or each.name in words)
        ]
        if roles.value in words:
            mask = strays[roles.value]
            parsed += [table[roles.value].set(~mask, None).alias(roles.value + WORDS_SUFFIX)] if mask.any() else []
        strict = self.scored.keys() - self._mixed - forced
        strays = {name: mask for name, mask in strays.items() if name in strict}
        return reject_words(block, table, strays, replaced(table, parsed) if parsed else table)

    def _split(self, table: pl.DataFrame, names: list[str], roles: Roles) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        with_units = {name: found for name in names if (found := split_units(table[name], self._learned_units[name]))}
        text = pl.DataFrame([with_units[name].numbers if name in with_units else table[name] for name in names])
        if self._decimal is None:
            self._settle_decimal(text)
        numbers, words = split_numbers(text, self._decimal)
        for name, (_, units) in with_units.items():
            factors = self._factors(table, units, roles)
            if factors is not None:  # A number in a unit that cannot be converted is a word.
                words[name] = factors.is_null() | words.get(name, False)
                numbers = replaced(numbers, [numbers[name] * factors])
        return numbers, words

    def _factors(self, table: pl.DataFrame, units: pl.Series, roles: Roles) -> pl.Series | None:
        """Give what converts each value to the first unit of its series, unless all are in that."""
        metric = roles.metric if units.name == roles.value else None
        keys = [*roles.entity, *filter(None, [metric])]
        cells = pl.DataFrame([*(table[key].cast(pl.String).fill_null("") for key in keys), units])
        distinct, factors = cells.drop_nulls().unique(maintain_order=True), []
        if len(self._series_units) > 16 * MAX_NAMES:
            self._series_units.clear()
        for *series, unit in distinct.iter_rows():
            first = self._series_units.setdefault((units.name, *series), unit)
            self.units[series[-1].strip() if metric else units.name].add(first)
            factors.append(1 if unit == first else factor(unit, first))
        if all(each == 1 for each in factors):
            return None
        known = distinct.with_columns(pl.Series(" factor", factors, pl.Float64))
        found = cells.join(known, on=cells.columns, how="left", maintain_order="left")[" factor"]
        return found.set(units.is_null(), 1)

    def _settle_decimal(self, text: pl.DataFrame) -> None:
        cells = pl.concat(text.get_columns(), rechunk=True)
        cells = cells.filter(cells.str.contains(r"\d[.,]\d"))
        self._decimal = decimal_mark(cells.gather_every(len(cells) // 4096 + 1))
        if self._decimal is None and len(doubtful := cells.filter(cells.str.contains(AMBIGUOUS_NUMBER))):
            self._decimal = self._likely_decimal
            if self._decimal is None:
                raise UserError(f"'{doubtful[0]}' could be a fraction or thousands; give --decimal comma or point")

    def _classify(self, name: str, numbers: int, words: int) -> None:
        """Score a column once most of its values are numbers. A few words in it are bad lines; many mean missing."""
        if not words and name in self.scored:
            self._numbers[name] += numbers
            return
        noted = name in self.scored and name in self._mixed
        self._numbers[name] += numbers
        self._words[name] += words
        if self._words[name] >= max(_ENOUGH, self._numbers[name] / 20) or words >= max(_ENOUGH, numbers / 20):
            self._mixed.add(name)
        is_wanted = is_among(name, self._origin.settings.score_columns)
        is_shared = numbers >= _ENOUGH and (is_wanted or is_value(name))  # By sensors of numbers and of words.
        if self._numbers[name] > self._words[name] or numbers > max(words, _ENOUGH**2) or is_shared:
            self.scored[name] = None
        elif is_wanted and words and not self._numbers[name]:
            raise UserError(f"{name} cannot be scored, as --score says: it holds no numbers")
        if name in self.scored and name in self._mixed and not noted:
            text = f"{name} mixes words with its numbers; they are read as missing"
            self._origin.note(NoteKind.MIXED_COLUMN, text, name)


def _gaps(table: pl.DataFrame) -> list[tuple[str, int]]:
    return list(zip(table.columns, table.null_count().row(0), strict=True))


def _is_plain(column: pl.Series) -> bool:
    return column.cast(pl.Float64, strict=False).null_count() == column.null_count()
