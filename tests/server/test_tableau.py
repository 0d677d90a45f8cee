"""A real server and its connector, against the stand-in."""

import json
import math
import time

import pytest

from slotwise.standin import Fault, Plan, StandIn, Status
from tests.support.server import in_process
from tests.support.tableau import HELD, connected_app_keys, environment_body, read_no_connections
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def tableau():
    with StandIn(backgrounders=2) as tableau:
        yield tableau


@pytest.fixture
def orders(tableau):
    return tableau.add_site("fin").add_datasource("Data/orders")


@pytest.fixture
def server(tableau, tmp_path, monkeypatch):
    read_no_connections(monkeypatch)
    with in_process(tmp_path / "home") as server:
        yield server


@pytest.fixture
def apply(tableau, server, tmp_path):
    def apply(*contents, user_token=None, options=None, chains=None, to=server, **keys):
        """Gives each of the contents a task of its own name."""
        sites = {}
        for each in contents:
            task = {"environment": "prod", each.type: f"Data/{each.name}", **(options or {})}
            sites.setdefault(each.site.content_url, {"tasks": {}})["tasks"][each.name] = task
        if chains:
            sites["fin"]["chains"] = chains
        prod = environment_body(tableau, tmp_path, user_token, poll_every="50ms") | keys
        to.apply(json.dumps({"environments": {"prod": prod}, "sites": sites}))

    return apply


def trigger(server, name="fin/orders"):
    return server.post("/triggers", names=[name])[0]


def reaches(server, run, status, reason=None):
    def check():
        now = server.get(f"/runs/{run['id']}")
        return (now["status"], now["reason"]) == (status, reason) and now

    return eventually(check)


def after_more(tableau, name, count):
    until = tableau.counts[name] + count
    eventually(lambda: tableau.counts[name] >= until)


def test_an_older_refresh_is_waited_for_and_done_again_before_the_next_step(
    tableau, server, apply, orders
):
    board = orders.site.add_workbook("Data/board")
    older = tableau.submit(orders, HELD)
    older.created_at = older.started_at = older.started_at - 600
    apply(orders, board, chains={"night": {"steps": ["orders", "board"]}})
    chain = trigger(server, "fin/night")
    eventually(lambda: "must end before" in server.get(f"/runs/{chain['id']}")["explanation"])
    tableau.release(older)
    assert server.result(chain)["succeeded"]
    assert [job.content for job in tableau.jobs()] == [orders, orders, board]


def test_a_login_page_holds_work_until_it_goes(tableau, server, apply, orders):
    page = tableau.inject(Fault(login_page=True, times=math.inf))
    apply(orders)
    run = trigger(server)
    assert "a proxy or a login page" in reaches(server, run, "held", "server_down")["explanation"]
    page.clear()
    assert server.result(run)["succeeded"]
    assert len(tableau.jobs()) == 1


def test_a_throttled_site_waits_and_the_others_go_on(tableau, server, apply, orders):
    apply(orders, tableau.add_site("hr").add_datasource("Data/pay"))
    tableau.inject(Fault("refresh", "fin", code=429000, retry_after_s=29 * 60))
    run = trigger(server)
    reaches(server, run, "queued", "throttled")
    assert server.result(trigger(server, "hr/pay"))["succeeded"]
    assert "from fin for 2" in reaches(server, run, "queued", "throttled")["explanation"]
    state = server.backend.snapshots.latest().board.environment_state("prod")
    assert state.throttled_until["fin"] - time.time() == pytest.approx(29 * 60, abs=60)
    assert [each.site for each in tableau.requests("refresh")] == ["fin", "hr"]


def test_a_cloud_site_past_its_hourly_starts_is_shown_as_throttled(tableau, server, apply, orders):
    tableau.switches.cloud = True
    apply(orders, cloud=True, starts_per_hour=1)
    assert server.result(trigger(server))["succeeded"]
    reaches(server, trigger(server), "queued", "throttled")
    assert tableau.counts["refresh"] == 1


def test_a_forbidden_status_check_is_unconfirmed_and_starts_nothing_more(
    tableau, server, apply, orders
):
    fault = tableau.inject(Fault("query_job", code=403004, times=math.inf))
    tableau.inject(Fault("list_jobs", code=403004, times=math.inf))
    apply(orders, options={"retries": 2})
    run = trigger(server)
    after_more(tableau, "query_job", 5)
    assert "403004" in reaches(server, run, "running", "unconfirmed")["explanation"]
    fault.clear()
    assert server.result(run)["succeeded"]
    assert tableau.counts["refresh"] == 1


def test_a_job_that_stays_pending_past_its_timeout_is_cancelled_and_not_charged(
    tableau, server, apply, orders
):
    tableau.set_backgrounders(0)
    apply(orders, options={"timeout": "1s"})
    reaches(server, trigger(server), "failed", "timeout")
    assert [job.status for job in tableau.jobs()] == [Status.CANCELLED]
    assert server.get("/usage")[0]["hours_since_reset"] == 0


