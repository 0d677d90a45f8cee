import pytest
from argon2 import PasswordHasher

from slotwise.services.people import passwords
from tests.support.server import command_task, in_process, site_file


@pytest.fixture(autouse=True)
def cheap_hashes(monkeypatch):
    monkeypatch.setattr(passwords, "_hasher", PasswordHasher(1, 8, 1))


@pytest.fixture
def server(tmp_path):
    with in_process(tmp_path / "home") as server:
        tasks = {
            "orders": command_task(owner="Ann@Example.com"),
            "stock": command_task(owner="bob"),
        }
        server.apply(site_file("fin", tasks))
        yield server


@pytest.fixture
def later(monkeypatch):
    """Moves the time by which a server's sessions, links and counts run out."""

    def move(server, seconds):
        now = server.backend.database.now
        monkeypatch.setattr(server.backend.database, "now", lambda: now() + seconds)

    return move
