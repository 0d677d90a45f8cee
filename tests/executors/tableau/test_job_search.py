import math
import time
from datetime import datetime

import pytest

from slotwise.core.model.clock import MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import ExecutorError, Unanswered
from slotwise.executors.tableau.job_search import MAX_QUERIES
from slotwise.standin import Fault, Plan
from tests.executors.contract import start
from tests.support.tableau import flow_run, refresh


def lose_start(tableau, executor, attempt):
    tableau.inject(Fault("run_flow" if "flow" in attempt.work else "refresh", lose_reply=True))
    with pytest.raises(Unanswered):
        start(executor, attempt)
    return attempt


@pytest.fixture(params=["refresh", "flow"])
def work(request, orders, clean):
    return (orders, refresh) if request.param == "refresh" else (clean, flow_run)


@pytest.mark.parametrize("skew_s", [-3600.5, 0, 3600.5])
def test_a_lost_start_is_found_while_pending_whatever_the_skew(
    tableau, executor, connect, work, skew_s
):
    tableau.switches.clock_skew_s = skew_s
    tableau.set_backgrounders(0)
    attempt = lose_start(tableau, executor, work[1]())
    found = connect().find(attempt, ())
    assert (found.job_id, found.state) == (tableau.jobs()[0].id, JobState.PENDING)


def test_a_lost_start_that_has_ended_is_found_with_its_own_result(tableau, executor, work):
    content, attempt_on = work
    content.plan = Plan(error="Login failed")
    found = executor.find(lose_start(tableau, executor, attempt_on()), ())
    assert (found.state, found.detail) == (JobState.FAILED, "Login failed")


@pytest.mark.parametrize("skew_s", [-3600, 0, 3600])
def test_a_job_created_before_the_attempt_is_never_adopted(tableau, connect, work, skew_s):
    tableau.switches.clock_skew_s = skew_s
    tableau.set_backgrounders(0)
    start(connect(), work[1]())
    tableau.jobs()[0].created_at -= 30
    assert connect().find(work[1](), ()) is None


def test_the_job_of_an_attempt_in_the_same_second_is_not_adopted(executor, work):
    content, attempt_on = work
    content.plan = Plan()
    never_sent = attempt_on()
    start(executor, attempt_on())
    assert executor.find(never_sent, ()) is None


def test_a_job_that_was_seen_before_the_sending_is_not_adopted(tableau, orders, executor):
    tableau.submit(orders)
    executor.survey("finance")
    assert executor.find(refresh(), ()) is None


def test_a_claimed_job_is_not_adopted(tableau, executor, work):
    attempt = lose_start(tableau, executor, work[1]())
    assert executor.find(attempt, {tableau.jobs()[0].id}) is None


def test_neither_a_namesake_nor_less_work_is_adopted(tableau, finance, orders, executor):
    attempt = refresh()
    tableau.submit(finance.add_datasource("Other/Orders"))
    tableau.submit(orders, incremental=True)
    assert executor.find(attempt, ()) is None


def test_another_users_flow_run_is_not_adopted(tableau, clean, executor):
    attempt = flow_run()
    tableau.submit(clean)
    assert executor.find(attempt, ()) is None


def test_three_flow_runs_without_paging_are_all_read(tableau, clean, executor, connect):
    clean.plan = Plan()
    attempt = flow_run()
    ids = [start(executor, flow_run()).job_id for _ in range(3)]
    fresh = connect()
    for id in ids:
        assert fresh.find(attempt, set(ids) - {id}).job_id == id


def test_a_flows_history_is_not_read_through(tableau, clean, executor):
    for _ in range(250):
        job = tableau.submit(clean, Plan())
        job.user = tableau.admin
        job.created_at = job.started_at = job.ended_at = job.created_at - 3600
    attempt = lose_start(tableau, executor, flow_run())
    assert executor.find(attempt, ()).job_id == tableau.jobs()[-1].id
    assert (tableau.counts["list_flow_runs"], tableau.counts["query_job"]) == (1, 0)


@pytest.mark.parametrize("call", ["list_jobs", "query_job"])
def test_what_cannot_be_read_is_never_taken_for_not_started(tableau, orders, executor, call):
    attempt = lose_start(tableau, executor, refresh())
    tableau.inject(Fault(call, code=403004, times=math.inf))
    with pytest.raises(ExecutorError, match="403004"):
        executor.find(attempt, ())


