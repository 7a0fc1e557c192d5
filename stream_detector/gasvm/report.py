"""How well classes are told apart, as numbers and as text."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from msgspec import Struct

from stream_detector.core.arrays import Floats


class Measures(Struct, frozen=True):
    rows: int
    precision: float
    recall: float
    f_measure: float


class Evaluation(Struct, frozen=True):
    """Covers the classes that have rows."""

    macro_f_measure: float
    classes: dict[str, Measures]


class TTest(Struct, frozen=True):
    """Paired and two-sided, over the classes' F-measures. A positive statistic favours the search."""

    statistic: float
    p_value: float


class Summary(Struct, frozen=True):
    """The evaluations are of rows that neither the search nor the SVMs had seen."""

    rows: int
    features: list[str]
    dropped: list[str]
    with_search: Evaluation
    without_search: Evaluation
    t_test: TTest | None
    untested: list[str] = []  # Classes with no held-out row.


def confusions(actual: Sequence[str] | pl.Series, predicted: Sequence[str] | pl.Series) -> pl.DataFrame:
    """Give the `len` of each pair of `actual` and `predicted` class. Such tables can be stacked."""
    pairs = pl.DataFrame({"actual": actual, "predicted": predicted}, {"actual": pl.String, "predicted": pl.String})
    return pairs.drop_nulls().group_by("actual", "predicted").len()


def evaluate(pairs: pl.DataFrame) -> Evaluation:
    def totals(table: pl.DataFrame, by: str) -> dict[str, int]:
        return dict(table.group_by(by).agg(pl.col("len").cast(pl.Int64).sum()).iter_rows())

    sizes, named = totals(pairs, "actual"), totals(pairs, "predicted")
    hits = totals(pairs.filter(pl.col("actual") == pl.col("predicted")), "actual")
    classes = {}
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        size, claimed, right = sizes[name], named.get(name, 0), hits.get(name, 0)
        classes[name] = Measures(size, right / (claimed or 1), right / size, 2 * right / (size + claimed))
    return Evaluation(sum(measures.f_measure for measures in classes.values()) / (len(classes) or 1), classes)


def t_test(with_search: Evaluation, without_search: Evaluation) -> TTest | None:
    """Test the differences of the classes' F-measures. Give None where they do not vary."""
    from scipy.stats import ttest_1samp  # Here, so that classifying never loads SciPy's statistics.

    differences = _f_measures(with_search) - _f_measures(without_search)
    if len(differences) < 2 or np.ptp(differences) < 1e-9:
        return None
    result = ttest_1samp(differences, 0)
    return TTest(float(result.statistic), float(result.pvalue))


def class_lines(evaluations: dict[str, Evaluation]) -> Iterator[str]:
    """Give a table of evaluations of the same rows, side by side under their titles."""
    first = next(iter(evaluations.values()))
    width = max(map(len, ["macro mean", *first.classes]))
    if any(title for title in evaluations):
        yield " " * (width + 10) + "".join(f"{title:>30}" for title in evaluations)
    yield f"{'class':{width}}{'rows':>10}" + f"{'precision':>14}{'recall':>8}{'F':>8}" * len(evaluations)
    for name, measures in first.classes.items():
        found = (evaluation.classes[name] for evaluation in evaluations.values())
        cells = "".join(f"{each.precision:14.3f}{each.recall:8.3f}{each.f_measure:8.3f}" for each in found)
        yield f"{name:{width}}{measures.rows:10,}{cells}"
    yield f"{'macro mean':{width + 10}}" + "".join(f"{each.macro_f_measure:30.3f}" for each in evaluations.values())


def summary_lines(summary: Summary) -> Iterator[str]:
    total = len(summary.features) + len(summary.dropped)
    yield f"Kept {len(summary.features)} of {total} features: {', '.join(summary.features)}"
    yield "On held-out rows:"
    yield from class_lines({"with the search": summary.with_search, "with all features": summary.without_search})
    if summary.untested:
        yield f"Learnt, but with too few rows to test: {', '.join(summary.untested)}"
    if summary.t_test:
        yield f"Paired t-test of the F-measures: t = {summary.t_test.statistic:.2f}, p = {summary.t_test.p_value:.3f}"


def _f_measures(evaluation: Evaluation) -> Floats:
    return np.array([measures.f_measure for measures in evaluation.classes.values()])
