"""Puts readings and alerts into a history directly."""

import json

import numpy as np
import polars as pl

from stream_detector.core.records import Attribute
from stream_detector.feeds.presentation import Presentation
from stream_detector.feeds.readings import Readings
from stream_detector.history.alerts import add_alert
from stream_detector.history.database import transaction
from stream_detector.history.readings import add_readings

MINUTE, DAY = 60_000, 86_400_000


def store_readings(database, entities, times, published, values=None, attribute="temp"):
    count = len(times)
    values = np.sin(np.arange(count)) if values is None else values
    numbers = np.unique(entities, return_inverse=True)[1]
    records = pl.DataFrame({"row": np.asarray(times) // MINUTE, "entity": entities, "time": times}).with_columns(
        label=1,
        score=0.0,
        reason=pl.lit(None, pl.String),
        latitude=30 + numbers % 100 / 5,
        longitude=-120 + numbers // 100 / 2,
    )
    curves = np.array([[values, np.full(count, -2), np.full(count, 2)]], float)
    style = Presentation(draws_scores=False, live_stride=1)
    readings = Readings(style, records, (Attribute(attribute),), curves, np.zeros((1, count), bool))
    with transaction(database):
        add_readings(database, readings, published, flagged_only=False)


def store_alert(database, message, published):
    add_alert(database, json.dumps(message).encode(), published)
