"""The views that need no grid: each attribute alone, each tight relation, and the distance from the centre."""

import numpy as np

from stream_detector.core.arrays import Floats32, Ints32
from stream_detector.core.kernels import inner_kernel, kernel
from stream_detector.fnrof.baseline import Views
from stream_detector.fnrof.relations import predict
from stream_detector.fnrof.tails import CALM


@kernel
def score_views(scaled: Floats32, distance: Floats32, views: Views, details: Floats32) -> tuple[Floats32, Ints32]:
    """Give each record's greatest exceedance, and the attribute that has the greatest.

    `details` is filled in with each value's exceedance alone, that beside its partner, and what the partner led to
    expect. The last two are left as they are for an attribute with no partner. Its second axis is the attribute, and
    may have length 1 where the details are not wanted.
    """
    (attributes, records), relations, row = scaled.shape, views.relations, 0
    worst, culprit = np.empty(records, np.float32), np.empty(records, np.int32)
    for record in range(records):
        worst[record], culprit[record] = CALM, 0
    for attribute in range(attributes):
        kept, lines = attribute % details.shape[1], views.value_lines
        high_gain, high_offset = np.float32(lines[0, attribute, 0]), np.float32(lines[0, attribute, 1])
        low_gain, low_offset = np.float32(lines[1, attribute, 0]), np.float32(lines[1, attribute, 1])
        for record in range(records):
            value = scaled[attribute, record]
            exceedance = value * high_gain + high_offset if value > 0 else low_offset - value * low_gain
            details[0, kept, record] = exceedance
            _keep_worst(worst, culprit, record, exceedance, attribute)
        if row < len(relations.attribute) and relations.attribute[row] == attribute:
            predict(relations, row, scaled[relations.partner[row]], details[2, kept])
            gain, offset = np.float32(views.relation_lines[row, 0]), np.float32(views.relation_lines[row, 1])
            for record in range(records):
                exceedance = abs(scaled[attribute, record] - details[2, kept, record]) * gain + offset
                details[1, kept, record] = exceedance
                _keep_worst(worst, culprit, record, exceedance, attribute)
            row += 1
    gain, offset = np.float32(views.distance_line[0]), np.float32(views.distance_line[1])
    for record in range(records):
        exceedance, so_far = distance[record] * gain + offset, worst[record]
        worst[record] = exceedance if exceedance > so_far else so_far
    return worst, culprit


@inner_kernel
def _keep_worst(worst: Floats32, culprit: Ints32, record: int, exceedance: float, attribute: int) -> None:
    so_far, blamed = worst[record], culprit[record]
    culprit[record] = max(blamed, np.int32(attribute if exceedance > so_far else 0))
    worst[record] = exceedance if exceedance > so_far else so_far
