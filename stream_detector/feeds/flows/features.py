"""Flows as the numbers that the detector sees."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field

from stream_detector.core.arrays import Bools, Floats, Ints
from stream_detector.core.columns import is_present, numbers, whole_numbers
from stream_detector.core.kernels import kernel
from stream_detector.core.records import Records
from stream_detector.feeds.flows.keys import is_among, keys_of
from stream_detector.feeds.flows.record import BEHAVIOUR, DIRECTION
from stream_detector.feeds.flows.services import WEB_PORTS
from stream_detector.feeds.flows.window_sums import joint_key, text_keys

_SLOTS = 4096
_HALF_LIFE = 16_384  # Of the counts that rarity is taken from, in flows.
_STEPS = 1024
_BELL = np.array([NormalDist().inv_cdf((step + 0.5) / _STEPS) for step in range(_STEPS)])


class _Logarithmic(NamedTuple):
    """A scale for heavy tails: linear up to the knee and logarithmic beyond it, in both directions."""

    blur: float
    knee: float

    def apply(self, values: Floats) -> Floats:
        features, rows = np.zeros(len(values)), np.flatnonzero(values != 0)  # Many measures are nearly always 0.
        features[rows] = np.sign(some := values[rows]) * (np.log(np.abs(some) + self.knee) - math.log(self.knee))
        return features

    def undo(self, features: Floats) -> Floats:
        values: Floats = np.sign(features) * np.expm1(np.abs(features).clip(max=100)) * self.knee
        return values


class _Doubling(NamedTuple):
    """A scale for counts of flows. It is linear: in logarithms a flood is little farther out than a busy second.

    They move in doublings, since the detector holds a jump out of its baseline but follows a steady climb.
    """

    blur: float

    def apply(self, values: Floats) -> Floats:
        # The nearest power of two, in logarithms, is the one below root 2 times as much: that number less its mantissa.
        bits = (values.clip(1, _GREATEST) * math.sqrt(2)).view(np.int64) & (-1 << 52)
        return np.where(np.isnan(values), np.nan, bits.view(np.float64))

    def undo(self, features: Floats) -> Floats:
        return features.round()


# The blurs and knees were tuned on the logs of `python -m benchmarks.flows`.
_TEXT_BLUR = 0.7
_ANY_NUMBER = _Logarithmic(0.7, knee=0.1)
_SCALES: dict[str, _Logarithmic | _Doubling] = {
    **dict.fromkeys(("duration", "source_packets", "destination_packets"), _Logarithmic(0.5, knee=1)),
    # An unanswered flow is an everyday thing, and no stranger than a small one.
    **dict.fromkeys(("source_bytes", "destination_bytes"), _Logarithmic(0.5, knee=1000)),
    "like_flows_to_host_2s": _Doubling(4),
    "repeats_2s": _Doubling(2),
    "repeats_1m": _Doubling(6),
    "ports_tried_1m": _Doubling(1.2),
    "failed_targets_1m": _Doubling(2),
    # The behaviours' measures. Flows that pass their thresholds are named, so the detector has only to doubt the rest.
    **dict.fromkeys(("ports_probed", "hosts_probed", "login_attempts", "regular_calls"), _Logarithmic(0.7, knee=10)),
    "flood_attempts": _Logarithmic(0.7, knee=30),
    "uploaded_bytes": _Logarithmic(0.7, knee=1e6),
}
# The paper's windows are left to the classifier: shares of a few flows are noise, and they blame bystanders.
_UNSCORED = ("_2s", "_100", "destination_users", "service_pairs")
# A web page opens dozens of connections at once, so these say nothing of browsing. `flood` names a real excess.
_BURSTS = ("repeats_2s", "repeats_1m", "like_flows_to_host_2s")
# In a probe's log, states and services that make up 1% to 10% of the flows are everyday, and count as equally rare.
_EVERYDAY = math.log(10), math.log(100)
_GREATEST = 2.0**15  # Features travel in 16 bits.


def scale_of(name: str) -> _Logarithmic | _Doubling:
    return _SCALES.get(name, _ANY_NUMBER)


class FlowFeatures(NamedTuple):
    names: tuple[str, ...]
    values: Floats  # One row a flow, one column a name.


class FlowEncoderState(Struct):
    seen: int = 0
    # For each baseline and text attribute, recent counts of its hashed values and, last, their total.
    counts: dict[str, Floats] = field(default_factory=dict)


class FlowEncoder:
    """Makes one feature of each attribute, under its name. No host has a history or a warm-up of its own.

    Most flows repeat a few exact values, and a tail fitted to ties would rule out every other value. So each feature
    is blurred by about the least difference that matters, with noise that depends only on the record's row.
    """

    def __init__(self) -> None:
        self._state = FlowEncoderState()

    def encode(self, records: Records, baselines: Mapping[str, Bools], hashed: Mapping[str, Ints] = {}) -> FlowFeatures:
        """Encode a batch. `baselines` says which flows each is to judge, and the main one's name is empty.

        `hashed` has the `text_keys` of any columns whose keys are at hand.
        """
        table, names, blurs, columns = records.table, list[str](), list[float](), list[Floats]()
        browsing = _browsing(table)
        for column in (table[each.name] for each in records.attributes if each.name != DIRECTION):
            if column.dtype == pl.String:
                keys = hashed[column.name] if column.name in hashed else text_keys(column)
                values, blur = self._rarities(column, keys, baselines), _TEXT_BLUR
                if BEHAVIOUR in table:
                    values -= values.clip(*_EVERYDAY) - _EVERYDAY[0]
            elif column.name in _SCALES or not column.name.endswith(_UNSCORED):
                scale = scale_of(column.name)
                values, blur = scale.apply(column.to_numpy()), scale.blur
                if column.name in _BURSTS and browsing is not None:
                    values[browsing] = np.nan
            else:
                continue
            names.append(column.name)
            blurs.append(blur)
            columns.append(values)
        features = np.empty((len(table), len(names)))
        keys, plain = np.array(keys_of(tuple(names)), np.int64), np.array(columns).reshape(features.T.shape)
        _blur(plain, keys, np.outer(blurs, _BELL), self._state.seen, features)
        self._state.seen += len(table)
        return FlowFeatures(tuple(names), features)

    def _rarities(self, column: pl.Series, keys: Ints, baselines: Mapping[str, Bools]) -> Floats:
        rarities, present = np.full(len(column), np.nan), is_present(column)
        for baseline, judged in baselines.items():
            if (name := f"{baseline} {column.name}".lstrip()) not in self._state.counts:
                self._state.counts[name] = np.zeros(_SLOTS + 1)
            _count_values(self._state.counts[name], keys, judged & present, rarities)
        return rarities

    def snapshot(self) -> FlowEncoderState:
        return self._state

    def restore(self, state: FlowEncoderState) -> None:
        self._state = state


def _browsing(table: pl.DataFrame) -> Bools | None:
    """Mark the outbound flows that a web server answered."""
    if BEHAVIOUR not in table:
        return None
    is_web = is_among(numbers(table["destination_port"]), WEB_PORTS) & (numbers(table["destination_packets"]) > 1)
    return is_web & (whole_numbers(table[DIRECTION] == "outbound") > 0)


@kernel
def _blur(plain: Floats, keys: Ints, noises: Floats, first_row: int, features: Floats) -> None:
    """Add noise to a table with one row a feature, and transpose it."""
    for row in range(len(features)):
        for feature, key in enumerate(keys):
            draw = joint_key(joint_key(first_row + row, key), key)  # After one round, they would differ by a constant.
            features[row, feature] = plain[feature, row] + noises[feature, draw & (_STEPS - 1)]


@kernel
def _count_values(counts: Floats, keys: Ints, chosen: Bools, rarity: Floats) -> None:
    """Count the chosen values, and give each its rarity: minus the logarithm of its recent share."""
    for row, key in enumerate(keys):
        if not chosen[row]:
            continue
        counts[key % _SLOTS] += 1
        counts[_SLOTS] += 1
        rarity[row] = np.log(counts[_SLOTS] / counts[key % _SLOTS])
        if counts[_SLOTS] >= 2 * _HALF_LIFE:
            for slot in range(_SLOTS + 1):
                counts[slot] /= 2
