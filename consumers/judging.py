"""From a batch and all its scores to verdicts and their reasons, as each kind of feed needs them."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from consumers.frames import ContextFrame, ScoreFrame
from stream_detector.core.arrays import Floats, Ints
from stream_detector.core.records import Records
from stream_detector.feeds.base import Featured
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.reasons import flow_reasons
from stream_detector.feeds.reasons import explain, reasons
from stream_detector.feeds.sensors.verdicts import sensor_faults, settle
from stream_detector.feeds.table.feed import table_features
from stream_detector.fnrof.approximations import Label, Verdicts, approximate
from stream_detector.fnrof.baseline import Baseline
from stream_detector.fnrof.faults import find_faults
from stream_detector.settings.detector import DetectorSettings

_Judged = list[tuple[Baseline, Ints]]  # Records, by the baseline that judged them.


class Judgement(NamedTuple):
    verdicts: Verdicts
    reasons: pl.Series
    faults: pl.DataFrame | None  # As `explain` gives them, or for flows `find_faults`. None where none is flagged.
    ranges: dict[str, Floats]  # If asked for: each attribute's usual low and high values, as two rows.


Witness = Callable[[Records, Judgement], None]  # Is shown each batch, with its ranges, once it is judged.


class Judge:
    def __init__(self, detector: DetectorSettings, with_ranges: bool) -> None:
        self._detector, self._with_ranges = detector, with_ranges
        self.baseline: Baseline | None = None

    def judge(self, context: ContextFrame, groups: list[ScoreFrame]) -> Judgement:
        records, featured = context.records, context.featured or table_features(context.records)
        findings = featured.findings
        verdicts, judged = self._approximate(context, groups)
        rate = self._detector.false_alarm_rate
        if findings and featured.decided is not None:
            settle(verdicts, findings, featured.decided, rate)
        ranges = _usual_ranges(featured, judged) if self._with_ranges else {}
        flagged = verdicts.label >= Label.BOUNDARY
        if not flagged.any():
            return Judgement(verdicts, pl.Series(dtype=pl.String).clear(len(records)), None, ranges)
        if findings:
            faults = sensor_faults(records, findings, flagged, rate)
        else:
            faults = pl.concat(
                find_faults(baseline, featured.names, featured.values, some)
                for baseline, places in judged
                if len(some := places[flagged[places]])
            )
        if records.feed == FLOWS:
            return Judgement(verdicts, flow_reasons(records, faults), faults, ranges)
        faults = explain(records, faults)
        return Judgement(verdicts, reasons(len(records), faults), faults, ranges)

    def _approximate(self, context: ContextFrame, groups: list[ScoreFrame]) -> tuple[Verdicts, _Judged]:
        verdicts, judged = Verdicts.unjudged(len(context.records)), _Judged()
        remaining = np.flatnonzero(context.screened)
        for index, block in enumerate(context.blocks):
            places, remaining = remaining[: block.length], remaining[block.length :]
            self.baseline = baseline = block.baseline or self.baseline
            scores = [part for group in groups if (part := group.blocks[index])]
            if block.screening and baseline and len(scores) == len(groups):
                verdicts.put(places, approximate(self._detector, block.screening, scores))
                earlier = [judged.pop()[1]] if judged and judged[-1][0] is baseline else []
                judged.append((baseline, np.concatenate([*earlier, places])))
        return verdicts, judged


def _usual_ranges(featured: Featured, judged: _Judged) -> dict[str, Floats]:
    if findings := featured.findings:
        return dict(zip(findings.names, np.stack([findings.low, findings.high], axis=1), strict=True))
    ranges: dict[str, Floats] = defaultdict(lambda: np.full((2, len(featured.values)), np.nan))
    for baseline, places in judged:
        for name, usual in zip(baseline.names, baseline.usual, strict=True):
            ranges[name][:, places] = usual[:, None]
    missing = np.isnan(featured.values.T)
    return {name: np.where(gaps, np.nan, ranges[name]) for name, gaps in zip(featured.names, missing, strict=True)}
