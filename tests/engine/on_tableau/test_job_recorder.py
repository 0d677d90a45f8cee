import math
from contextlib import contextmanager
from itertools import pairwise

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.engine import job_recorder
from slotwise.engine.calls import RECORDING, Verb
from slotwise.executors.tableau import ended_jobs, task_matching
from slotwise.executors.tableau.adaptive_timeout import SHORTEST_S
from slotwise.standin import Plan
from slotwise.standin.faults import Fault
from slotwise.store import definitions, imported_durations
from slotwise.store.cluster.requests import Edit, SeedDurations
from slotwise.tableau import wait_budget
from slotwise.tableau.errors import NoReply
from tests.support.rig import extract

READ_S = 5 * MINUTE  # within which a list of ended jobs is read
ORDERS = {"fin/orders": extract("Finance/Orders")}

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def orders(fin):
    return fin.add_datasource("Finance/Orders", Plan(20))


def results(rig):
    return sorted((job.job_id, job.status) for job in rig.listed())


def all_succeeded(*jobs):
    return sorted((job.id, "succeeded") for job in jobs)


def flow(path, **keys):
    return {"environment": "prod", "flow": path, "mode": "full", **keys}


def imported(content, path):
    origin = {"environment": "prod", "schedule": "nightly", "id": content.id, "path": path}
    return {"imported": {**origin, "content_id": content.id}}


def test_jobs_between_two_surveys_are_recorded_with_tableaus_times_and_results(rig, fin, orders):
    rig.tableau.set_backgrounders(1)
    rig.set_up(ORDERS)
    rig.wait(10)
    at = rig.now
    rig.tableau.submit(orders, incremental=True)
    rig.wait(1)
    rig.tableau.submit(fin.add_flow("Finance/Clean", Plan(5, "no such column")))
    rig.wait(1)
    dropped = rig.tableau.submit(fin.add_workbook("Finance/Board"))
    rig.wait(3)
    rig.tableau.cancel(dropped)
    rig.wait(READ_S)
    assert [
        (it.site, it.title, it.kind, it.status, it.queued_at - at, it.waited_s, it.duration_s)
        for it in rig.listed()
    ] == [
        ("fin", "Board", "extract", "cancelled", 2, 3, None),
        ("fin", "Clean", "flow", "failed", 1, 19, 5),
        ("fin", "Orders", "extract", "succeeded", 0, 0, 20),
    ]


def test_a_job_is_listed_once_from_pending_to_its_result(rig, orders):
    rig.tableau.set_backgrounders(0)
    job = rig.tableau.submit(orders, Plan(5 * MINUTE))
    rig.set_up(ORDERS)
    assert results(rig) == [(job.id, "pending")]
    rig.tableau.set_backgrounders(1)
    rig.wait(4 * MINUTE)
    assert results(rig) == [(job.id, "running")]
    rig.wait(3.5 * MINUTE)
    assert results(rig) == [(job.id, "ended")]
    rig.wait(READ_S)
    assert [(it.status, it.duration_s) for it in rig.listed()] == [("succeeded", 5 * MINUTE)]


@pytest.mark.parametrize("skew_s", [-HOUR, HOUR])
def test_restarts_and_a_skewed_clock_neither_lose_nor_repeat_a_job(rig, orders, skew_s):
    rig.tableau.switches.clock_skew_s = skew_s
    rig.set_up(ORDERS)
    jobs = []
    for down_s in (30, 2 * DAY, 30):
        rig.wait(2)
        jobs.append(rig.tableau.submit(orders))
        rig.crash(until=rig.now + down_s)
        rig.wait(READ_S)
    assert results(rig) == all_succeeded(*jobs)
    assert rig.listed()[0].queued_at == pytest.approx(jobs[-1].created_at, abs=1)
    assert rig.learnt() == {"fin/orders": (3, 60)}


def test_the_mark_moves_back_with_a_clock_that_was_ahead(rig, orders):
    rig.set_up(ORDERS)
    rig.wait(10)
    job = rig.tableau.submit(orders, Plan(0))
    for name in ("created_at", "started_at", "ended_at"):
        setattr(job, name, getattr(job, name) - DAY)
    rig.wait(30)
    rig.worlds["prod"].jobs = ()  # the rig moves only a scripted environment's jobs
    rig.set_clock(-DAY)
    rig.settle()
    rig.wait(READ_S)
    assert results(rig) == all_succeeded(job)


def test_a_jump_forward_in_which_the_time_really_passed_loses_no_job(rig, orders):
    rig.set_up(ORDERS)
    rig.wait(2 * READ_S)
    job = rig.tableau.submit(orders)
    rig.worlds["prod"].jobs = ()
    rig.set_clock(2 * HOUR)  # as when a virtual machine was paused
    rig.settle()
    rig.wait(READ_S)
    assert results(rig) == all_succeeded(job)


