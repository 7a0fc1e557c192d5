"""What a pipeline has found, in SQLite. It is a view of the topics, and is rebuilt if deleted."""
