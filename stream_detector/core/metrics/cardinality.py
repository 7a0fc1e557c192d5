"""Keeps label values that come from records short, harmless and few."""

import hashlib
import re
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

OTHER = "(other)"
_LONGEST = 80
_QUOTING = re.compile(r"""["'`\\]""")  # Grafana pastes label values into queries.

_Key = TypeVar("_Key", bound=Hashable)


def label(text: str) -> str:
    """Make a label value: the text itself, or a safe likeness with a digest that keeps it apart from others."""
    if len(text) <= _LONGEST and text.isprintable() and not _QUOTING.search(text):
        return text
    likeness = "".join(char if char.isprintable() else "_" for char in _QUOTING.sub("_", text[: _LONGEST - 9]))
    return f"{likeness}~{hashlib.blake2b(text.encode(errors='surrogatepass'), digest_size=4).hexdigest()}"


class CardinalityLimit(Generic[_Key]):
    """Limits the keys that have series, and their turnover, since Prometheus stores every series that it ever saw.

    At the limit, a new key replaces the longest idle, `turnover` times an hour at most. Half of those turns
    are kept for urgent ones.
    """

    def __init__(self, capacity: int, turnover: int = 0, clock: Callable[[], float] = time.monotonic) -> None:
        self._capacity, self._turnover, self._clock = capacity, turnover, clock
        self._keys: OrderedDict[_Key, None] = OrderedDict()
        self._turns, self._counted = float(turnover), clock()

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def admit(self, key: _Key, *, urgent: bool = False) -> bool:
        if key in self._keys:
            self._keys.move_to_end(key)
            return True
        if len(self._keys) >= self._capacity:
            now = self._clock()
            self._turns = min(self._turns + self._turnover * (now - self._counted) / 3600, self._turnover)
            self._counted = now
            if self._turns < 1 + (0 if urgent else self._turnover / 2):
                return False
            self._turns -= 1
            self._keys.popitem(last=False)
        self._keys[key] = None
        return True


class NameLimit(CardinalityLimit[str]):
    """Lets the first so many names keep their own label, and the rest share one."""

    def label(self, name: str) -> str:
        text = label(name)
        return text if self.admit(text) else OTHER
