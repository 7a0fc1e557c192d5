"""What a metric is, the list of all of them, and the limits on their labels."""
