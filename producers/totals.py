"""Counting what a source has sent, and summing it up for the user."""

from dataclasses import dataclass

from stream_detector.core.records import Records, Reject


@dataclass
class Totals:
    """What one or more sources have sent."""

    records: int = 0
    empty: int = 0  # Of the records, those with no value to score.
    rejects: int = 0
    first_cause: str | None = None

    def __add__(self, other: "Totals") -> "Totals":
        counts = self.records + other.records, self.empty + other.empty, self.rejects + other.rejects
        return Totals(*counts, self.first_cause or other.first_cause)

    def add(self, payload: object) -> None:
        if isinstance(payload, Reject):
            self.rejects += 1
            self.first_cause = self.first_cause or payload.cause
        elif isinstance(payload, Records):
            self.records += len(payload)
            self.empty += payload.count_empty()

    def summary(self, topic: str, seconds: float) -> str:
        """Say what was sent, and why if most of the input will not be scored."""
        line = f"Sent {self.records:,} records to {topic} in {seconds:.1f} s"
        if self.rejects:
            line += f", and rejected {self.rejects:,}"
        if 2 * (self.empty + self.rejects) <= self.records + self.rejects:
            return line
        causes = [f"{self.empty:,} of the records have no value to score"] if self.empty else []
        causes += [f"the first reject's cause is: {self.first_cause}"] if self.rejects else []
        return f"{line}. Most of the input will not be scored: {'; '.join(causes)}"
