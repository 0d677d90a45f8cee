import ssl
from urllib.parse import urlsplit

import pytest
import trustme

from slotwise.executors.protocol import Unreachable
from slotwise.standin import StandIn
from tests.executors.contract import start
from tests.support.proxy import proxy_to
from tests.support.tableau import refresh


@pytest.fixture
def ca_file(tmp_path):
    return tmp_path / "ca.pem"


@pytest.fixture
def tableau(ca_file):
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(ca_file)
    with StandIn(tls=context) as tableau:
        yield tableau


def test_a_private_ca_is_trusted_only_when_it_is_named(tableau, orders, connect, ca_file):
    with pytest.raises(Unreachable, match="name that in `ca_file`"):
        start(connect(), refresh())
    assert tableau.requests() == []
    assert start(connect(settings={"ca_file": str(ca_file)}), refresh()).job_id


def test_a_bad_ca_file_is_named_and_can_be_mended_without_a_restart(orders, connect, ca_file):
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