@pytest.mark.parametrize(
    ("module", "read"), [(ended_jobs, "first_page_of_jobs"), (task_matching, "query_job")]
)
def test_a_slow_site_gets_more_time_although_another_is_quick(
    rig, orders, monkeypatch, module, read
):
    real = getattr(module, read)

    def slow_on_fin(site, *arguments):
        if site.content_url == "fin" and wait_budget.remaining_s(HOUR) <= SHORTEST_S:
            raise NoReply("Tableau did not answer in time.")
        return real(site, *arguments)

    monkeypatch.setattr(module, read, slow_on_fin)
    pay = rig.tableau.add_site("hr").add_datasource("HR/Pay", Plan(20))
    rig.set_up(ORDERS | {"hr/pay": extract("HR/Pay")})
    for _ in range(6):
        rig.tableau.submit(orders), rig.tableau.submit(pay)
        rig.wait(READ_S)
    assert rig.learnt().keys() == {"fin/orders", "hr/pay"}


@contextmanager
def answer_held(rig, verb):
    """Make a call of this kind, and give the engine its answer only after the block."""
    make, held = rig.make, []

    def holding(calls):
        held.extend(make([call for call in calls if call.verb is verb]))
        return make([call for call in calls if call.verb is not verb])

    rig.make = holding
    rig.wait(READ_S + MINUTE)
    assert len(held) == 1
    yield
    rig.make = lambda calls: make(calls) + [held.pop() for _ in held[:]]
    rig.settle()


@pytest.mark.parametrize(
    ("verb", "fails"), [(Verb.LIST_ENDED, False), (Verb.MATCH, False), (Verb.MATCH, True)]
)
def test_an_answer_for_an_environment_that_was_made_again_is_dropped(rig, orders, verb, fails):
    rig.set_up(ORDERS)
    rig.tableau.submit(orders)
    if fails:
        rig.tableau.inject(Fault("query_job", code=500000))
    with answer_held(rig, verb):
        with rig.database.read() as connection:
            revision = definitions.setup_revision(connection)
        rig.ask(Edit([("task", "fin/orders", None), ("environment", "prod", None)], revision))
        rig.set_up(ORDERS)
    rig.tableau.clear_faults()
    rig.tableau.submit(orders, Plan(7))
    rig.wait(2 * READ_S)
    assert rig.learnt() == {"fin/orders": (1, 7)}


@pytest.mark.parametrize(
    ("tasks", "learnt"),
    [
        ({"fin/orders": extract("Finance/Orders", priority=10)}, {"fin/orders": (1, 20)}),
        ({"fin/orders": extract("Finance/Stock")}, {}),
        ({"fin/new": extract("Finance/Orders")}, {"fin/new": (1, 20)}),
    ],
)
def test_a_job_is_matched_again_if_its_task_was_edited_meanwhile(rig, orders, tasks, learnt):
    rig.set_up(ORDERS)
    rig.tableau.submit(orders)
    with answer_held(rig, Verb.MATCH):
        rig.set_up(tasks)
    rig.wait(2 * READ_S)
    assert rig.learnt() == learnt


def test_after_a_long_gap_a_week_is_read_and_a_page_at_a_time(rig, fin, orders, monkeypatch):
    monkeypatch.setattr(ended_jobs, "PAGE_ROWS", 8)
    rig.set_up(ORDERS)
    rig.tableau.submit(orders)
    other, jobs = fin.add_workbook("Finance/Board", Plan(1)), []
    rig.now += 10 * DAY
    for _ in range(30):
        jobs.append(rig.tableau.submit(other))
        rig.now += HOUR
    rig.crash(until=rig.now)
    rig.wait(15 * MINUTE)
    assert results(rig) == all_succeeded(*jobs)
    assert {it.query.get("pageNumber", "1") for it in rig.tableau.requests("list_jobs")} == {"1"}


def test_more_than_a_page_of_jobs_that_end_in_one_second_are_recorded(rig, fin, monkeypatch):
    monkeypatch.setattr(ended_jobs, "PAGE_ROWS", 2)
    rig.set_up(sites={"fin": {}})
    jobs = [rig.tableau.submit(fin.add_workbook(f"A/{n}", Plan(1))) for n in range(8)]
    rig.wait(2 * READ_S)
    assert results(rig) == all_succeeded(*jobs)


@pytest.mark.parametrize("trouble", ["short", "error", "outage"])
def test_a_list_that_fails_or_comes_short_loses_nothing(rig, orders, trouble):
    rig.set_up(ORDERS)
    job = rig.tableau.submit(orders)
    rig.tableau.switches.dropped_rows = trouble == "short"
    if trouble != "short":
        on = "list_jobs" if trouble == "error" else None
        rig.tableau.inject(Fault(on, status=500, times=math.inf))
    rig.wait(2 * READ_S)
    assert not rig.listed()
    rig.tableau.switches.dropped_rows = 0
    rig.tableau.clear_faults()
    rig.wait(4 * READ_S)
    assert results(rig) == all_succeeded(job)


