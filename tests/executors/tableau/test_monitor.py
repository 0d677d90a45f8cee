import math
import time
from dataclasses import replace

import pytest

from slotwise.core.model.jobs import JobState
from slotwise.core.model.setup import Kind
from slotwise.executors.protocol import Refused, Throttled, Unreachable
from slotwise.standin import Fault, Plan, Status
from tests.executors.contract import poll_one, start
from tests.support.tableau import HELD, flow_run, refresh


def forbid(tableau, *calls):
    for call in calls:
        tableau.inject(Fault(call, code=403004, times=math.inf))


def test_a_job_is_pending_until_a_backgrounder_takes_it(tableau, orders, executor):
    tableau.set_backgrounders(0)
    attempt = start(executor, refresh())
    waiting = poll_one(executor, attempt)
    assert (waiting.state, waiting.began_at) == (JobState.PENDING, None)
    tableau.set_backgrounders(1)
    running = poll_one(executor, attempt)
    assert running.state is JobState.RUNNING
    assert attempt.sent_at <= running.began_at <= time.time()


@pytest.mark.parametrize("attempt_on", [refresh, flow_run])
def test_a_job_cancelled_while_pending_never_began(tableau, orders, clean, executor, attempt_on):
    tableau.set_backgrounders(0)
    attempt = start(executor, attempt_on())
    executor.cancel(attempt)
    end = poll_one(executor, attempt)
    assert (end.state, end.began_at) == (JobState.CANCELLED, None)
    assert tableau.jobs()[0].status is Status.CANCELLED


def test_status_calls_grow_only_with_the_jobs_that_end(tableau, finance, executor):
    tableau.set_backgrounders(20)
    old = finance.add_datasource("Finance/Old")
    for _ in range(1500):
        tableau.submit(old)
    items = [finance.add_datasource(f"Finance/Item {number}", HELD) for number in range(30)]
    attempts = [start(executor, refresh(item.id)) for item in items]
    tableau.counts.clear()
    executor.poll(attempts)
    assert tableau.counts == {"list_jobs": 2}
    for item in items[:3]:
        tableau.release(tableau.jobs(item)[0])
    states = [status.state for status in executor.poll(attempts).statuses]
    assert states == [JobState.SUCCEEDED] * 3 + [JobState.RUNNING] * 20 + [JobState.PENDING] * 7
    assert tableau.counts == {"list_jobs": 4, "query_job": 3}


def test_a_poll_and_a_survey_show_everyones_unfinished_jobs(tableau, orders, clean, executor):
    tableau.submit(orders, Plan())
    tableau.set_backgrounders(1)
    attempt = start(executor, refresh())
    theirs = tableau.submit(clean, priority=20)
    tableau.submit(tableau.add_site("sales").add_workbook("Sales/Board", HELD))
    for report in executor.poll([attempt]), executor.survey("finance"):
        assert list(report.unfinished) == ["finance"]
        assert {
            (job.id, job.kind, job.title, job.priority, job.began_at is None)
            for job in report.unfinished["finance"]
        } == {
            (attempt.job_id, Kind.EXTRACT, "Orders", 0, False),
            (theirs.id, Kind.FLOW, "Clean", 20, True),
        }


@pytest.mark.parametrize("skew_s", [-7200, 0, 90.5])
def test_times_are_on_our_clock(tableau, orders, connect, skew_s):
    tableau.switches.clock_skew_s = skew_s
    executor = connect()
    attempt = replace(start(executor, refresh()), sent_at=time.time() - 10_000)
    (job,) = tableau.jobs()
    tableau.release(job)
    job.started_at, job.ended_at = job.started_at - 600, job.ended_at - 300
    end = poll_one(executor, attempt)
    assert end.began_at == pytest.approx(job.started_at, abs=3)
    assert end.ended_at == pytest.approx(job.ended_at, abs=3)


def test_a_success_without_a_start_time_still_has_a_beginning(orders, executor):
    orders.plan = Plan(omit_started_at=True)
    end = poll_one(executor, start(executor, refresh()))
    assert end.state is JobState.SUCCEEDED
    assert end.began_at <= end.ended_at


