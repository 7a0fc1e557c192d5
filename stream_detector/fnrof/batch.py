"""The detector's scores for a whole batch, which may span several baselines, and what explains them."""

from collections import defaultdict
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
        ranges: dict[str, Floats] = defaultdict(lambda: np.full((2, len(self.merged.score)), np.nan))
        for baseline, rows in self.parts:
            for name, usual in zip(baseline.names, baseline.usual, strict=True):
                ranges[name][:, rows] = usual[:, None]
        return {name: np.where(gaps, np.nan, ranges[name]) for name, gaps in missing.items()}
