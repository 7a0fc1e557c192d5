"""Writing to people."""

import sys
from collections import Counter


def printable(text: str) -> str:
    """Escape control characters, so that text from a record cannot drive the terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def say(text: str) -> None:
    """Write one line to standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def tally(things: str, kinds: Counter[str]) -> str:
    return f"{kinds.total():,} {things}: " + ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
