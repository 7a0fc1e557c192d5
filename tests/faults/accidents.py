"""The ordinary accidents of running a pipeline. None of them may stop it, or cost it its state."""

import gzip
import json
import signal
import time
import uuid

from tests.faults import operators
from tests.faults.rig import PATIENCE
from tests.kafka_support import put, wait_for

_READING = {"station": "weir", "time": "2026-01-01T00:00:00Z", "level": 1.5}
_FLOW = {"uid": "C1", "id.orig_h": "10.0.0.1", "id.orig_p": 40000, "id.resp_h": "10.0.0.2", "id.resp_p": 443}
_FLOW |= {"ts": 1.77e9, "proto": "tcp", "conn_state": "SF"}
ODD_MESSAGES = {
    "stray": [b"{broken", b"", {"host": "laptop", "test": 1}, {"test": 1}, _READING, _FLOW],
    "wide": [_READING | {"station": "analyser", "spectrum": list(range(200))}],
    "mixed shapes": [_READING | {"station": name, "battery": each} for name in (101, "101") for each in (3.1, "mains")],
    "wrong clock": [_READING | {"time": "2099-01-01T00:00:00Z"}, _FLOW | {"ts": 4e9}],
    "backfill": [_READING | {"time": f"2001-01-01T00:{minute:02}:00Z", "level": minute % 7} for minute in range(60)],
}


def odd_messages(pipeline, fault):
    """Another client writes to the input. It retries with no duplicates, or a lone broker's restart would fail it."""
    values = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in ODD_MESSAGES[fault.step]]
    put(pipeline.cluster, "records", values, int(fault.delay * pipeline.shards), **{"enable.idempotence": True})


def send_again(pipeline, fault):
    """A file that was sent is given again, compressed and under another name."""
    wait_for(lambda: pipeline.sent, PATIENCE)
    number, copy = int(fault.delay * pipeline.sent), pipeline.folder / f"copy-{uuid.uuid4().hex}.gz"
    copy.write_bytes(gzip.compress(pipeline.file(number).read_bytes()))
    producer = pipeline.start([pipeline.shipment(number, copy)])
    wait_for(lambda: not producer.running, PATIENCE)


def change_settings(pipeline, fault):
    """The reducer is killed, and comes back with other alert settings."""
    service = pipeline.services["reducer"]
    service.options = [] if service.options else ["--rises-only=pressure", "--usual-ranges"]
    wait_for(lambda: service.send(signal.SIGKILL))


def namesake(pipeline, fault):
    """A second worker is started under the first one's name, and stopped again."""
    other = pipeline.add_worker(fault.victim, "steady")
    time.sleep(2)
    other.leave(signal.SIGTERM)


ACCIDENTS = {
    kind.__name__: kind for kind in (odd_messages, send_again, change_settings, namesake)
} | operators.ACCIDENTS
MENU = [
    *(("client", "odd_messages", step) for step in ODD_MESSAGES),
    *operators.MENU,
    ("operator", "send_again", None),
    ("reducer", "change_settings", None),
    ("ingest", "namesake", None),
    ("reducer", "namesake", None),
]
