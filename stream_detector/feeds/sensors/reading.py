"""The fields of a reading while it is scored."""

import math

import numpy as np

from stream_detector.core.state import Fields
from stream_detector.feeds.sensors.model.forecast import INPUTS
from stream_detector.feeds.sensors.model.level import HARMONICS
from stream_detector.feeds.sensors.views import ALL_VIEWS, Family

_BY_VIEW = np.zeros(ALL_VIEWS, np.float32)

READING = Fields(
    # From the record.
    series=0,
    place=0,  # Among the batch's values, record after record, or -1 if this one has none for the series.
    cell=0,  # The same, column after column.
    column=0,
    valued=np.False_,  # Whether it is a possible number,
    present=np.False_,  # and its series has begun.
    value=0.0,
    previous=0.0,  # The value before, if the series only rises, or NaN.
    time=0.0,
    latitude=0.0,
    longitude=0.0,
    circular=np.False_,
    celsius=np.False_,
    quantity=0,
    moving_share=0.0,  # Of the other sensors of its attribute.
    # From the level.
    phase=(0.0,) * HARMONICS,
    cycle=0.0,  # The daily cycle's part in the value.
    deviation=0.0,  # The distance from the level,
    spread=0.0,  # the size that is usual for it,
    anomaly=0.0,  # and their ratio.
    youth=0.0,  # The readings that it takes to know the spread, over those that there have been.
    returned=np.False_,  # To the level before an adopted one.
    resumed=np.False_,  # After a long gap.
    # From the forecast.
    steps=0.0,  # Usual intervals since the anchor,
    step=0.0,  # and the change since then.
    inputs=(0.0,) * INPUTS,
    residual=0.0,  # The forecast's error,
    scale=0.0,  # the size that is usual for it,
    jump=0.0,  # and their ratio.
    recovering=np.False_,  # Back from a fault.
    # From the peers.
    peer_jump=0.0,  # The mean size of theirs.
    peer_anomaly=0.0,
    unexplained=0.0,  # The part of the anomaly that they do not explain,
    unexplained_z=0.0,  # and its size in usual amounts.
    partner=0,  # The column of the one that predicts it, or -1,
    partner_residual=0.0,  # and that prediction's error.
    partner_jumped=np.False_,
    contradicted=0,  # The column whose value it cannot be beside, or -1,
    excess=0.0,  # and by how much.
    # From the neighbours.
    neighbours=0,  # Those that could judge it.
    neighbours_off=0.0,  # Its distance from what they suggest,
    neighbours_reach=0.0,  # the usual range of that,
    neighbours_z=0.0,
    neighbours_lasting_z=0.0,
    since=0.0,  # and when a lasting one began.
    no_alarm=np.False_,  # Whether it is an outlier and no more, whatever the evidence.
    parted_slowly=np.False_,  # From them, and only lately.
    first_to_report=np.False_,  # Whether they have yet to report what it has.
    outdoors=np.False_,  # Whether they are too far apart to be in one building.
    cause=np.uint8(0),
    # For the views.
    viewed=np.False_,  # Whether it has these.
    signal=0.0,  # The value, or a counter's rise, on the series' own scale,
    origin=0.0,  # and the value that a signal of 0 stands for.
    resolution=0.0,  # On that scale.
    ends_block=np.False_,
    takes_peaks=np.False_,  # At the end of a block, unless a fault is going on.
    views=_BY_VIEW,  # NaN where it has none.
    view_distances=_BY_VIEW,  # From their means,
    view_z=_BY_VIEW,  # in deviations or -1,
    view_sizes=_BY_VIEW,  # and in usual peaks or 0.
    view_evidence=_BY_VIEW,  # Only if one is beyond its usual peak.
    # From the checks.
    set_aside=np.False_,  # Whether the model is not to learn it.
    aftermath=np.False_,  # Whether views of a stretch of readings will be high for a cause that is dealt with.
    z_score=math.nan,  # The greatest of the checks that blame this very reading.
    kind=np.uint8(0),  # The `FaultKind` that it is nearest to,
    size=0.0,  # a number for its reason,
    low=math.nan,  # and the usual range.
    high=math.nan,
    families=(0.0,) * len(Family),
    score=0.0,
    prompt_score=0.0,  # The part of it that is still to be added, from views that answer at once.
    evidence=0.0,
    urgency=0.0,  # 1 or more is an alarm.
    ceiling=np.uint8(0),  # The highest `Severity` that it may have.
    severity=np.uint8(0),
    lead=0.0,  # Of the views of a stretch, the one that is farthest beyond its usual peak,
    lead_kind=np.uint8(0),
    lead_size=0.0,
    far_low=0.0,  # and the range of the series' values.
    far_high=0.0,
)
