"""Notices when a model's error rate rises."""

from collections.abc import Iterable

_MOST_KEPT, _CARRIED = 65_536, 2_048  # When the history is full, a new ADWIN starts from its end.


class ErrorDrift:
    """River's ADWIN. It has no plain form to store, so its recent input is kept and played to a new one."""

    def __init__(self, history: bytes = b"") -> None:
        self._start(history)

    def rises(self, errors: Iterable[bool]) -> bool:
        """Take whether the model erred on each of some further flows."""
        risen = False
        for error in errors:
            if len(self.history) == _MOST_KEPT:
                self._start(self.history[-_CARRIED:])
            before = self._adwin.estimation
            self._adwin.update(error)
            self.history.append(error)
            risen |= self._adwin.drift_detected and self._adwin.estimation > before
        return risen

    def _start(self, history: bytes | bytearray) -> None:
        from river.drift import ADWIN  # Here, since every worker imports every stage and River takes a second.

        self.history, self._adwin = bytearray(history), ADWIN()
        for error in history:
            self._adwin.update(error)
