"""Turns what an earlier release stored into the current format, one version at a time.

A migration works on plain decoded data, and imports none of the structs that it leads to: those go on changing, and
what a release wrote does not.
"""

from collections.abc import Callable
from typing import Any

from stream_detector.core.migrations import from_1

# By the version that each reads. It gives the next one.
MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: from_1.migrate}