def test_the_record_begins_at_the_first_survey_even_if_that_fails(rig, orders):
    fault = rig.tableau.inject(Fault("list_jobs", status=500, times=math.inf))
    rig.set_up(watch_only=True)
    job = rig.tableau.submit(orders)
    rig.wait(READ_S)
    fault.clear()
    rig.wait(2 * READ_S)
    assert results(rig) == all_succeeded(job)


def test_what_a_short_list_left_out_is_found_after_a_restart(rig, fin, orders):
    rig.set_up(ORDERS)
    jobs = [rig.tableau.submit(it) for it in (orders, fin.add_workbook("A/B", Plan(1)))]
    rig.tableau.switches.dropped_rows = 1
    rig.wait(2 * READ_S)
    assert len(rig.listed()) == 1
    rig.tableau.switches.dropped_rows = 0
    rig.crash(until=rig.now + 1)
    rig.wait(READ_S)
    assert results(rig) == all_succeeded(*jobs)


def test_a_total_that_is_always_too_high_holds_nothing_up(rig, orders):
    rig.tableau.switches.phantom_rows = 1
    rig.set_up(ORDERS)
    rig.crash(until=rig.now + 3 * DAY)
    job = rig.tableau.submit(orders)
    rig.wait(2 * READ_S)
    assert results(rig) == all_succeeded(job)


def test_our_own_jobs_are_never_listed_even_when_their_replies_are_lost(rig, fin, orders):
    rig.set_up(ORDERS | {"fin/board": extract(fin.add_datasource("A/Board", Plan(1)).id)})
    rig.trigger("fin/orders")
    rig.tableau.inject(Fault("refresh", lose_reply=True))
    # The search cannot tell whose the job is, while the lists go on showing it.
    hiding = rig.tableau.inject(Fault("query_job", code=500000, times=math.inf))
    run = rig.trigger("fin/board")
    rig.wait(READ_S)
    assert (rig.state(run), rig.listed()) == ("starting:unconfirmed", [])
    theirs = rig.tableau.submit(fin.add_workbook("A/Theirs", Plan(1)))
    rig.wait(2 * MINUTE)
    hiding.clear()
    rig.wait(MINUTE)
    rig.crash(until=rig.now + 1)
    rig.wait(READ_S)
    assert rig.run(run).attempt.adopted
    assert results(rig) == all_succeeded(theirs)
    assert rig.learnt() == {"fin/orders": (1, 20), "fin/board": (1, 1)}


def test_a_job_that_outlives_its_run_is_still_ours(rig, orders):
    rig.tableau.switches.cancel_takes_s = HOUR
    orders.plan = Plan(READ_S)
    rig.set_up(ORDERS)
    rig.cancel(rig.trigger("fin/orders"), release=True)
    rig.wait(4 * MINUTE)
    assert (rig.board().queues["prod"].external_jobs.running, rig.listed()) == (1, [])
    rig.wait(2 * READ_S)
    assert (rig.board().queues["prod"].external_jobs.running, rig.listed()) == (0, [])


def test_a_job_that_a_run_only_followed_is_external(rig, orders):
    rig.set_up(ORDERS)
    rig.tableau.set_backgrounders(0)
    job = rig.tableau.submit(orders)
    run = rig.trigger("fin/orders")
    rig.tableau.set_backgrounders(1)
    rig.wait(READ_S)
    assert (rig.state(run), results(rig)) == ("coalesced", all_succeeded(job))
    assert rig.learnt() == {"fin/orders": (1, 20)}


def test_two_sites_that_stand_for_one_record_a_job_once_and_both_learn(rig, orders):
    tasks = ORDERS | {"money/orders": extract("Orders")}
    rig.set_up(tasks, sites={"money": {"content_url": "fin"}})
    rig.tableau.submit(orders, Plan(READ_S))
    rig.wait(3 * READ_S)
    assert [(it.site, it.status) for it in rig.listed()] == [("fin", "succeeded")]
    assert rig.learnt() == dict.fromkeys(tasks, (1, READ_S))


