"""The tests that each reading goes through, one a file. `base.Check` is their interface.

To add one, write its file and list it here. `python -m benchmarks.series` and `python -m benchmarks.stations` measure
a change. Each group's state is one block of memory, which a series is given once it has the history to use it.
"""

from stream_detector.feeds.sensors.checks import (
    counter,
    drift,
    jump,
    motionless,
    noise,
    pattern,
    relation,
    shape,
    shift,
    state,
    stuck,
    units,
)

# In the order in which they run. Every series has the first group, whatever the memory budget.
BASIC = (jump.CHECK, drift.CHECK, stuck.CHECK, counter.CHECK, motionless.CHECK, units.CHECK)
WINDOWS = (shift.CHECK, noise.CHECK, relation.CHECK)
PATTERNS = (pattern.CHECK,)
SHAPES = (shape.CHECK,)
TEXTS = (state.CHECK,)
CHECKS = (*BASIC, *WINDOWS, *PATTERNS, *SHAPES, *TEXTS)
