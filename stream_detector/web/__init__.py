"""One page, which is both the report that `detect --report` writes and the live console."""
