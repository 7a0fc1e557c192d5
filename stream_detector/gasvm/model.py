"""The model file, and classifying with it."""

import hashlib
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.core import codec
from stream_detector.core.columns import indices
from stream_detector.core.errors import UserError
from stream_detector.gasvm.calibration import Calibration, Leaders
from stream_detector.gasvm.encoding import Feature, Number, encode
from stream_detector.gasvm.novelty import BenignProfile, Familiarity, Novelty
from stream_detector.gasvm.report import Summary
from stream_detector.gasvm.svm import Svm

BENIGN, SUSPICIOUS, ATTACK = "benign", "suspicious", "attack"
MOST_BYTES = 64 * 2**20
_VERDICTS = pl.Series("verdict", [BENIGN, SUSPICIOUS, ATTACK])
_NAMED = 8  # Of the features that flows lack.


class Model(Struct, frozen=True, tag="gasvm-1"):
    classes: tuple[str, ...]
    benign: str
    label_column: str | None
    features: tuple[Feature, ...]  # Those that the mask keeps.
    svm: Svm
    calibration: Calibration
    profile: BenignProfile
    summary: Summary
    familiarity: Familiarity | None = None  # The first release's models have none.

    def __post_init__(self) -> None:
        if self.benign not in self.classes or len(self.classes) < 2:
            raise ValueError("the model lacks a benign class or an attack")
        if not (len(self.classes),) == self.svm.coefficients.shape[1:] == self.calibration.shifts.shape:
            raise ValueError("the model's classes do not fit its arrays")
        if len(self.features) != len(self.svm.widths):
            raise ValueError("the model's features do not fit its arrays")
        known = self.familiarity
        if known and not (
            known.attacks.size and known.attacks.shape[:-1] == (len(self.profile.features),) and known.reach > 0
        ):
            raise ValueError("the model's examples of attacks do not fit its features")


class Publication(Struct, frozen=True, tag="model"):
    """A frame of the models topic. The latest that is whole is in force."""

    model: bytes  # The model file.
    time: datetime
    note: str


def version_of(data: bytes) -> str:
    """Hash a model file. A version therefore means the same on every pipeline."""
    return hashlib.sha256(data).hexdigest()[:12]


class Classifier:
    """A model, ready for use. Each flow's result depends on that flow alone."""

    def __init__(self, data: bytes) -> None:
        self.data, self.version, self.model = data, version_of(data), codec.decode(data, Model)
        self.needs = {feature.name for feature in (*self.model.profile.features, *self.model.features)}
        self._names = pl.Series(self.model.classes)
        self._novelty = Novelty(self.model.profile, self.model.familiarity)

    @classmethod
    def open(cls, path: Path) -> "Classifier":
        with path.open("rb") as file:
            data = file.read(MOST_BYTES)
        try:
            return cls(data)
        except codec.DamagedError as error:
            raise UserError(f"{path} is not a usable model: {error}") from error

    def classify(self, table: pl.DataFrame) -> pl.DataFrame:
        """Give each flow its `predicted` class, its `verdict`, and the `confidence` that the class is right.

        A flow is `unfamiliar` if training had none like it. `likeliest_attack` is the class that it is next nearest to.
        """
        self._check(table)
        model, benign = self.model, self.model.classes.index(self.model.benign)
        leaders = Leaders.of(model.svm.scores(encode(model.features, table)))
        harmless = leaders.chosen == benign
        novel, reaches = self._novelty.judge(table, harmless)
        # Calibration holds within the reach. By one and a half, an answer is no better than a guess between two.
        confidence, doubt = model.calibration.confidence(leaders), (2 * (reaches - 1)).clip(0, 1)
        confidence -= doubt * (confidence - 0.5).clip(min=0)
        return pl.DataFrame(
            {
                "predicted": self._names[indices(leaders.chosen)],
                "verdict": _VERDICTS[indices(np.where(harmless, novel, 2))],
                "confidence": confidence.round(4),
                "unfamiliar": novel | (reaches > 1),
                "likeliest_attack": self._names[indices(np.where(harmless, leaders.second, leaders.chosen))],
            }
        )

    def _check(self, table: pl.DataFrame) -> None:
        needed = (*self.model.profile.features, *self.model.features)
        numeric = {name for name, kind in zip(table.columns, table.dtypes, strict=True) if kind.is_numeric()}
        doubted = (feature for feature in needed if feature.name not in numeric)
        if lacking := list(dict.fromkeys(feature.name for feature in doubted if not _has(table, feature))):
            more = f" and {len(lacking) - _NAMED} more" if len(lacking) > _NAMED else ""
            raise UserError(
                f"these flows lack features that model {self.version} needs: {', '.join(lacking[:_NAMED])}{more}. "
                "Train it on flows of the same format"
            )


def _has(table: pl.DataFrame, feature: Feature) -> bool:
    column = table.get_column(feature.name, default=None)
    if column is None or column.dtype != pl.String or not isinstance(feature, Number):
        return column is not None
    return not column.count() or bool(column.cast(pl.Float64, strict=False).count())  # Not words in place of numbers.
