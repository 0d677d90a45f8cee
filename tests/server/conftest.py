import pytest

from tests.support.server import Latch, ServerProcess


@pytest.fixture
def new_server(tmp_path):
    servers = []

    def make(database_url=None, home="home"):
        servers.append(ServerProcess(tmp_path / home, database_url))
        return servers[-1]

    yield make
    for server in servers:
        server.close()


@pytest.fixture
def latch(tmp_path):
    latch = Latch(tmp_path)
    yield latch
    latch.open()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "slotwise.yaml"