@pytest.mark.parametrize("body", [b"", b"<tsResponse/>"])
def test_an_empty_reply_is_not_an_empty_list(tableau, orders, executor, body):
    attempt = lose_start(tableau, executor, refresh())
    tableau.inject(Fault("list_jobs", body=body))
    with pytest.raises(ExecutorError, match="cannot be read"):
        executor.find(attempt, ())


def test_a_search_among_very_many_jobs_goes_on_where_it_stopped(tableau, finance, orders, executor):
    tableau.switches.job_titles = False
    attempt = refresh()
    other = finance.add_datasource("Finance/Other")
    for _ in range(MAX_QUERIES + 5):
        tableau.submit(other)
    lose_start(tableau, executor, attempt)
    with pytest.raises(Unanswered):
        executor.find(attempt, ())
    assert executor.find(attempt, ()).job_id == tableau.jobs(orders)[0].id
    assert tableau.counts["query_job"] == MAX_QUERIES + 6


def test_a_pending_job_that_names_no_target_is_not_ruled_out(tableau, orders, executor):
    tableau.set_backgrounders(0)
    tableau.switches.pending_jobs_name_target = False
    attempt = lose_start(tableau, executor, refresh())
    tableau.inject(Fault("list_jobs", body=list_of(tableau.jobs()[0], title="Orders (EU)")))
    with pytest.raises(Unanswered, match="does not name its target"):
        executor.find(attempt, ())
    tableau.set_backgrounders(1)
    assert executor.find(attempt, ()).job_id == tableau.jobs()[0].id


def test_a_job_of_an_unknown_type_on_the_content_is_not_ruled_out(tableau, orders, executor):
    attempt = lose_start(tableau, executor, refresh())
    tableau.jobs()[0].listed_type = "remote_refresh"
    with pytest.raises(Unanswered, match="may be the one that was started"):
        executor.find(attempt, ())


def test_a_pending_flow_that_has_no_run_yet_is_not_ruled_out(tableau, clean, executor):
    tableau.set_backgrounders(0)
    tableau.switches.pending_flow_runs_listed = False
    attempt = lose_start(tableau, executor, flow_run())
    with pytest.raises(Unanswered, match="may be the one that was started"):
        executor.find(attempt, ())
    tableau.set_backgrounders(1)
    assert executor.find(attempt, ()).job_id == tableau.jobs()[0].id


def test_a_job_that_arrives_after_a_later_attempts_is_found(tableau, executor, connect, work):
    content, attempt_on = work
    content.plan = Plan()
    given_up = attempt_on()
    assert executor.find(given_up, ()) is None
    later = start(executor, attempt_on())
    assert executor.find(given_up, {later.job_id}) is None
    late = tableau.submit(content)
    late.user = tableau.admin
    for searcher in executor, connect():
        found = searcher.find(given_up, {later.job_id})
        assert (found.job_id, found.adopted) == (late.id, True)


def test_a_repeated_search_asks_about_nothing_twice(tableau, finance, executor, work):
    content, attempt_on = work
    content.plan = Plan()
    given_up = attempt_on()
    start(executor, attempt_on())
    other = finance.add_datasource("Finance/Other")
    for number in range(6):
        tableau.submit(other).queryable = number % 2
    assert executor.find(given_up, ()) is None
    tableau.counts.clear()
    assert executor.find(given_up, ()) is None
    assert set(tableau.counts.values()) == {1}
    assert tableau.counts.keys() <= {"list_jobs", "list_flow_runs"}


def test_a_repeated_search_does_not_list_the_site_for_content_that_is_gone(
    tableau, finance, executor
):
    given_up = refresh()
    assert executor.find(given_up, ()) is None
    tableau.counts.clear()
    assert executor.find(given_up, ()) is None
    assert not tableau.counts


def test_a_long_search_lists_only_the_latest_jobs(tableau, orders, connect):
    given_up, passed_s = refresh(), 0.0
    executor = connect(clock=lambda: time.time() + passed_s)
    for passed_s in (0, 30 * MINUTE, 31 * MINUTE):
        tableau.switches.clock_skew_s = passed_s
        assert executor.find(given_up, ()) is None
    first, _, last = (
        datetime.fromisoformat(each.query["filter"].removeprefix("createdAt:gte:"))
        for each in tableau.requests("list_jobs")
    )
    assert (last - first).total_seconds() == pytest.approx(25 * MINUTE, abs=MINUTE)


def list_of(job, title):
    row = (
        f'<backgroundJob id="{job.id}" status="{job.status}" jobType="{job.type}" title="{title}"/>'
    )
    return f"<tsResponse><backgroundJobs>{row}</backgroundJobs></tsResponse>".encode()
