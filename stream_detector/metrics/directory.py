"""How this machine's processes of a pipeline find each other's metrics: each holds a lock on a small file."""

import contextlib
import fcntl
import socket
import uuid
from collections.abc import Iterator
from pathlib import Path

import msgspec
import platformdirs
from msgspec import Struct

from stream_detector.settings.cluster import ClusterSettings


class Listing(Struct, frozen=True):
    pipeline: str
    servers: frozenset[str]
    stage: str
    worker: str
    url: str
    guest: bool  # Whether it leaves it to `up` to offer its metrics to Prometheus.


@contextlib.contextmanager
def listed(listing: Listing) -> Iterator[None]:
    draft = _folder() / uuid.uuid4().hex
    draft.parent.mkdir(0o700, parents=True, exist_ok=True)
    with draft.open("wb", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(msgspec.json.encode(listing))
        path = draft.rename(draft.with_suffix(".json"))
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def listings(cluster: ClusterSettings) -> list[Listing]:
    """List the pipeline's live processes. What a killed one left is removed, so its port is never asked."""
    found, servers = [], cluster.addresses
    for path in _folder().glob("*.json"):
        with contextlib.suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                found.append(msgspec.json.decode(file.read(), type=Listing))
            else:
                path.unlink()
    return [listing for listing in found if listing.pipeline == cluster.pipeline and listing.servers & servers]


def _folder() -> Path:
    return platformdirs.user_cache_path("stream-detector") / "running" / socket.gethostname()  # Homes may be shared.
