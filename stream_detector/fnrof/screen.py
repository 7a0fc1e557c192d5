"""The first step, and the only one that decides anything for the others: when to refit, and what to learn."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from stream_detector.arrays import Bools, Floats, Floats32, Ints, Ints32, kernel
from stream_detector.fnrof.baseline import Baseline, core_of, distances, fit_baseline
from stream_detector.fnrof.blocks import Block, Refit, halved
from stream_detector.fnrof.clusters import ClusterMap, fit_clusters
from stream_detector.fnrof.holding import FREE, adopted, hold, is_flooded
from stream_detector.fnrof.schedule import WARM_UP, Summary, next_chance
from stream_detector.fnrof.tails import CALM, FEWEST_VALUES
from stream_detector.fnrof.views import judge
from stream_detector.fnrof.window import Window, aligned, in_name_order, spread_sample
from stream_detector.settings.detector import DetectorSettings

MOST_ATTRIBUTES = 2048  # In one window. Later ones find room as earlier ones leave it.
_LARGEST = 1e150  # Raw values are clipped to it, so that sums and squares stay finite.
_BLOCK = 4096
_TILE = 16  # Records turned at a time, so that each cache line is filled at one go.


class Screening(Struct, frozen=True):
    """What is known of a block's records before the grids have seen them."""

    strain: Floats32
    counted: Bools
    cluster: Ints32


class ScreenFit(Struct, frozen=True):
    baseline: Baseline
    clusters: ClusterMap
    summary: Summary


class ScreenState(Struct):
    window: Window
    marks: Ints  # For each slot, FREE or an attribute of the baseline.
    last_strain: Floats32
    next_chance: int = WARM_UP
    fit: ScreenFit | None = None


