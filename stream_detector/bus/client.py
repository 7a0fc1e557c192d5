"""Connections to Kafka, with safe options, and their failures in plain words."""

import functools
import logging
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors

from stream_detector.bus.hanging import Hanging, HangingError, abort_hanging
from stream_detector.bus.patches import patch_consumer, patch_producer
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings

KafkaError = errors.KafkaError
WAIT_SECONDS = 90  # Longer than any transaction of ours may stay open.
HELD_SECONDS = 5  # A reader that is held up for this long looks for hanging transactions.
_CONNECT_SECONDS = 5
_FAILOVER_SECONDS = 30
_ADDRESS = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?")
_REFUSALS = ("AuthorizationFailed", "AuthenticationFailed", "FencedInstanceId", "InvalidSessionTimeout")

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"

    @property
    def native(self) -> Any:
        return TopicPartition(*self)


class Fetched(Protocol):
    """A message, as the client hands it over."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class _FirstFailure(logging.Handler):
    """Keeps the cause of a failed connection, which the client only logs.

    Its other lines are dropped: some hold whole messages.
    """

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection to") and isinstance(record.args, tuple):
            self.cause = self.cause or str(record.args[1])


_first_failure = _FirstFailure()
logging.getLogger("kafka").addHandler(_first_failure)
logging.getLogger("kafka").setLevel(logging.WARNING)
logging.getLogger("kafka").propagate = False


@contextmanager
def open_admin(cluster: ClusterSettings) -> Iterator[Any]:
    admin = KafkaAdminClient(**_options(cluster))
    try:
        yield admin
    finally:
        admin.close()


@contextmanager
def open_consumer(cluster: ClusterSettings, **options: Any) -> Iterator[Any]:
    """Open a consumer that sees only what is committed, and neither commits nor moves by itself."""
    safe = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "allow_auto_create_topics": False,
        "max_partition_fetch_bytes": 4 << 20,
        "fetch_max_bytes": 16 << 20,
        "max_poll_records": 200_000,
        "metrics_enabled": False,
    }
    consumer = KafkaConsumer(**_options(cluster), **safe | options)
    patch_consumer(consumer)
    try:
        yield consumer
    finally:
        consumer.close(autocommit=False, timeout_ms=1000)


def new_producer(cluster: ClusterSettings, **options: Any) -> Any:
    safe = {"enable_idempotence": True, "allow_auto_create_topics": False, "metrics_enabled": False}
    producer = KafkaProducer(**_options(cluster), **safe | options)
    patch_producer(producer)
    return producer


def through_failover(call: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
    """Retry a call while the cluster still lists a broker that has died. The admin client does not."""

    @functools.wraps(call)
    def retried(*given: _Given.args, **named: _Given.kwargs) -> _Result:
        deadline = time.monotonic() + _FAILOVER_SECONDS
        while True:
            try:
                return call(*given, **named)
            except UserError as error:
                passing = isinstance(error.__cause__, errors.InvalidMetadataError | errors.NodeNotReadyError)
                if not passing or time.monotonic() > deadline:
                    raise
                time.sleep(0.5)

    return retried


def scan(cluster: ClusterSettings, partition: Partition, span: tuple[int, int] | None = None) -> Iterator[Fetched]:
    """Yield the committed messages in a span of offsets, or all that were committed before this call."""
    native, quick = partition.native, {"retry_backoff_ms": 10}  # It is slept in full before a first look-up of offsets.
    if span is None:
        # A committed reader's own end stops at anyone's open transaction, and would hide later commits.
        with open_consumer(cluster, isolation_level="read_uncommitted", **quick) as consumer:
            span = 0, consumer.end_offsets([native])[native]
    with open_consumer(cluster, **quick) as consumer:
        consumer.assign([native])
        consumer.seek(native, max(span[0], consumer.beginning_offsets([native])[native]))
        moved = checked = time.monotonic()
        while consumer.position(native, timeout_ms=WAIT_SECONDS * 1000) < span[1]:
            if messages := consumer.poll(50).get(native):
                yield from (message for message in messages if message.offset < span[1])
                moved = checked = time.monotonic()
            elif time.monotonic() > moved + WAIT_SECONDS:
                raise errors.KafkaTimeoutError(f"cannot read {partition} up to offset {span[1]}")
            elif time.monotonic() > checked + HELD_SECONDS:
                checked = time.monotonic()
                clear_hanging(cluster, lambda hanging: hanging.partition == native)


def clear_hanging(cluster: ClusterSettings, blocks: Callable[[Hanging], bool] = lambda _: False) -> None:
    """Abort the pipeline's hanging transactions. Of those that remain, raise one that blocks, and log the others."""
    left = []
    with suppress(KafkaError), open_admin(cluster) as admin:  # A partition with no leader must not stop the rest.
        left = abort_hanging(admin, cluster)
    for hanging in left:
        if blocks(hanging):
            raise HangingError(str(hanging))
        _log.warning("%s", hanging)


