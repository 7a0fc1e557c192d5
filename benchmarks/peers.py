"""The detectors that ours is measured beside. Each scores a record before it learns it; higher is worse."""

import csv
import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def river_model() -> Any:
    from river import anomaly, preprocessing

    return preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)


def one_by_one(model: Any, rows: list[dict[int, float]]) -> list[float]:
    scores = []
    for row in rows:
        scores.append(model.score_one(row))
        model.learn_one(row)
    return scores


def as_dicts(records: np.ndarray) -> list[dict[int, float]]:
    return [dict(enumerate(row)) for row in records.tolist()]


def half_space_trees(records: np.ndarray) -> np.ndarray:
    return np.array(one_by_one(river_model(), as_dicts(records)))


def rs_hash(records: np.ndarray) -> np.ndarray:
    """It needs each attribute's range beforehand, and is given the whole stream's."""
    from pysad.models import RSHash

    np.random.seed(0)  # noqa: NPY002 - PySAD draws from the global generator.
    model, scores = RSHash(records.min(axis=0), records.max(axis=0)), []
    for row in records:
        scores.append(model.fit_score_partial(row))
    return np.ravel(scores)


def isolation_forest(every: int) -> Callable[[np.ndarray], np.ndarray]:
    """coniferest's, the fastest peer, refitted to the last 4,096 records."""
    from coniferest.isoforest import IsolationForest

    def score(records: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(records))
        for start in sorted({500, *range(every, len(records), every)}):
            forest = IsolationForest(n_jobs=1, random_seed=0).fit(records[max(0, start - 4096) : start])
            end = start - start % every + every
            scores[start:end] = -forest.score_samples(records[start:end])
        return scores

    return score


def shingles(values: np.ndarray, length: int = 8) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, (length - 1, 0), "edge"), length)


def random_cut_forest(values: np.ndarray, trees: int = 10, size: int = 256) -> np.ndarray:
    import rrcf

    forest, scores = [rrcf.RCTree(random_state=seed) for seed in range(trees)], np.zeros(len(values))
    for index, point in enumerate(shingles(values)):
        for tree in forest:
            if index >= size:
                tree.forget_point(index - size)
            tree.insert_point(point, index)
            scores[index] += tree.codisp(index)
    return scores


def matrix_profile(values: np.ndarray, length: int = 32, history: int = 256) -> np.ndarray:
    """STUMPY's streaming one, with each stretch's distance to the nearest earlier one."""
    import stumpy

    stream, scores = stumpy.stumpi(values[:history].copy(), length, egress=False), np.zeros(len(values))
    for index in range(history, len(values)):
        stream.update(values[index])
        scores[index] = stream.left_P_[-1]
    return np.nan_to_num(scores, posinf=0)


SERIES = {
    "River's Half-Space Trees, shingles of 8": lambda values: half_space_trees(shingles(values)),
    "rrcf, 10 trees, shingles of 8": random_cut_forest,
    "STUMPY's streaming matrix profile": matrix_profile,
}


def river_script(source: str, target: str) -> None:
    """What a River user would write to score a CSV file."""
    model = river_model()
    with open(source, newline="") as lines, open(target, "w", newline="") as output:  # noqa: PTH123
        rows, writer = csv.DictReader(lines), csv.writer(output)
        writer.writerow([*(rows.fieldnames or ()), "score"])
        for row in rows:
            record = {name: float(value) for name, value in row.items()}
            writer.writerow([*row.values(), model.score_one(record)])
            model.learn_one(record)


def river_zeek_script(source: str, target: str) -> None:
    """What a River user would write to score the numbers of a Zeek log."""
    model, numbers = river_model(), ("duration", "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes")
    with open(source) as lines, open(target, "w", newline="") as output:  # noqa: PTH123
        rows, writer = csv.DictReader(lines, next(lines).split()[1:], delimiter="\t"), csv.writer(output)
        for row in rows:
            record = {name: 0.0 if row[name] == "-" else float(row[name]) for name in numbers}
            writer.writerow([*row.values(), model.score_one(record)])
            model.learn_one(record)


def lof_script(source: str, target: str) -> None:
    """The paper's baseline: scikit-learn's local outlier factor, on a whole table of readings."""
    import pandas as pd
    from sklearn.neighbors import LocalOutlierFactor

    table = pd.read_csv(source)
    readings = table.select_dtypes("number")
    standard = ((readings - readings.mean()) / readings.std()).fillna(0)
    table.assign(score=-LocalOutlierFactor().fit(standard).negative_outlier_factor_).to_csv(target, index=False)


if __name__ == "__main__":
    {"river": river_script, "river-zeek": river_zeek_script, "lof": lof_script}[sys.argv[1]](*sys.argv[2:])
