"""Following Tableau after a cutover, through the commands and pages of a real server."""

import json
import math
import sys

import pytest

from slotwise.config.imported import content_id
from slotwise.config.keys import Key
from slotwise.standin import Fault, StandIn
from tests.support.editing import ADMIN, change
from tests.support.handover import check_a_minute_later, distant_schedule
from tests.support.tableau import environment_body
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

D0 = "fin/D0"


@pytest.fixture
def tableau(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with StandIn() as tableau:
        yield tableau


@pytest.fixture
def nightly(tableau):
    return tableau.timetable.add(distant_schedule("Nightly"))


@pytest.fixture
def tasks(slotwise, server, tableau, nightly, tmp_path):
    site = tableau.add_site("fin")
    tasks = [tableau.timetable.refresh(nightly, site.add_datasource(f"F/D{n}")) for n in range(4)]
    server.apply(json.dumps({"environments": {"prod": environment_body(tableau, tmp_path)}}))
    succeeds(slotwise("tableau", "import", "--timezone", "UTC"))
    succeeds(slotwise("apply", "imported.yaml"))
    succeeds(slotwise("tableau", "cutover", "Nightly", "--yes"))
    return tasks


@pytest.fixture
def told(monkeypatch):
    """The admins' notice of each finding that is reported."""
    notices = []
    monkeypatch.setattr("slotwise.store.drift.add_notices", lambda _, new: notices.append(new[0]))
    return notices


def succeeds(ended):
    assert ended.code == 0, ended.out + ended.err
    return ended.out


def task(server, name=D0):
    return server.backend.documents()[Key("task", name)]


def drift(server):
    return [it["detail"] for it in server.get("/tableau/handover")["drift"]]


def check(server):
    return check_a_minute_later(server.backend)


def test_a_dry_run_shows_what_a_sync_then_does_and_audits(slotwise, server, tasks):
    assert succeeds(slotwise("tableau", "sync", "--dry-run", "--exit-code")) == "No changes.\n"
    tasks[0].priority = 20

    dry = slotwise("tableau", "sync", "--dry-run", "--exit-code")
    assert (dry.code, "priority: (not set) -> 20" in dry.out) == (1, True)
    assert "priority" not in task(server)

    assert "Applied: 1 changed." in succeeds(slotwise("tableau", "sync", "--exit-code"))
    [entry] = server.get("/audit", action="change_task")
    assert (entry["subject"], entry["detail"]) == (D0, "priority: (not set) -> 20")
    assert succeeds(slotwise("apply", "imported.yaml")).startswith(
        "These edits were made elsewhere"
    )
    assert task(server)["priority"] == 20


def test_the_leader_syncs_unless_it_is_set_only_to_report(slotwise, server, tasks):
    tasks[0].priority = 20
    assert (check(server), task(server)["priority"]) == (False, 20)
    assert server.get("/audit", action="change_task")[0]["actor"] == "Tableau sync"

    change(server, ADMIN, Key("environment", "prod"), sync="report")
    tie = {key: task(server)["imported"][key] for key in ("environment", "schedule", "id")}
    change(server, ADMIN, Key("task", D0), imported=tie)
    tasks[0].priority = 30
    assert [check(server), check(server)] == [True, False]
    assert "priority: 20 -> 30" in drift(server)[0]
    assert (task(server)["priority"], content_id(task(server))) == (20, tasks[0].content.id)

    succeeds(slotwise("tableau", "sync"))
    assert (task(server)["priority"], check(server)) == (30, False)


def test_it_asks_before_it_disables_many(slotwise, server, tableau, tasks, monkeypatch):
    for each in tasks[:3]:
        tableau.timetable.remove(each)
    unasked = slotwise("tableau", "sync", "--exit-code")
    assert (unasked.code, "add --yes" in unasked.out, "enabled" in task(server)) == (1, True, False)
    assert "no longer runs 3 tasks" in drift(server)[0]

    monkeypatch.setattr(sys.stdin, "isatty", lambda: True, raising=False)
    monkeypatch.setattr("typer.confirm", lambda question: question == "Disable 3 tasks here too?")
    assert "Applied: 3 changed." in succeeds(slotwise("tableau", "sync", "--exit-code"))
    assert (task(server)["enabled"], drift(server)) == (False, [])


def test_a_conflict_is_settled_by_a_command_or_on_the_page(slotwise, server, tasks):
    for number in range(2):
        change(server, ADMIN, Key("task", f"fin/D{number}"), priority=5)
        tasks[number].priority = 70
    assert succeeds(slotwise("tableau", "sync")).count("priority is 5 here, and 70 in Tableau") == 2
    assert 'Did you mean "fin/D' in slotwise("tableau", "sync", "--keep", "fin/d0").err

    succeeds(slotwise("tableau", "sync", "--keep", D0))
    admin = server.as_user("root", admin=True)
    assert admin.get("/admin/handover").text.count("Follow Tableau") == 1
    page = admin.post("/admin/handover/syncs", data={"environment": "prod", "take": "fin/D1"})
    eventually(lambda: "Settled: fin/D1" in admin.get(page.headers["location"]).text)

    assert [task(server, it)["priority"] for it in (D0, "fin/D1")] == [5, 70]
    assert (drift(server), len(server.get("/audit", action="settle"))) == ([], 2)


def test_the_page_says_who_fires_each_task_as_soon_as_that_changes(
    slotwise, server, nightly, tasks
):
    def sides():
        [schedule] = server.get("/tableau/handover")["schedules"]
        return [it["fired_by"] for it in schedule["tasks"]]

    change(server, ADMIN, Key("task", D0), enabled=False)
    assert sides() == ["nobody", "slotwise", "slotwise", "slotwise"]
    page = server.as_user("root", admin=True).get("/admin/handover").text
    assert "Nobody: 1" in page and "fin/D0: Nobody. It is disabled here." in page
    succeeds(slotwise("tableau", "rollback", "--yes"))
    assert sides() == ["tableau"] * 4


def test_a_schedule_with_hidden_days_is_listed_by_its_name(slotwise, server, tableau, tasks):
    keys = {"frequency": "Monthly", "month_days": ["3", "9"], "customized": True}
    hidden = tableau.timetable.add(distant_schedule("Twice a month", **keys))
    tableau.timetable.refresh(hidden, tasks[0].content.site.add_datasource("F/Close"))
    succeeds(slotwise("tableau", "import", "again.yaml", "--timezone", "UTC"))
    succeeds(slotwise("apply", "again.yaml"))
    page = server.as_user("root", admin=True).get("/admin/handover").text
    assert '<td class="name">Twice a month</td>' in page


def test_a_rollback_warns_first_of_a_chain_that_was_made_here(slotwise, server, tasks):
    chain = {"steps": ["D0", "D1"], "schedule": "Nightly"}
    server.apply(json.dumps({"sites": {"fin": {"chains": {"Mine": chain}}}}))
    out = succeeds(slotwise("tableau", "rollback", "--dry-run"))
    assert "Warning: The chain fin/Mine was made in Slotwise, and also runs fin/D0; fin/D1" in out


def test_a_rollback_warns_first_of_work_that_runs_on_loads(slotwise, server, tasks):
    change(server, ADMIN, Key("task", D0), after="D1", when="any_loaded")
    out = succeeds(slotwise("tableau", "rollback", "--dry-run"))
    assert "no load starts it or holds it back: fin/D0." in out


@pytest.mark.parametrize("failing", ["list_content", "list_extract_tasks"])
def test_a_finding_is_told_once_though_a_list_fails_in_between(
    server, tableau, nightly, tasks, failing, told
):
    change(server, ADMIN, Key("task", D0), datasource="F/Mine")
    tasks[0].content.name, nightly.active = "Theirs", True
    check(server), check(server)
    assert len(told) == len(drift(server)) == 2

    fault = tableau.inject(Fault(failing, times=math.inf, code=403004))
    check(server)
    assert len(drift(server)) == 2
    fault.clear()
    check(server), check(server)
    assert len(told) == 2


def test_a_settled_conflict_goes_though_another_list_is_refused(slotwise, server, tableau, tasks):
    change(server, ADMIN, Key("task", D0), priority=5)
    tasks[0].priority = 70
    check(server)
    tableau.inject(Fault("list_subscriptions", times=math.inf, code=400000))
    succeeds(slotwise("tableau", "sync", "--take", D0))
    assert drift(server) == []


def test_the_admins_are_told_again_when_more_tasks_wait_for_their_answer(
    server, tableau, nightly, tasks, told
):
    for each in tasks[:3]:
        tableau.timetable.remove(each)
    check(server), check(server)
    tableau.timetable.remove(tasks[3])
    del tableau.timetable.schedules[nightly.id]
    check(server), check(server)
    assert [it.name for it in told] == ["3 tasks", "4 tasks"]
