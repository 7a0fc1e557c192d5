"""A slice through one subset, as the detector judges it after the last record. Nothing here is learned."""

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Floats, Ints
from stream_detector.feeds.presentation import FeatureAxis
from stream_detector.fnrof.approximations import Label
from stream_detector.fnrof.baseline import Baseline
from stream_detector.fnrof.detector import Detector
from stream_detector.fnrof.subsets import chained_subsets, even_subsets
from stream_detector.fnrof.window import aligned, spread_sample
from stream_detector.web.journal import Journal
from stream_detector.web.summary import RunSummary

SIDE = 40
_SAMPLE = 1200
_DONORS = 3
_REACHES = np.geomspace(1, 12, 24)  # In distances from the centre to the edge of the usual range.
_TICKS = 6


class Axis(Struct, frozen=True):
    name: str
    measure: str  # The unit, or what the detector sees in place of the value.
    cells: list[float]  # Their centres.
    records: list[float]
    ticks: list[tuple[float, float]] | None  # Coordinates and the values there, where the scale is not the values' own.


class Slice(Struct, frozen=True):
    """A slice's cells and their verdicts, by row. With one attribute there is one axis, and one row."""

    subset: list[str]
    axes: list[Axis]
    label: list[int]
    cluster: list[int]
    lower: list[float]
    upper: list[float]


