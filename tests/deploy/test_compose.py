"""deploy/compose.yaml, as Compose itself reads it."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
import yaml

from stream_detector.bus import jars
from stream_detector.bus.broker import Node, free_port
from stream_detector.settings.cluster import ClusterSettings
from tests.deploy.containers import DEPLOY, ROOT, Host, image_instruction, observe_heat, output_of
from tests.kafka_support import read_json, read_values, wait_for


def read_services(*options, **variables):
    command = ["--file", DEPLOY / "compose.yaml", "--env-file", os.devnull, *options, "config", "--format", "json"]
    return json.loads(output_of("docker-compose", *command, env={"PATH": os.environ["PATH"]} | variables))["services"]


@pytest.fixture(scope="module")
def services():
    return read_services("--profile", "noaa")


def mounts(service):
    return {each["target"]: Path(each["source"]) for each in service.get("volumes", []) if each["type"] == "bind"}


def test_noaa_is_called_only_with_its_profile(services):
    usual = read_services()
    assert services.keys() - usual.keys() == {"noaa", "noaa-feed"}
    assert not re.search("ndbc:|nws:|metar:", json.dumps(usual))


def test_the_noaa_stations_and_contact_can_be_chosen():
    feed = read_services("--profile", "noaa", NOAA_SOURCES="nws:KBFI ndbc:all", NOAA_CONTACT="me@example.org")
    assert feed["noaa-feed"]["command"] == ["produce", "nws:KBFI", "ndbc:all"]
    assert feed["noaa-feed"]["environment"]["STREAM_DETECTOR_CONTACT"] == "me@example.org"


def test_ports_are_on_loopback_and_nobody_has_a_password(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert "password" not in json.dumps(services).lower()
    grafana = services["grafana"]["environment"]
    assert grafana["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true", "or its password is admin"
    assert grafana["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


def test_the_consoles_open_to_the_host_only_with_a_token(services):
    with_token = read_services("--profile", "noaa", CONSOLE_TOKEN="x" * 16)
    for name in "sensors", "flows", "noaa":
        (port,), variables = with_token[name]["ports"], with_token[name]["environment"]
        assert services[name]["environment"]["STREAM_DETECTOR_CONSOLE_HOST"] == ""
        assert variables["STREAM_DETECTOR_CONSOLE_HOST"] == "0.0.0.0"
        assert variables["STREAM_DETECTOR_CONSOLE_PORT"] == str(port["target"])
        assert variables["STREAM_DETECTOR_CONSOLE_URL"].endswith(f":{port['published']}")


def test_every_path_exists(services):
    """Docker would make an empty folder in place of a missing one."""
    paths = [path for service in services.values() for path in mounts(service).values()]
    paths += [
        Path(each["build"]["context"], each["build"]["dockerfile"]) for each in services.values() if "build" in each
    ]
    assert [path for path in paths if not path.exists()] == []


def test_grafana_finds_its_dashboards_and_prometheus(services):
    mounted, variables = mounts(services["grafana"]), services["grafana"]["environment"]
    (providers,), (sources,) = (
        mounted[f"/etc/grafana/provisioning/{kind}"].iterdir() for kind in ("dashboards", "datasources")
    )
    folder = yaml.safe_load(providers.read_text())["providers"][0]["options"]["path"]
    assert (mounted[folder] / Path(variables["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).relative_to(folder)).exists()
    url = yaml.safe_load(sources.read_text())["datasources"][0]["url"]
    assert variables[url.strip("${}")] == "http://prometheus:9090"


def test_prometheus_scrapes_every_lasting_container(services, tmp_path):
    for target, source in mounts(services["prometheus"]).items():
        (tmp_path / Path(target).name).write_bytes(source.read_bytes())
    assert "rules found" in output_of("promtool", "check", "config", tmp_path / "prometheus.yml")

    ours, usual = (yaml.safe_load((at / "prometheus.yml").read_text()) for at in (tmp_path, DEPLOY / "prometheus"))
    (job,), port = ours["scrape_configs"], int(image_instruction("EXPOSE"))
    assert (ours["global"], job["job_name"]) == (usual["global"], usual["scrape_configs"][0]["job_name"])
    lasting = {name: each for name, each in services.items() if "build" in each and each["restart"] == "unless-stopped"}
    optional = sorted(name for name in lasting if "profiles" in lasting[name])
    assert set(job["static_configs"][0]["targets"]) == {f"{name}:{port}" for name in lasting.keys() - optional}
    assert job["dns_sd_configs"] == [{"names": optional, "type": "A", "port": port}]


def test_kafka_is_the_version_that_the_tests_run(services):
    version = services["kafka"]["image"].rpartition(":")[2]
    assert f":kafka_2.13:{version}\n" in (ROOT / "stream_detector" / "bus" / "jars.sha256").read_text()


def on_loopback(text, ports):
    """Move the broker's addresses, and those of a health check, to ports of our own."""
    return re.sub(r"(?:kafka|127\.0\.0\.1|(?<=//))([:/])(\d+)", lambda m: f"127.0.0.1{m[1]}{ports[int(m[2])]}", text)


