"""What a River user would write in place of a pipeline: one kafka-python consumer, which commits and writes nothing."""

import json
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
from kafka import KafkaConsumer

from benchmarks.peers import one_by_one, river_model

Peer = Callable[[list[dict]], object]  # Takes the records of one poll.
FLOW_NUMBERS = ("duration", "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes", "id.resp_p")


def table_peer() -> Peer:
    model = river_model()
    return lambda records: one_by_one(model, records)


def sensor_peer(names: Sequence[str], shingle: int) -> Peer:
    """Keep a model for each station, of its last few readings."""
    models, recent = defaultdict(river_model), defaultdict(lambda: deque(maxlen=shingle * len(names)))

    def take(records: list[dict]) -> None:
        for record in records:
            (values := recent[record["station"]]).extend(record[name] for name in names)
            if len(values) == values.maxlen:
                one_by_one(models[record["station"]], [dict(enumerate(values))])

    return take


def flow_peer(labelled: list[dict]) -> Peer:
    """Score each flow's numbers, and classify each poll with a default random forest."""
    from sklearn.ensemble import RandomForestClassifier

    def numbers(flows: list[dict]) -> list[dict]:
        return [{name: flow.get(name) or 0 for name in FLOW_NUMBERS} for flow in flows]

    def as_array(rows: list[dict]) -> np.ndarray:
        return np.array([list(row.values()) for row in rows])

    model, classes = river_model(), [flow["label"] for flow in labelled]
    forest = RandomForestClassifier(random_state=0).fit(as_array(numbers(labelled)), classes)

    def take(flows: list[dict]) -> None:
        one_by_one(model, rows := numbers(flows))
        forest.predict(as_array(rows))

    return take


def peer_rate(peer: Peer, address: str, topic: str, untimed: int = 500, timed: int = 20_000) -> float:
    """Read a topic from its start, and give the records a second after the first so many."""
    with closing(KafkaConsumer(topic, bootstrap_servers=address, auto_offset_reset="earliest")) as consumer:
        for wanted in (untimed, timed):
            count, began = 0, time.perf_counter()
            while count < wanted:
                for messages in consumer.poll(1000, min(wanted - count, 500)).values():
                    peer([json.loads(message.value) for message in messages])
                    count += len(messages)
        return timed / (time.perf_counter() - began)
