"""What the fork server loads once, so that a worker starts in no time and faults can come fast."""

import importlib

import numpy as np

from stream_detector.fnrof.values import with_values

for name in ("tests.faults.rig", "stream_detector.cli.run", "producers.sending", "producers.files"):
    importlib.import_module(name)
with_values(np.zeros((1, 1)))  # Starts numba. Polars must start in each child, since threads do not survive a fork.
