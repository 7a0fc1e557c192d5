"""Which values of a flagged record are at fault, and what they usually are."""

import numpy as np
import polars as pl

from stream_detector.core.arrays import Floats, Ints
from stream_detector.fnrof.baseline import Baseline
from stream_detector.fnrof.values import by_attribute, indices_of
from stream_detector.fnrof.views import score_views

_MOST_FAULTS = 3
FAULTS = pl.Schema(
    {
        "record": pl.Int64,
        "feature": pl.String,
        "value": pl.Float64,
        "low": pl.Float64,  # The usual range, given the partner's value if there is a partner.
        "high": pl.Float64,
        "exceedance": pl.Float64,  # Negative where the value is only strange together with the record's others.
        "partner": pl.String,  # Where the value is ordinary, but not beside this other feature's.
    }
)


def find_faults(baseline: Baseline, names: tuple[str, ...], records: Floats, rows: Ints) -> pl.DataFrame:
    """Find the attributes at fault in some records, worst first: the doubted ones, or else the two nearest to doubt.

    `rows` says where each of the records stands in its batch.
    """
    views, scales, relations = baseline.views, baseline.scales, baseline.views.relations
    scaled, distance = scales.with_distances(by_attribute(records, np.arange(len(rows)), names, baseline.names))
    alone, beside, expected = details = np.full((3, *scaled.shape), np.nan, np.float32)
    score_views(scaled, distance, views, details)
    partner, relation = np.arange(len(scaled)), np.zeros(len(scaled), np.int64)
    partner[relations.attribute], relation[relations.attribute] = relations.partner, range(len(relations.partner))
    # A value that is strange in itself also explains the broken relation with its partner.
    exceedances = np.where((alone >= 0) | (alone[partner] >= 0), alone, np.fmax(alone, beside))
    ranked = np.argsort(-exceedances, axis=0, kind="stable")[:_MOST_FAULTS].T
    worst = np.take_along_axis(exceedances.T, ranked, axis=1)
    column, rank = np.nonzero((worst >= 0) | (worst[:, :1] < 0) & (np.arange(worst.shape[1]) < 2) & (worst == worst))
    attribute, exceedance = ranked[column, rank], worst[column, rank]

    usual, related = baseline.usual[attribute], (exceedance >= 0) & (alone[attribute, column] < 0)
    row, predicted = relation[attribute[related]], attribute[related, None]
    gain, offset = views.relation_lines[row].T
    given = expected[predicted, column[related, None]] + np.outer(offset / gain, [1, -1])
    usual[related] = np.sort(given / scales.gain[predicted] + scales.centre[predicted])
    features = pl.Series([*baseline.names, None], dtype=pl.String)
    values = records[column, indices_of(baseline.names, names)[attribute]]
    partners = features[np.where(related, partner[attribute], len(baseline.names))]
    columns = rows[column], features[attribute], values, *usual.T, exceedance.astype(np.float64), partners
    return pl.DataFrame(dict(zip(FAULTS, columns, strict=True)))
