"""TLS, SASL and ACLs, on a real broker that demands them."""

import base64
import http.server
import json
import os
import threading
import time
from urllib.parse import parse_qs, unquote_plus

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from msgspec.structs import replace

from stream_detector.bus import client
from stream_detector.bus.broker import free_port
from stream_detector.bus.client import open_admin
from stream_detector.core.errors import UserError
from stream_detector.settings.cluster import ClusterSettings
from tests.bus.toys import prepare, working
from tests.kafka_support import put, read_json, running, wait_for
from tests.support import run_command

PASSWORD = "c0rrect h0rse"
JAAS = "org.apache.kafka.common.security"
DOCUMENTED_ACLS = {
    ResourceType.TOPIC: [ACLOperation.READ, ACLOperation.WRITE, ACLOperation.CREATE, ACLOperation.DESCRIBE_CONFIGS],
    ResourceType.GROUP: [ACLOperation.READ],
    ResourceType.TRANSACTIONAL_ID: [ACLOperation.WRITE],
}


def pem(certificate, encryption):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    return pkcs8 + certificate.cert_chain_pems[0].bytes()


class TokenServer(http.server.BaseHTTPRequestHandler):
    """Grants tokens for client credentials. They are unsigned, which the broker's own validator takes."""

    life = 4

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        given = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode().split(":")
        known = [*map(unquote_plus, given), *form["grant_type"]] == ["alice", PASSWORD, "client_credentials"]
        claims = {"sub": "alice", "scope": form.get("scope", ["none"])[0], "exp": time.time() + self.life}
        parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in ({"alg": "none"}, claims))
        grant = {"access_token": "".join(part.rstrip("=") + "." for part in parts), "expires_in": self.life}
        self.send_response(200 if known else 401)
        self.end_headers()
        self.wfile.write(json.dumps(grant if known else {"error": "invalid_client"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def token_url():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), TokenServer) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


@pytest.fixture(scope="module")
def ways(start_kafka, tmp_path_factory, token_url):
    """Settings for each way in. `open` and `TLS` are anonymous, and above the ACLs."""
    folder, authority = tmp_path_factory.mktemp("keys"), trustme.CA()
    ca, server, own, password = (folder / name for name in ("ca.pem", "server.pem", "client.pem", "password"))
    authority.cert_pem.write_to_path(ca)
    server.write_bytes(pem(authority.issue_cert("127.0.0.1"), serialization.NoEncryption()))
    identity = authority.issue_cert("client.invalid", common_name="alice")
    own.write_bytes(pem(identity, serialization.BestAvailableEncryption(PASSWORD.encode())))
    password.write_text(PASSWORD + "\r\n")
    address = {name: f"127.0.0.1:{free_port()}" for name in ("TLS", "MUTUAL", "SASL")}
    properties = {
        "listeners": ",".join(f"{name}://{at}" for name, at in address.items()),
        "listener.security.protocol.map": "TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": server,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": ca,
        "listener.name.mutual.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:.*CN=([a-z]+).*/$1/,DEFAULT",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.oauthbearer.sasl.jaas.config": (
            f"{JAAS}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        ),
        "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,  # A session ends with its token.
        "listener.name.sasl.plain.sasl.jaas.config": f'{JAAS}.plain.PlainLoginModule required user_alice="{PASSWORD}";',
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": f"{JAAS}.scram.ScramLoginModule required;",
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{JAAS}.scram.ScramLoginModule required;",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with start_kafka(1, properties) as (node,):
        base = ClusterSettings(node.address, "secure")
        with open_admin(base) as admin:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                admin.alter_user_scram_credentials([UserScramCredentialUpsertion("alice", mechanism, PASSWORD, 4096)])
            prefixed = ACLResourcePatternType.PREFIXED
            admin.create_acls(
                [
                    ACL(
                        "User:alice", "*", operation, ACLPermissionType.ALLOW, ResourcePattern(kind, "secure", prefixed)
                    )
                    for kind, operations in DOCUMENTED_ACLS.items()
                    for operation in operations
                ]
            )
        tls = replace(base, bootstrap_servers=address["TLS"], tls_ca=str(ca))
        mutual = replace(tls, bootstrap_servers=address["MUTUAL"], tls_certificate=str(own), tls_key_password=PASSWORD)
        sasl = replace(tls, bootstrap_servers=address["SASL"], sasl_username="alice", sasl_password_file=str(password))
        by_mechanism = {
            name: replace(sasl, sasl_mechanism=name) for name in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
        }
        oauth = {"oauth_token_url": token_url, "oauth_scope": "kafka", "oauth_extensions": ("logicalCluster=one",)}
        by_mechanism["OAUTHBEARER"] = replace(sasl, sasl_mechanism="OAUTHBEARER", **oauth)
        yield {"open": base, "TLS": tls, "mutual": mutual, **by_mechanism}
        node.kill()


@pytest.mark.parametrize("way", ["TLS", "mutual", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_worker_runs_with_the_documented_acls(ways, way):
    layout = prepare(replace(ways[way], pipeline=f"secure-{way}"))
    outside = replace(ways["open"], pipeline=f"secure-{way}")
    put(outside, "records", [1, 2])
    with working(layout):
        assert [alert["total"] for alert in read_json(outside, "alerts", 2)] == [1, 3]


def test_a_worker_outlives_its_access_token(ways, caplog):
    layout = prepare(replace(ways["OAUTHBEARER"], pipeline="secure-oauth"))
    outside = replace(ways["open"], pipeline="secure-oauth")
    with working(layout):
        for count in (1, 2):
            time.sleep((count - 1) * (TokenServer.life + 1))
            put(outside, "records", [1])
            assert read_json(outside, "alerts", count)[-1]["total"] == count
    assert "reconnecting" not in caplog.text


@pytest.mark.parametrize(
    ("way", "change", "cause"),
    [
        ("TLS", {"tls_ca": None, "security_protocol": "SSL"}, "certificate verify failed"),
        ("TLS", {"tls_ca": "absent.pem"}, "absent.pem: No such file"),
        ("TLS", {"security_protocol": "PLAINTEXT"}, "cannot reach Kafka"),
        ("mutual", {"tls_certificate": None}, "cannot reach Kafka"),
        ("mutual", {"tls_key_password": None}, "the key's password"),
        ("PLAIN", {"sasl_password_file": None, "sasl_password": "wr0ng"}, "refused the user name or password"),
        ("SCRAM-SHA-512", {"sasl_password_file": None, "sasl_password": "wr0ng"}, "refused the user name or password"),
        ("PLAIN", {"sasl_password_file": None}, "SASL needs"),
        ("OAUTHBEARER", {"sasl_password_file": None, "sasl_password": "wr0ng"}, "127.0.0.1 refused the client's id"),
        ("OAUTHBEARER", {"oauth_scope": "other"}, "refused the (access token|user name)"),
        ("OAUTHBEARER", {"oauth_token_url": None}, "needs an --oauth-token-url"),
        ("PLAIN", {"pipeline": "forbidden"}, "denied access.*forbidden.records"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(ways, monkeypatch, way, change, cause):
    if "reach" in cause or "verify" in cause or "refused" in cause:
        monkeypatch.setattr(client, "_CONNECT_SECONDS", 2)
    settings = replace(ways[way], **change)
    with pytest.raises(UserError, match=cause) as caught:
        prepare(settings)
    assert not any(secret in f"{caught.value} {settings!r}" for secret in (PASSWORD, "wr0ng"))


def test_a_password_reaches_the_stages_but_no_argument_or_log(ways):
    sasl = ways["SCRAM-SHA-512"]
    given = [
        "--bootstrap-servers",
        sasl.servers,
        "--pipeline=secure-up",
        "--tls-ca",
        sasl.tls_ca,
        "--sasl-username=alice",
    ]
    environment = os.environ | {"STREAM_DETECTOR_SASL_PASSWORD": PASSWORD}
    with running("up", *given, "--label-normal", env=environment) as up:
        wait_for(lambda: "is up" in up.said())
        assert run_command("produce", "simulate:sensors:10", *given, env=environment).returncode == 0
        assert len(read_json(replace(ways["open"], pipeline="secure-up"), "labels", 10)) == 10
        shown = [up.said(), *(" ".join(child.cmdline()) for child in up.children())]
    assert not any(PASSWORD in text for text in shown)
