"""A real server on a disk that really fills."""

import errno
import os
import resource
import sqlite3
import subprocess
from contextlib import closing

import httpx
import pytest

from tests.support.server import ServerProcess, command_task, site_file
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


class SmallDisk:
    def __init__(self, folder):
        self._filler = folder / "filler"

    def fill(self, _server):
        with pytest.raises(OSError) as full, self._filler.open("wb", buffering=0) as file:
            for _ in range(10_000):
                file.write(bytes(4096))
        assert full.value.errno == errno.ENOSPC

    def free(self, _server):
        self._filler.unlink()


class Quota:
    """The disk has room, but none of the server's files may grow."""

    def fill(self, server):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))

    def free(self, server):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@pytest.fixture(params=["quota", "tmpfs"] if os.geteuid() == 0 else ["quota"])
def disk(request, tmp_path):
    """A small tmpfs or a quota. The quota is used for both if mounting is not allowed."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if request.param == "quota" or subprocess.run(mount, check=False).returncode:
        yield Quota()
        return
    yield SmallDisk(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_stops_starts_says_so_and_loses_nothing(disk, tmp_path, new_latch):
    at_work, waiting = new_latch("at_work"), new_latch("waiting")
    waiting.open()
    tasks = {"a": command_task(at_work.command), "b": command_task(waiting.command)}
    with closing(ServerProcess(tmp_path / "disk" / "home")) as server:
        server.log = tmp_path / "log"
        server.start().apply(site_file("fin", tasks, {"etl": {"type": "local", "slots": 1}}))
        [first] = server.post("/triggers", names=["fin/a"])
        eventually(lambda: server.get(f"/runs/{first['id']}")["status"] == "running")
        [second] = server.post("/triggers", names=["fin/b"])

        disk.fill(server)
        at_work.open()
        readyz = f"{server.folder.read('url')}/readyz"
        eventually(lambda: "disk is full" in httpx.get(readyz, trust_env=False).text)
        refused = server.slotwise("trigger", "fin/b")
        assert (refused.returncode, "disk is full" in refused.stderr) == (3, True), refused.stderr
        assert (server.probe(), waiting.starts()) == (503, 0)

        disk.free(server)
        assert server.result(first)["succeeded"] and server.result(second)["succeeded"]
        assert (at_work.starts(), waiting.starts(), len(server.get("/runs"))) == (1, 1, 2)
        eventually(lambda: server.probe() == 200)
        assert server.stop() == 0
    assert isinstance(disk, Quota) or "disk is full" in server.log.read_text()
    with closing(sqlite3.connect(server.folder.path / "slotwise.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
