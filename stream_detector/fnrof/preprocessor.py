"""The first step, and the only one that decides anything for the others: when to refit, and what to learn."""

import itertools
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints, Ints32
from stream_detector.fnrof.baseline import Baseline, Scales, fit_baseline
from stream_detector.fnrof.blocks import Block, Packed, Refit, block_length, to_bfloat16
from stream_detector.fnrof.clusters import ClusterMap, fit_clusters
from stream_detector.fnrof.holding import FREE, adopted, held_share, hold, is_counted, is_flooded
from stream_detector.fnrof.schedule import WARM_UP, WindowSummary, moments
from stream_detector.fnrof.tails import CALM, FEWEST_VALUES
from stream_detector.fnrof.values import any_finite, by_attribute, indices_of
from stream_detector.fnrof.views import score_views
from stream_detector.fnrof.window import SAMPLE, Window, aligned, in_name_order, spread_runs
from stream_detector.settings.detector import DetectorSettings

MOST_ATTRIBUTES = 2048  # In one window. Later ones find room as earlier ones leave it.
_DRIFTING_SAMPLE = 1024  # It ranks drifting streams better than the whole window does, and is far quicker.
_WATCHED_RUNS = 256, 4  # How many runs of records, of what length, show whether the window has moved.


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
        """Take the given rows of an array of records. The views have no scores during the warm-up.

        Where `floods` can fill a window in seconds, the baseline outwaits them for much longer.
        """
        state, window = self.state, self.state.window
        while len(rows):
            refit = self.refit_if_due(floods=floods)
            room = min(state.next_chance - window.seen, window.size - window.slot)
            length = min(room, block_length(max(len(names), len(window.names))))
            here, rows = rows[:length], rows[length:]
            if names != window.names and (unknown := set(names).difference(window.names)):
                self._admit(records, here, names, tuple(unknown))
            start, slots = window.seen, window.append(names, records, here)
            if not (baseline := self.baseline):
                nothing = Packed.of(np.empty((0, len(here)), np.float32))
                yield Block(start, nothing, np.ones(len(here), np.bool_), None), None
                continue
            if baseline.names == window.names:
                scaled, distance = baseline.scales.with_distances(window.values, slots)
            else:
                scaled, distance = baseline.scales.with_distances(by_attribute(records, here, names, baseline.names))
            view_scores = self.score(scaled, distance, slots)
            yield Block(start, Packed.of(scaled), view_scores.counted, refit), view_scores

    def score(self, scaled: Floats32, distance: Floats32, slots: slice | None = None) -> ViewScores:
        """Judge records by the views. Given the slots that they have taken, also mark those that are held back."""
        state = self.state
        assert state.fit
        baseline, clusters = state.fit.baseline, state.fit.clusters
        exceedance, culprit = score_views(scaled, distance, baseline.views, np.empty((3, 1, len(distance)), np.float32))
        if slots:
            marks = hold(exceedance, culprit, state.last_exceedance, state.marks.item(slots.start - 1))
            state.marks[slots] = marks
        else:
            marks = np.where(exceedance >= 1, culprit, np.int64(FREE))
        counted = self._counted(marks, distance, baseline)
        return ViewScores(exceedance, counted, clusters.assign(scaled) if clusters else None)

    def refit_if_due(self, *, floods: bool = False) -> Refit | None:
        state, window = self.state, self.state.window
        if window.seen != state.next_chance:
            return None
        refit = self._refit_if_outdated(state.fit, floods=floods) if state.fit else self.refit()
        assert state.fit
        state.next_chance = state.fit.summary.next_chance(window.seen, window.size, floods=floods)
        return refit

    def _refit_if_outdated(self, fit: PreprocessorFit, *, floods: bool) -> Refit | None:
        marks, window, baseline, summary = self.state.marks, self.state.window, fit.baseline, fit.summary
        age = window.seen - summary.seen
        if floods and is_flooded(marks, age):
            return None
        if window.seen >= window.size and len(settled := adopted(marks, window.slot)):
            marks[np.isin(marks, settled)] = FREE
            return self.refit()
        if baseline.names != window.names or summary.is_stale(window.seen, window.size, floods=floods):
            return self.refit()
        if summary.may_have_moved(window.seen, window.size):
            slots, scales = spread_runs(window.filled, *_WATCHED_RUNS), baseline.scales
            if summary.has_moved(moments(window.values, slots[marks[slots] == FREE], scales.centre, scales.gain)):
                return self.refit(drifting=age <= window.size <= summary.seen and not self._counts_all)
        recent = window.latest(marks, window.filled // 5)
        if not len(held := recent[recent != FREE]):
            return None
        # A coarse attribute's may be a rare value that has now come often enough to be learned.
        if len(held) > 2 * (summary.held_share + self._false_alarms) * len(recent) or baseline.coarse[held].any():
            return self.refit()
        return None

    def refit(self, *, drifting: bool = False) -> Refit:
        """Fit a new baseline. Of a drifting feed's window only the sample stays counted: the rest is soon outdated."""
        state, window = self.state, self.state.window
        valued = tuple(itertools.compress(window.names, any_finite(window.values, window.filled)))
        window.set_names(valued or window.names[:1])  # None has a value if all that came were crowded out.
        free = window.latest(state.marks == FREE, window.filled)
        eligible = free if np.count_nonzero(free) >= FEWEST_VALUES else np.ones_like(free)
        sample = window.sample(eligible, _DRIFTING_SAMPLE if drifting else SAMPLE)
        values = window.values.take(sample, axis=1)

        def onsets(attribute: int) -> Floats:
            return window.latest(window.values[attribute], window.filled).compress(free | np.append(True, free[:-1]))

        baseline, core = fit_baseline(window.names, values, onsets, self._false_alarms)
        if (earlier := self.baseline) and earlier.names != baseline.names:
            state.marks = np.append(indices_of(earlier.names, baseline.names), FREE)[state.marks]
        marks = state.marks[: window.filled]
        if drifting:
            sampled, distance = baseline.scales.with_distances(values)
            packed, counted = Packed.of(sampled).placed(sample, len(marks)), np.zeros(len(marks), np.bool_)
            counted[sample] = self._counted(marks[sample], distance, baseline)
        else:
            packed, distance = _scaled_window(window, baseline.scales)
            counted = self._counted(marks, distance, baseline)
        clusters = self._fit_clusters(values, baseline.scales.apply(values)) if self._clustering else None
        summary = WindowSummary.of(window.seen, held_share(marks), values, baseline.scales)
        state.fit = PreprocessorFit(baseline, clusters, summary)
        return Refit(packed, counted, sample[core], baseline.coarse, baseline.probability)

    def _fit_clusters(self, values: Floats, scaled: Floats32) -> ClusterMap:
        if (fit := self.state.fit) and (earlier := fit.clusters):
            as_before = fit.baseline.scales.apply(aligned(values, self.state.window.names, fit.baseline.names))
            return fit_clusters(scaled, earlier.assign(as_before), earlier.next_id)
        return fit_clusters(scaled, np.full(scaled.shape[1], -1, np.int32), 0)

    def _admit(self, records: Floats, rows: Ints, names: tuple[str, ...], unknown: tuple[str, ...]) -> None:
        window, present = self.state.window, np.isfinite(by_attribute(records, rows, names, unknown))
        arrivals = zip(present.argmax(axis=1).tolist(), unknown, np.asarray(present.any(axis=1)), strict=True)
        new = [name for _, name, valued in sorted(arrivals) if valued]
        room = MOST_ATTRIBUTES - len(window.names)
        window.set_names(in_name_order([*window.names, *new[:room]]))
        self.crowded_out.update(new[room:])

    def _counted(self, marks: Ints, distance: Floats32, baseline: Baseline) -> Bools:
        return np.ones(len(marks), np.bool_) if self._counts_all else is_counted(marks, distance, baseline.views.far)


def _scaled_window(window: Window, scales: Scales) -> tuple[Packed, Floats32]:
    """Give a window's scaled values and distances. A block at a time, so that a wide one is never whole in 32 bits."""
    bits16, distance = np.empty((len(window.names), window.filled), np.uint16), np.empty(window.filled, np.float32)
    length, present = block_length(len(window.names)), 0
    for first in range(0, window.filled, length):
        slots = slice(first, min(first + length, window.filled))
        scaled, distance[slots] = scales.with_distances(window.values, slots)
        bits16[:, slots], count = to_bfloat16(scaled)
        present += count
    return Packed.of_bits(bits16, present), distance
