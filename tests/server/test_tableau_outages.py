"""A real server, with a Tableau that fails on one site, or hangs as a whole."""

import json
import math
import time

import pytest

from slotwise.standin import Fault, StandIn
from tests.support.server import in_process
from tests.support.tableau import HELD, environment_body, password_keys, read_no_connections
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SITES = [f"site{number}" for number in range(7)]


@pytest.fixture
def tableau():
    with StandIn(backgrounders=8) as tableau:
        tableau.admin.password = "correct horse"
        for name in SITES:
            tableau.add_site(name).add_workbook("Data/board", HELD)
        yield tableau


@pytest.fixture
def server(tableau, tmp_path):
    with in_process(tmp_path / "home") as server:
        yield server


@pytest.fixture
def setup(tableau, tmp_path):
    def setup(**keys):
        prod = environment_body(tableau, tmp_path, slots=8, poll_every="50ms") | keys
        tasks = {"tasks": {"board": {"environment": "prod", "workbook": "Data/board"}}}
        return json.dumps({"environments": {"prod": prod}, "sites": dict.fromkeys(SITES, tasks)})

    return setup


def trigger(server, *sites):
    return server.post("/triggers", names=[f"{site}/board" for site in sites])


def now(server, run):
    return server.get(f"/runs/{run['id']}")


def prod(server):
    return next(each for each in server.get("/environments") if each["name"] == "prod")


def test_a_site_whose_list_is_always_malformed_fails_only_its_own_run(
    tableau, server, setup, monkeypatch, caplog
):
    monkeypatch.setattr("slotwise.core.lifecycle.attempts.ASK_AGAIN_AFTER_S", 0.1)
    tableau.inject(Fault("list_content", "site0", math.inf, body=b"<tsResponse><workbooks>"))
    server.apply(setup())
    [broken] = trigger(server, "site0")
    eventually(lambda: tableau.counts["list_content"])
    [sound] = trigger(server, "site1")
    tableau.release(eventually(tableau.jobs)[0])
    assert server.result(sound)["succeeded"]
    eventually(lambda: now(server, broken)["status"] == "failed")
    assert "list workbooks" in now(server, broken)["explanation"]
    assert "is not XML" in now(server, broken)["explanation"]
    assert "unreachable" not in caplog.text


def test_a_site_that_hangs_leaves_the_others_at_work(tableau, server, setup, caplog):
    server.apply(setup(request_timeout="2s"))
    stuck, sound = trigger(server, "site0", "site1")
    eventually(lambda: len(tableau.jobs()) == 2)
    hang = tableau.inject(Fault(site="site0", times=math.inf, delay_s=60))
    eventually(lambda: "No reply from Tableau" in now(server, stuck)["explanation"])
    for job in tableau.jobs():
        tableau.release(job)
    assert server.result(sound)["succeeded"]
    hang.clear()
    assert server.result(stuck)["succeeded"]
    assert "unreachable" not in caplog.text


@pytest.mark.parametrize("has_a_token_for_each_site", [False, True])
def test_a_hung_tableau_is_down_after_two_timeouts(
    tableau, server, setup, tmp_path, monkeypatch, has_a_token_for_each_site
):
    read_no_connections(monkeypatch)
    monkeypatch.setattr("slotwise.engine.call_planner.FIRST_PROBE_DELAY_S", 15.0)
    tokens = [tableau.add_token(name, tableau.admin) for name in SITES if has_a_token_for_each_site]
    own = {it.name: {"token": environment_body(tableau, tmp_path, it)["token"]} for it in tokens}
    server.apply(setup(request_timeout="2s", sites=own))
    runs = trigger(server, *SITES)
    eventually(lambda: all(now(server, run)["status"] == "running" for run in runs))
    tableau.inject(Fault(times=math.inf, delay_s=60))
    hung_at = time.time()
    since = eventually(
        lambda: server.backend.snapshots.latest().board.environment_state("prod").down_since
    )
    unanswered = [each for each in tableau.requests() if each.at > hung_at]
    probes = [each for each in unanswered if each.name == "server_info"]
    lanes = len(tokens) + 1
    assert len(probes) <= lanes and len(unanswered) - len(probes) <= lanes
    assert since < probes[0].at - 1
    assert "No reply from Tableau" in prod(server)["down_cause"]


def test_sessions_last_through_an_edit_and_end_when_they_are_let_go(tableau, tmp_path, setup):
    def on_every_site():
        return len(tableau.sessions()) >= len(SITES) and set(tableau.sessions())

    password = password_keys(tableau.admin, tmp_path)
    with in_process(tmp_path / "home") as server:
        server.apply(setup(**password))
        first = eventually(on_every_site)
        server.apply(setup(**password, poll_every="60ms", starts_per_hour=9, sites={"site0": {}}))
        trigger(server, "site0")
        tableau.release(eventually(tableau.jobs)[0])
        assert tableau.requests("refresh")[0].session_key in {each.key for each in first}
        assert tableau.counts["sign_out"] == 0

        server.apply(setup())
        eventually(lambda: [each.token for each in tableau.sessions()] == [tableau.token])
        server.apply(setup(**password))
        eventually(on_every_site)
    eventually(lambda: not tableau.sessions())


def test_a_server_that_is_stopped_signs_out_before_it_exits(tableau, new_server, setup, file):
    file.write_text(setup())
    server = new_server().start(file)
    eventually(lambda: tableau.counts["list_jobs"])
    assert server.stop() == 0
    assert tableau.sessions() == []
