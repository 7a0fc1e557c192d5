"""From labelled rows to a model. The GA-SVM paper names no kernel or search settings, so these are ours.

1. Distance (`metric`). A small random forest finds the thresholds at which the class changes, and each feature's axis
   is stretched there.
2. SVM (`svm`). One against the rest, with a Laplacian kernel and squared hinge loss, on at most 2,048 rows, which
   are then pruned to 1,280. Rare classes weigh more.
3. Search (`genetic`, `fitness`). Masks of at most two thirds of the features evolve by tournament selection, crossover,
   mutation and elitism. The fitness is a smoothed macro F-measure on other hosts and times than were fitted.
4. Choice (`selection`). The ten best masks vote, and redundant features stay unless a lean mask is plainly better. The
   winner must hold its own against all features on a quarter that the search never saw, which also calibrates the
   confidence. The final SVM learns from every row.
5. Unfamiliar flows (`novelty`). Over all features, a frozen FNROF and the distance to the nearest of 2,048 examples say
   whether training had a flow's like.
"""

from collections.abc import Collection

import numpy as np
import polars as pl

from stream_detector.core.arrays import Floats
from stream_detector.core.errors import UserError
from stream_detector.gasvm.calibration import calibrate
from stream_detector.gasvm.model import Model
from stream_detector.gasvm.novelty import learn_familiarity, profile_benign
from stream_detector.gasvm.report import Evaluation, Summary, confusions, evaluate, t_test
from stream_detector.gasvm.reservoir import ORDER
from stream_detector.gasvm.selection import Progress, select_and_fit
from stream_detector.settings.training import TrainingSettings

_USUAL_BENIGN = ("benign", "normal", "legitimate", "0", "false", "no")
_NAMED = 10


def train(
    features: pl.DataFrame,
    labels: pl.Series,
    settings: TrainingSettings,
    *,
    benign: str | None = None,
    weights: Floats | None = None,
    label_column: str | None = None,
    progress: Progress = lambda *_: None,
) -> Model:
    """Train a model. Every column is a feature, and a row's weight is the number of flows that it stands for.

    The `ORDER` columns are the exception. With them, whole hosts and stretches of time are held out.
    """
    names = labels.unique().sort()
    if len(names) < 2:
        found = f"all rows are {names[0]}" if len(names) else "no row has one"
        raise UserError(f"training needs two classes or more, and {found}")
    benign = _benign_among(names.to_list(), benign)
    order = features[ORDER] if ORDER[0] in features else None
    features = _informative(features.drop(ORDER, strict=False))
    classes = labels.cast(pl.Enum(names)).to_physical().cast(pl.Int64).to_numpy()
    weights = np.ones(len(classes)) if weights is None else weights
    fit = select_and_fit(features, classes, weights, settings, progress, order)

    def evaluation(scores: Floats) -> Evaluation:
        return evaluate(confusions(labels.filter(fit.held_out), names.gather(scores.argmax(axis=1))))

    with_search, without_search = evaluation(fit.scores), evaluation(fit.unmasked_scores)
    kept = [feature.name for feature in fit.features]
    dropped = [name for name in features.columns if name not in kept]
    untested = [name for name in names if name not in with_search.classes]
    gain = t_test(with_search, without_search)
    summary = Summary(len(labels), kept, dropped, with_search, without_search, gain, untested)

    harmless = names.to_list().index(benign)
    passed = (classes[fit.held_out] == harmless) & (fit.scores.argmax(axis=1) == harmless)
    profile = profile_benign(
        features,
        (classes == harmless) & fit.training,
        features.filter(fit.held_out).filter(passed),
        settings.suspicious_rate,
        settings.search_seed,
    )
    calibration = calibrate(fit.scores, classes[fit.held_out], weights[fit.held_out])
    attacks, held_out = features.filter((classes != harmless) & fit.training), features.filter(fit.held_out)
    familiarity = learn_familiarity(profile, attacks, held_out, classes[fit.held_out] == harmless, settings.search_seed)
    return Model(tuple(names), benign, label_column, fit.features, fit.svm, calibration, profile, summary, familiarity)


def _benign_among(names: Collection[str], wanted: str | None) -> str:
    if wanted in names:
        return str(wanted)
    for spelling in [wanted] if wanted else _USUAL_BENIGN:
        for name in names:
            if name.casefold() == spelling.casefold():
                return name
    listed = ", ".join(list(names)[:_NAMED]) + ", ..." * (len(names) > _NAMED)
    cause = f"no row has the benign class {wanted}" if wanted else "no class is plainly the harmless one"
    raise UserError(f"{cause}; name one of {listed} with --benign")


def _informative(features: pl.DataFrame) -> pl.DataFrame:
    """Leave out what is never given, and text that is nearly always new, as an id is."""
    informative = [
        column
        for column in features
        if column.count() and (column.dtype.is_numeric() or column.n_unique() <= max(10, len(column) / 2))
    ]
    if not informative:
        raise UserError("there is no feature to learn from")
    return pl.DataFrame(informative)
