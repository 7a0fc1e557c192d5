"""How to reach Kafka, and how workers, producers and the local broker behave. None of these changes a label."""

from typing import Annotated, Literal

from msgspec import Struct

from stream_detector.settings import setting

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 9092
PIPELINE_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"


class ClusterSettings(Struct, frozen=True):
    """Which pipeline, on which cluster."""

    bootstrap_servers: Annotated[
        str | None, setting("Kafka's addresses, with commas between.  [default: the local broker]", metavar="HOSTS")
    ] = None
    pipeline: Annotated[
        str,
        setting(
            "The pipeline's name, which starts its topics' names.",
            metavar="NAME",
            pattern=PIPELINE_NAME,
            max_length=200,
        ),
    ] = "stream-detector"
    input_topic: Annotated[
        str | None, setting("An existing topic to use in place of NAME.records.", metavar="TOPIC")
    ] = None
    security_protocol: Annotated[
        Literal["auto", "PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT"],
        setting("With auto, a certificate or a user name turns TLS on."),
    ] = "auto"
    tls_ca: Annotated[str | None, setting("Authorities to trust instead of the system's.", metavar="PEM")] = None
    tls_certificate: Annotated[str | None, setting("This client's certificate, for mutual TLS.", metavar="PEM")] = None
    tls_key: Annotated[str | None, setting("Its key, if in a file of its own.", metavar="PEM")] = None
    tls_key_password: Annotated[str | None, setting("The key's password.", secret=True)] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"],
        setting("How the user name and password are checked. For OAUTHBEARER they are the client's id and secret."),
    ] = "SCRAM-SHA-512"
    sasl_username: Annotated[str | None, setting("User name for SASL.", metavar="NAME")] = None
    sasl_password: Annotated[str | None, setting("Password for SASL.", secret=True)] = None
    sasl_password_file: Annotated[
        str | None, setting("File with the password; or set STREAM_DETECTOR_SASL_PASSWORD.", metavar="FILE")
    ] = None
    oauth_token_url: Annotated[str | None, setting("Where OAUTHBEARER gets its tokens.", metavar="URL")] = None
    oauth_scope: Annotated[str | None, setting("The scope to ask for there.", metavar="SCOPE")] = None
    oauth_extensions: Annotated[
        tuple[str, ...],
        setting("A SASL extension to send with the token. Repeatable.", flag="--oauth-extension", metavar="NAME=VALUE"),
    ] = ()

    @property
    def servers(self) -> str:
        return self.bootstrap_servers or f"{LOOPBACK}:{DEFAULT_PORT}"

    @property
    def addresses(self) -> frozenset[str]:
        """The servers, each in one spelling."""
        addresses = self.servers.lower().replace("localhost", LOOPBACK).replace(",", " ").split()
        return frozenset(address.rpartition("://")[2] for address in addresses)

    def __repr__(self) -> str:
        return f"ClusterSettings({self.pipeline} on {self.servers})"  # Without the secrets.


class TopicSettings(Struct, frozen=True):
    """For the topics that do not exist yet."""

    replication_factor: Annotated[
        int | None, setting("Copies of a new topic.  [default: 3, or every broker if fewer]", metavar="N")
    ] = None
    retention_days: Annotated[float, setting("How long a new topic keeps its messages.", ge=0.05, le=36_500)] = 7


class WorkerSettings(Struct, frozen=True):
    """How workers join a pipeline."""

    rewarm: Annotated[bool, setting("Drop what was learned, and start a new warm-up with these settings.")] = False
    session_timeout: Annotated[
        float, setting("Seconds of silence before a worker's share goes to others.", ge=1, le=1800)
    ] = 6


class UpSettings(Struct, frozen=True):
    """How many processes `up` runs."""

    mappers: Annotated[int, setting("Mapper processes. Up to shards × groups have work.", ge=1, le=256)] = 1


class BrokerSettings(Struct, frozen=True):
    """The local broker."""

    port: Annotated[int, setting("The local broker's port, on loopback.", ge=1, le=65_535)] = DEFAULT_PORT
    data_dir: Annotated[
        str | None, setting("Where the local broker keeps its topics.  [default: your data folder]", metavar="DIR")
    ] = None
    maven_repository: Annotated[
        str | None, setting("A mirror to get Kafka's jars from, on first use.", metavar="URL")
    ] = None


class ProduceSettings(Struct, frozen=True):
    """How a source is sent."""

    rate: Annotated[float, setting("Records a second at most, for each source. 0 is full speed.", ge=0, le=1e12)] = 0
    probe: Annotated[
        str | None,
        setting("Who saw these flows. One probe's flows share a shard.  [default: this host's name]", metavar="NAME"),
    ] = None
    stations: Annotated[int, setting("Stations in simulate:sensors.", ge=1, le=100_000)] = 12
    shards: Annotated[int, setting("Stop unless the pipeline has this many shards. 1 takes any.", ge=1, le=4096)] = 1
