"""What `produce` asks of a source: steps that it can commit, and a way to carry on after the last one."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from stream_detector.core.records import Records, Reject, Tick


class Step(NamedTuple):
    """Items and the position just after them, which are committed in one transaction: both or neither."""

    items: Sequence[Records | Tick | Reject]
    position: Any  # Of the source's `position_type`. It is encoded before the source runs again, so it may be mutable.


class Source(Protocol):
    """A file, a followed log, a live service or a simulator. It knows nothing of Kafka or shards."""

    @property
    def name(self) -> str:
        """What the position is kept under. It is the same after a restart, and a newer producer displaces an older."""

    @property
    def position_type(self) -> Any:
        """A struct that `codec` can encode."""

    def steps(self, position: Any | None) -> Iterator[Step]:
        """Yield all that follows the last committed position, or everything if there is none.

        No transaction is open between steps, so a live source may sleep. It yields a `Tick` now and then, even when
        nothing is new. Ctrl-C arrives as `KeyboardInterrupt`.
        """
