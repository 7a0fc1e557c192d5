"""GA-SVM with default settings on public intrusion data, beside scikit-learn: `python -m benchmarks.classification`."""

import resource
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.preprocessing import minmax_scale, scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.timing import COMMAND, best_seconds, comparison, comparison_heading, run
from stream_detector.core import codec
from stream_detector.formats import read_files
from stream_detector.gasvm.encoding import encode
from stream_detector.gasvm.fitness import SampledFitness
from stream_detector.gasvm.metric import learn_metric
from stream_detector.gasvm.model import ATTACK, BENIGN, Classifier
from stream_detector.gasvm.reservoir import CLASS, labelled_rows
from stream_detector.gasvm.sample import TrainingRows
from stream_detector.gasvm.solver import fit_svm, hardness
from stream_detector.gasvm.training import train
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.training import TrainingSettings

KDD_TRAIN, KDD_TEST = "nsl-kdd/KDDTrain+.txt.gz", "nsl-kdd/KDDTest+.txt.gz"
OTHERS = "cicflowmeter/cicids2017_webattacks_sample.csv.gz", "unsw-nb15/UNSW_NB15_training-set.csv.gz"


def official(data: Path, seed: int) -> None:
    learnt, test = _read(data / KDD_TRAIN), _read(data / KDD_TEST)
    seconds, classifier = _timed(lambda: _train(learnt, seed))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"Official split: trained in {seconds:.0f} s and {peak:.1f} GB, {len(classifier.model.features)} features")
    verdicts, attack = classifier.classify(test)["verdict"], (test[CLASS] != "normal").to_numpy()
    unseen = ~test[CLASS].is_in(learnt[CLASS].unique().to_list()).to_numpy()
    for title, alerted in {"SVM alone": verdicts == ATTACK, "with suspicious": verdicts != BENIGN}.items():
        alerted = alerted.to_numpy()
        print(
            f"  {title}: F1 {f1_score(attack, alerted):.3f}, false positives {alerted[~attack].mean():.1%}, "
            f"recall of unseen attacks {alerted[unseen].mean():.2f}"
        )


def pooled(data: Path, seed: int) -> None:
    _against_forest("Pooled NSL-KDD", _read(data / KDD_TRAIN, data / KDD_TEST), seed, (1, 20, 100))


def forest(data: Path, seed: int) -> None:
    for name in OTHERS:
        _against_forest(Path(name).parts[0], _read(data / name), seed, (100,))


def speed(data: Path, seed: int) -> None:
    """The tuned SVC has logarithms, min-max scaling, C = 1000, gamma = 0.1 and weights of 1 / sqrt(class size)."""
    rows = _read(data / KDD_TRAIN, data / KDD_TEST)
    learnt, held = _split(rows, seed)
    classes = rows[CLASS].rank("dense").cast(pl.Int64).to_numpy() - 1
    numbers, sizes = _numbers(rows), np.bincount(classes[learnt])
    logs, weights = minmax_scale(np.log1p(numbers)), dict(enumerate(np.sqrt(sizes.mean() / sizes)))
    tuned, classifier = SVC(C=1000, gamma=0.1, class_weight=weights), _train(rows[learnt], seed)
    tuned.fit(logs[learnt], classes[learnt])
    trees = RandomForestClassifier(random_state=seed).fit(numbers[learnt], classes[learnt])
    comparison_heading()
    flows, for_trees = rows[held], numbers[held]
    for size in (len(held), 2000):
        starts = range(0, len(held), size)
        ours = best_seconds(lambda: [classifier.classify(flows[at : at + size]) for at in starts])  # noqa: B023
        theirs = best_seconds(lambda: [trees.predict(for_trees[at : at + size]) for at in starts])  # noqa: B023
        comparison(f"Prediction, {size:,} flows at a time", len(held) / ours, "A default forest", len(held) / theirs)
    theirs = 5000 / _timed(lambda: tuned.predict(logs[held[:5000]]))[0]
    comparison("The same", len(held) / ours, "A tuned `SVC`", theirs)

    rng, features = np.random.default_rng(seed), rows[learnt].drop(CLASS)
    encodings, importance = learn_metric(features, classes[learnt], rng)
    sample = TrainingRows(encode(encodings, features), classes[learnt], np.ones(len(learnt)), len(sizes))
    fitness = SampledFitness(sample, importance, hardness(fit_svm(sample, importance, rng), sample), rng)
    ours = _timed(lambda: [fitness(np.arange(len(importance)) != left) for left in range(10)])[0] / 10
    warnings.filterwarnings("ignore", "The least populated class")
    theirs = _timed(lambda: cross_val_score(SVC(), scale(numbers[learnt[:10_000]]), classes[learnt[:10_000]], cv=3))[0]
    print(f"Fitness: {ours:.3f} s, and 3 folds of SVC on 10,000 rows {theirs:.2f} s: 1/{theirs / ours:.0f}")


