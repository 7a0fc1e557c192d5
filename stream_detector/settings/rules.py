"""Rules for attributes: what an operator knows and the detector cannot learn."""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

from stream_detector.settings import setting

_Name = Annotated[str, Meta(min_length=1, max_length=1000)]


class Rule(Struct, frozen=True, tag="rule", omit_defaults=True, forbid_unknown_fields=True):
    """A rule replaces any with the same attribute and entity. One that says nothing removes that."""

    attribute: _Name
    entity: _Name = "*"  # A name, or a pattern.
    min: float | None = None
    max: float | None = None
    missing: Annotated[tuple[float, ...], Meta(max_length=100)] = ()  # Codes that stand for no value.
    direction: Literal["up", "down"] | None = None  # The only one that opens incidents.
    least_change: Annotated[float, Meta(gt=0)] | None = None
    sensitivity: Literal["more", "less"] | None = None

    def __post_init__(self) -> None:
        if not all(math.isfinite(each or 0) for each in (self.min, self.max, self.least_change, *self.missing)):
            raise ValueError("a rule's numbers must be finite")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("a rule's min is above its max")

    @property
    def key(self) -> tuple[str, str]:
        return self.attribute.casefold(), self.entity.casefold()

    @property
    def limits(self) -> tuple[float, float]:
        return -math.inf if self.min is None else float(self.min), math.inf if self.max is None else float(self.max)

    def emptied(self) -> "Rule":
        return Rule(self.attribute, self.entity)


class RuleSettings(Struct, frozen=True):
    """They come only from the settings file, as [[rules]] tables."""

    rules: Annotated[tuple[Rule, ...], setting("Rules for attributes.", secret=True)] = ()