def test_an_error_note_under_finish_code_0_is_a_failure(orders, executor):
    orders.plan = Plan(error="Out of disk", error_in_status_note=True)
    end = poll_one(executor, start(executor, refresh()))
    assert (end.state, end.detail) == (JobState.FAILED, "Out of disk")


def test_a_huge_error_text_is_cut(orders, executor):
    orders.plan = Plan(error="x" * 100_000)
    assert poll_one(executor, start(executor, refresh())).detail == "x" * 4000 + "…"


@pytest.mark.parametrize("completed_at_once", [True, False])
def test_a_bridge_refresh_is_not_over_at_finish_code_0(
    tableau, orders, executor, completed_at_once
):
    tableau.switches.bridge_completed_at_once = completed_at_once
    orders.bridge = True
    attempt = start(executor, refresh())
    tableau.inject(Fault("list_jobs", times=2, body=b"<tsResponse><backgroundJobs/></tsResponse>"))
    assert poll_one(executor, attempt).state is JobState.RUNNING
    assert poll_one(executor, attempt).state is JobState.RUNNING
    tableau.release(tableau.jobs()[0])
    assert poll_one(executor, attempt).state is JobState.SUCCEEDED


@pytest.mark.parametrize("handle_kept", [True, False])
def test_the_list_gives_the_result_that_query_job_will_not(tableau, orders, executor, handle_kept):
    orders.plan = Plan()
    attempt = start(executor, refresh())
    tableau.jobs()[0].queryable = False
    attempt = attempt if handle_kept else replace(attempt, handle={})
    assert poll_one(executor, attempt).state is JobState.SUCCEEDED


@pytest.mark.parametrize("code", [404000, 400031])
@pytest.mark.parametrize("attempt_on", [refresh, flow_run])
def test_a_job_that_was_cleaned_up_is_gone(tableau, orders, clean, executor, code, attempt_on):
    tableau.switches.job_retention_s, tableau.switches.cleaned_up_code = 0, code
    attempt = start(executor, attempt_on())
    tableau.release(tableau.jobs()[0])
    assert poll_one(executor, attempt).state is JobState.GONE


def test_a_forbidden_status_check_is_unreadable_with_the_cause(tableau, orders, executor):
    attempt = start(executor, refresh())
    forbid(tableau, "list_jobs", "query_job")
    report = executor.poll([attempt])
    assert [status.state for status in report.statuses] == [JobState.UNREADABLE]
    assert "403004" in report.statuses[0].detail
    assert report.unfinished == {}
    assert tableau.counts["refresh"] == 1


def test_an_owner_who_cannot_list_jobs_still_follows_their_own(tableau, finance, orders, connect):
    token = tableau.add_user("ada", [finance])
    orders.owner = token.user
    executor = connect(token)
    attempt = start(executor, refresh())
    assert poll_one(executor, attempt).state is JobState.RUNNING
    tableau.release(tableau.jobs()[0])
    assert poll_one(executor, attempt).state is JobState.SUCCEEDED
    with pytest.raises(Refused, match="administrators"):
        executor.survey("finance")


def test_a_flow_run_gives_the_result_when_jobs_cannot_be_read(tableau, clean, executor):
    attempt = start(executor, flow_run())
    forbid(tableau, "list_jobs", "query_job")
    assert poll_one(executor, attempt).state is JobState.RUNNING
    tableau.release(tableau.jobs()[0], error="Bad join")
    end = poll_one(executor, attempt)
    assert end.state is JobState.FAILED
    assert "error text cannot be read" in end.detail


def test_a_failure_to_read_one_job_leaves_the_others_readable(tableau, finance, executor):
    items = [finance.add_datasource(f"Finance/{name}") for name in "AB"]
    attempts = [start(executor, refresh(item.id)) for item in items]
    tableau.inject(Fault("query_job", code=500000))
    assert {each.state for each in executor.poll(attempts).statuses} == {JobState.SUCCEEDED}