def command(data: Path, seed: int) -> None:
    """Time `train` as a user runs it, on every core."""
    with tempfile.TemporaryDirectory() as folder:
        training = *COMMAND, "train", "-o", Path(folder, "model"), "--search-seed", seed
        run(*training, data / KDD_TEST, "--generations", 1)  # So that nothing is left to compile.
        seconds, megabytes, _ = run(*training, data / KDD_TRAIN)
    print(f"`train` on KDDTrain+: {seconds:.1f} s and {megabytes / 1024:.1f} GB")


def _against_forest(title: str, rows: pl.DataFrame, seed: int, floors: tuple[int, ...]) -> None:
    learnt, held = _split(rows, seed)
    classifier, numbers, labels = _train(rows[learnt], seed), _numbers(rows), rows[CLASS].to_numpy()
    results = classifier.classify(rows[held])
    trees = RandomForestClassifier(random_state=seed).fit(numbers[learnt], labels[learnt])
    print(f"{title}: {len(classifier.model.features)} of {rows.width - 1} features")
    names, sizes = np.unique(labels, return_counts=True)
    for name, predicted in {"GA-SVM": results["predicted"].to_numpy(), "forest": trees.predict(numbers[held])}.items():
        each = f1_score(labels[held], predicted, labels=names, average=None, zero_division=0)
        means = ", ".join(f"{each[sizes >= floor].mean():.3f} ({floor}+ rows)" for floor in floors)
        alarms = (predicted != classifier.model.benign)[labels[held] == classifier.model.benign].mean()
        print(f"  {name}: macro F {means}; benign flows named as attacks {alarms:.1%}")
    tenths = results.with_columns(right=results["predicted"] == rows[held][CLASS]).group_by(
        pl.col("confidence").round(1).alias("tenth")
    )
    gaps = tenths.agg(gap=(pl.col("confidence") - pl.col("right")).sum().abs())
    print(f"  expected calibration error {gaps['gap'].sum() / len(held):.4f}")


def _read(*paths: Path) -> pl.DataFrame:
    batches = (records for path in paths for records in read_files([path], ReadSettings(), print))
    return pl.concat(labelled_rows(records, records.class_column) for records in batches)


def _split(rows: pl.DataFrame, seed: int) -> list[np.ndarray]:
    return train_test_split(np.arange(len(rows)), test_size=0.3, stratify=rows[CLASS].to_numpy(), random_state=seed)


def _train(rows: pl.DataFrame, seed: int) -> Classifier:
    return Classifier(codec.encode(train(rows.drop(CLASS), rows[CLASS], TrainingSettings(search_seed=seed))))


def _numbers(rows: pl.DataFrame) -> np.ndarray:
    return rows.drop(CLASS).to_dummies(pl.selectors.string()).fill_null(-1).to_numpy()


def _timed(work: Callable[[], object]) -> tuple[float, object]:
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


PARTS = {part.__name__: part for part in (official, pooled, forest, speed, command)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--seed", default=0, show_default=True, help="Of the splits and of the search.")
@click.option("--data", type=Path, default=Path("../shared/data"), show_default=True, help="The public files.")
def main(parts: tuple[str, ...], seed: int, data: Path) -> None:
    with threadpool_limits(1):
        for name in parts or PARTS:
            PARTS[name](data / "network", seed)


if __name__ == "__main__":
    main()
