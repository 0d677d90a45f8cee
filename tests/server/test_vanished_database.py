"""A SQLite file that is deleted or replaced under a running node."""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from slotwise.store.cluster import lease
from slotwise.store.db.database import Database, DatabaseDown
from tests.support.server import command_task, in_process, site_file
from tests.support.waiting import eventually

ACCIDENTS = {
    "deleted": "rm -f *.db*",
    "moved": "mv slotwise.db elsewhere",
    "replaced": "cp {other} new && mv new slotwise.db",
    "log deleted": "rm slotwise.db-wal",
    "folder deleted": 'rm -r "$PWD"',
}


def shell(command, folder):
    subprocess.run(command, shell=True, cwd=folder, check=True)


def recovery_command_in(caplog):
    return eventually(lambda: re.findall("Stop this node, run `(.*?)`", caplog.text), 10)[-1]


@pytest.mark.slow
@pytest.mark.parametrize("accident", ACCIDENTS)
def test_the_node_says_so_refuses_changes_and_its_log_gives_the_data_back(
    accident, tmp_path, migrated_file, caplog
):
    home = tmp_path / "home"
    with in_process(home) as server:
        server.apply(site_file("fin", {"load": command_task()}))
        visitor, bearer = server.visitor(), f"Bearer {server.folder.read('token')}"
        shell(ACCIDENTS[accident].format(other=migrated_file), home)
        left = set(home.glob("slotwise.db*"))
        refused = visitor.post(
            "/api/v1/triggers", json={"names": ["fin/load"]}, headers={"Authorization": bearer}
        )
        for reply in (visitor.get("/readyz"), refused):
            assert (reply.status_code, "deleted or replaced" in reply.text) == (503, True)
            assert str(home) not in reply.text
        command = recovery_command_in(caplog)
    assert set(home.glob("slotwise.db*")) <= left
    shell(command, tmp_path)
    with in_process(home) as server:
        [run] = server.post("/triggers", names=["fin/load"])
        assert run["id"] == 1
        assert server.result(run)["succeeded"]


@pytest.mark.slow
def test_a_run_that_waits_does_not_start_until_the_data_is_back(tmp_path, latch, caplog):
    home, mark = tmp_path / "home", tmp_path / "mark"
    tasks = {"a": command_task(latch.command), "b": command_task(f"echo once >> {mark}")}
    with in_process(home) as server:
        server.apply(site_file("fin", tasks, {"etl": {"type": "local", "slots": 1}}))
        [first] = server.post("/triggers", names=["fin/a"])
        eventually(latch.starts)
        [second] = server.post("/triggers", names=["fin/b"])
        shell("rm -f *.db*", home)
        latch.open()
        command = recovery_command_in(caplog)
    assert not mark.exists()
    shell(command, home)
    with in_process(home) as server:
        assert server.result(first)["succeeded"] and server.result(second)["succeeded"]
    assert (latch.starts(), mark.read_text()) == (1, "once\n")


def test_a_copy_that_could_not_be_made_is_made_as_the_node_stops(tmp_path, caplog):
    (home := tmp_path / "home").mkdir()
    with in_process(tmp_path / "state", f"sqlite:///{home}/slotwise.db") as server:
        server.apply(site_file("fin", {"load": command_task()}))
        home.rename(tmp_path / "away")
        home.touch()  # in the way of the folder
        eventually(lambda: "could not be saved" in caplog.text, 10)
        home.unlink()
    [copy] = home.iterdir()
    assert (str(copy) in recovery_command_in(caplog), copy.stat().st_mode & 0o777) == (True, 0o600)


@pytest.fixture
def opened(migrated_file, tmp_path):
    file = shutil.copy(migrated_file, tmp_path / "slotwise.db")
    with closing(Database(f"sqlite:///{file}")) as database:
        lease.acquire(database, "holder", "a")
        yield database


def test_a_commit_is_not_confirmed_if_the_file_went_meanwhile(opened):
    with pytest.raises(DatabaseDown, match="deleted or replaced"), opened.write():
        opened.file.unlink()


def test_a_file_that_is_emptied_counts_as_gone(opened):
    shell(": > slotwise.db", opened.file.parent)
    with pytest.raises(DatabaseDown, match="deleted or replaced"):
        lease.acquire(opened, "holder", "a")


def test_a_file_that_is_moved_back_is_used_again(opened, tmp_path):
    opened.file.rename(tmp_path / "away")
    with pytest.raises(DatabaseDown, match="deleted or replaced"):
        lease.acquire(opened, "holder", "a")
    (tmp_path / "away").rename(opened.file)
    assert lease.acquire(opened, "holder", "a").epoch == 2


def test_another_programs_checkpoint_and_vacuum_are_no_loss(opened):
    with closing(sqlite3.connect(opened.file, isolation_level=None)) as other:
        other.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    opened.engine.dispose()
    assert lease.acquire(opened, "holder", "a").epoch == 2
