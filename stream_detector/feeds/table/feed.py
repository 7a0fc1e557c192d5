"""A plain table's features are its attributes."""

import numpy as np

from stream_detector.core.records import Records
from stream_detector.feeds.base import Featured


def table_features(records: Records) -> Featured:
    names = tuple(attribute.name for attribute in records.attributes)
    values = np.empty((len(records), len(names)))
    for place, name in enumerate(names):
        values[:, place] = records.table[name].to_numpy()
    return Featured(names, values)
