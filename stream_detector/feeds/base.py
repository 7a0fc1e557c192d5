"""What a feed's features look like to the detector."""

from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats


class Findings(Struct, frozen=True):
    """What its entity's history says of each reading. Arrays have one row a name and one column a record."""

    names: tuple[str, ...]
    strangeness: Floats  # NaN where there is no value, or too little history.
    low: Floats  # The usual range, or NaN.
    high: Floats
    kind: Floats  # Of the fault that the reading is nearest to,
    size: Floats  # and its size: a jump, a distance from the level or the length of a run.


class Featured(Struct, frozen=True):
    """A batch of records as numbers."""

    names: tuple[str, ...]
    values: Floats  # One row a record, one column a name. NaN abstains.
    decided: Bools | None = None  # Outliers beyond doubt, which the detector neither judges nor learns.
    findings: Findings | None = None
