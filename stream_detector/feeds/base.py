"""The `Feed` protocol: all that differs between tables, sensors and flows.

A record goes one way. At ingest, the feed's `Extractor` gives it features. The detector scores those. At the reducer,
the feed's `judge` turns the scores into a verdict and a reason, and its `Alerter` decides whom to tell.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from types import NoneType
from typing import Any, NamedTuple, Protocol

import polars as pl
from msgspec import Struct

from stream_detector.alerts.actions import Resolve, Retire
from stream_detector.alerts.faults import Stoppage
from stream_detector.alerts.mutes import Mutes
from stream_detector.alerts.rules import Rules
from stream_detector.core.arrays import Bools, Floats
from stream_detector.core.metrics.samples import Counters, Sample
from stream_detector.core.records import Records
from stream_detector.core.stage import Alert, Output, Task
from stream_detector.feeds.presentation import FeatureAxis, Presentation
from stream_detector.fnrof.approximations import Verdicts
from stream_detector.fnrof.batch import ScoredBatch
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings

# For each attribute, every record's usual low and high value as two rows, or NaN. A third is the neighbours' value.
Ranges = dict[str, Floats]


class Extraction(NamedTuple):
    """A batch of records, with the numbers that the detector sees of it."""

    records: Records  # With any columns that the feed adds.
    names: tuple[str, ...]
    values: Floats  # One row a record, one column a name. NaN abstains.
    evidence: Struct | None = None  # Travels to the reducer, for `Feed.judge`.
    withheld: Bools | None = None  # Records that the detector is neither to score nor to learn.
    unscored: Collection[str] = ()  # Attributes that found no room.
    outputs: Sequence[Output] = ()  # For other stages.


class EntityCounts(NamedTuple):
    known: int = 0
    evicted: int = 0


class Judgement(NamedTuple):
    """What was made of each record of a batch."""

    records: Records
    verdicts: Verdicts
    reasons: pl.Series  # Null where a record is not flagged.
    faults: pl.DataFrame | None  # A row for each `feature` at fault in a flagged `record`, worst first.
    usual_ranges: Callable[[], Ranges]  # A function, since few callers need them.
    details: Any = None  # Whatever more the feed's own alerter needs.
    stoppages: Sequence[Stoppage] = ()


class Stateful(Protocol):
    """Part of a stage's state. The defaults are for a part that keeps none."""

    state_type: Any = NoneType

    def snapshot(self) -> Any:
        return None

    def restore(self, state: Any) -> None:
        return None


class Extractor(Stateful, Protocol):
    """Computes one shard's features. They must not depend on how the records were batched."""

    def extract(self, records: Records) -> Extraction: ...

    def reconfigure(self) -> bool:
        """Learn that a replay is over, and say whether that changes the state."""
        return False

    def resolve(self, resolve: Resolve) -> None:
        """Learn from what an operator made of an alert."""
        return

    def entity_counts(self) -> EntityCounts:
        return EntityCounts()


class Alerter(Stateful, Protocol):
    """Turns one shard's judged records into alerts."""

    def process(self, first_row: int, judgement: Judgement) -> Iterable[Alert]: ...

    def tick(self, now: datetime) -> Iterable[Alert]:
        """Take the pipeline's clock."""
        return ()

    def pause(self) -> Iterable[Alert]:
        """Send what was waiting for later records, since none is coming for now."""
        return ()

    def follow(self, rules: Rules) -> None:
        """Take the operators' rules, before any record. The stage keeps them up to date."""
        return

    def reconsider(self) -> Iterable[Alert]:
        """Close what rested on a rule that has just been changed."""
        return ()

    def review(self, judgement: Judgement) -> Judgement:
        """Change what the rules change of a batch's labels."""
        return judgement

    def act(self, action: Resolve | Retire) -> Iterable[Alert]:
        """Close what an operator has resolved or retired, or take that back."""
        return ()

    def open_alerts(self) -> Iterable[Alert]:
        """Give each alert that is still open, as it now stands."""
        return ()


class FeedMetrics:
    """Measures a feed's judgements and alerts at the reducer. This base class measures nothing."""

    def __init__(self, counters: Counters) -> None:
        self.counters = counters

    def count_batch(self, shard: int, judgement: Judgement) -> None:
        """Take a committed batch. This is on the hot path."""

    def count_alert(self, alert: Any) -> None:
        """Take a committed alert of this feed's."""

    def gauges(self, states: Mapping[int, Any]) -> Iterable[Sample]:
        """Read the snapshot of each shard's alerter."""
        return ()


class Feed(Protocol):
    """A kind of feed. It keeps no state itself, and `registry` lists one object of each kind."""

    contents: str  # What its records are, as in "this pipeline carries flows".
    evidence_type: Any = NoneType
    takes_rules: bool = True  # Whether operators' rules for attributes apply to it.
    takes_packed: bool = False  # Whether its records may have slots, as `core.packed` describes them.
    scores_text: bool = False  # Whether an attribute may be text.
    has_floods: bool = False  # Whether a burst of outliers can fill the detector's window, and is then to be outwaited.
    classified: bool = False  # Whether its extractor hands records to the classifier.
    presentation: Presentation = Presentation()
    metrics: type[FeedMetrics] = FeedMetrics

    def extractor(self, detector: DetectorSettings, alerts: AlertSettings) -> Extractor: ...

    def judge(self, records: Records, evidence: Any, scored: ScoredBatch) -> Judgement: ...

    def alerter(self, task: Task, settings: AlertSettings, mutes: Mutes) -> Alerter: ...

    def adopt(self, records: Records) -> Iterable[Records]:
        """Take records that were read as another kind. Give them back in order, with those that suit as this kind."""
        return [records]

    def shard_keys(self, records: Records) -> pl.Series | None:
        """Give the text that decides each record's shard, or None if all of a source's records share one."""
        return None

    def origins(self, records: Records) -> pl.Series | None:
        """Name each record's sender, if all that one sender sent must meet in one shard. Null leaves a record be."""
        return None

    def fits(self, records: Records, evidence: Any) -> bool:
        """Say whether evidence that came over Kafka has the shapes that `judge` relies on."""
        return True

    def feature_axis(self, name: str, unit: str | None) -> FeatureAxis:
        """Say how the report is to draw a feature. `unit` is None unless it is named after a numeric attribute."""
        return FeatureAxis(unit or "")
