"""Tells people of alerts, through Apprise."""
