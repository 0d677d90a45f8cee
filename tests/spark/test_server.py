"""A Slotwise server, as a process, in front of the cluster."""

import signal
from contextlib import closing

import pytest

from tests.spark.cluster import TIMEOUT_S, UNPLACEABLE, Gate, free_port, has_ended, script
from tests.support.server import ServerProcess, site_file
from tests.support.waiting import eventually


@pytest.fixture
def server(tmp_path):
    with closing(ServerProcess(tmp_path / "home")) as server:
        yield server.start()


def define(server, environment, **works):
    tasks = {name: {"environment": "cluster", **work} for name, work in works.items()}
    server.apply(site_file("sales", tasks, {"cluster": environment}))


def trigger(server, name):
    return server.post("/triggers", names=[f"sales/{name}"])[0]


def now(server, run):
    return server.get(f"/runs/{run['id']}")


def ended(server, run):
    eventually(lambda: now(server, run)["ended_at"], TIMEOUT_S)
    return now(server, run)


def test_a_site_limit_holds_and_runs_end_as_their_applications_do(cluster, server, tmp_path):
    gate, failing = Gate(tmp_path), script(tmp_path, "raise OSError('the warehouse is closed')")
    limits = {"default": {"concurrent": {"spark": 1}}}
    define(server, cluster.environment(limits=limits), first=gate.work, second={"spark": failing})
    first, second = trigger(server, "first"), trigger(server, "second")
    gate.reached()
    assert now(server, second)["reason"] == "site_limit"
    assert len(cluster.page()["activedrivers"]) == 1
    gate.open()
    assert ended(server, first)["status"] == "succeeded"
    end = ended(server, second)
    assert (end["status"], end["reason"]) == ("failed", "error")
    assert "OSError: the warehouse is closed" in end["explanation"]
    assert "Traceback" in server.slotwise("logs", second["id"]).stdout


def test_a_killed_server_adopts_its_drivers_and_can_cancel_them(cluster, server, tmp_path):
    ending, lasting = Gate(tmp_path), Gate(tmp_path)
    define(server, cluster.environment(), ending=ending.work, lasting=lasting.work)
    before = cluster.drivers().keys()
    done, doomed = trigger(server, "ending"), trigger(server, "lasting")
    ending.reached()
    python = lasting.reached()
    server.stop(signal.SIGKILL)
    ending.open()
    eventually(lambda: len(cluster.page()["activedrivers"]) == 1, TIMEOUT_S)
    server.start()
    assert ended(server, done)["status"] == "succeeded"
    assert not has_ended(python)
    server.post(f"/runs/{doomed['id']}/cancel")
    assert ended(server, doomed)["status"] == "cancelled"
    eventually(lambda: has_ended(python))
    assert len(cluster.drivers().keys() - before) == 2


def test_an_unplaceable_driver_waits_uncharged_until_its_timeout(cluster, server, tmp_path):
    huge = {"spark": script(tmp_path, "pass"), "conf": UNPLACEABLE}
    define(server, cluster.environment(), waits=huge, hurried=huge | {"timeout": "2s"})
    waits, hurried = trigger(server, "waits"), trigger(server, "hurried")
    assert ended(server, hurried)["reason"] == "timeout"
    assert "cluster has accepted it, and has kept it waiting" in now(server, waits)["explanation"]
    assert [it["state"] for it in cluster.page()["activedrivers"]] == ["SUBMITTED"]
    assert [it["hours_last_24h"] for it in server.get("/usage")] == [0]


def test_work_is_held_while_no_master_answers(cluster, server, tmp_path):
    work = {"spark": script(tmp_path, "pass")}
    define(server, cluster.environment(url=f"127.0.0.1:{free_port()}"), load=work)
    run = trigger(server, "load")
    eventually(lambda: now(server, run)["status"] == "held")
    define(server, cluster.environment(), load=work)
    assert ended(server, run)["status"] == "succeeded"
