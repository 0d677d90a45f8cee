"""`slotwise tableau verify` against a real server and the stand-in."""

import json
import signal
from contextlib import closing

import pytest

from slotwise.standin import Plan, StandIn, Status
from tests.support.handover import distant_schedule
from tests.support.server import ServerProcess
from tests.support.tableau import HELD, environment_body
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

VERIFY = ("tableau", "verify", "--site", "zq-site", "--content", "zq-project/zq-source")
WITH_SCHEDULE = (*VERIFY, "--schedule", "zq-schedule")
PLAN = {"environment": "zq-prod", "site": "zq-site", "content": "zq-source"}


@pytest.fixture
def tableau():
    with StandIn() as tableau:
        tableau.content = tableau.add_site("zq-site").add_datasource("zq-project/zq-source")
        tableau.schedule = tableau.timetable.add(distant_schedule("zq-schedule"))
        tableau.timetable.refresh(tableau.schedule, tableau.content, incremental=True)
        yield tableau


def connect(server, tableau, tmp_path, **keys):
    body = environment_body(tableau, tmp_path, **keys)
    server.apply(json.dumps({"environments": {"zq-prod": body}}))


def test_it_asks_then_reports_without_names_on_the_leaders_session(
    slotwise, server, tableau, tmp_path
):
    connect(server, tableau, tmp_path)
    tableau.switches.incremental_from = (3, 29)
    unasked = slotwise(*WITH_SCHEDULE)
    assert unasked.code == 2 and "Suspend the schedule 'zq-schedule'" in unasked.err
    assert not tableau.requests("refresh", "update_schedule")

    ended = slotwise(*WITH_SCHEDULE, "--yes", "--output", tmp_path / "report.txt")

    assert ended.code == 1 and "Everything was put back." in ended.err
    assert "Does not hold (1):\n  direct-incremental" in ended.out and "zq" not in ended.out
    assert (tmp_path / "report.txt").read_text() == ended.out
    assert tableau.schedule.active and tableau.counts["update_schedule"] == 2
    assert tableau.counts["sign_in"] == 1
    actions = [entry["action"] for entry in server.get("/audit", action="verify")]
    assert actions == ["verify_tableau_ended", "verify_tableau"]
    assert slotwise(*VERIFY, "--yes", "--output", tmp_path / "report.txt").code == 2


def test_a_schedule_that_is_cut_over_is_refused(slotwise, server, tableau, tmp_path):
    connect(server, tableau, tmp_path)
    server.post("/tableau/cut-over", environment="zq-prod", id=tableau.schedule.id, cut_over=True)
    ended = slotwise(*WITH_SCHEDULE, "--yes")
    assert ended.code == 2 and "is cut over" in ended.err


def result_of(server, path, **body):
    id = server.post(path, **body)["id"]
    eventually(lambda: server.get(f"/tableau/errands/{id}")["ended"])
    return server.request("GET", f"{path}/{id}")


def test_work_that_is_added_after_the_plan_stops_it(server, tableau, tmp_path):
    connect(server, tableau, tmp_path)
    plan = result_of(server, "/tableau/verify-plans", **PLAN, schedule="zq-schedule").json()
    tableau.timetable.refresh(tableau.schedule, tableau.default_site.add_workbook("Board"))
    reply = result_of(server, "/tableau/verifications", plan=plan["id"])
    assert reply.status_code == 409 and "has other work" in reply.text
    assert not tableau.requests("refresh", "update_schedule")


@pytest.fixture
def under_way(tableau, tmp_path):
    """A server, and a command whose schedule is suspended and whose refresh does not end."""
    with closing(ServerProcess(tmp_path / "home")) as server:
        connect(server.start(), tableau, tmp_path)
        tableau.content.plan = HELD
        command = server.spawn(*WITH_SCHEDULE, "--yes", "--json")
        assert any("Refreshing" in line or "Starting" in line for line in command.stderr)
        eventually(tableau.jobs, 60)
        assert not tableau.schedule.active
        yield server, command


def test_ctrl_c_puts_everything_back(under_way, tableau):
    server, command = under_way
    assert "is verifying this Tableau" in server.slotwise(*VERIFY, "--yes").stderr
    command.send_signal(signal.SIGINT)
    out, _ = command.communicate(timeout=60)
    assert command.returncode == 5 and json.loads(out)["findings"]
    assert tableau.schedule.active
    assert [job.status for job in tableau.jobs()] == [Status.CANCELLED]


def test_turning_watch_only_on_stops_it_and_it_says_what_to_undo(under_way, tableau, tmp_path):
    server, command = under_way
    connect(server, tableau, tmp_path, watch_only=True)
    _, err = command.communicate(timeout=60)
    assert command.returncode == 6 and not tableau.schedule.active
    assert "`watch_only` was turned on" in err and "Resume it in Tableau" in err


def test_the_server_finishes_if_the_command_is_killed(under_way, tableau):
    under_way[1].kill()
    tableau.content.plan = Plan()
    tableau.release(tableau.jobs()[0])
    eventually(lambda: tableau.schedule.active, 60)


def test_if_the_server_dies_the_command_says_what_to_undo(under_way):
    server, command = under_way
    server.stop(signal.SIGKILL)
    server.start()
    _, err = command.communicate(timeout=120)
    assert command.returncode == 6
    assert "If the schedule 'zq-schedule' is suspended, resume it" in err