@pytest.mark.parametrize(
    ("failure", "error"),
    [
        ({"status": 502}, Unreachable),
        ({"lose_reply": True}, Unreachable),
        ({"code": 429000}, Throttled),
    ],
)
def test_a_failed_status_check_is_not_a_failed_job(tableau, orders, executor, failure, error):
    attempt = start(executor, refresh())
    fault = tableau.inject(Fault(**failure, times=math.inf))
    with pytest.raises(error):
        poll_one(executor, attempt)
    fault.clear()
    assert poll_one(executor, attempt).state is JobState.RUNNING


def test_a_refused_cancel_is_reported(tableau, orders, clean, executor):
    tableau.switches.cancel_flow_runs = False
    forbid(tableau, "cancel_job")
    for attempt, code in (refresh(), "403004"), (flow_run(), "403136"):
        with pytest.raises(Refused, match=code):
            executor.cancel(start(executor, attempt))


def test_a_job_that_beats_its_cancel_keeps_its_true_result(tableau, clean, executor):
    tableau.switches.cancel_takes_s = 600
    attempt = start(executor, flow_run())
    executor.cancel(attempt)
    assert poll_one(executor, attempt).state is JobState.RUNNING
    tableau.release(tableau.jobs()[0])
    assert poll_one(executor, attempt).state is JobState.SUCCEEDED


def test_a_survey_names_the_other_sites_that_use_the_backgrounders(tableau, finance, connect):
    for name in ("FinanceEU", "HR", "default"):
        tableau.add_site(name)
    tableau.add_site("closed").active = False
    mapped = {"sites": {"finance": {"content_url": "FinanceEU"}}}
    executor = connect(settings=mapped, sites=lambda: ["finance", "hr"])
    others = executor.survey("finance").sites
    assert sorted(others) == ["/default", "/finance", "default"]
    job = tableau.submit(finance.add_datasource("Finance/Theirs", HELD))
    assert [seen.id for seen in executor.survey("/finance").unfinished["/finance"]] == [job.id]
    assert tableau.counts["list_sites"] == 1


def test_a_site_administrator_surveys_the_sites_that_the_set_up_names(tableau, finance, connect):
    token = tableau.add_user("ada", [finance, tableau.add_site("hr")], admin=True)
    executor = connect(token, {"sites": {"hr": {}}}, sites=lambda: ["finance"])
    assert executor.survey("finance").sites == ["hr"]


def shown_as(tableau, job, **attributes):
    """From now on Query Job shows these, whatever the list says."""
    shown = {"id": job.id, "type": "RefreshExtract", **attributes}
    text = " ".join(f'{name}="{value}"' for name, value in shown.items())
    body = f"<tsResponse><job {text}/></tsResponse>".encode()
    return tableau.inject(Fault("query_job", body=body, times=math.inf))


LONG_AGO = "2020-01-01T00:00:00Z"


@pytest.mark.parametrize(("error", "end"), [(None, JobState.SUCCEEDED), ("No", JobState.FAILED)])
@pytest.mark.parametrize(
    "attributes",
    [
        {"completedAt": LONG_AGO, "finishCode": 0},
        {"finishCode": 0},
        {"startedAt": LONG_AGO, "finishCode": 1},
        {"completedAt": LONG_AGO, "finishCode": 7},
        {},
    ],
    ids=str,
)
def test_the_list_ends_a_job_that_query_job_leaves_in_doubt(
    tableau, orders, executor, attributes, error, end
):
    orders.bridge = True
    attempt = start(executor, refresh())
    [job] = tableau.jobs()
    shown_as(tableau, job, **attributes)
    assert poll_one(executor, attempt).state is JobState.RUNNING
    tableau.release(job, error)
    assert poll_one(executor, attempt).state is end


def test_a_bridge_refresh_at_finish_code_0_is_unconfirmed_without_the_list(
    tableau, orders, executor
):
    orders.bridge = tableau.switches.bridge_completed_at_once = True
    attempt = start(executor, refresh())
    poll_one(executor, attempt)
    forbid(tableau, "list_jobs")
    doubt = poll_one(executor, attempt)
    assert doubt.state is JobState.UNREADABLE
    assert "Bridge" in doubt.detail
    tableau.release(tableau.jobs()[0])
    assert poll_one(executor, attempt).state is JobState.SUCCEEDED
