"""Sensors: each reading is judged by its own entity's past."""

SENSORS = "sensors"
