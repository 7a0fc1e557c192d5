"""The kinds of feed, one a folder. `base` has the protocol, and `registry` the list."""
