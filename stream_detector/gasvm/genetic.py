"""The genetic search over feature masks."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from stream_detector.core.arrays import Bools, Floats

Fitness = Callable[[Bools], float]
Mapper = Callable[[Fitness, Iterable[Bools]], Iterable[float]]

_ELITES = 2
_TOURNAMENT = 3
_MOST_KEPT = 2 / 3  # A mask that drops less than a third is not worth its risk.
_FEATURE_PRICE = 0.005  # The fitness that keeping every feature must earn over keeping none.
_SHORTLIST = 10


class GeneticSearch:
    """Tournament selection, uniform crossover, mutation and elitism.

    Every generation is judged on a fresh sample, so no mask can live on a lucky one. A mask's gain is its fitness less
    that of all features on the same sample, averaged over the samples that it has met.
    """

    def __init__(self, promise: Floats, population: int, rng: np.random.Generator, spread: Mapper = map) -> None:
        """Draw the first generation. A feature with more `promise` is in more masks; one with none is never kept.

        `spread` applies a fitness to several masks, perhaps at once.
        """
        self._rng, self._spread = rng, spread
        self._promise, self.most_kept = promise, round(_MOST_KEPT * len(promise))
        self._gains: dict[bytes, list[float]] = {}
        chances = 0.5 + 0.45 * promise / (promise.max() or 1)
        self.masks = self._viable(rng.random((population, len(promise))) < chances)

    def advance(self, fitness: Fitness) -> None:
        """Judge the present generation and breed the next."""
        ranked = self._rank(self.masks, fitness)
        self.masks = np.vstack([ranked[:_ELITES], self._breed(ranked, len(ranked) - _ELITES)])

    def play_off(self, fitnesses: Sequence[Fitness]) -> Bools:
        """Judge the best masks so far on further samples, since some of them were only lucky. Best first."""
        seen = sorted((np.frombuffer(key, np.bool_) for key in self._gains), key=self._merit, reverse=True)
        masks = np.array(seen[:_SHORTLIST])
        for fitness in fitnesses:
            masks = self._rank(masks, fitness)
        return masks

    def consensus(self, masks: Bools, size: int) -> Bools:
        """Give the features that the most of these masks keep, then the most promising.

        It errs less than each alone.
        """
        ranked = np.lexsort((-self._promise, -masks.sum(axis=0)))
        return self._viable(ranked.argsort()[None] < size).ravel()

    def _rank(self, masks: Bools, fitness: Fitness) -> Bools:
        distinct = np.unique(masks, axis=0)  # Twins share one evaluation.
        baseline, *fitnesses = self._spread(fitness, [np.ones(masks.shape[1], np.bool_), *distinct])
        for mask, found in zip(distinct, fitnesses, strict=True):
            self._gains.setdefault(mask.tobytes(), []).append(found - baseline)
        return np.array(sorted(masks, key=self._merit, reverse=True))

    def _merit(self, mask: Bools) -> float:
        return float(np.mean(self._gains[mask.tobytes()]) - _FEATURE_PRICE * mask.mean())

    def _breed(self, ranked: Bools, count: int) -> Bools:
        mothers, fathers = ranked[self._rng.integers(len(ranked), size=(2, count, _TOURNAMENT)).min(axis=2)]
        children = np.where(self._rng.random(mothers.shape) < 0.5, mothers, fathers)
        return self._viable(children ^ (self._rng.random(children.shape) < 1 / children.shape[1]))

    def _viable(self, masks: Bools) -> Bools:
        """Drop features at random from a mask that has too many, and give an empty one the most promising."""
        masks &= self._promise > 0
        turns = (self._rng.random(masks.shape) - masks).argsort(axis=1).argsort(axis=1)
        masks &= turns < self.most_kept
        masks[~masks.any(axis=1), self._promise.argmax()] = True
        return masks
