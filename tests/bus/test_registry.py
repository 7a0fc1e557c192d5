"""Avro and JSON Schema messages, written by confluent-kafka's serialisers, with a registry on loopback."""

import json
import threading
import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from stream_detector.bus.registry import Registry
from stream_detector.core.errors import UserError
from stream_detector.core.stage import Messages
from stream_detector.formats import read_messages
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.registry import RegistrySettings
from tests.kafka_support import flags, make_topics, put, read_json, running, wait_for

NOON = datetime(2024, 3, 14, 12, tzinfo=UTC)
AUTH = "reader:s3cret"
WIND = {"type": "record", "name": "Wind", "fields": [{"name": "speed", "type": "float"}]}
FIELDS = {"station": "string", "taken": {"type": "long", "logicalType": "timestamp-millis"}, "temp": ["null", "double"]}
READING = {
    "type": "record",
    "name": "Reading",
    "fields": [{"name": n, "type": t} for n, t in (FIELDS | {"wind": "Wind"}).items()],
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        entry = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject, entries = self.path.split("?")[0].split("/")[2], self.server.entries
        entries.append(entry | {"id": len(entries) + 1, "subject": subject, "version": 1})
        self.reply(200, entries[-1])

    def do_GET(self):
        self.server.asked += 1
        _, kind, subject, number, *_ = self.path.split("?")[0].split("/")
        key, wanted = ("id", int(number)) if kind == "schemas" else ("subject", subject)
        found = [entry for entry in self.server.entries if entry[key] == wanted]
        if self.server.trouble:
            self.reply(self.server.trouble, {"error_code": self.server.trouble})
        elif self.headers["Authorization"] != f"Basic {b64encode(AUTH.encode()).decode()}":
            self.reply(401, {"error_code": 401})
        else:
            self.reply(*((200, found[0]) if found else (404, {"error_code": 40403})))

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.entries, server.trouble, server.asked = [], None, 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.client = SchemaRegistryClient({"url": server.url, "basic.auth.user.info": AUTH})
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def serialised(serialiser, values, field=MessageField.VALUE):
    return [serialiser(value, SerializationContext("readings", field)) for value in values]


def avro(registry, temperatures):
    registry.client.register_schema("wind", Schema(json.dumps(WIND), "AVRO"))
    schema = Schema(json.dumps(READING), "AVRO", [SchemaReference("Wind", "wind", 1)])
    times = (NOON + timedelta(minutes=n) for n in range(len(temperatures)))
    readings = [
        {"station": "a", "taken": t, "temp": v, "wind": {"speed": 2}} for t, v in zip(times, temperatures, strict=True)
    ]
    return serialised(AvroSerializer(registry.client, schema), readings)


def read(registry, values, keys=(), **settings):
    client = Registry(RegistrySettings(registry.url, AUTH))
    (schemas,) = wait_for(lambda: (found := client.schemas([*values, *keys])) is not None and [found])
    return list(read_messages(Messages(values, [""] * len(values), keys, (), schemas), ReadSettings(**settings)))


def test_avro_and_json_schema_beside_plain_json(registry):
    plain = {"station": "a", "time": NOON.isoformat(), "temp": 3}
    schemed = serialised(JSONSerializer('{"title":"R","type":"object"}', registry.client), [plain])
    (records,) = read(registry, [*avro(registry, [1.5, None]), *schemed, json.dumps(plain).encode()])
    assert records.table["entity", "temp", "wind.speed"].rows() == [
        ("a", 1.5, 2),
        ("a", None, 2),
        *[("a", 3, None)] * 2,
    ]
    assert records.table["time"].to_list() == [NOON, NOON + timedelta(minutes=1), NOON, NOON]


def test_an_avro_key_as_the_entity(registry):
    keys = serialised(AvroSerializer(registry.client, '"string"'), ["Mühle"], MessageField.KEY)
    assert read(registry, [b'{"a":1}'], keys, key_as_entity=True)[0].table.row(0) == ("Mühle", 1)


def test_what_cannot_be_read_is_refused_by_name(registry):
    number = registry.client.register_schema("p", Schema('syntax = "proto3"; message R { int32 a = 1; }', "PROTOBUF"))
    (whole,) = avro(registry, [1])
    rejects = read(registry, [b"\0" + number.to_bytes(4) + b"\0\x08\x01", b"\0\0\0\0\x63\x02", whole[:-3]])
    causes = ["Protobuf is not read", "it names schema 99, which is unknown", "not Avro of schema"]
    assert [reject.cause[: len(cause)] for reject, cause in zip(rejects, causes, strict=True)] == causes
    assert "--schema-registry" in next(read_messages(Messages([whole], [""]), ReadSettings())).cause


@pytest.mark.parametrize("status", [401, 404, 503])
def test_only_the_registrys_own_word_makes_a_schema_unknown(registry, status, caplog):
    values, client, registry.trouble = avro(registry, [1]), Registry(RegistrySettings(registry.url, AUTH)), status
    assert client.schemas(values) is None
    wait_for(lambda: "waiting for the schema registry" in caplog.text)
    assert client.schemas(values) is None
    assert "s3cret" not in caplog.text


def test_a_password_in_the_address_is_refused():
    with pytest.raises(UserError, match="SCHEMA_REGISTRY_AUTH"):
        Registry(RegistrySettings("http://reader:s3cret@127.0.0.1:1"))


def test_an_outage_delays_records_and_loses_none(registry, cluster, monkeypatch):
    monkeypatch.setenv("STREAM_DETECTOR_SCHEMA_REGISTRY_AUTH", AUTH)
    values, registry.trouble, asked = avro(registry, list(range(200))), 503, registry.asked
    make_topics(cluster)
    put(cluster, "records", [*values[:100], {"station": "a", "temp": -1}, *values[100:]])
    with running("up", "--no-console", "--label-normal", "--schema-registry", registry.url, *flags(cluster)):
        wait_for(lambda: registry.asked >= asked + 2)
        time.sleep(0.5)
        assert read_json(cluster, "labels") == []
        registry.trouble = None
        labels = read_json(cluster, "labels", at_least=201)
    assert [label["temp"] for label in labels] == [*range(100), -1, *range(100, 200)]
    assert read_json(cluster, "rejected") == []