class Screen:
    """Cuts a stream of records into blocks, and judges them by the views that need no grid."""

    def __init__(self, settings: DetectorSettings) -> None:
        self._false_alarms, self._counts_all = settings.false_alarm_rate, settings.scoring == "paper"
        self.state = ScreenState(
            Window.empty(settings.window), np.full(settings.window, FREE), np.full(1, CALM, np.float32)
        )
        self.crowded_out: set[str] = set()  # Attributes whose values found no room, until the caller clears it.

    @property
    def baseline(self) -> Baseline | None:
        return self.state.fit.baseline if self.state.fit else None

    def blocks(
        self, names: tuple[str, ...], records: Floats, places: Ints, *, floods: bool = False
    ) -> Iterator[tuple[Block, Screening | None]]:
        """Take the given rows of an array of records. The screening is None during the warm-up.

        Where `floods` can fill a window in seconds, the baseline outwaits them for much longer.
        """
        state, window = self.state, self.state.window
        while len(places):
            refit = self.refit_if_due(floods=floods)
            length = min(_BLOCK, state.next_chance - window.seen, window.size - window.slot)
            values, places = by_attribute(records, places[:length]), places[length:]
            if names != window.names:
                self._admit(names, values)
            scaled = state.fit.baseline.scaled(values, names) if state.fit else np.empty_like(values[:0], np.float32)
            screening = self.screen(scaled, learn=True) if state.fit else None
            counted = screening.counted if screening else np.ones(values.shape[1], np.bool_)
            block = Block(window.seen, halved(scaled), counted, refit)
            window.append(aligned(values, names, window.names), counted)
            yield block, screening

    def screen(self, scaled: Floats32, *, learn: bool) -> Screening:
        state, slot = self.state, self.state.window.slot
        assert state.fit
        strain, culprit, distance = judge(scaled, state.fit.baseline.views)
        if learn:
            marks = hold(strain, culprit, state.last_strain, state.marks[slot - 1])
            state.marks[slot : slot + len(marks)] = marks
        else:
            marks = np.where(strain >= 1, culprit, FREE)
        return Screening(strain, self._counted(marks, distance, state.fit.baseline), state.fit.clusters.assign(scaled))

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
        if window.seen >= window.size and len(settled := adopted(np.roll(state.marks, -window.slot))):
            state.marks[np.isin(state.marks, settled)] = FREE
        elif self._steady():
            return None
        return self.refit()

    def refit(self) -> Refit:
        state, window = self.state, self.state.window
        window.set_names(tuple(np.compress(np.isfinite(window.values).any(axis=1), window.names).tolist()))
        slots = window.latest(window.filled)
        free = state.marks[slots] == FREE
        onsets = np.zeros(window.size, np.bool_)
        onsets[slots] = free | np.append(True, free[:-1])
        sample = spread_sample(slots[free] if free.sum() >= FEWEST_VALUES else slots)
        baseline = fit_baseline(window.names, window.values, sample, onsets, self._false_alarms)

        earlier_ids, next_id = np.full(len(sample), -1, np.int32), 0
        if earlier := state.fit:
            earlier_ids, next_id = earlier.clusters.assign(self._scaled_slots(sample)), earlier.clusters.next_id
            rows = {name: row for row, name in enumerate(baseline.names)}
            state.marks = np.array([*(rows.get(name, FREE) for name in earlier.baseline.names), FREE])[state.marks]
        scaled = baseline.scales.apply(window.filled_values())
        sampled = scaled.take(sample, axis=1)
        summary = Summary.of(window.seen, float(1 - free.mean()), sampled)
        state.fit = ScreenFit(baseline, fit_clusters(sampled, earlier_ids, next_id), summary)
        window.counted[: window.filled] = self._counted(state.marks[: window.filled], distances(scaled), baseline)
        counted, core = window.counted[: window.filled].copy(), sample[core_of(sampled)]
        return Refit(halved(scaled), counted, core, baseline.coarse, baseline.probability)

    def _steady(self) -> bool:
        fit, window = self.state.fit, self.state.window
        if not fit or fit.baseline.names != window.names:
            return False
        recent = self.state.marks[window.latest(window.filled // 5)]
        if fit.baseline.coarse[recent[recent != FREE]].any():
            return False  # It may be a rare value that has now come often enough to be learned.
        slots = spread_sample(window.latest(window.filled), 1024)
        scaled = self._scaled_slots(slots[self.state.marks[slots] == FREE])
        now = Summary.of(window.seen, float((recent != FREE).mean()), scaled)
        return fit.summary.describes(now, window.size, self._false_alarms)

    def _admit(self, names: tuple[str, ...], values: Floats) -> None:
        window, known, present = self.state.window, set(self.state.window.names), np.isfinite(values)
        arrivals = zip(present.argmax(axis=1).tolist(), names, np.asarray(present.any(axis=1)), strict=True)
        new = [name for _, name, valued in sorted(arrivals) if valued and name not in known]
        room = MOST_ATTRIBUTES - len(known)
        window.set_names(in_name_order(known.union(new[:room])))
        self.crowded_out.update(new[room:])

    def _counted(self, marks: Ints, distance: Floats32, baseline: Baseline) -> Bools:
        return countable(marks, distance, baseline.views.far) | self._counts_all


@kernel
def countable(marks: Ints, distance: Floats32, far: float) -> Bools:
    """The grids count no far record, so that even a crowd of them finds its cells empty."""
    counted = np.empty(len(marks), np.bool_)
    for record in range(len(marks)):
        counted[record] = (marks[record] == FREE) & (distance[record] <= far)
    return counted


@kernel
def with_values(records: Floats) -> Bools:
    """Which records have any value. The others are neither judged nor learned."""
    valued = np.zeros(len(records), np.bool_)
    for record in range(len(records)):
        for attribute in range(records.shape[1]):
            if np.isfinite(records[record, attribute]):
                valued[record] = True
                break
    return valued


@kernel
def by_attribute(records: Floats, places: Ints) -> Floats:
    """Some records as one row an attribute, with infinities missing and huge values clipped."""
    values = np.empty((records.shape[1], len(places)))
    for first in range(0, len(places), _TILE):
        for attribute in range(records.shape[1]):
            for record in range(first, min(first + _TILE, len(places))):
                value = records[places[record], attribute]
                values[attribute, record] = min(max(value, -_LARGEST), _LARGEST) if np.isfinite(value) else np.nan
    return values
