"""The tests that each reading goes through, one a file. `base.Check` is their interface.

To add one, write its file and list it here. Their constants were tuned on the stations of
`python -m benchmarks.stations`, which measures a change.
"""

from stream_detector.feeds.sensors.checks import drift, jump, stuck

CHECKS = (jump.CHECK, drift.CHECK, stuck.CHECK)  # In the order in which they run.
