"""Clusters of density-connected core cells, on one small grid over the two axes that separate records best."""

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints, Ints32
from stream_detector.core.kernels import kernel

SIDE = 24
_ADJACENT = np.tri(SIDE, k=1) - np.tri(SIDE, k=-2)  # Sums each row, or column, with its two neighbours.
_BOUND = 8  # Spreads, beyond which a value does not turn the axes further.
_CORE_DENSITY = 0.1  # A core cell's neighbourhood holds this much of what a typical record's does.
_SMALLEST_SHARE, _FEWEST_RECORDS = 0.03, 16  # A smaller set of core cells is no cluster of its own.


class ClusterMap(Struct, frozen=True):
    """Gives every record the cluster whose core cells are nearest."""

    axes: Floats  # Two rows of weights, then an offset, from scaled values to cell coordinates.
    cluster_of_cell: Ints32
    next_id: int

    def assign(self, scaled: Floats32) -> Ints32:
        return self.cluster_of_cell[_cells(scaled, self.axes)]


def fit_clusters(scaled: Floats32, earlier_ids: Ints32, next_id: int) -> ClusterMap:
    """Cluster a sample. A cluster keeps the id that most of its records had, unless another has more of them."""
    axes = _fit_axes(np.where(scaled == scaled, scaled, 0).clip(-_BOUND, _BOUND).astype(np.float64))
    cells = _cells(scaled, axes)
    regions = _connect(np.bincount(cells, minlength=SIDE * SIDE))
    ids = np.full(regions.max() + 1, -1, np.int32)
    pairs, shared = np.unique(earlier_ids * np.int64(len(ids)) + regions[cells], return_counts=True)
    for pair in pairs[np.argsort(-shared, kind="stable")].tolist():
        earlier, region = divmod(pair, len(ids))
        if ids[region] < 0 and earlier not in ids:
            ids[region] = earlier
    new = np.flatnonzero(ids < 0)
    ids[new] = next_id + np.arange(len(new))
    return ClusterMap(axes, ids[regions], next_id + len(new))


def _fit_axes(scaled: Floats) -> Floats:
    """Give principal axes, with each attribute measured in its local spread, so that gaps between blobs count most."""
    ordered = np.sort(scaled, axis=1)
    fifth = max(1, scaled.shape[1] // 5)
    local = np.maximum((ordered[:, fifth:] - ordered[:, :-fifth]).min(axis=1, initial=1e6), 0.05)
    bounded = scaled / local[:, None]
    bounded -= bounded.mean(axis=1, keepdims=True)
    widest = np.argsort(-bounded.var(axis=1), kind="stable")[:32]  # Enough to hold the gaps, and quick at any width.
    _, vectors = np.linalg.eigh(bounded[widest] @ bounded[widest].T)
    weights = np.zeros((2, len(scaled)))
    weights[: len(widest), widest] = vectors.T[::-1][:2] / local[widest]
    projected = np.sort(weights @ scaled, axis=1)
    low, high = (projected[:, int(share * scaled.shape[1])] for share in (0.01, 0.99))
    across = min(SIDE - 4, 1.2 * np.sqrt(scaled.shape[1]))  # Fewer records need larger cells to stay connected.
    cell = np.maximum(np.maximum(high - low, (high - low)[0] / 2), 1e-9) / across
    return np.column_stack([weights / cell[:, None], SIDE / 2 - (low + high) / 2 / cell])


@kernel
def _cells(scaled: Floats32, axes: Floats) -> Ints:
    cells, coordinate = np.empty(scaled.shape[1], np.int64), np.empty(scaled.shape[1])
    for axis in range(2):
        for record in range(scaled.shape[1]):
            coordinate[record] = axes[axis, -1]
        for attribute in range(scaled.shape[0]):
            weight = axes[axis, attribute]
            for record in range(scaled.shape[1]):
                value = scaled[attribute, record]
                coordinate[record] += weight * value if value == value else 0.0
        for record in range(scaled.shape[1]):
            along = int(min(max(coordinate[record], 0.0), SIDE - 1.0))
            cells[record] = cells[record] * SIDE + along if axis else along
    return cells


def _connect(counts: Ints) -> Ints:
    """Number the connected sets of core cells, and give every other cell the number of the nearest."""
    density = (_ADJACENT @ counts.reshape(SIDE, SIDE) @ _ADJACENT).ravel()
    core = (counts > 0) & (density >= _CORE_DENSITY * np.median(np.repeat(density, counts)))
    parts = _flood(np.full(len(counts), -1), core)
    sizes = np.bincount(parts[core], counts[core])
    large = np.flatnonzero(sizes >= min(max(_SMALLEST_SHARE * counts.sum(), _FEWEST_RECORDS), sizes.max()))
    return _flood(np.where(np.isin(parts, large), np.searchsorted(large, parts), -1), np.ones(len(counts), np.bool_))


@kernel
def _flood(regions: Ints, open_cells: Bools) -> Ints:
    """Grow the numbered regions through open cells, breadth first. An open cell left over starts a new region."""
    queue = np.empty(len(regions), np.int64)
    head = tail = started = 0
    for cell in range(len(regions)):
        if regions[cell] >= 0:
            queue[tail], tail = cell, tail + 1
    for seed in range(len(regions)):
        if head == tail and open_cells[seed] and regions[seed] < 0:
            regions[seed], started = started, started + 1
            queue[tail], tail = seed, tail + 1
        while head < tail:
            cell, head = queue[head], head + 1
            for row in range(max(cell // SIDE - 1, 0), min(cell // SIDE + 2, SIDE)):
                for column in range(max(cell % SIDE - 1, 0), min(cell % SIDE + 2, SIDE)):
                    neighbour = row * SIDE + column
                    if open_cells[neighbour] and regions[neighbour] < 0:
                        regions[neighbour] = regions[cell]
                        queue[tail], tail = neighbour, tail + 1
    return regions
