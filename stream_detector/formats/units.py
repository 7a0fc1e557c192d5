"""Units of measurement: in a column's name, in a row below the header, or beside each number."""

import re
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

_MICRO = "u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}"
_PREFIXES = {"": 1.0, "n": 1e-9, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= dict.fromkeys(_MICRO, 1e-6) | {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_PREFIXED = "m|g|s|A|V|W|Wh|VA|VAr|var|Ah|Pa|bar|Hz|J|N|Nm|S|L|l|B|b|bps|bit|mol|Sv|Ω|[Oo]hms?|T"
_PLAIN = (
    r"[°º] ?[CFK]?|℃|℉|(?i:deg(?:rees?)?(?:[ _]?(?:c|f|celsius|fahrenheit))?|celsius|fahrenheit|kelvin|percent)|[CFK]"
    r"|% ?(?:RH|rH|rF|H)?|‰|RH|pp[mbt]|dB(?:m|A|\(A\))?|lx|lux|NTU|FNU|PSU|psu|psi[ag]?|inHg|mmHg|atm|mb|pH|rpm|RPM|bpm"
    r"|mph|kph|kmh|kts?|kn|knots|in|ft|mi|cfs|gpm|gal|lbs?|t|min|mins|h|hr|hours?|d|days?|sec|[Vv]olts?|req|ops|[$€£]"
)
_TERM = rf"(?:{_PLAIN}|(?:{'|'.join(filter(None, _PREFIXES))})?(?:{_PREFIXED}))(?:\^?-?[123]|[²³])?"
_UNIT = rf"{_TERM}(?:[/·* ]{_TERM}){{0,2}}"
_QUANTITY = re.compile(rf"[-+\u2212]? ?\d+(?:[.,]\d+\s?|\s|(?=[°%])){_UNIT}")
_IN_NAME = re.compile(r"(.+?)(?:\s*\((.+?)\)|\s*\[(.+?)\]|, *(.+?)| ([°%].*?))\s*(?:\(.*\))?")
_DIGITS = "0123456789+-\N{MINUS SIGN}\N{EN DASH}.,' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_MAY_HAVE_UNIT = r"^\s*(?:[-+\u2212\u2013]?\s*[\d.,][\d.,'\s]*[^-+\d.,:'/\s]\S{0,11}(?: \S{1,8})?\s*$|-?[$€£]\s*-?\d)"
_LIKE_A_NAME = r"^\d+[ABJKNSTbdt]$"  # Such as a room or a 4K screen.
_SECONDS = {"sec": 1.0, "min": 60.0, "mins": 60.0, "h": 3600.0, "hour": 3600.0, "hours": 3600.0, "day": 86_400.0}
_USUAL_SHARE = 0.9  # Of a column's cells, for a word that is no known unit to count as one.


class Quantities(NamedTuple):
    """Cells, split into the text of the number and the unit. A cell with no unit is as it was."""

    numbers: pl.Series
    units: pl.Series


def is_unit(text: str) -> bool:
    return re.fullmatch(_UNIT, text) is not None


def is_quantity(text: str) -> bool:
    """Whether a cell is a number with its unit. `10m` is not, since a column may be named so."""
    return _QUANTITY.fullmatch(text) is not None


def unit_in_name(name: str) -> tuple[str, str]:
    """Split a name such as `temp (°C)`, `temp [°C]` or `Temp, °C` into the rest and the unit."""
    found = _IN_NAME.fullmatch(name)
    unit = next(filter(None, found.groups()[1:])).strip() if found else ""
    return (found[1], unit) if found and is_unit(unit) else (name, "")


def split_units(cells: pl.Series, learned: set[str] | None = None) -> Quantities | None:
    """Take the units off a column's numbers, if any has one.

    `learned` holds units beyond the known ones. It gains one that nearly all the cells have, after a space.
    """
    candidates = cells.str.contains(_MAY_HAVE_UNIT)
    if not candidates.any():
        return None
    text = cells.str.strip_chars()
    if text.str.contains("^-?[$€£]").any():
        text = text.str.replace(r"^(-?)([$€£])\s*(.*)", "$1$3 $2")
    units = text.str.strip_chars_start(_DIGITS).set(~candidates.fill_null(False), None)
    distinct = units.drop_nulls().unique()
    known = distinct.filter(distinct.str.contains(f"^{_UNIT}$"))
    if learned is not None and len(known) < len(distinct):
        common = min(units.drop_nulls().mode())
        if text.str.ends_with(f" {common}").sum() >= max(_USUAL_SHARE * text.count(), 10):
            learned.add(common)
    is_known = units.is_in([*known, *(learned or ())]) & ~text.str.contains(_LIKE_A_NAME)
    if not is_known.any():
        return None
    units = units.set(~is_known.fill_null(False), None)
    numbers = text.str.strip_suffix(units).str.strip_chars_end()
    return Quantities(numbers.zip_with(units.is_not_null(), cells) if units.has_nulls() else numbers, units)


def factor(unit: str, wanted: str) -> float | None:
    """Give what converts a unit to another that differs in its prefix, as where a tool scales each value to suit."""
    if unit.lower().replace(" ", "") == wanted.lower().replace(" ", "") and not _scaled(unit):
        return 1
    (size, base), (wanted_size, wanted_base) = _scaled(unit) or (1, unit), _scaled(wanted) or (1, wanted)
    return size / wanted_size if base == wanted_base else None


def _scaled(unit: str) -> tuple[float, str] | None:
    if unit in _SECONDS:
        return _SECONDS[unit], "s"
    found = re.fullmatch(rf"({'|'.join(_PREFIXES)})((?:{_PREFIXED})(?:/.*)?)", unit)
    return (_PREFIXES[found[1]], found[2]) if found else None


def only_unit(units: Collection[str]) -> str:
    return next(iter(units)) if len(units) == 1 else ""
