"""What an admin watches: the nodes, the metrics, the probes, the heartbeat and the log."""

import json
import logging
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from slotwise.background import heartbeat
from slotwise.engine.cluster import node
from slotwise.engine.engine import Engine
from slotwise.services.operations import metrics
from tests.support.server import command_task, in_process, site_file
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def scrape(server):
    bearer = {"Authorization": f"Bearer {server.folder.read('token')}"}
    reply = server.visitor().get("/metrics", headers=bearer)
    assert reply.status_code == 200, reply.text
    return {
        " ".join([sample.name.removeprefix("slotwise_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(reply.text)
        for sample in family.samples
    }


@pytest.fixture
def server(tmp_path):
    with in_process(tmp_path / "home") as server:
        yield server


@pytest.fixture
def monitor(tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            monitor.pings.append(self.path)
            self.send_response(monitor.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as monitor:
        monitor.pings, monitor.status, monitor.file = [], 200, tmp_path / "ping-url"
        monitor.file.write_text(f"http://127.0.0.1:{monitor.server_port}/s3cret\n")
        monitor.setup = json.dumps({"nodes": {"heartbeat": {"secret_file": str(monitor.file)}}})
        threading.Thread(target=monitor.serve_forever, args=[0.02], daemon=True).start()
        yield monitor
        monitor.shutdown()


def test_a_standby_gives_the_leaders_figures_and_both_are_listed(tmp_path, postgres, latch):
    url = postgres.new_database()
    with in_process(tmp_path / "a", url) as leader, in_process(tmp_path / "b", url) as standby:
        etl = {"type": "local", "slots": 1, "limits": {"default": {"daily_hours": 5}}}
        tasks = {name: command_task(latch.command) for name in "abc"} | {"quick": command_task()}
        standby.apply(site_file("fin", tasks, {"etl": etl}))
        standby.result(standby.post("/triggers", names=["fin/quick"])[0])
        standby.post("/triggers", names=["fin/a", "fin/b", "fin/c"])
        expected = {
            "has_leader": 1,
            "nodes leader": 1,
            "nodes standby": 1,
            "slots etl": 1,
            "slots_used etl": 1,
            "queue_depth etl": 2,
            "site_queue_depth etl fin": 2,
            "site_hours_limit etl fin": 5,
            "recent_runs etl succeeded": 1,
            "recent_runs etl failed": 0,
        }
        eventually(lambda: "last_pass_age_seconds" in scrape(standby))
        for server, leads in ((leader, 1), (standby, 0)):
            figures = scrape(server)
            assert figures.items() >= {**expected, "leader": leads}.items()
            assert figures["longest_wait_seconds etl"] > 0 < figures["site_hours_used etl fin"]
            assert "recent_wait_seconds etl 0.95" in figures

        listed = {each["address"]: each for each in standby.get("/nodes")}
        assert [listed[it.folder.read("url")]["leader"] for it in (leader, standby)] == [
            True,
            False,
        ]
        page = standby.as_user("ann", admin=True).get("/admin/nodes").text
        for each in (leader, standby):  # they have one name, and are told apart
            assert f"test ({each.folder.read('id')[:6]})" in page


def test_only_the_busiest_sites_have_series(server, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_SITES", 2)
    sizes = {"small": 1, 'la"rge': 3, "middle": 2}
    for site, size in sizes.items():
        server.apply(site_file(site, {str(n): command_task() for n in range(size)}))
    server.post("/pause", scope="environment", names=["etl"])
    server.post("/triggers", names=[f"{site}/*" for site in sizes])
    depths = {name: value for name, value in scrape(server).items() if "queue_depth" in name}
    assert depths == {
        "queue_depth etl": 6,
        'site_queue_depth etl la"rge': 3,
        "site_queue_depth etl middle": 2,
    }


def test_a_stuck_leader_fails_its_probe_hands_over_and_recovers(tmp_path, postgres, monkeypatch):
    url, unstuck, step = postgres.new_database(), threading.Event(), Engine.step
    with ExitStack() as stack:
        stuck, standby = (stack.enter_context(in_process(tmp_path / it, url, it)) for it in "ab")
        stack.callback(unstuck.set)

        def step_or_hang(engine, *arguments, **options):
            if engine._node.name == "a":
                unstuck.wait()
            return step(engine, *arguments, **options)

        monkeypatch.setattr(Engine, "step", step_or_hang)
        monkeypatch.setattr(node, "STUCK_AFTER_S", 3.0)
        readyz = f"{stuck.folder.read('url')}/readyz"
        eventually(lambda: "stuck" in httpx.get(readyz, trust_env=False).text)
        eventually(lambda: standby.backend.leader() == "b")
        assert (stuck.probe(), stuck.probe("/healthz")) == (503, 200)
        unstuck.set()
        eventually(lambda: stuck.probe() == 200)


def test_a_disk_that_is_nearly_full_holds_starts_under_a_banner(server, latch, monkeypatch):
    tasks = {"a": command_task(latch.command), "b": command_task()}
    server.apply(site_file("fin", tasks, {"etl": {"type": "local", "slots": 1}}))
    [first] = server.post("/triggers", names=["fin/a"])
    [second] = server.post("/triggers", names=["fin/b"])
    viewer = server.as_user("ann", fin="member")
    with monkeypatch.context() as patch:
        patch.setattr(node, "RESERVE_BYTES", 2**70)
        patch.setattr(node, "RESERVE_SHARE", 2)
        latch.open()
        assert server.result(first)["succeeded"]
        eventually(lambda: "The disk is full" in viewer.get("/banners").text)
        assert server.get(f"/runs/{second['id']}")["status"] == "queued"
        assert server.probe() == 503
    assert server.result(second)["succeeded"]


def test_the_leader_pings_the_monitor(server, monitor):
    server.apply(monitor.setup)
    assert eventually(lambda: monitor.pings) == ["/s3cret"]


@pytest.fixture
def pinger(tmp_path, monitor, monkeypatch):
    monkeypatch.setattr(heartbeat.Heartbeat, "start", lambda _: None)
    with in_process(tmp_path / "home") as server:
        server.apply(monitor.setup)
        monitor.is_scheduling = True
        yield heartbeat.Heartbeat(server.backend.database, lambda: monitor.is_scheduling)


def test_pings_keep_their_pace_and_end_with_the_scheduling(pinger, monitor):
    def pings_by(now_s):
        pinger.step(now_s)
        return len(monitor.pings)

    assert [pings_by(now_s) for now_s in (0, 59, 60)] == [1, 1, 2]
    monitor.status = 500
    assert [pings_by(now_s) for now_s in (120, 129, 130)] == [3, 3, 4]
    monitor.is_scheduling = False
    assert pings_by(1000) == 4


def test_a_ping_that_fails_is_logged_once_without_its_url(pinger, monitor, caplog):
    caplog.set_level(logging.WARNING, "slotwise.background.heartbeat")
    monitor.status = 404
    pinger.step(0)
    pinger.step(100)
    monitor.file.write_text("s3cret")
    pinger.step(200)
    monitor.file.unlink()
    pinger.step(300)
    answered, malformed, missing = (it for it in caplog.messages if "heartbeat" in it)
    assert "404" in answered and "must be a URL" in malformed and "cannot be read" in missing
    assert "s3cret" not in caplog.text


def test_a_run_has_one_line_for_its_start_and_one_for_its_end(server, caplog):
    caplog.set_level(logging.INFO, "slotwise")
    server.apply(site_file("fin", {"load": command_task("echo private; exit 3")}))
    [run] = server.post("/triggers", names=["fin/load"])

    def lines():
        return [it.fields for it in caplog.records if getattr(it, "fields", {}).get("run")]

    eventually(lambda: len(lines()) >= 2)
    assert [(it["event"], it["run"], it.get("reason")) for it in lines()] == [
        ("run_started", run["id"], None),
        ("run_ended", run["id"], "error"),
    ]
    assert "private" not in caplog.text
