"""A track is what is remembered of one attribute of one entity. Each reading is judged by it, and then learned.

Three tests give a reading its strangeness, which has no unit and so compares among entities:
- jump (`forecast`): the error of a forecast from the last reading, in usual errors;
- drift (`level`): the distance from a slow level, where the entity's other attributes (`peers`) do not explain it;
- stuck (`runs`): the length of a run of equal values, in usual runs.

The constants are tuned values, and `python -m benchmarks.stations` measures a change to one. numba's cache does not
notice a change in another of these files, so delete the `*.nbi` files first.
"""

from stream_detector.feeds.sensors.checks.basics import USUAL
from stream_detector.feeds.sensors.checks.judging import FINDINGS, HIGH, JUMP, KIND, LOW, STRANGENESS, judge

__all__ = ["FINDINGS", "HIGH", "JUMP", "KIND", "LOW", "STRANGENESS", "USUAL", "judge"]
