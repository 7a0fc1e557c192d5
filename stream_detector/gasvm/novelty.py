"""Finds the flows that are classed as benign but are unlike any benign one.

It sees every feature, since an attack that was never taught has no reason to show in those that the search kept.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from stream_detector.core.arrays import Bools, Floats, Floats32
from stream_detector.fnrof.frozen import FrozenFNROF, FrozenState
from stream_detector.gasvm.distances import Landmarks, nearest_distances
from stream_detector.gasvm.encoding import MISSING, Feature, Number, Text, commonest_values, encode, signed_log
from stream_detector.gasvm.sample import draw_rows
from stream_detector.settings.detector import DetectorSettings

_FNROF_ROWS = 4096
_EXAMPLE_ROUNDS, _EXAMPLES_A_ROUND = 8, 256
_QUANTILES = 2048
_MOST_ATTACKS = 20_000  # That examples are chosen from.
_FAMILIAR_SHARE = 0.95
_LEAST_REACH = 0.1  # About a fortieth of the features wholly different. Held-out flows can be all but copies.
_SIGN_WEIGHTS = (0.5, 1.0)  # Of FNROF's worst view, and of the distance to the nearest example.


class BenignProfile(Struct, frozen=True):
    features: tuple[Feature, ...]
    fnrof: FrozenState
    examples: Floats32  # One row a feature, one column a benign flow.
    quantiles: Floats  # One row a sign of novelty: its sorted values among held-out benign flows.
    cut: float
    closed: tuple[int, ...] = ()  # Text features in which held-out benign flows hardly ever had a new value.

    def __post_init__(self) -> None:
        tables = self.examples, self.fnrof.records.T, self.quantiles
        if [table.shape[:-1] for table in tables] != [(len(self.features),)] * 2 + [(len(_SIGN_WEIGHTS),)]:
            raise ValueError("the benign profile's arrays do not fit each other")
        if not all(0 <= index < len(self.features) for index in self.closed):
            raise ValueError("the benign profile's features do not fit each other")
        if not (self.examples.size and 0 < len(self.fnrof.records) <= _FNROF_ROWS):
            raise ValueError("the benign profile has no flows, or too many")


class Familiarity(Struct, frozen=True):
    """How far a flow may be from the training flows of its kind, benign or attack, for the model to know it."""

    attacks: Floats32  # Examples, as the benign profile has them.
    reach: float  # The distance within which nearly all held-out flows lay.


class Novelty:
    def __init__(self, profile: BenignProfile, familiarity: Familiarity | None = None) -> None:
        self._profile, self._fnrof, self._familiarity = profile, FrozenFNROF(profile.fnrof), familiarity
        # A search stops at the first example that is near enough, so the first few should be of every sort.
        self._examples, self._attacks = (
            _prepared(np.random.default_rng(0).permutation(examples, axis=1))
            for examples in (profile.examples, familiarity.attacks if familiarity else profile.examples)
        )

    def judge(self, table: pl.DataFrame, harmless: Bools) -> tuple[Bools, Floats]:
        """Say which of the harmless flows are novel, and give every flow's distance from its kind in reaches.

        A distance under 1 may be overstated. With no `Familiarity`, all are 0.
        """
        profile, reach = self._profile, self._familiarity.reach if self._familiarity else 1.0
        values, novel, distances = encode(profile.features, table), np.zeros_like(harmless), np.zeros(len(table))
        if len(benign := values[harmless]):
            exceedance = self._exceedance(benign)
            distances[harmless] = _distances(benign, self._examples, np.minimum(self._allowed(exceedance), reach))
            surprise = _surprise(profile.quantiles, np.array([exceedance, distances[harmless]]))
            novel[harmless] = (surprise > profile.cut) | (benign[:, profile.closed] < 0).any(axis=1)
        if not self._familiarity:
            return novel, np.zeros(len(table))
        distances[~harmless] = _distances(values[~harmless], self._attacks, reach)
        return novel, distances / reach

    def signs(self, table: pl.DataFrame) -> Floats:
        """Give one row a sign of novelty, and one column a flow."""
        values = encode(self._profile.features, table)
        return np.array([self._exceedance(values), _distances(values, self._examples)])

    def _exceedance(self, values: Floats32) -> Floats:
        return self._fnrof.verdicts(_by_rarity(self._profile.features, values)).exceedance

    def _allowed(self, exceedance: Floats) -> Floats | float:
        """Give a distance within which a flow with that exceedance is surely not novel, or 1 where none can matter."""
        quantiles, cut = self._profile.quantiles, self._profile.cut
        if not quantiles.size:
            return 1.0
        left = cut - _surprise(quantiles, np.array([exceedance, np.full(len(exceedance), -np.inf)]))
        ranks = -np.expm1(-np.sqrt(left.clip(min=0) / _SIGN_WEIGHTS[1])) * (quantiles.shape[1] + 1)
        below = np.nan_to_num(ranks).astype(np.int64).clip(max=quantiles.shape[1]) - 1
        return np.where(left < 0, 1, np.where(below < 0, 0, 0.999 * quantiles[1, below]))


def learn_familiarity(
    profile: BenignProfile, attacks: pl.DataFrame, held_out: pl.DataFrame, harmless: Bools, seed: int
) -> Familiarity:
    """Choose examples of the attacks, and see how far held-out flows lie from those of their kind."""
    rng = np.random.default_rng(seed)
    examples = _examples(rng.permutation(encode(profile.features, attacks))[:_MOST_ATTACKS], rng)
    values = encode(profile.features, held_out)
    reaches = [
        float(np.quantile(_distances(values[kind][:_MOST_ATTACKS], _prepared(known)), _FAMILIAR_SHARE))
        for kind, known in ((harmless, profile.examples), (~harmless, examples))
        if kind.any()
    ]
    return Familiarity(examples, max(_LEAST_REACH, *reaches))


def profile_benign(table: pl.DataFrame, known: Bools, held_out: pl.DataFrame, rate: float, seed: int) -> BenignProfile:
    """Learn the `known` rows of the table, and set the cut that the given share of held-out benign flows would pass."""
    benign, rng = table.filter(known), np.random.default_rng(seed)
    features = tuple(
        _ranged(each) if each.dtype.is_numeric() else commonest_values(benign[each.name]) for each in table
    )
    values = rng.permutation(encode(features, benign))
    fnrof = FrozenFNROF.fit(_by_rarity(features, values[:_FNROF_ROWS]), DetectorSettings(window=_FNROF_ROWS)).state
    profile = BenignProfile(features, fnrof, _examples(values, rng), np.empty((len(_SIGN_WEIGHTS), 0)), math.inf)
    if held_out.is_empty() or not rate:
        return profile
    signs = Novelty(profile).signs(held_out)
    quantiles = np.quantile(signs, np.linspace(0, 1, min(len(held_out), _QUANTILES)), axis=1).T.copy()
    cut = np.quantile(_surprise(quantiles, signs), 1 - rate, method="higher")
    texts = [index for index, feature in enumerate(features) if isinstance(feature, Text)]
    closed = [index for index in texts if (encode([features[index]], held_out) < 0).mean() <= rate / len(texts) / 2]
    return replace(profile, quantiles=quantiles, cut=float(cut), closed=tuple(closed))


def _ranged(column: pl.Series) -> Number:
    """Fit an encoding in which the values seen in training, of any class, run from 0 to 1."""
    logs = signed_log(column)
    present = logs[logs != MISSING]
    low, span = (present.min(), np.ptp(present)) if present.size else (0, 0)
    ends = np.array([MISSING + 1, -MISSING])
    positions = (ends - low) / (span if span > 1e-9 else 1)
    return Number(column.name, np.array([MISSING, *ends]), np.array([-0.25, *positions]))


def _examples(values: Floats32, rng: np.random.Generator) -> Floats32:
    """Choose a few thousand benign flows to stand for all. Each round favours those that no example is near yet."""
    distances, examples = np.ones(len(values)), []
    for _ in range(_EXAMPLE_ROUNDS):
        examples.append(values[draw_rows(_EXAMPLES_A_ROUND, distances**2 + 1e-12, rng)[0]])
        distances = np.minimum(distances, _distances(values, _prepared(examples[-1].T)))
    return np.unique(np.concatenate(examples), axis=0).T.copy()


def _prepared(examples: Floats32) -> Landmarks:
    return Landmarks.of(np.ascontiguousarray(examples), np.full(len(examples), 4 / len(examples), np.float32))


def _distances(values: Floats32, examples: Landmarks, enough: Floats | float = 0.0) -> Floats32:
    """Measure from each flow to its nearest example, or to any that is near enough, on a scale that ends at 1."""
    limits = np.full(len(values), -np.log1p(-np.minimum(enough, 0.99)), np.float32)
    return np.asarray(1 - np.exp(-nearest_distances(values, examples, limits)))


def _by_rarity(features: Sequence[Feature], values: Floats32) -> Floats:
    """Replace each text's number by the logarithm of its rank, since grids need numbers with an order."""
    numbers = values.astype(np.float64)
    for column, feature in zip(numbers.T, features, strict=True):
        if isinstance(feature, Text):
            column[:] = np.log1p(np.where(column < 0, 4 * len(feature.values), column))
    return numbers


def _surprise(quantiles: Floats, signs: Floats) -> Floats:
    """Add up the logarithms of the signs' tail probabilities, squared so that one clear sign can be enough."""
    ranks = np.array([np.searchsorted(known, values) for known, values in zip(quantiles, signs, strict=True)])
    return np.asarray((np.log1p(-ranks.T / (quantiles.shape[1] + 1)) ** 2 * _SIGN_WEIGHTS).sum(axis=1))
