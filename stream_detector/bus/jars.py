"""Apache Kafka's jars: fetched once by their Maven coordinates, and checked against pinned sums at every start."""

import hashlib
import logging
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import platformdirs

from stream_detector.core.errors import UserError

_log = logging.getLogger(__name__)


class Jar(NamedTuple):
    sha256: str
    coordinates: str  # group:artifact:version

    @property
    def path(self) -> Path:
        _, artifact, version = self.coordinates.split(":")
        return platformdirs.user_cache_path("stream-detector") / "jars" / f"{artifact}-{version}.jar"

    def matches(self, path: Path) -> bool:
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


def pinned_jars() -> list[Jar]:
    return [Jar(*line.split()) for line in (files("stream_detector.bus") / "jars.sha256").read_text().splitlines()]


def fetch(jars: list[Jar], repository: str | None = None) -> list[Path]:
    """Download the jars that are missing or damaged, and give the paths of all."""
    if missing := [jar for jar in jars if not jar.matches(jar.path)]:
        _log.info("Downloading Apache Kafka (%d jars) to %s", len(missing), missing[0].path.parent)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda jar: _download(jar, repository), missing))
    return [jar.path for jar in jars]


def _download(jar: Jar, repository: str | None) -> None:
    from jgo.maven import MavenContext  # Slow to import, and needed once.

    jar.path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=jar.path.parent) as scratch:
        remotes = {"mirror": repository.rstrip("/")} if repository else None
        maven = MavenContext(repo_cache=Path(scratch), remote_repos=remotes, timeout=30)
        try:
            downloaded = maven.create_dependency(jar.coordinates).artifact.resolve()
        except (OSError, RuntimeError) as error:
            # The error's text holds the address, which may hold a password.
            raise UserError(
                f"cannot download {jar.coordinates} ({type(error).__name__}); "
                "check the network, or name a mirror with --maven-repository"
            ) from error
        if not jar.matches(downloaded):
            raise UserError(f"the download of {jar.coordinates} does not match its pinned SHA-256 sum")
        downloaded.replace(jar.path)
