"""The detector's scores for a whole batch, which may span several baselines, and what explains them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.fnrof.approximations import Merged, Verdicts, approximate
from stream_detector.fnrof.baseline import Baseline
from stream_detector.fnrof.faults import find_faults
from stream_detector.settings.detector import DetectorSettings


class BaselineRows(NamedTuple):
    """The rows of a batch that one baseline scored."""

    baseline: Baseline
    rows: Ints


class ScoredBatch(NamedTuple):
    settings: DetectorSettings
    merged: Merged
    parts: list[BaselineRows]

    def verdicts(self) -> Verdicts:
        return approximate(self.merged, self.settings.scoring)

    def faults(self, names: tuple[str, ...], features: Callable[[Ints], Floats], flagged: Bools) -> pl.DataFrame:
        """Find the features at fault in the flagged records, of which there must be one. `features` gives some rows."""
        return pl.concat(
            find_faults(baseline, names, features(some), some)
            for baseline, rows in self.parts
            if len(some := rows[flagged[rows]])
        )

    def usual_ranges(self, missing: dict[str, Bools]) -> dict[str, Floats]:
        """Give each named feature's usual low and high values as two rows, with NaN where it is missing."""
        index = {name: number for number, name in enumerate(missing)}
        part_of = np.zeros(len(self.merged.score), np.int64)
        by_part = np.full((len(missing) + 1, 2, len(self.parts) + 1), np.nan)  # With room for what is not asked for.
        for part, (baseline, rows) in enumerate(self.parts, 1):
            by_part[[index.get(name, -1) for name in baseline.names], :, part], part_of[rows] = baseline.usual, part
        ranges = by_part[:-1].take(part_of, axis=2, mode="clip")
        for usual, gaps in zip(ranges, missing.values(), strict=True):
            usual[:, np.flatnonzero(gaps)] = np.nan
        return dict(zip(missing, ranges, strict=True))
