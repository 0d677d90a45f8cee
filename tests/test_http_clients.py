"""The heartbeat and the command line, under odd proxy variables."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from slotwise.background.heartbeat import _ping
from slotwise.cli.client import ApiClient
from slotwise.cli.exits import CommandError
from slotwise.config.fields.secrets import SecretRef
from tests.support.proxy import without_proxy_variables


class _Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b"[]")


@pytest.fixture
def proxy(monkeypatch):
    """It answers in place of any host, and passes nothing on."""
    without_proxy_variables(monkeypatch)
    with HTTPServer(("127.0.0.1", 0), _Answering) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "localhost,fd00:1::/64")
        monkeypatch.setenv("MONITOR", "http://monitor.test/ping")
        monkeypatch.setenv("SLOTWISE_URL", "http://slotwise.test")
        monkeypatch.setenv("SLOTWISE_TOKEN", "token")
        yield server
        server.shutdown()


def test_a_network_in_no_proxy_stops_no_request(proxy):
    assert _ping(SecretRef(secret_env="MONITOR")) is None
    assert ApiClient().get("/runs") == []
    assert proxy.asked == ["http://monitor.test/ping", "http://slotwise.test/api/v1/runs"]


def test_a_proxy_that_cannot_be_used_is_named(proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", "ftp://localhost")
    assert "http_proxy" in _ping(SecretRef(secret_env="MONITOR"))
    with pytest.raises(CommandError, match="http_proxy"):
        ApiClient().get("/runs")
