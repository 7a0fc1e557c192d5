"""All that a pipeline's files and followed logs have sent, whichever command sent it."""

from collections.abc import Sequence
from pathlib import Path

from producers.files import FilesPosition
from producers.follow import FOLLOW_PREFIX, FollowPosition
from producers.sent import PREFIX, SentContent
from stream_detector.bus.layout import Layout
from stream_detector.bus.sender import read_commits
from stream_detector.core import codec
from stream_detector.core.stage import Topic
from stream_detector.settings.reading import ReadSettings


def sent_content(layout: Layout, topic: Topic, settings: ReadSettings, paths: Sequence[Path]) -> list[SentContent]:
    """Read what the committed positions say has been sent. `paths` are the files at hand."""
    known: list[SentContent] = []
    for name, commit in read_commits(layout, topic).items():
        if commit.position and name.startswith(PREFIX):
            known += codec.decode(commit.position, FilesPosition).sent(paths, settings)
        elif commit.position and name.startswith(FOLLOW_PREFIX):
            known += codec.decode(commit.position, FollowPosition).sent()
    return known
