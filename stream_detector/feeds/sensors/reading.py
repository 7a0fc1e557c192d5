"""The fields of a reading while it is scored, and of what is found about it."""

import math

import numpy as np

from stream_detector.core.state import Fields
from stream_detector.feeds.sensors.model.forecast import INPUTS

READING = Fields(
    present=np.False_,
    value=0.0,
    time=0.0,
    circular=np.False_,
    # From the level.
    cycle=0.0,  # The daily cycle's part in the value.
    deviation=0.0,  # The distance from the level,
    spread=0.0,  # the size that is usual for it,
    anomaly=0.0,  # and their ratio.
    youth=0.0,  # The readings that it takes to know the spread, over those that there have been.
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
    # From the checks.
    set_aside=np.False_,  # Whether the model is not to learn it.
)

FINDING = Fields(
    z_score=math.nan,  # The greatest of any check. NaN where there is no value, or too little history.
    low=math.nan,  # The usual range.
    high=math.nan,
    size=math.nan,  # A jump, a distance from the level or the length of a run.
    kind=np.uint8(0),  # The `FaultKind` that the reading is nearest to.
)
