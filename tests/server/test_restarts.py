import json
import signal

import pytest

from tests.support.postgres import HOW_TO_GET, Postgres, programs_folder
from tests.support.server import command_task, site_file
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ONE_SLOT = {"etl": {"type": "local", "slots": 1}}


def test_a_killed_server_loses_nothing_runs_nothing_twice_and_a_wait_outlasts_it(
    new_server, database_url, latch, file, tmp_path
):
    tasks = {name: command_task(f"echo {name} >> {tmp_path}/ran") for name in ("after", "other")}
    tasks["load"] = command_task(latch.command)
    file.write_text(site_file("fin", tasks, ONE_SLOT, chains={"all": {"steps": ["load", "after"]}}))
    server = new_server(database_url).start(file)
    waiter = server.spawn("trigger", "fin/all", "--wait", "--key", "night-1", "--json")
    eventually(latch.starts)
    [other] = server.post("/triggers", names=["fin/other"])
    assert (other["status"], other["reason"]) == ("queued", "slots")

    server.stop(signal.SIGKILL)
    latch.open()
    server.start(file)

    out, err = waiter.communicate(timeout=60)
    assert waiter.returncode == 0, err
    [chain] = json.loads(out)
    assert server.result(other)["succeeded"]
    assert server.post("/triggers", names=["fin/all"], key="night-1")[0]["id"] == chain["id"]
    runs = {run["name"]: run for run in server.get("/runs")}
    assert [run["status"] for run in server.get("/runs")] == ["succeeded"] * 4
    assert latch.starts() == 1
    assert sorted((tmp_path / "ran").read_text().split()) == ["after", "other"]
    [output] = server.get(f"/runs/{runs['fin/load']['id']}/logs")["outputs"]
    assert output["text"] == "began\ndone\n"


def test_a_clean_stop_leaves_work_running_and_an_unchanged_file_undoes_no_edit(
    new_server, latch, file
):
    file.write_text(site_file("fin", {"load": command_task(latch.command, priority=30)}))
    server = new_server().start(file)
    [run] = server.post("/runs", names=["fin/load"])
    eventually(latch.starts)
    server.apply(site_file("fin", {"load": command_task(latch.command, priority=70)}))

    assert server.stop(signal.SIGINT) == 0
    stopped = server.slotwise("runs")
    assert stopped.returncode == 3
    assert "No Slotwise server is running" in stopped.stderr

    server.start(file)
    assert [task["priority"] for task in server.get("/tasks")] == [70]
    assert server.get(f"/runs/{run['id']}")["status"] == "running"
    latch.open()
    assert server.result(run)["succeeded"]

    server.request("PUT", "/switch", json={"off": True}).raise_for_status()
    assert server.stop() == 0
    file.write_text(site_file("fin", {"load": command_task(priority=20), "new": command_task()}))
    server.start(file)
    assert [task["priority"] for task in server.get("/tasks")] == [20, None]
    assert "Traceback" not in server.log.read_text()


@pytest.mark.skipif(not programs_folder(), reason=HOW_TO_GET)
def test_work_resumes_unaided_when_the_database_comes_back(new_server, latch, file, request):
    postgres = Postgres()
    request.addfinalizer(postgres.remove)
    tasks = {"load": command_task(latch.command), "next": command_task()}
    file.write_text(site_file("fin", tasks, ONE_SLOT))
    server = new_server(postgres.new_database()).start(file)
    runs = server.post("/runs", names=["fin/load", "fin/next"])
    eventually(latch.starts)

    postgres.stop()
    try:
        eventually(lambda: server.probe() == 503)
        assert server.probe("/healthz") == 200
        refused = server.request("GET", "/runs")
        assert (refused.status_code, refused.json()["error"]["code"]) == (503, "database_down")
        latch.open()
    finally:
        postgres.start()

    eventually(lambda: server.probe() == 200)
    assert [server.result(run)["succeeded"] for run in runs] == [True, True]
    assert latch.starts() == 1
