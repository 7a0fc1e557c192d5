"""Labelled rows as numbers, and the ways to draw fewer of them."""

from dataclasses import dataclass

import numpy as np

from stream_detector.core.arrays import Bools, Floats, Floats32, Ints


@dataclass(frozen=True)
class TrainingRows:
    """Encoded rows with their class numbers. A row's weight is the number of flows that it stands for."""

    values: Floats32
    classes: Ints
    weights: Floats
    class_count: int

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: Ints | Bools) -> "TrainingRows":
        return TrainingRows(self.values[rows], self.classes[rows], self.weights[rows], self.class_count)

    def masked(self, mask: Bools) -> "TrainingRows":
        return TrainingRows(np.ascontiguousarray(self.values[:, mask]), self.classes, self.weights, self.class_count)

    def signs(self) -> Floats32:
        """Give one column a class: 1 for its rows and -1 for the rest."""
        return np.where(self.classes[:, None] == np.arange(self.class_count), np.float32(1), np.float32(-1))

    def rarity(self) -> Floats:
        """Give, for each row, how many times larger than its own class the largest is."""
        sizes = np.bincount(self.classes, self.weights)
        return np.asarray(sizes.max() / sizes[self.classes])

    def draw(self, size: int, appeal: Floats, rng: np.random.Generator) -> "TrainingRows":
        """Draw rows in proportion to their appeal, reweighted so that they stand for all."""
        rows, chances = draw_rows(size, appeal * self.weights, rng)
        return TrainingRows(self.values[rows], self.classes[rows], self.weights[rows] / chances, self.class_count)


def draw_rows(size: int, appeal: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Draw rows by priority sampling, without replacement. Give them, and the chance that each had."""
    if size >= len(appeal):
        return np.arange(len(appeal)), np.ones(len(appeal))
    priorities = appeal / (1 - rng.random(len(appeal)))
    ranked = np.argpartition(-priorities, size)
    rows = np.sort(ranked[:size])
    return rows, np.minimum(1, appeal[rows] / priorities[ranked[size]])