def test_a_connected_app_that_may_not_read_jobs_names_the_scope_and_does_not_loop(
    tableau, server, apply, orders, tmp_path
):
    app = tableau.add_connected_app()
    app.withheld_scopes |= {"tableau:jobs:read"}
    apply(orders, **connected_app_keys(app, tmp_path))
    run = trigger(server)
    assert "tableau:jobs:read" in reaches(server, run, "running", "unconfirmed")["explanation"]
    after_more(tableau, "query_job", 10)
    [report] = server.get("/tableau/doctor", site="fin")
    problems = [each for each in report["findings"] if each["verdict"] == "problem"]
    assert [each["check"] for each in problems] == ["list jobs", "read a job"]
    assert all("tableau:jobs:read" in each["detail"] for each in problems)
    # The first, and one for each kind of call that is refused: two on jobs, and two on usage.
    assert (tableau.counts["sign_in"], tableau.counts["refresh"]) == (5, 1)


def test_an_ended_session_under_twenty_runs_costs_one_sign_in(tableau, server, apply, orders):
    tableau.set_backgrounders(20)
    apply(*(orders.site.add_datasource(f"Data/d{n}", HELD) for n in range(20)), slots=20)
    runs = server.post("/triggers", names=["fin/*"])
    eventually(lambda: len(tableau.jobs()) == 20)
    tableau.end_sessions()
    for job in tableau.jobs():
        tableau.release(job)
    assert all(server.result(run)["succeeded"] for run in runs)
    assert (tableau.counts["sign_in"], len(tableau.jobs())) == (2, 20)


def test_a_pending_job_whose_start_had_no_reply_is_adopted(tableau, server, apply, orders):
    tableau.set_backgrounders(0)
    tableau.inject(Fault("refresh", lose_reply=True))
    apply(orders)
    run = trigger(server)
    reaches(server, run, "running")
    tableau.set_backgrounders(1)
    assert server.result(run)["succeeded"]
    assert tableau.counts["refresh"] == 1


def test_jobs_on_a_site_without_tasks_take_slots_and_show_apart(tableau, server, apply, orders):
    theirs = tableau.submit(tableau.add_site("hr").add_datasource("Data/pay", HELD))
    tableau.inject(Fault("list_jobs", "hr", delay_s=0.5))
    apply(orders, slots=1)
    run = trigger(server)
    eventually(lambda: "outside Slotwise" in server.get(f"/runs/{run['id']}")["explanation"])
    assert tableau.jobs() == [theirs]
    tableau.release(theirs)
    assert server.result(run)["succeeded"]
    [hr] = [row for row in server.get("/usage") if row["site"] == "hr"]
    assert hr["outside_hours_since_reset"] > hr["hours_since_reset"] == 0


def test_beside_a_backlog_of_tableaus_own_neither_side_starves(tableau, server, apply, orders):
    def backlog(batch):
        items = (tableau.add_site("hr").add_datasource(f"Data/{batch}{n}", HELD) for n in range(4))
        return [tableau.submit(each) for each in items]

    ours = [orders.site.add_datasource(f"Data/d{n}", HELD) for n in range(4)]
    earlier = backlog("early")
    apply(*ours, options={"priority": 50})
    server.post("/triggers", names=["fin/*"])
    with tableau._changed:  # so that no survey sees these jobs before they have their times
        later = backlog("late")
        for job in later:
            job.created_at += 2  # Tableau's times are in whole seconds

    order = []
    while len(order) < 12:
        after_more(tableau, "list_jobs", 12)  # Slotwise has acted on them by then
        running = [job for job in tableau.jobs() if job.status is Status.IN_PROGRESS]
        assert sum(job.run_now and job.status is Status.PENDING for job in tableau.jobs()) <= 1
        if running:
            order.append(first := min(running, key=lambda job: job.started_at))
            tableau.release(first)
    assert order[:4] == earlier
    assert max(order.index(job) for job in order if job.run_now) < order.index(later[-1])


def test_a_token_that_may_not_list_jobs_works_and_says_so_once(
    tableau, server, apply, orders, caplog
):
    token = tableau.add_user("ada", [orders.site])
    orders.owner, orders.plan = token.user, Plan(duration_s=0.3)
    apply(orders, user_token=token)
    assert all(server.result(trigger(server))["succeeded"] for _ in range(2))
    assert caplog.text.count("Jobs cannot be listed on the Tableau site 'fin'") == 1


def test_neither_a_standby_nor_its_doctor_ends_the_leaders_session(
    tableau, apply, orders, postgres, tmp_path
):
    database_url = postgres.new_database()
    with in_process(tmp_path / "a", database_url) as leader:
        apply(orders, to=leader)
        assert leader.result(trigger(leader))["succeeded"]
        with in_process(tmp_path / "b", database_url) as standby:
            assert [report["ok"] for report in standby.get("/tableau/doctor")] == [True, True]
            assert standby.result(trigger(standby))["succeeded"]
    assert tableau.counts["sign_in"] == 1
    assert 401 not in {request.status for request in tableau.requests()}


def test_a_change_of_settings_lets_the_old_session_finish_first(tableau, server, apply, orders):
    stock = orders.site.add_datasource("Data/stock")
    apply(orders, stock)
    slow = tableau.inject(Fault("list_content", delay_s=30))
    first = trigger(server)
    eventually(lambda: slow.times == 0)
    apply(orders, stock, request_timeout="40s")
    second = trigger(server, "fin/stock")
    assert not server.get(f"/runs/{second['id']}/result", wait=0.5)["ended"]
    slow.clear()
    assert all(server.result(run)["succeeded"] for run in (first, second))
    assert 401 not in {request.status for request in tableau.requests()}
