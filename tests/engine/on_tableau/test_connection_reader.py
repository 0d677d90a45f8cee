import math
from itertools import pairwise

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.engine.calls import Verb
from slotwise.standin import Connection, Fault, Plan
from tests.support.rig import extract
from tests.support.tableau import HELD, connected_app_keys

ERP, CRM = Connection("oracle", "ORA1", user="scott"), Connection("sqlserver", "sql1")
ON_ERP, ON_CRM = ["oracle://ora1:1521"], ["sqlserver://sql1:1433"]
ORDERS = {"fin/orders": extract("Finance/Orders")}
LIMITED = {"sources": {"erp": {"hosts": ["ora1:1521"], "concurrent": 1}}}

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def orders(fin):
    return fin.add_datasource("Finance/Orders", Plan(20), connections=[ERP])


def hosts(rig, name="fin/orders"):
    known = rig.board().task_state(name).connections
    return known and [str(host) for host in known.hosts]


def failure(rig, name="fin/orders"):
    return rig.board().task_state(name).connections_failure


def reads(rig):
    return rig.tableau.requests("list_connections")


def many(site, count):
    for number in range(count):
        site.add_datasource(f"Data/{number}", connections=[ERP])
    return {f"{site.content_url}/t{n}": extract(f"Data/{n}") for n in range(count)}


@pytest.mark.parametrize("watch_only", [False, True])
def test_each_item_is_read_once_and_kept_over_a_restart(rig, fin, orders, watch_only):
    fin.add_flow("Finance/Clean", connections=[CRM, ERP, Connection("excel-direct")])
    rig.tableau.add_site("hr").add_workbook("People/Board")
    tasks = ORDERS | {
        "fin/new-orders": extract("Finance/Orders", mode="incremental"),
        "fin/by-id": extract(orders.id),
        "fin/clean": {"environment": "prod", "flow": "Finance/Clean"},
        "hr/board": {"environment": "prod", "workbook": "People/Board"},
    }
    rig.set_up(tasks, watch_only=watch_only)
    rig.wait(MINUTE)
    rig.crash(until=rig.now + HOUR)
    rig.wait(MINUTE)
    assert [hosts(rig, name) for name in tasks] == [ON_ERP, ON_ERP, ON_ERP, ON_ERP + ON_CRM, []]
    assert len(reads(rig)) == 3
    assert "scott" not in repr(list(rig.board().task_states()))


def test_what_waits_or_fires_soonest_goes_first_and_the_calls_rest(rig, fin):
    ids = {fin.add_datasource(name, HELD).id: name for name in ("never", "late", "soon", "live")}
    tasks = {f"fin/{name}": extract(name) for name in ids.values()}
    tasks["fin/late"]["schedule"] = "nine"
    chains = {"fin/early": {"steps": ["soon"], "schedule": "five"}}
    schedules = {"five": {"daily": "05:00"}, "nine": {"daily": "09:00"}}
    rig.set_up(tasks, {"chains": chains, "schedules": schedules}, poll_every="1s")
    rig.trigger("fin/live")
    rig.wait(8)
    assert [ids[it.path.split("/")[-2]] for it in reads(rig)] == ["live", "soon", "late", "never"]
    assert {after.at - before.at for before, after in pairwise(reads(rig))} == {2}


def test_all_is_read_again_daily_and_a_changed_target_goes_first(rig, fin, orders):
    fin.add_datasource("Finance/Leads", connections=[CRM])
    others = many(fin, 2)
    rig.set_up(others | ORDERS)
    rig.wait(MINUTE)
    rig.crash(until=rig.now + DAY)
    rig.set_up(others | {"fin/orders": extract("Finance/Leads")})
    rig.wait(10)
    assert (hosts(rig), len(reads(rig))) == (ON_CRM, 4)
    rig.wait(5 * MINUTE)
    assert len(reads(rig)) == 6


