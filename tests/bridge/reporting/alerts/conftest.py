from contextlib import closing

import pytest

from config.monitoring import HEARTBEAT_VARIABLE, URLS_VARIABLE
from tests.bridge.reporting.alerts.servers import MailServer, WebServer


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """A developer's own alerts must get no test's messages."""
    monkeypatch.delenv(URLS_VARIABLE, raising=False)
    monkeypatch.delenv(HEARTBEAT_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def web():
    with closing(WebServer()) as server:
        yield server


@pytest.fixture
def other_web():
    with closing(WebServer()) as server:
        yield server


@pytest.fixture
def mail():
    with closing(MailServer()) as server:
        yield server
