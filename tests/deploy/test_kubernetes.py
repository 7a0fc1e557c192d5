"""deploy/kubernetes, as kustomize builds it."""

import functools
import re
import sys
from pathlib import Path

import pytest
import trustme
import yaml
from cryptography.hazmat.primitives.serialization import NoEncryption
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from stream_detector.bus.broker import free_port
from stream_detector.bus.client import open_admin
from stream_detector.cli._stages import STAGES
from stream_detector.settings.cluster import ClusterSettings
from tests.bus.test_security import JAAS, PASSWORD, pem
from tests.deploy.containers import DEPLOY, Host, image_instruction, observe_heat, output_of
from tests.kafka_support import flags, read_json, read_values, wait_for
from tests.notifier.servers import webhook
from tests.support import run_command

FOR_PEOPLE = {"notifier", "console"}
OVERLAYS = {"sensors": {"ingest", "mapper", "reducer", "feed", *FOR_PEOPLE}, "flows": {*STAGES, *FOR_PEOPLE}}


@functools.cache
def build(overlay):
    return output_of("kustomize", "build", DEPLOY / "kubernetes" / overlay)


def resources(overlay, kind):
    return {each["metadata"]["name"]: each for each in yaml.safe_load_all(build(overlay)) if each["kind"] == kind}


def templates(overlay):
    jobs = {name: each["spec"]["jobTemplate"] for name, each in resources(overlay, "CronJob").items()}
    return {name: each["spec"]["template"] for name, each in (resources(overlay, "StatefulSet") | jobs).items()}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_manifests_fit_the_schemas(overlay, tmp_path):
    validator, file = Path(sys.executable).with_name("kubernetes-validate"), tmp_path / "all.yaml"
    file.write_text(build(overlay))
    assert output_of(validator, "--strict", file).count("passed") == len(list(yaml.safe_load_all(build(overlay))))


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_pod_is_confined(overlay):
    assert templates(overlay).keys() == OVERLAYS[overlay]
    assert not resources(overlay, "Secret")
    for template in templates(overlay).values():
        pod, (container,) = template["spec"], template["spec"]["containers"]
        context = pod["securityContext"] | container["securityContext"]
        assert f"{context['runAsUser']}:{context['runAsGroup']}" == image_instruction("USER")
        assert context["runAsNonRoot"] is context["readOnlyRootFilesystem"] is True
        assert context["allowPrivilegeEscalation"] is pod["automountServiceAccountToken"] is False
        assert (context["capabilities"], context["seccompProfile"]) == ({"drop": ["ALL"]}, {"type": "RuntimeDefault"})
        assert {"cpu", "memory"} == container["resources"]["requests"].keys() >= container["resources"]["limits"].keys()
        writable, *kept = (mount["mountPath"] for mount in container["volumeMounts"] if not mount.get("readOnly"))
        assert kept == [each["value"] for each in container["env"] if each["name"] == "XDG_DATA_HOME"]
        assert f"XDG_CACHE_HOME={writable}/" in image_instruction("ENV")


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_each_workload_selects_its_own_pods_and_the_service_all(overlay):
    def selected(selector):
        return {
            name for name, each in templates(overlay).items() if selector.items() <= each["metadata"]["labels"].items()
        }

    for name, workload in resources(overlay, "StatefulSet").items():
        assert selected(workload["spec"]["selector"]["matchLabels"]) == {name}
        assert (
            selected(resources(overlay, "Service")[workload["spec"]["serviceName"]]["spec"]["selector"])
            == OVERLAYS[overlay]
        )


