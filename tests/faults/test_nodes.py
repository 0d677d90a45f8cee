"""Nodes as real processes on a real PostgreSQL."""

import json
import signal
import time
from datetime import datetime
from itertools import pairwise

import pytest

from slotwise.standin import StandIn
from tests.support.server import LOCAL, command_task, site_file
from tests.support.tableau import HELD, environment_body
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def leader_and_standby(cluster, *skews_s):
    pair = [cluster.add(name, skew_s) for name, skew_s in zip("ab", skews_s or (0, 0), strict=True)]
    for node in [node.launch() for node in pair]:
        node.wait_until_ready()
    leader = eventually(cluster.leader)
    return leader, next(node for node in pair if node is not leader)


def states(node):
    return {row["name"]: row["state"] for row in node.get("/nodes")}


def status(node, run):
    return node.get(f"/runs/{run['id']}")["status"]


def test_a_standby_adopts_a_killed_leaders_job_and_goes_on_with_its_chain(cluster, tmp_path):
    leader, standby = leader_and_standby(cluster)
    with StandIn() as tableau:
        orders = tableau.add_site("fin").add_datasource("Data/orders", HELD)
        tasks = {"orders": {"environment": "prod", "datasource": "Data/orders"}}
        environments = {**LOCAL, "prod": environment_body(tableau, tmp_path, poll_every="50ms")}
        chains = {"both": {"steps": ["orders", "tell"]}}
        tasks["tell"] = command_task()
        standby.apply(site_file("fin", tasks, environments, chains=chains))
        [chain] = standby.post("/triggers", names=["fin/both"])
        eventually(lambda: standby.get("/runs", name="fin/orders", status="running"))

        leader.stop(signal.SIGKILL)
        eventually(lambda: states(standby) == {leader.name: "silent", standby.name: "leader"})
        [job] = tableau.jobs(orders)
        tableau.release(job)
        assert standby.result(chain)["succeeded"]
        assert tableau.jobs(orders) == [job]

    listed = json.loads(standby.slotwise("nodes", "--json").stdout)
    assert [node["name"] for node in listed if node["leader"]] == [standby.name]
    ends = [line for line in standby.logged() if line.get("event") == "run_ended"]
    assert {(it["name"], it["site"], it["environment"], it["status"]) for it in ends} == {
        ("fin/orders", "fin", "prod", "succeeded"),
        ("fin/tell", "fin", "etl", "succeeded"),
        ("fin/both", "fin", None, "succeeded"),
    }


def test_a_node_that_was_cut_off_reports_its_commands_and_relays_a_cancel(cluster, new_latch):
    former, standby = leader_and_standby(cluster)
    ending, cancelled = new_latch("ending"), new_latch("cancelled")
    tasks = {"a": command_task(f"{ending.command}; exit 7"), "b": command_task(cancelled.command)}
    former.apply(site_file("fin", tasks))
    a, b = former.post("/triggers", names=["fin/a", "fin/b"])
    eventually(lambda: status(standby, a) == status(standby, b) == "running")

    former.link.cut()
    assert cluster.wait_for_leader_other_than(former) is standby
    eventually(lambda: "database" in (former.why_not_ready() or ""))
    assert former.probe("/healthz") == 200
    ending.open()
    standby.post(f"/runs/{b['id']}/cancel")
    former.link.restore()

    eventually(lambda: (status(standby, a), status(standby, b)) == ("failed", "cancelled"))
    assert "Exit status 7" in standby.get(f"/runs/{a['id']}")["explanation"]
    assert (ending.starts(), cancelled.starts()) == (1, 1)
    assert former.wait_until_ready() and cluster.leader() is standby


def test_wrong_clocks_neither_double_nor_drop_a_firing_across_handovers(cluster, tmp_path):
    first, second = leader_and_standby(cluster, 3 * 3600, -3 * 3600)
    record, began_at = tmp_path / "record", time.time()
    record.touch()
    setup = json.loads(site_file("fin", {"t": command_task(f"echo >> {record}", schedule="tick")}))

    def see_two_more():
        before = len(record.read_text())
        eventually(lambda: len(record.read_text()) >= before + 2)

    first.apply(json.dumps({**setup, "schedules": {"tick": {"every": "1s"}}}))
    see_two_more()
    for node in (second, first):
        node.apply(json.dumps({"nodes": {"preferred": node.name, "return_after": "0s"}}))
        eventually(lambda node=node: cluster.leader() is node)
        see_two_more()
    first.apply(json.dumps({"schedules": {"tick": {"every": "1s", "enabled": False}}}))
    eventually(lambda: all(run["ended_at"] for run in first.get("/runs")))

    runs = first.get("/runs", limit=1000)
    due = sorted(datetime.fromisoformat(run["due_at"]).timestamp() for run in runs)
    assert {after - before for before, after in pairwise(due)} == {1}
    assert began_at < due[0] and due[-1] < time.time()
    assert sum(run["status"] == "succeeded" for run in runs) == len(record.read_text())
    assert {run["status"] for run in runs} <= {"succeeded", "coalesced"}

    assert first.stop() == 0
    eventually(lambda: states(second) == {first.name: "stopped", second.name: "leader"})


def test_a_node_that_starts_before_its_database_waits_for_it(cluster, tmp_path):
    file = tmp_path / "slotwise.yaml"
    file.write_text(site_file("fin", {"load": command_task()}))
    node, impatient = cluster.add("a"), cluster.add("b")
    for each in (node, impatient):
        each.link.cut()
        each.launch(str(file))
    eventually(lambda: node.probe("/healthz") == impatient.probe("/healthz") == 200, 90)
    eventually(lambda: "The database cannot be used" in node.why_not_ready())
    assert node.request("GET", "/runs").json()["error"]["code"] == "starting"
    assert impatient.stop() == 0

    node.link.restore()
    [run] = node.wait_until_ready().post("/triggers", names=["fin/load"])
    assert node.result(run)["succeeded"]
