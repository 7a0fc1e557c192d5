"""Runs our containers' command lines and settings as plain processes, on loopback.

They lack the packages that the image leaves out. Paths move to a scratch folder, NOAA is a server of the tests' own,
and the CronJob skips its genetic search. The broker is real: with the Compose file's properties for Compose, and with
SCRAM over TLS for Kubernetes.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from stream_detector.bus.broker import free_port
from tests.kafka_support import running
from tests.offline import SERVICES
from tests.producers.noaa.loopback import HOUR, NOW

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
LEFT_OUT = re.findall(r"(?m)^\w+", (DEPLOY / "image" / "left-out.txt").read_text())


def output_of(program, *arguments, **options):
    if not shutil.which(program) and not os.environ.get("CI"):
        pytest.skip(f"{program} is not on PATH")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def image_instruction(name):
    """The rest of the Dockerfile's last such line."""
    text = (DEPLOY / "image" / "Dockerfile").read_text().replace("\\\n", " ")
    return re.findall(rf"(?m)^{name} (.*)", text)[-1]


def leave_out_packages(folder):
    """The variable that hides from a process what the image lacks."""
    for name in LEFT_OUT:
        (folder / f"{name}.py").write_text("raise ModuleNotFoundError(f'No module {__name__}', name=__name__)")
    return {"PYTHONPATH": str(folder)}


def observe_heat(noaa, *stations):
    """Give each station a recent temperature that cannot be, which is an outlier even during the warm-up."""
    for station in stations:
        noaa.observe(station, int(time.time() - NOW) // HOUR, air=95.0)


class Container:
    """Has ports and a root folder of its own, as a container would."""

    def __init__(self, root):
        self.root, self.ports, self.process = root, defaultdict(free_port), None

    def answers(self, port, path):
        assert self.process.poll() is None, self.process.said()
        try:
            return httpx.get(f"http://127.0.0.1:{self.ports[port]}{path}", trust_env=False, timeout=30).is_success
        except httpx.TransportError:
            return False

    def has_finished(self):
        assert self.process.poll() in (None, 0), self.process.said()
        return self.process.poll() == 0


class Host:
    """Starts containers, whose only NOAA is the given loopback server."""

    def __init__(self, folder, noaa):
        self._stack = ExitStack()
        self._folder, self._noaa, self._processes = folder, noaa, []

    def start(self, name, arguments, settings, files=None):
        assert json.loads(image_instruction("ENTRYPOINT")) == ["stream-detector"]
        container = Container(self._folder / name)
        for path, content in (files or {}).items():
            (file := container.root / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)

        image = dict(pair.split("=", 1) for pair in shlex.split(image_instruction("ENV")) if pair[:5] != "PATH=")
        given = {key: re.sub("^/", f"{container.root}/", value) for key, value in (image | settings).items()}
        assert given["STREAM_DETECTOR_METRICS_HOST"] == "0.0.0.0", "neither probes nor Prometheus would reach it"
        assert given["STREAM_DETECTOR_BOOTSTRAP_SERVERS"].startswith("127.0.0.1:")
        assert not any("://" in argument for argument in arguments), "a flag would outrank the loopback server"
        local = {
            "STREAM_DETECTOR_METRICS_HOST": "127.0.0.1",
            "STREAM_DETECTOR_METRICS_PORT": str(container.ports[int(given["STREAM_DETECTOR_METRICS_PORT"])]),
            "STREAM_DETECTOR_CONSOLE_HOST": "127.0.0.1",
            "STREAM_DETECTOR_CONSOLE_PORT": str(container.ports[int(given.get("STREAM_DETECTOR_CONSOLE_PORT", 0))]),
            **leave_out_packages(self._folder),
            **{f"STREAM_DETECTOR_{service}_URL": self._noaa.url for service in SERVICES},
        }
        container.process = self._stack.enter_context(running(*arguments, env=os.environ | given | local))
        self._processes.append(container.process)
        return container

    def __enter__(self):
        return self

    def __exit__(self, *error):
        """Stop them all at once. Each must end well, and within the shortest grace that the files give."""
        with self._stack:
            for process in self._processes:
                if process.poll() is None:
                    process.terminate()
            assert [process.wait(20) for process in self._processes] == [0] * len(self._processes)