def test_a_leader_that_stays_reads_again_the_next_day(rig, orders):
    rig.set_up(ORDERS, poll_every="10m")
    rig.wait(MINUTE)
    orders.connections = [CRM]
    rig.wait(DAY - HOUR)
    assert hosts(rig) == ON_ERP
    rig.wait(HOUR)
    assert hosts(rig) == ON_CRM


@pytest.mark.parametrize("keeps_id", [True, False])
def test_a_start_shows_what_was_republished_but_a_refresh_is_no_change(rig, fin, orders, keeps_id):
    rig.set_up(ORDERS)
    for _ in range(3):
        rig.wait(3 * MINUTE)
        rig.trigger("fin/orders")
    rig.wait(3 * MINUTE)
    assert len(reads(rig)) == 1
    if keeps_id:
        rig.tableau.republish(orders, [CRM])
    else:
        fin.remove(orders)
        fin.add_datasource("Finance/Orders", connections=[CRM])
    rig.trigger("fin/orders")
    rig.wait(MINUTE)
    assert hosts(rig) == ON_CRM


@pytest.mark.parametrize(
    "fault",
    [{"code": 403004}, {"code": 404004}, {"code": 401002}, {"lose_reply": True}],
    ids=str,
)
def test_a_refusal_forgets_nothing_backs_off_and_harms_nothing(rig, orders, fault):
    rig.set_up(ORDERS, poll_every="10m")
    rig.wait(MINUTE)
    refusal = rig.tableau.inject(Fault("list_connections", times=math.inf, **fault))
    rig.crash(until=rig.now + DAY)
    rig.tableau.counts.clear()
    rig.wait(45 * MINUTE)
    assert [(b.at - a.at) / MINUTE for a, b in pairwise(reads(rig)[1:])] == [5, 5, 10, 20]
    assert (hosts(rig), failure(rig).since) == (ON_ERP, reads(rig)[1].at)
    assert (rig.tableau.counts["sign_in"], rig.notices()) == (0, [])
    assert not any(it.query.get("pageSize") == "1" for it in rig.tableau.requests())  # no probe
    refusal.clear()
    rig.wait(40 * MINUTE)
    assert failure(rig) is None


def test_a_site_that_refuses_everything_is_paused_and_holds_up_no_other(rig, fin):
    rig.tableau.inject(Fault("list_connections", "fin", math.inf, code=403004))
    rig.set_up(many(fin, 20) | many(rig.tableau.add_site("hr"), 2))
    rig.wait(5 * MINUTE)
    assert [it.site for it in reads(rig)] == ["fin"] * 3 + ["hr"] * 2


def test_a_429_pauses_the_reading_but_no_start(rig, fin):
    rig.tableau.inject(Fault("list_connections", code=429000, retry_after_s=600))
    rig.set_up(many(fin, 2))
    rig.wait(MINUTE)
    run = rig.trigger("fin/t1")
    rig.wait(8 * MINUTE)
    assert (rig.state(run), len(reads(rig))) == ("succeeded", 1)
    assert "limiting" in failure(rig, "fin/t0").cause
    rig.wait(3 * MINUTE)
    assert hosts(rig, "fin/t0") == hosts(rig, "fin/t1") == ON_ERP


@pytest.mark.parametrize("has_scope", [True, False])
def test_a_connected_app_starts_work_whether_or_not_it_may_read(rig, orders, tmp_path, has_scope):
    rig.tableau.switches.connections_have_scope = has_scope
    rig.set_up(ORDERS, **connected_app_keys(rig.tableau.add_connected_app(), tmp_path))
    rig.wait(MINUTE)
    sign_ins, run = rig.tableau.counts["sign_in"], rig.trigger("fin/orders")
    rig.wait(6 * MINUTE)
    assert (rig.state(run), rig.tableau.counts["sign_in"]) == ("succeeded", sign_ins)
    assert hosts(rig) == (ON_ERP if has_scope else None)


