"""Finds the one message on which a stage crashes, so that it can be rejected and the rest go on."""

import math

from stream_detector.bus.client import Partition
from stream_detector.bus.inbox import Delivery


class Quarantine:
    """Halves a run of messages after each crash, until one is left. The task is restored each time."""

    def __init__(self) -> None:
        self._cuts: dict[Partition, set[int]] = {}
        self._causes: dict[tuple[Partition, int], str] = {}
        self._runs: dict[Partition, list[int]] = {}  # Messages that crashed the stage since one did not.

    def suspect(self, partition: Partition, delivery: Delivery, cause: str) -> None:
        messages = delivery.messages
        cuts = self._cuts.setdefault(partition, set())
        cuts |= {messages[0].offset, messages[len(messages) // 2].offset, messages[-1].offset + 1}
        if delivery.frame is not None or len(messages) == 1:
            self._causes[partition, messages[0].offset] = cause
            self._runs.setdefault(partition, []).append(messages[0].offset)

    def end_run(self, partition: Partition, offset: int) -> None:
        """End a run of crashes that reaches no further than the offset."""
        if (run := self._runs.get(partition)) and offset >= run[-1]:
            run.clear()

    def in_a_row(self, partition: Partition) -> int:
        return len(self._runs.get(partition, ()))

    def next_cut(self, partition: Partition, offset: int) -> float:
        return min((cut for cut in self._cuts.get(partition, ()) if cut > offset), default=math.inf)

    def cause(self, partition: Partition, offset: int) -> str | None:
        return self._causes.get((partition, offset))

    def forget_before(self, partition: Partition, offset: int) -> None:
        if partition in self._cuts:
            self._cuts[partition] = {cut for cut in self._cuts[partition] if cut > offset}
            self._causes = {at: cause for at, cause in self._causes.items() if at[0] != partition or at[1] >= offset}
