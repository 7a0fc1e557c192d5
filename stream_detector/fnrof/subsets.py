"""Overlapping subsets of the attributes: the unit of work that mappers share."""

import math
from typing import NamedTuple

import numpy as np


class Subset(NamedTuple):
    number: int
    attributes: tuple[int, ...]


SIZE = 6
_FEWEST_SUBSETS, _ENOUGH_SUBSETS = 12, 64


def subset_count(attributes: int) -> int:
    """Give enough subsets to hold each attribute twice, or once where that alone makes enough for a steady mean."""
    once, twice = math.ceil(attributes / SIZE), math.ceil(2 * attributes / SIZE)
    return max(_FEWEST_SUBSETS, once, min(twice, _ENOUGH_SUBSETS))


def even_subsets(attributes: int, seed: int) -> tuple[Subset, ...]:
    """Give random subsets that cover the attributes evenly."""
    random, size = np.random.default_rng(seed), min(attributes, SIZE)
    deck: list[int] = []
    subsets = []
    for number in range(subset_count(attributes)):
        if len(deck) < size:  # What is left of the last shuffle is dealt first, and comes last in the next.
            deck = deck + sorted(random.permutation(attributes).tolist(), key=deck.__contains__)
        subsets.append(Subset(number, tuple(deck[:size])))
        del deck[:size]
    return tuple(subsets)


def chained_subsets(attributes: int) -> tuple[Subset, ...]:
    """Give the paper's subsets: neighbouring pairs, and a last one of three. For five, {1,2}, {2,3} and {3,4,5}."""
    pairs = [(first, first + 1) for first in range(attributes - 3)]
    chain = [*pairs, tuple(range(len(pairs), attributes))]
    return tuple(Subset(number, chosen) for number, chosen in enumerate(chain))


class Share(NamedTuple):
    """One group of subsets among several."""

    group: int = 0
    groups: int = 1

    def of(self, subsets: tuple[Subset, ...]) -> tuple[Subset, ...]:
        return subsets[len(subsets) * self.group // self.groups : len(subsets) * (self.group + 1) // self.groups]