@pytest.mark.parametrize("has_titles", [True, False])
def test_a_job_teaches_the_tasks_with_its_content_and_mode(rig, fin, orders, has_titles):
    rig.tableau.switches.job_titles = has_titles
    moved = fin.add_datasource("Elsewhere/Renamed, twice", Plan(30))
    by_id, newcomer = fin.add_workbook("A/Board", Plan(40)), fin.add_datasource("A/Old", Plan(7))
    rig.set_up(
        {
            **ORDERS,
            "fin/new-orders": extract("Finance/Orders", mode="incremental"),
            "fin/moved": extract("A/Old", **imported(moved, "A/Old")),
            "fin/board": {"environment": "prod", "workbook": by_id.id},
        }
    )
    namesakes = fin.add_datasource("Archive/Orders", Plan(9)), fin.add_workbook("Finance/Orders")
    for content in (orders, moved, by_id, newcomer, *namesakes):
        rig.tableau.submit(content)
    rig.tableau.submit(orders, Plan(3), incremental=True)
    rig.tableau.submit(orders, Plan(2, "refused"))
    rig.wait(READ_S + MINUTE)
    assert rig.learnt() == {
        "fin/orders": (1, 20),
        "fin/new-orders": (1, 3),
        "fin/moved": (1, 30),
        "fin/board": (1, 40),
    }


def test_only_a_job_that_may_be_a_tasks_is_asked_about(rig, fin, orders):
    rig.set_up(ORDERS | {"fin/by-id": extract(fin.add_datasource("A/Idle").id)})
    for content in (orders, fin.add_datasource("A/Other", Plan(1)), fin.add_flow("A/Orders")):
        rig.tableau.submit(content, Plan(1))
    rig.tableau.submit(orders, incremental=True)
    rig.wait(3 * READ_S)
    assert (len(rig.listed()), rig.tableau.counts["query_job"]) == (4, 1)


def test_a_job_is_matched_again_after_a_passing_error(rig, fin):
    one = fin.add_flow("A/one", Plan(10))
    rig.set_up({"fin/one": flow("A/one")})
    rig.tableau.submit(one)
    rig.tableau.inject(Fault("query_job", status=500, times=1))
    rig.wait(2 * READ_S + job_recorder.LONGEST_PAUSE_S)
    assert rig.learnt() == {"fin/one": (1, 10)}


def test_a_flow_run_teaches_only_where_its_mode_is_not_in_doubt(rig, fin):
    flows = {name: fin.add_flow(f"A/{name}", Plan(10)) for name in ("one", "two", "part", "old")}
    rig.set_up(
        {
            "fin/one": flow("A/one"),
            "fin/two-full": flow("A/two"),
            "fin/two-new": flow("A/two", mode="incremental"),
            "fin/one-more": flow("A/one"),
            "fin/part": flow("A/part", mode="incremental"),
            "fin/old": flow("A/old", mode="incremental", **imported(flows["old"], "A/old")),
        }
    )
    for each in flows.values():
        rig.tableau.submit(each)
    rig.wait(READ_S)
    assert rig.learnt() == dict.fromkeys(("fin/one", "fin/one-more", "fin/old"), (1, 10))


@pytest.mark.parametrize("is_seeded", [True, False])
def test_an_imports_durations_are_neither_shut_out_nor_learnt_twice(rig, orders, is_seeded):
    rig.set_up(ORDERS)
    read = [("fin/orders", 100.0, rig.now - DAY), ("fin/orders", 20.0, rig.now + 20)]
    rig.tableau.submit(orders)
    rig.wait(MINUTE)
    with rig.database.write() as transaction:
        imported_durations.save_imported_durations(transaction, read, rig.now)
    if is_seeded:
        rig.ask(SeedDurations(read))
    rig.tableau.submit(orders, Plan(5))
    rig.wait(READ_S)
    assert rig.learnt() == {"fin/orders": (3, 125)}


def test_on_cloud_the_record_makes_one_job_query_in_two_polls_at_most(rig, fin, orders):
    rig.tableau.switches.cloud = True
    rig.set_up(ORDERS, cloud=True)
    for _ in range(20):
        rig.tableau.submit(orders, Plan(1))
    queries, make = [], rig.make

    def counting(calls):
        before = len(rig.tableau.requests("list_jobs", "query_job"))
        made = make(calls)
        if [call.verb in RECORDING for call in calls] == [True]:
            queries.append((rig.now, len(rig.tableau.requests("list_jobs", "query_job")) - before))
        return made

    rig.make = counting
    rig.wait(4 * READ_S)
    assert rig.learnt() == {"fin/orders": (20, 20)}
    assert {count for _, count in queries} == {1}
    assert min(b - a for (a, _), (b, _) in pairwise(queries)) == 30


@pytest.mark.parametrize("keys", [{"watch_only": True}, {"sites": {"hr": {}}}])
def test_an_environment_without_tasks_is_surveyed_if_it_watches_or_names_a_site(rig, orders, keys):
    rig.tableau.add_site("hr")
    rig.set_up(**keys)
    rig.tableau.submit(orders)
    rig.wait(READ_S)
    assert [(it.site, it.status) for it in rig.listed()] == [("fin", "succeeded")]


def test_any_other_environment_without_tasks_is_sent_nothing(rig):
    rig.set_up()
    rig.wait(HOUR)
    assert not rig.tableau.requests()