def is_refusal(error: Exception) -> bool:
    """Say whether trying again is pointless. The producer wraps errors, so that only their text tells."""
    return any(name in f"{error!r} {error.__cause__!r}" for name in _REFUSALS)


@contextmanager
def explained(cluster: ClusterSettings) -> Iterator[None]:
    """Turn the client's errors into one clear line."""
    try:
        yield
    except KafkaError as error:
        raise UserError(explain(cluster, error)) from error


def explain(cluster: ClusterSettings, error: Exception) -> str:
    text, kafka = str(error), f"Kafka at {cluster.servers}"
    if isinstance(error, HangingError):
        return str(error.args[0])
    unreachable = "Unable to bootstrap" in text
    if unreachable:
        text = _first_failure.cause.removeprefix("KafkaConnectionError: ") or "no answer"
    if "AuthenticationFailed" in text:
        what = "access token" if cluster.sasl_mechanism == "OAUTHBEARER" else "user name or password"
        return f"{kafka} refused the {what} ({cluster.sasl_mechanism})"
    if "AuthorizationFailed" in text:
        return f"{kafka} denied access; the ACLs are in docs/operations.md: {text[:300]}"
    if "FencedInstanceId" in text:
        return "another worker has joined under this one's name"
    if not unreachable:
        return f"{kafka}: {text[:300]}"
    if "disconnected" in text:  # The client often sees the hang-up before the broker's reason for it.
        doubt = "user name or password, or the mechanism" if cluster.sasl_username else "protocol or the certificate"
        return f"cannot reach {kafka}: it hung up, so it probably refused the {doubt}"
    hint = "" if cluster.bootstrap_servers else ". Start it with `stream-detector up`, or give --bootstrap-servers"
    return f"cannot reach {kafka}: {text}{hint}"


def _options(cluster: ClusterSettings) -> dict[str, Any]:
    _first_failure.cause, protocol = "", _protocol(cluster)
    options: dict[str, Any] = {
        "bootstrap_servers": _addresses(cluster.servers),
        "bootstrap_timeout_ms": _CONNECT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
        "client_id": "stream-detector",
        "security_protocol": protocol,
    }
    if protocol.endswith("SSL"):
        options["ssl_context"] = _tls_context(cluster)
    if protocol.startswith("SASL"):
        options["sasl_mechanism"] = cluster.sasl_mechanism
        options |= _credentials(cluster)
    return options


def _credentials(cluster: ClusterSettings) -> dict[str, Any]:
    if cluster.sasl_mechanism != "OAUTHBEARER":
        return {"sasl_plain_username": cluster.sasl_username, "sasl_plain_password": _password(cluster)}
    from stream_detector.bus.oauth import tokens_for  # Here, so that others start without an HTTP client.

    tokens = tokens_for(cluster, _password(cluster))
    tokens.renew()
    return {"sasl_oauth_token_provider": tokens}


def _addresses(servers: str) -> list[str]:
    addresses = [address.rpartition("://")[2] for address in servers.replace(",", " ").split()]
    if not addresses or not all(_ADDRESS.fullmatch(address) for address in addresses):
        raise UserError("bad value for --bootstrap-servers. Expected HOST:PORT, with commas between several.")
    return addresses


def _protocol(cluster: ClusterSettings) -> str:
    if cluster.security_protocol != "auto":
        return cluster.security_protocol
    if cluster.sasl_username:
        return "SASL_SSL"
    return "SSL" if cluster.tls_ca or cluster.tls_certificate or "SSL://" in cluster.servers.upper() else "PLAINTEXT"


def _tls_context(cluster: ClusterSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=cluster.tls_ca)
    except OSError as error:
        raise UserError(f"cannot load the authorities in {cluster.tls_ca}: {error.strerror}") from error
    if cluster.tls_certificate:
        try:  # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(cluster.tls_certificate, cluster.tls_key, cluster.tls_key_password or "")
        except OSError as error:
            raise UserError(
                f"cannot load {cluster.tls_certificate} and its key; check both files and the key's password"
            ) from error
    return context


def _password(cluster: ClusterSettings) -> str:
    file = cluster.sasl_password_file
    password = Path(file).read_text("utf-8-sig", "replace").rstrip("\r\n") if file else cluster.sasl_password
    if not (password and cluster.sasl_username):
        raise UserError("SASL needs --sasl-username, and --sasl-password-file or STREAM_DETECTOR_SASL_PASSWORD")
    return password
