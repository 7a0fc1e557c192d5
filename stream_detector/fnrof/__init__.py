"""Outlier detection by fuzzy neighbourhood rough sets over shifted grids.

The constants of this package were tuned on the streams of `python -m benchmarks.accuracy`, which measures a change.
"""
