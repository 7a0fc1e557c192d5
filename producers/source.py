"""What `produce` asks of a source: steps that it can commit, and a way to carry on after the last one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from stream_detector.core.records import Pause, Records, Reject

Item = Records | Reject | Pause


class Step(NamedTuple):
    """Items and the position just after them, which are committed in one transaction: both or neither."""

    items: Sequence[Item]
    position: Any  # Of the source's `position_type`. It is encoded before the source runs again, so it may be mutable.
    archive: Mapping[str, Any] = {}  # Positions to keep under other names, in the same transaction.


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

        No transaction is open between steps, so a live source may sleep. It yields one `Pause` whenever it has
        nothing more for now. Ctrl-C arrives as `KeyboardInterrupt`.
        """
