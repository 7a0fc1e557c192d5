"""A streaming anomaly detector for sensor and network feeds."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_detector.fnrof.estimator import FNROFOutlierDetector
    from stream_detector.fnrof.streaming import FNROF
    from stream_detector.gasvm.estimator import GASVMClassifier
    from stream_detector.notebook import Results, detect

__all__ = ["FNROF", "FNROFOutlierDetector", "GASVMClassifier", "Results", "detect"]

_HOMES = {"FNROF": "fnrof.streaming", "FNROFOutlierDetector": "fnrof.estimator", "GASVMClassifier": "gasvm.estimator"}
_HOMES |= dict.fromkeys(["Results", "detect"], "notebook")


def __getattr__(name: str) -> object:
    """Import a name on first use: River and scikit-learn take a second that no command should pay."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
