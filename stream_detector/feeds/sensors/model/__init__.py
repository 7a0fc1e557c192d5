"""What is learned of each series, which is one attribute of one entity: its level, its forecast and its peers.

The model compares each reading with what it expected, the checks score those residuals, and the model then learns
the reading. Its constants were tuned on the stations of `python -m benchmarks.stations`, which measures a change.
"""
