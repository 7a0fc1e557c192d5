"""The first step, and the only one that decides anything for the others: when to refit, and what to learn."""

import itertools
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints, Ints32
from stream_detector.core.kernels import kernel
from stream_detector.fnrof.baseline import Baseline, core_of, distances, fit_baseline
from stream_detector.fnrof.blocks import Block, Packed, Refit, block_length
from stream_detector.fnrof.clusters import ClusterMap, fit_clusters
from stream_detector.fnrof.holding import FREE, adopted, held_share, hold, is_flooded
from stream_detector.fnrof.schedule import WARM_UP, WindowSummary, next_chance
from stream_detector.fnrof.tails import CALM, FEWEST_VALUES
from stream_detector.fnrof.values import by_attribute, with_values
from stream_detector.fnrof.views import score_views
from stream_detector.fnrof.window import Window, in_name_order, indices_of, spread_sample
from stream_detector.settings.detector import DetectorSettings

MOST_ATTRIBUTES = 2048  # In one window. Later ones find room as earlier ones leave it.


class ViewScores(Struct, frozen=True):
    """What is known of a block's records before the grids have seen them."""

    exceedance: Floats32
    counted: Bools
    cluster: Ints32 | None


class PreprocessorFit(Struct, frozen=True):
    baseline: Baseline
    clusters: ClusterMap | None
    summary: WindowSummary


class PreprocessorState(Struct):
    window: Window
    marks: Ints  # For each slot, FREE or an attribute of the baseline.
    last_exceedance: Floats32
    next_chance: int = WARM_UP
    fit: PreprocessorFit | None = None


