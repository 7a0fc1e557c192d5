"""Counts the distinct values of a stream and finds its commonest, in bounded memory."""

import math
import zlib
from collections.abc import Sequence

from msgspec import Struct, field

EXACT = 256  # Distinct values. Beyond them, the count is an estimate, good to about 3%.
_BITS = 10  # Of the index of a register.
_MIXER = 0x9E3779B97F4A7C15


class Tally(Struct):
    """Misra and Gries's frequent items, and a HyperLogLog from when they first drop a value."""

    counts: dict[str | int, int] = field(default_factory=dict)
    registers: bytearray | None = None
    least: int = 0  # Distinct values that are known of, though they may not all have been added.

    def add(self, value: str | int | None) -> None:
        counts = self.counts
        if value in counts:
            counts[value] += 1
        elif value is not None:
            counts[value] = 1
            if self.registers:
                _register(self.registers, value)
            if len(counts) > EXACT:
                self._drop_rarest()

    def add_all(self, values: Sequence[str | int | None]) -> None:
        if (first := values[0]) in self.counts and values.count(first) == len(values):
            self.counts[first] += len(values)
        else:
            for value in values:
                self.add(value)

    def distinct(self) -> int:
        if not self.registers:
            return max(len(self.counts), self.least)
        size, empty = len(self.registers), self.registers.count(0)
        estimate = 0.72 * size * size / sum(self.registers.count(rank) / 2**rank for rank in set(self.registers))
        if empty and estimate < 2.5 * size:
            estimate = size * math.log(size / empty)
        return max(round(estimate), EXACT + 1, self.least)

    def commonest(self, count: int) -> list[str | int]:
        return sorted(self.counts, key=self.counts.__getitem__, reverse=True)[:count]

    def _drop_rarest(self) -> None:
        if not self.registers:
            self.registers = bytearray(1 << _BITS)
            for value in self.counts:
                _register(self.registers, value)
        kept = self.commonest(EXACT // 2)
        floor = self.counts[kept[-1]]
        self.counts = {value: self.counts[value] - floor for value in kept}


def _register(registers: bytearray, value: str | int) -> None:
    # Snapshots hold the result, and `hash` changes with each run.
    mixed = zlib.crc32(str(value).encode()) * _MIXER % 2**64
    index, rest = divmod((mixed ^ mixed >> 32) * _MIXER % 2**64, 1 << 64 - _BITS)
    registers[index] = max(registers[index], 65 - _BITS - rest.bit_length())
