import functools
import hashlib
import http.server
import ipaddress
import threading

import psutil
import pytest

from stream_detector.bus import jars
from stream_detector.bus.broker import free_port
from stream_detector.core.errors import UserError
from tests.kafka_support import running, wait_for
from tests.support import run_command


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A repository with one jar, and an empty cache."""
    monkeypatch.setattr(jars.platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    folder = tmp_path / "org" / "thing" / "1"
    folder.mkdir(parents=True)
    (folder / "thing-1.jar").write_bytes(b"content")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_jar_is_cached_and_fetched_again_if_damaged(mirror):
    jar = jars.Jar(hashlib.sha256(b"content").hexdigest(), "org:thing:1")
    (path,) = jars.fetch([jar], mirror)
    assert jars.fetch([jar], mirror + "absent") == [path]
    path.write_bytes(b"damaged")
    assert jars.fetch([jar], mirror)[0].read_bytes() == b"content"


@pytest.mark.parametrize(
    ("coordinates", "cause"), [("org:thing:1", "pinned SHA-256"), ("org:thing:2", "cannot download")]
)
def test_a_wrong_or_missing_jar_is_never_kept(mirror, coordinates, cause):
    jar = jars.Jar("0" * 64, coordinates)
    with pytest.raises(UserError, match=cause):
        jars.fetch([jar], mirror)
    assert list(jar.path.parent.iterdir()) == []


@pytest.mark.kafka
def test_the_broker_listens_on_loopback_only_and_leaves_nothing_behind(tmp_path):
    folder, port = tmp_path / "dätä dir", free_port()
    with running("broker", "--port", port, "--data-dir", folder) as broker:
        wait_for(lambda: "ready" in broker.said() or broker.poll() is not None)
        (java,) = (child for child in broker.children() if child.name() == "java")
        listening = [each.laddr for each in java.net_connections() if each.status == psutil.CONN_LISTEN]
        assert port in [address.port for address in listening]
        assert all(ipaddress.ip_address(address.ip).is_loopback for address in listening)
        assert "cannot listen on port" in run_command("broker", "--port", port, "--data-dir", tmp_path).stderr
        assert "lock" in run_command("broker", "--port", free_port(), "--data-dir", folder).stderr
        broker.terminate()
        assert broker.wait(60) == 0
    assert not java.is_running()
