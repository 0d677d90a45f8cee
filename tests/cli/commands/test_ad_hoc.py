import html
import json

import pytest

from slotwise.core.model.refusals import NotFound
from slotwise.services.access import Caller, Forbidden, Role
from slotwise.services.runs import actions, ad_hoc, history
from slotwise.standin import Plan, StandIn
from slotwise.tableau.content import Target
from tests.support.editing import add, submit
from tests.support.subscriptions import SubscriptionSite
from tests.support.tableau import HELD
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ORDERS = ("run", "--site", "finance", "--datasource", "Finance/Orders")
NAME = "finance/prod/datasource/Finance/Orders"


@pytest.fixture
def newsroom(server, smtp, tmp_path):
    with StandIn(backgrounders=4) as tableau:
        newsroom = SubscriptionSite(tableau, tmp_path)
        limits = {"default": {"concurrent": {"extract": 2}}}
        setup = {
            "environments": {"prod": newsroom.environment(slots=4, limits=limits)},
            "notifications": {"mail": smtp.settings()},
            "sites": {"finance": {}},
        }
        server.apply(json.dumps(setup))
        yield newsroom


def member(newsroom, name):
    ids = {("prod", "finance"): newsroom.users[name].id}
    return Caller(name, roles={"finance": Role.MEMBER}, tableau_ids=ids)


def test_content_runs_by_its_path_under_a_name_that_no_task_can_have(newsroom, slotwise):
    full, incremental = slotwise(*ORDERS, "--wait"), slotwise(*ORDERS, "--incremental", "--wait")
    assert (full.code, incremental.code) == (0, 0), full.err
    assert [job.incremental for job in newsroom.tableau.jobs(newsroom.orders)] == [False, True]
    listed = slotwise("runs", "--json").json
    assert [(run["name"], run["kind"], run["trigger"]) for run in listed] == [
        ("finance/prod/datasource-incremental/Finance/Orders", "extract", "manual"),
        (NAME, "extract", "manual"),
    ]


def test_a_flows_mode_is_never_guessed(newsroom, server, slotwise):
    flow = newsroom.site.add_flow("Finance/Clean")
    command = ("run", "--site", "finance", "--flow", "Finance/Clean", "--wait")
    assert "--incremental" in slotwise(*command).err
    body = {"site": "finance", "flow": "Finance/Clean"}
    assert "full or incremental" in server.request("POST", "/content-runs", json=body).text
    assert not newsroom.tableau.jobs(flow)
    assert slotwise(*command, "--full").code == 0
    assert [job.incremental for job in newsroom.tableau.jobs(flow)] == [False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run",), "either NAME"),
        (("run", "finance/orders", "--incremental"), "either NAME"),
        ((*ORDERS, "--workbook", "Board"), "either NAME"),
        (("run", "--site", "finance", "--datasource", "Finance/Ordres"), "Finance/Orders"),
        (("run", "--site", "Finance", "--datasource", "Finance/Orders"), "finance"),
        ((*ORDERS, "--environment", "etl"), "no Tableau environment"),
    ],
)
def test_an_unclear_request_starts_nothing(newsroom, slotwise, arguments, message):
    ended = slotwise(*arguments)
    assert ended.code != 0 and message in ended.err
    assert not newsroom.tableau.jobs()


def test_it_waits_for_a_task_on_the_same_content_and_obeys_the_limits(newsroom, server, slotwise):
    newsroom.orders.plan = newsroom.workbook.plan = HELD
    newsroom.site.add_datasource("Finance/Third")
    add(server, "task", "finance/orders", environment="prod", datasource=newsroom.orders.id)

    def started(*arguments):
        return slotwise(*arguments, "--json").json[0]["id"]

    def reason(run_id):
        return server.get(f"/runs/{run_id}")["reason"]

    started("run", "finance/orders")
    [job] = eventually(newsroom.tableau.jobs)
    same = started(*ORDERS)
    assert reason(same) == "target_busy"
    assert "on the same content" in slotwise("why", same).out
    started("run", "--site", "finance", "--workbook", "Board")
    assert reason(started("run", "--site", "finance", "--datasource", "Third")) == "site_limit"
    assert NAME in json.dumps(server.get("/forecast"))
    newsroom.tableau.release(job)
    eventually(lambda: len(newsroom.tableau.jobs(newsroom.orders)) == 2)


def test_in_an_outage_it_fails_rather_than_wait(newsroom, slotwise):
    newsroom.tableau.go_down()
    [run] = slotwise(*ORDERS, "--wait", "--json").json
    assert (run["status"], run["reason"]) == ("failed", "start_failed")


def test_the_page_runs_it_and_its_failure_is_mailed_and_retried(newsroom, server, smtp, slotwise):
    newsroom.orders.next_plans.append(Plan(error="The warehouse is closed."))
    manager = server.as_user("max", email="max@example.com", finance="manager")
    assert "/tasks/run-content" in manager.get("/tasks").text
    misspelt = submit(manager, "/tasks/run-content", {"datasource": "Finance/Ordres"})
    assert "Did you mean 'Finance/Orders'?" in html.unescape(misspelt.text)
    assert 'value="Finance/Ordres"' in misspelt.text

    page = submit(manager, "/tasks/run-content", {"datasource": "Finance/Orders"})
    [run] = server.get("/runs")
    server.result(run)
    assert "The warehouse is closed." in manager.get(page.headers["Location"]).text
    assert f"/runs/{run['id']}" in manager.get("/runs", params={"name": NAME}).text
    assert slotwise("retry", run["id"], "--wait").code == 0
    assert eventually(lambda: smtp.subjects("max@example.com")) == [f"{NAME} failed"]


def test_a_member_runs_and_retries_only_what_they_own(newsroom, server):
    backend, ann, board = server.backend, member(newsroom, "ann"), Target("workbook", "Board")
    with pytest.raises(NotFound, match="You own no workbook"):
        ad_hoc.run_content(backend, member(newsroom, "bob"), "finance", None, board, None)
    with pytest.raises(Forbidden):
        viewer = Caller("vi", roles={"finance": Role.VIEWER})
        ad_hoc.run_content(backend, viewer, "finance", None, board, None)
    run = ad_hoc.run_content(backend, ann, "finance", None, board, None)
    server.result({"id": run.id})
    assert history.describe_run(backend, ann, run.id).status == "succeeded"
    newsroom.workbook.owner = newsroom.users["bob"]
    with pytest.raises(NotFound, match="You own no workbook"):
        actions.retry(backend, ann, run.id)
    assert len(newsroom.tableau.jobs()) == 1


def test_a_member_learns_the_result_of_anothers_run_that_did_their_work(newsroom, server):
    ann, board = member(newsroom, "ann"), Target("workbook", "Board")
    server.post("/pause", scope="site", names=["finance"])
    server.post("/content-runs", site="finance", workbook="Board")
    run = ad_hoc.run_content(server.backend, ann, "finance", None, board, None)
    server.post("/resume", scope="site", names=["finance"])
    server.result({"id": run.id})
    assert run.status == "coalesced"
    assert history.get_result(server.backend, ann, run.id).succeeded
