import pytest

from stream_detector.bus import group, worker


@pytest.fixture(autouse=True)
def _quick_to_stop(monkeypatch):
    monkeypatch.setattr(group, "_LONG_FETCH_MS", 100)
    monkeypatch.setattr(worker, "_IDLE_SECONDS", 0.1)