def slice_of(detector: Detector, journal: Journal, summary: RunSummary) -> Slice | None:
    """Choose a slice and judge each of its cells. There is none while the detector is warming."""
    window, baseline = detector.preprocessor.state.window, detector.preprocessor.baseline
    if not baseline:
        return None
    names = baseline.names
    sample = aligned(window.values[:, spread_sample(np.arange(window.filled), _SAMPLE)], window.names, names).T.copy()
    verdicts = detector.score(names, sample)
    subset, chosen = _choose(detector, baseline, _interest(baseline, sample, verdicts.cluster, summary))
    placed = np.isfinite(sample[:, chosen]).all(axis=1)
    sample, labels = sample[placed], verdicts.label[placed]
    if not len(sample):
        return None
    units = {name: attribute.unit for name, attribute in journal.attributes.items()}
    styles = {each: journal.feed.feature_axis(names[each], units.get(names[each])) for each in chosen}
    cells = [_cells(detector, baseline, each, sample[:, each], styles[each]) for each in chosen]
    probes = _probes(sample[labels == labels.min()], chosen, cells)
    judged = detector.score(names, probes)
    # Each cell takes the middle one of its probes' verdicts, so that one odd donor leaves no speck.
    middle = np.lexsort([judged.cluster.reshape(-1, _DONORS), judged.label.reshape(-1, _DONORS)])[:, _DONORS // 2]
    middle += np.arange(len(middle)) * _DONORS
    return Slice(
        [names[attribute] for attribute in subset],
        [
            _axis(names[each], styles[each], centres, sample[:, each])
            for each, centres in zip(chosen, cells, strict=True)
        ],
        judged.label[middle].tolist(),
        judged.cluster[middle].tolist(),
        judged.lower[middle].round(2).tolist(),
        judged.upper[middle].round(2).tolist(),
    )


def _interest(baseline: Baseline, sample: Floats, clusters: Ints, summary: RunSummary) -> list[tuple[float, ...]]:
    """Rank the attributes for drawing: by having many values, by parting the clusters, and by being at fault."""
    scaled = np.nan_to_num(baseline.scales.apply(sample.T.copy())).clip(-8, 8)[:, clusters >= 0]
    members, between = clusters[clusters >= 0], np.zeros(len(scaled))
    for cluster in np.unique(members):
        inside = members == cluster
        between += inside.sum() * (scaled[:, inside].mean(axis=1) - scaled.mean(axis=1)) ** 2
    parting = between / max(len(members), 1) / np.maximum(scaled.var(axis=1) if len(members) else 1, 1e-9)
    return [
        (_fills_an_axis(sample[:, each]), round(parting[each], 1), summary.blame[name], -each)
        for each, name in enumerate(baseline.names)
    ]


def _fills_an_axis(values: Floats) -> int:
    """Give 0 for an attribute that is mostly missing or constant, 1 for one in a few clumps, and else 2."""
    present = np.sort(values[np.isfinite(values)])
    bulk = present[len(present) // 100 : len(present) - len(present) // 100]
    if len(present) <= len(values) // 2 or bulk[0] == bulk[-1]:
        return 0
    cells = np.floor((bulk - bulk[0]) / (bulk[-1] - bulk[0]) * SIDE)
    return 2 if len(np.unique(cells)) > SIDE / 2 else 1


def _choose(
    detector: Detector, baseline: Baseline, interest: list[tuple[float, ...]]
) -> tuple[tuple[int, ...], list[int]]:
    """Choose the subset whose two best attributes are best, and those two."""
    count, settings = len(baseline.names), detector.settings
    subsets = chained_subsets(count) if settings.scoring == "paper" else even_subsets(count, settings.seed)
    ranked = [sorted(subset.attributes, key=interest.__getitem__, reverse=True) for subset in subsets]
    best = max(ranked, key=lambda members: [interest[each] for each in members[:2]])
    return tuple(best), best[:2]


def _cells(detector: Detector, baseline: Baseline, attribute: int, values: Floats, style: FeatureAxis) -> Floats:
    """Lay cells between the values at which the attribute alone is ruled out, but near the records."""
    centre = baseline.scales.centre[attribute]
    reach = np.abs(baseline.usual[attribute] - centre)
    reach = np.maximum(reach, reach.max() / 8 or max(abs(centre), 1) / 8)
    ends = []
    for step in -reach[0], reach[1]:
        probes = np.full((len(_REACHES), len(baseline.names)), np.nan)
        probes[:, attribute] = centre + step * _REACHES
        ruled_out = np.append(detector.score(baseline.names, probes).label[:-1] == Label.OUTLIER, True)
        ends.append(centre + step * max(_REACHES[ruled_out.argmax()] * 1.15, 1.6))
    margin = max(np.ptp(values), reach.sum()) / 2
    least = min(values.min(), 0) if style.from_zero else values.min() - margin
    bulk = np.quantile(values, [0.02, 0.98])
    low, high = min(max(ends[0], least), bulk[0]), max(min(ends[1], values.max() + margin), bulk[1])
    width = (high - low) / (SIDE - 1) or 1
    # One cell lies exactly on the centre, which is all that is normal of a constant attribute.
    cells: Floats = centre + width * (np.arange(SIDE) + np.round((low - centre) / width))
    return cells


def _probes(donors: Floats, chosen: list[int], cells: list[Floats]) -> Floats:
    """Make the records to judge: for each cell, the nearest real ones, moved to its centre.

    Holding the other attributes at their medians would break their relations, and may fall between the clusters.
    """
    centres = np.column_stack([axis.ravel() for axis in np.meshgrid(*cells)])
    widths = np.array([np.ptp(axis) or 1 for axis in cells])
    distances = (((centres[:, None] - donors[:, chosen]) / widths).clip(-1e6, 1e6) ** 2).sum(axis=2)
    nearest = np.argpartition(distances, min(_DONORS, len(donors)) - 1)[:, np.arange(_DONORS) % len(donors)]
    probes = donors[nearest.ravel()]
    probes[:, chosen] = np.repeat(centres, _DONORS, axis=0)
    return probes


def _axis(name: str, style: FeatureAxis, cells: Floats, values: Floats) -> Axis:
    measure, ticks = style.measure, None
    if style.to_values:
        marks = np.linspace(max(cells[0], 0) if cells[-1] > 0 else cells[0], cells[-1], _TICKS)
        ticks = list(zip(marks.tolist(), style.to_values(marks).tolist(), strict=True))
    width = cells[1] - cells[0]
    # Records beyond the picture stay just out of sight: a browser cannot place the farthest.
    return Axis(name, measure, cells.tolist(), values.clip(cells[0] - 2 * width, cells[-1] + 2 * width).tolist(), ticks)
