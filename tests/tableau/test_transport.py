import socket
import ssl
from urllib.parse import urlsplit

import pytest
import trustme

from slotwise.executors.protocol import Unreachable
from slotwise.standin import Fault, StandIn
from tests.executors.contract import start
from tests.support.proxy import proxy_to, without_proxy_variables
from tests.support.tableau import refresh

HOST = "tableau.test"


@pytest.fixture
def ca_file(tmp_path):
    return tmp_path / "ca.pem"


@pytest.fixture
def tableau(ca_file):
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1", HOST).configure_cert(context)
    ca.cert_pem.write_to_path(ca_file)
    with StandIn(tls=context) as tableau:
        yield tableau


def test_a_private_ca_is_trusted_only_when_it_is_named(tableau, orders, connect, ca_file):
    with pytest.raises(Unreachable, match="the certificate authority file"):
        start(connect(), refresh())
    assert tableau.requests() == []
    assert start(connect(settings={"ca_file": str(ca_file)}), refresh()).job_id


def test_a_bad_ca_file_is_named_and_can_be_fixed_without_a_restart(orders, connect, ca_file):
    pem = ca_file.read_bytes()
    ca_file.unlink()
    executor = connect(settings={"ca_file": str(ca_file)})
    with pytest.raises(Unreachable, match=r"ca\.pem cannot be read here"):
        executor.probe()
    ca_file.write_bytes(ssl.PEM_cert_to_DER_cert(pem.decode()))
    with pytest.raises(Unreachable, match="no certificate in PEM form"):
        executor.probe()
    ca_file.write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))  # as Notepad saves it
    assert start(executor, refresh()).job_id


def test_a_ca_file_may_be_in_the_home_folder(orders, connect, ca_file, monkeypatch):
    monkeypatch.setenv("HOME", str(ca_file.parent))
    assert start(connect(settings={"ca_file": "~/ca.pem"}), refresh()).job_id


def test_every_connection_goes_through_the_proxy(tableau, orders, connect, ca_file):
    with proxy_to(urlsplit(tableau.url).port) as proxy:
        start(connect(settings={"ca_file": str(ca_file), "proxy": proxy.url}), refresh())
    assert proxy.tunnels == len({request.connection for request in tableau.requests()}) >= 2


def test_a_proxy_that_refuses_holds_work_and_is_named(tableau, orders, connect, ca_file):
    with proxy_to(None) as proxy:
        executor = connect(settings={"ca_file": str(ca_file), "proxy": proxy.url})
        with pytest.raises(Unreachable, match=f"through the proxy {proxy.url}: 403"):
            start(executor, refresh())
    assert tableau.requests() == []


@pytest.fixture
def connect_remote(tableau, orders, connect, ca_file, monkeypatch):
    """Connects to the stand-in by a name that does not look like this machine's."""
    without_proxy_variables(monkeypatch)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    url = f"https://{HOST}:{urlsplit(tableau.url).port}"
    return lambda **more: connect(settings={"url": url, "ca_file": str(ca_file), **more})


@pytest.mark.parametrize(
    ("no_proxy", "is_used"),
    [
        ("localhost,fd00:1::/64", True),
        ("[::1]:80, 10.0.0.0/8,*.example.com,a:b:c,<local>", True),
        ("leau.test,tableau.test:1", True),
        ("fd00:1::/64,.test", False),
        ("localhost, TABLEAU.test", False),
        ("https://tableau.test", False),
        ("localhost,*", False),
    ],
)
def test_no_entry_of_no_proxy_stops_a_start(
    tableau, connect_remote, monkeypatch, no_proxy, is_used
):
    with proxy_to(urlsplit(tableau.url).port, HOST) as proxy:
        monkeypatch.setenv("https_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", no_proxy)
        assert start(connect_remote(), refresh()).job_id
    assert bool(proxy.tunnels) == is_used


def test_a_bad_proxy_for_another_scheme_stops_no_start(connect_remote, monkeypatch):
    monkeypatch.setenv("http_proxy", "ftp://localhost")
    assert start(connect_remote(), refresh()).job_id


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("https_proxy", "ftp://ada:hunter2@localhost:1"),
        ("HTTPS_PROXY", "http://ada:hunter2@localhost:port"),
        ("ALL_PROXY", "socks4://localhost:1"),
        ("SSL_CERT_FILE", "/no/such/file"),
    ],
)
def test_a_variable_that_cannot_be_used_is_named(tableau, connect_remote, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(Unreachable, match=name) as raised:
        start(connect_remote(), refresh())
    assert "hunter2" not in str(raised.value)
    assert tableau.requests() == []


def test_a_request_that_cannot_be_built_is_no_possible_start(tableau, orders, connect, ca_file):
    with pytest.raises(Unreachable, match="was not sent"):
        start(connect(settings={"url": "https://a..localhost"}), refresh())
    grant = '<credentials token="é"><site id="1"/><user id="1"/></credentials>'
    tableau.inject(Fault("sign_in", body=f"<tsResponse>{grant}</tsResponse>".encode()))
    with pytest.raises(Unreachable, match="was not sent"):
        start(connect(settings={"ca_file": str(ca_file)}), refresh())
