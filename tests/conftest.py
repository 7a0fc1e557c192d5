import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from stream_detector.bus.broker import free_port, local_cluster
from stream_detector.settings.cluster import ClusterSettings
from tests.brokers.oldest import oldest_kafka
from tests.offline import offline  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _no_inherited_settings(tmp_path_factory):
    """A developer's own variables must not point a test at their cluster."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("STREAM_DETECTOR_") and name != "STREAM_DETECTOR_MAVEN_REPOSITORY":
                patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))  # For the histories.
        yield


@pytest.fixture(scope="session")
def start_kafka(tmp_path_factory):
    """For tests that need brokers of their own: `with start_kafka(nodes, properties) as nodes`."""

    def start(nodes=1, properties=None):
        mirror = os.environ.get("STREAM_DETECTOR_MAVEN_REPOSITORY")
        ports = [free_port() for _ in range(nodes)]
        return local_cluster(tmp_path_factory.mktemp("kafka"), ports, properties or {}, mirror)

    return start


@pytest.fixture(scope="session")
def broker(start_kafka, tmp_path_factory, pytestconfig):
    """One real Kafka for the whole run."""
    if pytestconfig.getoption("oldest_kafka"):
        with oldest_kafka(tmp_path_factory.mktemp("kafka"), os.environ.get("STREAM_DETECTOR_MAVEN_REPOSITORY")) as node:
            yield node
        return
    with start_kafka() as (node,):
        yield node
        node.kill()  # Its data is of no further use.


@pytest.fixture
def cluster(broker):
    """A pipeline name of the test's own, on the shared broker."""
    return ClusterSettings(broker.address, f"test-{uuid.uuid4().hex[:8]}")


def pytest_addoption(parser):
    parser.addoption("--oldest-kafka", action="store_true", help="Make the shared broker Kafka 2.8.")


def pytest_collection_modifyitems(items):
    for item in items:
        if "start_kafka" in item.fixturenames:
            item.add_marker(pytest.mark.kafka)
