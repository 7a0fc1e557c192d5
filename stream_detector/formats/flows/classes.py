"""The classes of labelled flows. They keep the file's spelling, which is what a model predicts."""

import polars as pl

_BENIGN = ("benign", "normal", "normal.", "0")
_UNKNOWN = ("", "-", "(empty)", "unknown", "background", "no label", "needmanuallabel")


def known_class(label: pl.Expr) -> pl.Expr:
    """The label, or null where it says that nobody knows."""
    label = label.str.strip_chars()
    return pl.when(~label.str.to_lowercase().is_in(_UNKNOWN)).then(label)


def is_benign(label: pl.Expr) -> pl.Expr:
    return label.str.to_lowercase().is_in(_BENIGN)


def benign_spelling(classes: pl.Series, usual: str) -> str:
    """Find how these rows spell harmless traffic. Editions of one set differ."""
    spellings = classes.drop_nulls().unique(maintain_order=True)
    return next((spelling for spelling in spellings if spelling.lower() in _BENIGN), usual)
