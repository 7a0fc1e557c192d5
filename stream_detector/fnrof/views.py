"""The views that need no grid: each attribute alone, each tight relation, and the distance from the centre."""

import numpy as np

from stream_detector.core.arrays import Floats, Floats32, Ints
from stream_detector.core.kernels import kernel
from stream_detector.fnrof.baseline import Views, distances
from stream_detector.fnrof.relations import predictions
from stream_detector.fnrof.tails import CALM


@kernel
def value_exceedances(scaled: Floats32, lines: Floats) -> Floats32:
    """Give the exceedance of each value alone; NaN where it is missing."""
    exceedances = np.empty(scaled.shape, np.float32)
    for attribute in range(scaled.shape[0]):
        high_gain, high_offset = lines[0, attribute, 0], lines[0, attribute, 1]
        low_gain, low_offset = lines[1, attribute, 0], lines[1, attribute, 1]
        for record in range(scaled.shape[1]):
            value = scaled[attribute, record]
            exceedances[attribute, record] = (
                value * high_gain + high_offset if value > 0 else low_offset - value * low_gain
            )
    return exceedances


@kernel
def attribute_exceedances(scaled: Floats32, views: Views) -> Floats32:
    """Give the exceedance of each value, alone or given its partner's, whichever is greater."""
    exceedances, expected = value_exceedances(scaled, views.value_lines), predictions(scaled, views.relations)
    for row, attribute in enumerate(views.relations.attribute):
        gain, offset = views.relation_lines[row, 0], views.relation_lines[row, 1]
        for record in range(scaled.shape[1]):
            exceedance = np.float32(abs(scaled[attribute, record] - expected[row, record]) * gain + offset)
            exceedances[attribute, record] = (
                exceedance if exceedance > exceedances[attribute, record] else exceedances[attribute, record]
            )
    return exceedances


@kernel
def score_views(scaled: Floats32, views: Views) -> tuple[Floats32, Ints, Floats32]:
    """Give each record's greatest exceedance, the attribute that has the greatest, and the distance from the centre."""
    exceedances, distance = attribute_exceedances(scaled, views), distances(scaled)
    worst, culprit = np.full(len(distance), CALM, np.float32), np.zeros(len(distance), np.int64)
    for attribute in range(scaled.shape[0]):
        for record in range(len(distance)):
            exceedance = exceedances[attribute, record]
            culprit[record] = attribute if exceedance > worst[record] else culprit[record]
            worst[record] = exceedance if exceedance > worst[record] else worst[record]
    gain, offset = views.distance_line[0], views.distance_line[1]
    for record in range(len(distance)):
        exceedance = np.float32(distance[record] * gain + offset)
        worst[record] = exceedance if exceedance > worst[record] else worst[record]
    return worst, culprit, distance
