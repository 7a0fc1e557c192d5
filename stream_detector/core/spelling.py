"""Kernels that spell numbers and times just as polars' CSV does. Each writes from `at` on, and gives where it ended."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from stream_detector.core.kernels import inner_kernel

Bytes = NDArray[np.uint8]
Word = np.uint64

TIMES = range(-62_167_219_200 * 10**6, 253_402_300_800 * 10**6)  # Microseconds of the years that have four digits.
_POINT, _MINUS, _PLUS, _E, _COLON, _T, _Z = b".-+e:TZ"
_INFINITE, _NOT_A_NUMBER = tuple(b"inf"), tuple(b"NaN")
_LEAST_POWER = -292
_DAY = 86_400 * 10**6


def _leading_bits(power: int) -> tuple[int, int]:
    """Give the first 128 bits of a power of ten, rounded up, as two words."""
    above, below = 10 ** max(power, 0), 10 ** max(-power, 0)
    shift = 127 - (power * 1_741_647 >> 19)
    bits: int = -(-(above << max(shift, 0)) // (below << max(-shift, 0)))
    return divmod(bits, 2**64)


_POWERS = np.array([_leading_bits(power) for power in range(_LEAST_POWER, 325)], Word)
_PAIRS = np.array([list(b"%02d" % pair) for pair in range(100)], np.uint8)
_TENS = 10 ** np.arange(20, dtype=Word)


@inner_kernel
def spell_integer(out: Bytes, at: int, value: int) -> int:
    out[at], size = _MINUS, Word(abs(value))
    return _digits(out, at + (value < 0), size, _length(size))


@inner_kernel
def spell_float(out: Bytes, at: int, bits: int) -> int:
    """Spell the float that has these bits, with the fewest digits that read back as it."""
    exponent, fraction = bits >> 52 & 2047, bits & (1 << 52) - 1
    out[at] = _MINUS
    if exponent == 2047:
        at += bits < 0 and not fraction
        out[at], out[at + 1], out[at + 2] = _NOT_A_NUMBER if fraction else _INFINITE
        return at + 3
    at += bits < 0
    digits, power = _shortest(exponent, fraction) if exponent or fraction else (0, 0)
    while digits and digits % 10_000 == 0:
        digits, power = digits // 10_000, power + 4
    while digits and digits % 10 == 0:
        digits, power = digits // 10, power + 1
    length = _length(Word(digits))
    whole = length + power  # Digits before the point.
    if not -5 < whole <= 16:
        at = _with_point(out, at, Word(digits), length, 1) - (length == 1)
        out[at], out[at + 1] = _E, _PLUS
        return spell_integer(out, at + 1 + (whole > 0), whole - 1)
    padding = max(power + 1, 0)
    return _with_point(out, at, Word(digits) * _TENS[padding], length + padding + max(1 - whole, 0), max(whole, 1))


@inner_kernel
def spell_time(out: Bytes, at: int, microseconds: int) -> int:
    """Spell one of `TIMES` in ISO 8601, with no, three or six decimals."""
    # In years that start in March, the leap day comes last.
    era, day = divmod(microseconds // _DAY + 719_468, 146_097)
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    seconds, part = divmod(microseconds % _DAY, 10**6)
    at = _field(out, at, 400 * era + year + (month >= 10), 4, _MINUS)
    at = _field(out, at, (month + 2) % 12 + 1, 2, _MINUS)
    at = _field(out, at, day - (153 * month + 2) // 5 + 1, 2, _T)
    at = _field(out, at, seconds // 3600, 2, _COLON)
    at = _field(out, at, seconds // 60 % 60, 2, _COLON)
    at = _field(out, at, seconds % 60, 2, _POINT)
    at = _digits(out, at, Word(part), 6) - (0 if part % 1000 else 3 if part else 7)
    out[at] = _Z
    return at + 1


@inner_kernel
def _shortest(exponent: int, fraction: int) -> tuple[int, int]:
    """Give a float's digits and their power of ten, by Giulietti's "The Schubfach way to render doubles" (2020)."""
    whole, twos = fraction | (exponent > 0) << 52, max(exponent, 1) - 1075
    lopsided = fraction == 0 and exponent > 1  # The float below is nearer than the one above.
    tens = twos * 1_262_611 - lopsided * 524_031 >> 22
    shift = twos + (-tens * 1_741_647 >> 19) + 1
    # The number and the ends of what reads back as it, in quarters of the last digit.
    middle = _scaled(4 * whole << shift, -tens)
    least = _scaled(4 * whole - 2 + lopsided << shift, -tens) + (whole & 1)
    most = _scaled(4 * whole + 2 << shift, -tens) - (whole & 1)
    digits, fewer = middle >> 2, middle // 40
    if fewer and (least <= 40 * fewer) != (40 * fewer + 40 <= most):
        return fewer + (40 * fewer + 40 <= most), tens + 1
    if (least <= 4 * digits) != (4 * digits + 4 <= most):
        return digits + (4 * digits + 4 <= most), tens
    return digits + (middle + (digits & 1) > 4 * digits + 2), tens


@inner_kernel
def _scaled(value: int, power: int) -> int:
    """Multiply by the leading bits of a power of ten, and give the top word, made odd if that is not exact."""
    high, low = _POWERS[power - _LEAST_POWER, 0], _POWERS[power - _LEAST_POWER, 1]
    carried = _high_product(low, Word(value))
    rest = high * Word(value) + carried
    top: int = np.int64(_high_product(high, Word(value))) + (rest < carried)
    return top | bool(rest > Word(1))


@intrinsic  # type: ignore[untyped-decorator]
def _high_product(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(word, wide) for word in words))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return first(first, second), generate


@inner_kernel
def _length(value: Word) -> int:
    length = 15 if value >= _TENS[14] else 1
    while value >= _TENS[Word(length)]:
        length += 1
    return length


@inner_kernel
def _digits(out: Bytes, at: int, value: Word, length: int) -> int:
    for place in range(at + length - 1, at, -2):
        pair, value = value % Word(100), value // Word(100)
        out[Word(place - 1)], out[Word(place)] = _PAIRS[pair, 0], _PAIRS[pair, 1]
    if length & 1:
        out[Word(at)] = _PAIRS[value, 1]
    return at + length


@inner_kernel
def _with_point(out: Bytes, at: int, value: Word, length: int, whole: int) -> int:
    end = _digits(out, at + 1, value, length)
    for place in range(at, at + whole):
        out[Word(place)] = out[Word(place + 1)]
    out[at + whole] = _POINT
    return end


@inner_kernel
def _field(out: Bytes, at: int, value: int, length: int, mark: int) -> int:
    out[_digits(out, at, Word(value), length)] = mark
    return at + length + 1