class Preprocessor:
    """Cuts a stream of records into blocks, and judges them by the views that need no grid."""

    def __init__(self, settings: DetectorSettings, *, clustering: bool = True) -> None:
        self._clustering = clustering
        self._false_alarms, self._counts_all = settings.false_alarm_rate, settings.scoring == "paper"
        self.state = PreprocessorState(
            Window.empty(settings.window), np.full(settings.window, FREE), np.full(1, CALM, np.float32)
        )
        self.crowded_out: set[str] = set()  # Attributes whose values found no room, until the caller clears it.

    @property
    def baseline(self) -> Baseline | None:
        return self.state.fit.baseline if self.state.fit else None

    def blocks(
        self, names: tuple[str, ...], records: Floats, rows: Ints, *, floods: bool = False
    ) -> Iterator[tuple[Block, ViewScores | None]]:
        """Take the given rows of an array of records. The view_scores is None during the warm-up.

        Where `floods` can fill a window in seconds, the baseline outwaits them for much longer.
        """
        state, window = self.state, self.state.window
        while len(rows):
            refit = self.refit_if_due(floods=floods)
            room = min(state.next_chance - window.seen, window.size - window.slot)
            length = min(room, block_length(max(len(names), len(window.names))))
            here, rows = rows[:length], rows[length:]
            if unknown := set(names).difference(window.names):
                self._admit(records, here, names, tuple(unknown))
            values, baseline = by_attribute(records, here, names, window.names), self.baseline
            scaled = baseline.scaled(values, window.names) if baseline else np.empty((0, len(here)), np.float32)
            view_scores = self.score(scaled, learn=True) if baseline else None
            counted = view_scores.counted if view_scores else np.ones(len(here), np.bool_)
            block = Block(window.seen, Packed.of(scaled), counted, refit)
            window.append(values, counted)
            yield block, view_scores

    def score(self, scaled: Floats32, *, learn: bool) -> ViewScores:
        state, slot = self.state, self.state.window.slot
        assert state.fit
        exceedance, culprit, distance = score_views(scaled, state.fit.baseline.views)
        if learn:
            marks = hold(exceedance, culprit, state.last_exceedance, state.marks[slot - 1])
            state.marks[slot : slot + len(marks)] = marks
        else:
            marks = np.where(exceedance >= 1, culprit, FREE)
        cluster = state.fit.clusters.assign(scaled) if state.fit.clusters else None
        return ViewScores(exceedance, self._counted(marks, distance, state.fit.baseline), cluster)

    def _scaled_slots(self, slots: Ints) -> Floats32:
        assert self.state.fit
        return self.state.fit.baseline.scaled(self.state.window.values.take(slots, axis=1), self.state.window.names)

    def refit_if_due(self, *, floods: bool = False) -> Refit | None:
        state, window = self.state, self.state.window
        if window.seen != state.next_chance:
            return None
        state.next_chance = next_chance(window.seen, window.size)
        if floods and state.fit and is_flooded(state.marks, window.seen - state.fit.summary.seen):
            return None
        if window.seen >= window.size and len(settled := adopted(state.marks, window.slot)):
            state.marks[np.isin(state.marks, settled)] = FREE
        elif self._steady():
            return None
        return self.refit()

    def refit(self) -> Refit:
        state, window = self.state, self.state.window
        history, slots = window.filled_values(), window.latest(window.filled)
        if not (valued := with_values(history)).all():
            window.set_names(tuple(itertools.compress(window.names, valued)))
            history = history[valued]
        free = state.marks[slots] == FREE
        onsets = np.zeros(window.filled, np.bool_)
        onsets[slots] = free | np.append(True, free[:-1])
        sample = spread_sample(slots[free] if free.sum() >= FEWEST_VALUES else slots)
        baseline = fit_baseline(window.names, history, sample, onsets, self._false_alarms)
        scaled = baseline.scales.apply(history)
        sampled, distance = scaled.take(sample, axis=1), distances(scaled)
        clusters = self._fit_clusters(sample, sampled) if self._clustering else None
        if (earlier := self.baseline) and earlier.names != baseline.names:
            state.marks = np.append(indices_of(earlier.names, baseline.names), FREE)[state.marks]
        marks = state.marks[: window.filled]
        state.fit = PreprocessorFit(baseline, clusters, WindowSummary.of(window.seen, held_share(marks), sampled))
        window.counted[: window.filled] = counted = self._counted(marks, distance, baseline)
        core = sample[core_of(distance[sample])]
        return Refit(Packed.of(scaled), counted, core, baseline.coarse, baseline.probability)

    def _fit_clusters(self, sample: Ints, scaled: Floats32) -> ClusterMap:
        if (fit := self.state.fit) and (earlier := fit.clusters):
            return fit_clusters(scaled, earlier.assign(self._scaled_slots(sample)), earlier.next_id)
        return fit_clusters(scaled, np.full(len(sample), -1, np.int32), 0)

    def _steady(self) -> bool:
        fit, window = self.state.fit, self.state.window
        if not fit or fit.baseline.names != window.names:
            return False
        recent = self.state.marks[window.latest(window.filled // 5)]
        if fit.baseline.coarse[recent[recent != FREE]].any():
            return False  # It may be a rare value that has now come often enough to be learned.
        slots = window.spread(1024)
        scaled = self._scaled_slots(slots[self.state.marks[slots] == FREE])
        now = WindowSummary.of(window.seen, held_share(recent), scaled)
        return fit.summary.describes(now, window.size, self._false_alarms)

    def _admit(self, records: Floats, rows: Ints, names: tuple[str, ...], unknown: tuple[str, ...]) -> None:
        window, present = self.state.window, np.isfinite(by_attribute(records, rows, names, unknown))
        arrivals = zip(present.argmax(axis=1).tolist(), unknown, np.asarray(present.any(axis=1)), strict=True)
        new = [name for _, name, valued in sorted(arrivals) if valued]
        room = MOST_ATTRIBUTES - len(window.names)
        window.set_names(in_name_order([*window.names, *new[:room]]))
        self.crowded_out.update(new[room:])

    def _counted(self, marks: Ints, distance: Floats32, baseline: Baseline) -> Bools:
        return countable(marks, distance, baseline.views.far) | self._counts_all


@kernel
def countable(marks: Ints, distance: Floats32, far: float) -> Bools:
    """Say which records the grids count: no held or far one, so that even many such find their cells empty."""
    counted = np.empty(len(marks), np.bool_)
    for record in range(len(marks)):
        counted[record] = (marks[record] == FREE) & (distance[record] <= far)
    return counted
