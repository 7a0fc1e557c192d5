"""Matches each batch of records with its scores, also where a lane has lost frames or holds a stray one."""

from collections.abc import Iterator

from msgspec import Struct, field

from consumers.frames import ContextFrame, ScoreFrame
from stream_detector.core.records import Reject

_PATIENCE = 8  # Frames of one lane that may pass while a frame of another waits for its match.


class Join(Struct):
    """A batch, and the scores for it that have come so far, in the order of their groups."""

    in_step: bool  # Whether the lanes have met. After a loss of state, they may begin any distance apart.
    context: ContextFrame | None = None
    scores: list[ScoreFrame] = field(default_factory=list)
    early: dict[int, ScoreFrame] = field(default_factory=dict)  # For a later batch: this group lost the one at hand.
    misses: dict[int, int] = field(default_factory=dict)  # In a row, by group.

    def add(
        self, frame: ContextFrame | ScoreFrame, groups: int
    ) -> Iterator[tuple[ContextFrame, list[ScoreFrame]] | Reject]:
        if isinstance(frame, ContextFrame):
            self.context, self.scores = frame, []
        elif self.context:
            self.early[len(self.scores)] = frame
        while (context := self.context) and (scores := self.early.pop(group := len(self.scores), None)):
            misses = 0 if scores.position == context.position else self.misses.get(group, 0) + 1
            self.misses[group] = misses % _PATIENCE
            if scores.position >= context.position:
                self.scores.append(_fitted(scores, context))
                if self.misses[group]:
                    self.early[group] = scores
            elif misses == _PATIENCE and self.in_step:
                self.context, self.scores = None, []
                yield Reject(f"from row {context.position.row}", "no scores came for this batch", b"")
            if len(self.scores) == groups:
                yield context, self.scores
                self.in_step |= not any(self.misses.values())
                self.context, self.scores = None, []


def _fitted(scores: ScoreFrame, context: ContextFrame) -> ScoreFrame:
    """Give the scores if they are this batch's, and else blank ones."""
    fits = (scores.position, len(scores.blocks)) == (context.position, len(context.blocks)) and all(
        not part or len(part.total) == block.length for part, block in zip(scores.blocks, context.blocks, strict=True)
    )
    return scores if fits else ScoreFrame(context.position, [None] * len(context.blocks))
