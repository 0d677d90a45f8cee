import json

import pytest

from slotwise.standin import StandIn
from slotwise.standin.timetable import Schedule, Subscription
from tests.support.tableau import connected_app_keys, environment_body, password_keys
from tests.support.waiting import eventually


@pytest.fixture
def tableau():
    with StandIn() as tableau:
        fin = tableau.add_site("fin")
        fin.add_datasource("Data/Orders")
        fin.add_flow("Data/Clean", outputs=["Orders"])
        yield tableau


@pytest.fixture
def apply(server, tableau, tmp_path):
    def apply(tasks, keys=None, token=None):
        tasks = {name: {"environment": "prod", **work} for name, work in tasks.items()}
        prod = environment_body(tableau, tmp_path, token) | (keys or {})
        server.apply(
            json.dumps({"environments": {"prod": prod}, "sites": {"fin": {"tasks": tasks}}})
        )

    return apply


def found(ended, verdict):
    findings = (finding for report in ended.json for finding in report["findings"])
    return [(each["check"], each["detail"]) for each in findings if each["verdict"] == verdict]


def test_a_healthy_site_passes_and_nothing_is_changed(slotwise, tableau, apply):
    orders = {"datasource": "Orders", "mode": "incremental"}
    apply({"orders": orders, "clean": {"flow": "Data/Clean", "outputs": ["Orders"]}})
    ended = slotwise("tableau", "doctor")
    assert ended.code == 0, ended
    for text in ("fin on prod", "REST API 3.28", "2 of 2 tasks", "2 sites: 0 problems, 1 warning."):
        assert text in ended.out
    assert "Data Management" in ended.out
    assert "The Metadata API answers." in ended.out
    acting = {request.name for request in tableau.requests() if request.method != "GET"}
    assert acting <= {"sign_in", "switch_site", "metadata", "usage_stats"}


def test_a_metadata_api_that_is_off_is_a_warning(slotwise, tableau, apply):
    tableau.switches.metadata_api = "off"
    apply({"orders": {"datasource": "Orders"}})
    ended = slotwise("tableau", "doctor", "--json")
    assert ended.code == 0
    assert "Metadata API is turned off" in dict(found(ended, "warning"))["lineage"]


def test_each_problem_is_named(slotwise, tableau, apply):
    tableau.switches.api_version, tableau.switches.clock_skew_s = (3, 26), -600
    tableau.add_site("fin").run_now_enabled = False
    apply(
        {
            "clean": {"flow": "Data/Clean", "outputs": ["Returns"]},
            "orders": {"datasource": "Data/Orders", "mode": "incremental"},
            "typo": {"datasource": "Data/Ordrs"},
        }
    )
    ended = slotwise("tableau", "doctor", "--json")
    problems = dict(found(ended, "problem"))
    assert (ended.code, list(problems)) == (1, ["run now", "content", "incremental", "flows"])
    assert problems["content"].startswith("fin/typo: ")
    assert "Did you mean 'Data/Orders'?" in problems["content"]
    assert "may run in full" in problems["incremental"]
    assert "no output 'Returns'" in problems["flows"]
    assert "behind" in dict(found(ended, "warning"))["clock"]


def test_a_user_who_is_no_administrator_is_only_warned(slotwise, tableau, apply):
    apply(
        {"orders": {"datasource": "Orders"}},
        token=tableau.add_user("ada", [tableau.add_site("fin")]),
    )
    ended = slotwise("tableau", "doctor", "--json")
    warned = [check for check, _ in found(ended, "warning")]
    assert (ended.code, warned) == (0, ["role", "run now", "list jobs", "usage"])


def test_missing_scopes_of_a_connected_app_on_an_old_server_are_listed(
    slotwise, tableau, apply, tmp_path
):
    tableau.switches.api_version = (3, 21)
    apply({}, connected_app_keys(tableau.add_connected_app(), tmp_path))
    problems = dict(found(slotwise("tableau", "doctor", "--json", "--site", "fin"), "problem"))
    assert list(problems) == ["scopes", "list jobs", "read a job"]
    assert all("tableau:jobs:read" in detail for detail in problems.values())


def test_one_wrong_site_leaves_the_report_on_the_others(slotwise, apply):
    apply({"orders": {"datasource": "Orders"}}, {"sites": {"hr": {}}})
    ended = slotwise("tableau", "doctor", "--json")
    verdicts = {each["site"]: each["ok"] for each in ended.json}
    assert verdicts == {"fin": True, "hr": False, "default": True}
    assert "check this site's content URL" in dict(found(ended, "problem"))["sign-in"]
    assert slotwise("tableau", "doctor", "--site", "fin").code == 0


def test_sites_with_no_tasks_yet_are_examined_and_only_warned_of(slotwise, tableau, apply):
    apply({})
    tableau.add_site("hr").run_now_enabled = False
    ended = slotwise("tableau", "doctor", "--json")
    assert [each["site"] for each in ended.json] == ["default", "fin", "hr"]
    assert (ended.code, [check for check, _ in found(ended, "warning")]) == (0, ["run now"])


def test_it_says_what_subscriptions_lack_and_signs_in_as_no_renderer(
    slotwise, tableau, apply, tmp_path
):
    fin, timetable = tableau.add_site("fin"), tableau.timetable
    theirs = Subscription(fin, tableau.admin, "Board", "view-id")
    timetable.work[theirs] = timetable.add(Schedule("Mails", type="Subscription"))
    apply({})
    assert "add `render_with`" in " ".join(slotwise("tableau", "doctor").out.split())

    renderer = tableau.add_user("renderer", [fin], admin=True, password="secret").user
    render_with = {"password": password_keys(renderer, tmp_path)["password"]}
    apply(
        {"mail": {"subscription": {"view": "A/B/C", "to": ["ann"]}}}, {"render_with": render_with}
    )
    ended = slotwise("tableau", "doctor", "--json")
    assert "No mail server" in dict(found(ended, "problem"))["rendering"]
    assert "renderer" in dict(found(ended, "warning"))["rendering"]
    assert not any(b"renderer" in each.body for each in tableau.requests("sign_in"))


def test_a_tableau_that_is_down_is_a_problem(slotwise, tableau, apply):
    apply({})
    tableau.go_down()
    ended = slotwise("tableau", "doctor", "--environment", "prod")
    assert (ended.code, "Cannot connect" in ended.out) == (1, True)


def test_with_no_tableau_environment_it_says_so(slotwise, server):
    ended = slotwise("tableau", "doctor")
    assert (ended.code, "There is no Tableau environment" in ended.err) == (2, True)


def test_connections_that_cannot_be_read_are_a_warning(slotwise, server, tableau, apply, tmp_path):
    tableau.switches.connections_have_scope = False
    keys = connected_app_keys(tableau.add_connected_app(), tmp_path) | {"poll_every": "50ms"}
    apply({"orders": {"datasource": "Data/Orders"}}, keys)
    snapshots = server.backend.snapshots
    eventually(lambda: snapshots.latest().board.task_state("fin/orders").connections_failure)
    ended = slotwise("tableau", "doctor", "--json")
    detail = dict(found(ended, "warning"))["connections"]
    assert ended.code == 0
    assert all(it in detail for it in ("0 of 1 task", "fin/orders", "tableau:content:read"))
