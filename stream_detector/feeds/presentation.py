"""How the report draws a kind of feed, and the words that it uses for it."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from stream_detector.core.arrays import Floats


class Presentation(Struct, frozen=True):
    record_noun: str = "record"
    entity_nouns: tuple[str, str] = ("entity", "entities")
    most_entities: int = 20_000  # That get charts.
    lists_incidents: bool = True  # Or else alerts, and the hosts that they name.
    live_stride: int = 32  # The console gets one record in so many, and every flagged one.
    draws_scores: bool = True
    logarithmic: bool = False
    joins_points: bool = True
    band_has_gaps: bool = False  # Whether the usual range breaks where the records do.
    warm_up_advice: str = "Give it a longer run."
    outside_note: str = "A record here is an outlier."
    sample_note: str = "A sample of the latest."
    slice_note: str = ""

    @property
    def alert_noun(self) -> str:
        return "incident" if self.lists_incidents else "alert"


class FeatureAxis(NamedTuple):
    measure: str  # The unit, or what the detector sees in place of the value.
    from_zero: bool = False
    to_values: Callable[[Floats], Floats] | None = None  # For the ticks, where the feature is on another scale.