def test_missing_content_pauses_no_other_and_is_read_once_a_start_finds_it(rig, fin, orders):
    rig.set_up({f"fin/gone{n}": extract(f"Gone/{n}") for n in range(4)} | ORDERS)
    rig.wait(MINUTE)
    assert (hosts(rig), failure(rig, "fin/gone0").is_missing) == (ON_ERP, True)
    fin.add_datasource("Gone/0", connections=[CRM])
    rig.trigger("fin/gone0")
    rig.wait(MINUTE)
    assert (hosts(rig, "fin/gone0"), failure(rig, "fin/gone0")) == (ON_CRM, None)


def test_a_corrected_path_goes_before_the_daily_readings(rig, fin, orders):
    others = many(fin, 2)
    rig.set_up(others | {"fin/orders": extract("Finance/Ordrs")})
    rig.wait(MINUTE)
    rig.crash(until=rig.now + DAY)
    rig.set_up(others | ORDERS)
    rig.wait(10)
    assert hosts(rig) == ON_ERP


def test_the_reading_goes_on_after_an_outage(rig, orders):
    rig.tableau.go_down()
    rig.set_up(ORDERS)
    rig.wait(MINUTE)
    assert failure(rig) is None
    rig.tableau.come_back()
    rig.wait(MINUTE)
    assert hosts(rig) == ON_ERP


def test_an_answer_is_not_given_to_a_task_that_was_edited_meanwhile(rig, fin, orders):
    fin.add_datasource("Finance/Leads", connections=[CRM])
    rig.set_up(ORDERS)
    rig.now += 10
    [call] = (it for it in rig.engine.step(rig.now) if it.verb is Verb.READ_CONNECTIONS)
    answers = rig.make([call])
    rig.set_up({"fin/orders": extract("Finance/Leads")})
    rig.engine.step(rig.now, answers)
    assert hosts(rig) is None
    rig.wait(10)
    assert hosts(rig) == ON_CRM


# External jobs


@pytest.mark.parametrize("titles", [True, False])
@pytest.mark.parametrize(
    ("project", "state"), [("Finance", "queued:source_limit"), ("Archive", "succeeded")]
)
def test_an_external_job_counts_by_its_content_and_not_its_name(
    rig, fin, orders, titles, project, state
):
    rig.tableau.switches.job_titles = titles
    same_name = {"Finance": orders, "Archive": fin.add_datasource("Archive/Orders")}
    rig.set_up(ORDERS | many(fin, 1), LIMITED)
    rig.wait(MINUTE)
    job = rig.tableau.submit(same_name[project], HELD)
    rig.wait(5 * MINUTE)
    rig.tableau.submit(fin.add_datasource("Other"), Plan(300))  # so that the stored list changes
    rig.crash(until=rig.now + 1)
    run = rig.trigger("fin/t0")
    rig.wait(2 * MINUTE)
    assert rig.state(run) == state
    assert sum(job.id in it.path for it in rig.tableau.requests("query_job")) == 1
    rig.tableau.release(job)
    rig.wait(MINUTE)
    assert rig.state(run) == "succeeded"


def test_a_job_is_not_asked_about_unless_it_may_be_on_a_limited_source(rig, fin, orders):
    leads = fin.add_datasource("Finance/Leads", connections=[CRM])
    sources = {"sources": LIMITED["sources"] | {"crm": {"hosts": ["sql1"]}}}
    rig.set_up(ORDERS | {"fin/leads": extract("Finance/Leads")}, sources)
    for content in (leads, fin.add_datasource("Other")):
        rig.tableau.submit(content, HELD)
    rig.wait(10 * MINUTE)
    assert not rig.tableau.requests("query_job")


def test_a_job_that_cannot_be_read_counts_by_its_title_and_is_asked_about_once(rig, fin, orders):
    rig.tableau.inject(Fault("query_job", times=math.inf, code=400031))
    rig.set_up(ORDERS, LIMITED)
    rig.tableau.submit(fin.add_datasource("Archive/Orders"), HELD)
    rig.wait(5 * MINUTE)
    run = rig.trigger("fin/orders")
    rig.wait(5 * MINUTE)
    assert (rig.state(run), rig.tableau.counts["query_job"]) == ("queued:source_limit", 1)