def is_healthy(service, ports):
    _, program, *arguments = service["healthcheck"]["test"]
    command = [sys.executable if program == "python" else program, *(on_loopback(each, ports) for each in arguments)]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture(scope="module")
def kafka_ports(services, tmp_path_factory):
    """A real broker, with the properties that the apache/kafka image makes of its variables."""
    service, ports = services["kafka"], defaultdict(free_port)
    properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): on_loopback(value, ports)
        for name, value in service["environment"].items()
        if name.startswith("KAFKA_")
    }
    assert [volume["target"] for volume in service["volumes"]] == [properties["log.dirs"]]
    classpath = jars.fetch(jars.pinned_jars(), os.environ.get("STREAM_DETECTOR_MAVEN_REPOSITORY"))
    node = Node(tmp_path_factory.mktemp("kafka"), ports[service["ports"][0]["target"]], properties, classpath)
    try:
        node.start(service["environment"]["CLUSTER_ID"])
        wait_for(lambda: is_healthy(service, ports))
        yield ports
    finally:
        node.kill()


def live_stations(services):
    return {name for source in services["noaa-feed"]["command"][1:] for name in source.partition(":")[2].split(",")}


@pytest.fixture(scope="module")
def containers(services, kafka_ports, noaa, tmp_path_factory):
    """All of ours, started in Compose's order."""
    observe_heat(noaa, *live_stations(services))
    earlier = {name: each["depends_on"].keys() - {"kafka"} for name, each in services.items() if "build" in each}
    started = {}
    with Host(tmp_path_factory.mktemp("compose"), noaa) as host:
        for name in TopologicalSorter(earlier).static_order():
            for other in earlier[name]:
                wait_for(started[other].has_finished)
            settings = {key: on_loopback(value, kafka_ports) for key, value in services[name]["environment"].items()}
            started[name] = host.start(name, services[name]["command"], settings)
        yield started


@pytest.fixture
def pipeline(containers, services, kafka_ports):
    """The way in from outside the containers."""
    return partial(ClusterSettings, f"127.0.0.1:{kafka_ports[services['kafka']['ports'][0]['target']]}")


@pytest.mark.kafka
@pytest.mark.long
def test_every_lasting_container_becomes_healthy(containers, services):
    for name, container in containers.items():
        if services[name]["restart"] == "unless-stopped":
            wait_for(partial(container.answers, int(image_instruction("EXPOSE")), "/metrics"))
            wait_for(partial(is_healthy, services[name], container.ports))
        for port in services[name].get("ports", []):
            wait_for(partial(container.answers, port["target"], "/api/overview"))


@pytest.mark.kafka
@pytest.mark.long
def test_the_sensor_pipeline_reports_faults(pipeline):
    sensors = pipeline("sensors")
    wait_for(lambda: any(label["label"] == "outlier" for label in read_json(sensors, "labels")))
    assert read_json(sensors, "alerts", 1)[0]["event"] == "open"
    assert read_values(sensors, "rejected") == []


@pytest.mark.kafka
@pytest.mark.long
def test_the_flow_pipeline_trains_a_model_and_names_attacks(pipeline):
    flows = pipeline("flows")
    assert read_values(flows, "models", 1)
    wait_for(lambda: any(alert["stream_detector"]["verdict"] == "attack" for alert in read_json(flows, "alerts")))
    assert read_values(flows, "labels", 1)
    assert read_values(flows, "rejected") == []


@pytest.mark.kafka
@pytest.mark.long
def test_the_noaa_profile_watches_its_stations(pipeline, services):
    stations = live_stations(services)
    for topic in "labels", "alerts":
        assert {each["entity"] for each in read_json(pipeline("noaa"), topic, len(stations))} == stations