class Cluster:
    """Starts pods against a broker that wants TLS and a password."""

    def __init__(self, open_address, secure_address, secret, hook):
        self._open, self._secure, self._secret, self.hook = open_address, secure_address, secret, hook

    def pipeline(self, overlay):
        return ClusterSettings(self._open, settings_of(overlay)["STREAM_DETECTOR_PIPELINE"])

    def start(self, host, overlay, workload, name, **changes):
        pod = templates(overlay)[workload]["spec"]
        (container,) = pod["containers"]
        (source,), fields = (
            container["envFrom"],
            {"metadata.name": name, "notify": f"severity=info {self.hook.url}", "token": "x" * 16},
        )
        settings = resources(overlay, "ConfigMap")[source["configMapRef"]["name"]]["data"]
        settings |= {
            each["name"]: each.get("value") or fields[key_of(**each["valueFrom"])] for each in container["env"]
        }
        settings |= {"STREAM_DETECTOR_BOOTSTRAP_SERVERS": self._secure, **changes}
        (secret,) = (volume["name"] for volume in pod["volumes"] if "secret" in volume)
        (folder,) = (mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == secret)
        arguments = [re.sub(r"\$\((\w+)\)", lambda match: settings[match[1]], each) for each in container["args"]]
        return host.start(name, arguments, settings, {f"{folder}/{key}": value for key, value in self._secret.items()})

    def apply(self, host, overlay):
        """Start every StatefulSet's pods, and wait until all their probes pass."""
        pods = [
            (self.start(host, overlay, name, f"{name}-{number}"), workload["spec"]["template"]["spec"]["containers"][0])
            for name, workload in resources(overlay, "StatefulSet").items()
            for number in range(workload["spec"].get("replicas", 1))
        ]
        for pod, container in pods:
            ports = {port["name"]: port["containerPort"] for port in container["ports"]}
            for probe in (container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")):
                wait_for(functools.partial(pod.answers, ports[probe["port"]], probe["path"]))


def key_of(**source):
    return source["fieldRef"]["fieldPath"] if "fieldRef" in source else source["secretKeyRef"]["key"]


def settings_of(overlay):
    (settings,) = resources(overlay, "ConfigMap").values()
    return settings["data"]


@pytest.fixture(scope="module")
def kubernetes(start_kafka, tmp_path_factory):
    users = [settings_of(overlay)["STREAM_DETECTOR_SASL_USERNAME"] for overlay in OVERLAYS]
    authority, key, address = trustme.CA(), tmp_path_factory.mktemp("keys") / "broker.pem", f"127.0.0.1:{free_port()}"
    key.write_bytes(pem(authority.issue_cert("127.0.0.1"), NoEncryption()))
    properties = {
        "listeners": f"SASL://{address}",
        "listener.security.protocol.map": "SASL:SASL_SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": key,
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{JAAS}.scram.ScramLoginModule required;",
    }
    with start_kafka(1, properties) as (node,), webhook() as hook:
        with open_admin(ClusterSettings(node.address)) as admin:
            admin.alter_user_scram_credentials(
                [UserScramCredentialUpsertion(user, ScramMechanism.SCRAM_SHA_512, PASSWORD, 4096) for user in users]
            )
        yield Cluster(
            node.address, address, {"password": PASSWORD.encode(), "ca.crt": authority.cert_pem.bytes()}, hook
        )
        node.kill()


@pytest.fixture
def host(tmp_path, noaa):
    with Host(tmp_path, noaa) as host:
        yield host


@pytest.mark.long
def test_the_sensor_overlay_watches_the_buoys_and_tells_of_them(kubernetes, host, noaa):
    observe_heat(noaa, "41002", "44013")
    kubernetes.apply(host, "sensors")
    for topic in "labels", "alerts":
        assert {each["entity"] for each in read_json(kubernetes.pipeline("sensors"), topic, 2)} == {"41002", "44013"}
    wait_for(lambda: any("41002" in message["title"] for message in kubernetes.hook.got))


@pytest.mark.long
def test_the_flow_overlay_trains_in_a_job_and_names_attacks(kubernetes, host):
    flows = kubernetes.pipeline("flows")
    kubernetes.apply(host, "flows")
    with open_admin(flows) as admin:
        (mappers,) = admin.describe_groups([f"{flows.pipeline}.mapper"]).values()
    assert {member["group_instance_id"] for member in mappers["members"]} == {"mapper-0", "mapper-1"}

    run_command("produce", "--labelled", "simulate:flows:7000", *flags(flows)).check_returncode()
    job = kubernetes.start(host, "flows", "trainer", "trainer-1", STREAM_DETECTOR_GENERATIONS="0")  # For speed.
    wait_for(job.has_finished)
    assert read_values(flows, "models")

    run_command("produce", "simulate:flows:9000", *flags(flows)).check_returncode()
    wait_for(lambda: any(alert["stream_detector"]["verdict"] == "attack" for alert in read_json(flows, "alerts")))
    assert read_values(flows, "labels", 1)
