"""The page that `detect --report` writes."""
