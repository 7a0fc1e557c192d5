"""What all feeds share in telling people: the types of alert, incidents and mutes."""
