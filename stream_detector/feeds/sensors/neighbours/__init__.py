"""Compares a series with the same attribute of other entities that it moves with.

`search` finds them, `residual` predicts a reading from them, and `verdict` says what that means. The constants were
tuned on the network of `python -m benchmarks.neighbours`.
"""
