"""No command falls back to a SQLite file that the state folder's server did not use."""

import re
import subprocess
from contextlib import closing

import pytest

from tests.support.server import ServerProcess, command_task, in_process, site_file

pytestmark = pytest.mark.slow


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def node(home):
    with closing(ServerProcess(home)) as node:
        yield node


@pytest.fixture
def use(home):
    """Runs a server on a database, and returns the path of a backup of it."""

    def use(url=None):
        with in_process(home, url) as server:
            server.apply(site_file("fin", {"load": command_task()}))
            return server.post("/backups")["path"]

    return use


def refusal_to_serve(node):
    child = node.spawn("serve", "--port", "0")
    line = child.stderr.readline()
    assert not line.startswith("{"), "it has started"
    assert (child.wait(30), child.stderr.read()) == (3, "")
    return line


def test_without_its_variable_a_postgresql_node_is_neither_restored_nor_started(
    slotwise, use, home, node, postgres, monkeypatch
):
    file = use(url := postgres.new_database())
    for options in ([], ["--replace"]):
        refused = slotwise("restore", file, *options)
        assert (refused.code, "set SLOTWISE_DB" in refused.err) == (3, True)
    assert url in refusal_to_serve(node)
    assert list(home.glob("slotwise.db*")) == []
    assert slotwise("restore", file, "--dry-run").code == 0
    monkeypatch.setenv("SLOTWISE_DB", url)
    assert slotwise("restore", file, "--replace").code == 0


def test_the_file_from_before_a_move_is_replaced_only_when_it_is_named(
    slotwise, use, home, node, postgres, monkeypatch
):
    use()
    file = use(postgres.new_database())
    refused = slotwise("restore", file, "--replace")
    assert refused.code == 3
    monkeypatch.setenv("SLOTWISE_DB", re.search(r"sqlite:\S+", refused.err)[0])
    assert slotwise("restore", file, "--replace").code == 0
    assert node.start().get("/status")["switched_off"]


def test_on_a_fresh_machine_a_backup_from_postgresql_restores_but_replaces_nothing(
    slotwise, use, postgres, tmp_path, monkeypatch
):
    file = use(postgres.new_database())
    monkeypatch.setenv("SLOTWISE_HOME", str(tmp_path / "fresh"))
    refused = slotwise("restore", file, "--replace")
    assert (refused.code, "leave out --replace" in refused.err) == (2, True)
    assert not (tmp_path / "fresh").exists()
    assert slotwise("restore", file).code == 0


def test_a_shell_without_the_state_folder_replaces_nothing(slotwise, use, tmp_path, monkeypatch):
    file = use()
    monkeypatch.delenv("SLOTWISE_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    assert "Set SLOTWISE_HOME" in slotwise("restore", file, "--replace").err
    monkeypatch.setenv("SLOTWISE_HOME", str(tmp_path / "fresh"))
    assert slotwise("restore", file, "--replace").code == 0


def test_a_folder_that_has_lost_its_database_starts_only_once_it_is_restored(
    slotwise, use, home, node
):
    file = use()
    (home / "slotwise.db").unlink()
    assert f"newest backup in {home / 'backups'}" in refusal_to_serve(node)
    assert not (home / "slotwise.db").exists()
    assert slotwise("restore", file, "--replace").code == 0
    assert node.start().get("/status")["switched_off"]


def test_a_moved_folder_with_an_emptied_database_starts_once_its_settings_are_deleted(
    use, home, tmp_path
):
    use()
    (home / "slotwise.db").write_bytes(b"")
    with closing(ServerProcess(home.rename(tmp_path / "moved"))) as node:
        assert f"delete {tmp_path / 'moved' / 'settings'}" in refusal_to_serve(node)
        node.folder.remove("settings")
        assert node.start().get("/runs") == []


def test_a_restart_names_the_copy_that_the_server_saved_though_all_else_is_gone(home, node):
    node.start().apply(site_file("fin", {"load": command_task()}))
    subprocess.run("rm -r *", shell=True, cwd=home, check=True)
    assert node.stop() == 0
    subprocess.run(re.search("`(.*?)`", refusal_to_serve(node))[1], shell=True, check=True)
    assert node.start().post("/triggers", names=["fin/load"])
