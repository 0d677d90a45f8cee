import math
import time

import pytest

from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Duplicate, Refused, Throttled, Unanswered, Unreachable
from slotwise.standin import Fault, Plan, Status
from tests.executors.contract import adopt, outcome, poll_one, start
from tests.support.tableau import HELD, flow_run, refresh


def duplicate_of(executor, attempt):
    with pytest.raises(Duplicate) as raised:
        start(executor, attempt)
    return raised.value


@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_a_refresh_runs_in_the_mode_asked_for(tableau, orders, executor, mode):
    start(executor, refresh(mode=mode))
    assert [job.incremental for job in tableau.jobs()] == [mode == "incremental"]


def test_an_old_server_runs_an_incremental_refresh_through_its_task(
    tableau, finance, orders, executor
):
    tableau.switches.api_version = (3, 21)
    finance.add_extract_task(orders)
    finance.add_extract_task(finance.add_datasource("Finance/Other"), incremental=True)
    with pytest.raises(Refused, match=r"needs REST API 3\.25.*incremental refresh task"):
        start(executor, refresh(mode="incremental"))
    finance.add_extract_task(orders, incremental=True)
    attempt = start(executor, refresh(mode="incremental"))
    (job,) = tableau.jobs()
    assert (job.id, job.content, job.incremental) == (attempt.job_id, orders, True)


@pytest.mark.parametrize("has_task", [True, False])
@pytest.mark.parametrize("threshold", [25, 28])
@pytest.mark.parametrize("minor", [24, 25, 27, 28])
def test_an_incremental_refresh_never_runs_in_full(
    tableau, finance, orders, executor, minor, threshold, has_task
):
    tableau.switches.api_version, tableau.switches.incremental_from = (3, minor), (3, threshold)
    if has_task:
        finance.add_extract_task(orders, incremental=True)
    if has_task or minor >= 28:
        start(executor, refresh(mode="incremental"))
        assert [job.incremental for job in tableau.jobs()] == [True]
    else:
        with pytest.raises(Refused, match="an incremental refresh task"):
            start(executor, refresh(mode="incremental"))
        assert tableau.jobs() == []


@pytest.mark.parametrize(("threshold", "shown_up"), [(25, False), (28, True)])
def test_the_direct_call_may_be_vouched_for_and_is_shown_up_if_wrong(
    tableau, orders, connect, threshold, shown_up
):
    tableau.switches.api_version, tableau.switches.incremental_from = (3, 26), (3, threshold)
    orders.plan = Plan()
    executor = connect(settings={"direct_incremental": True})
    end = outcome(executor, start(executor, refresh(mode="incremental")))
    assert ("lists the job as a full one" in end.detail) == shown_up


def test_a_flow_gets_its_mode_outputs_and_parameters_by_name(tableau, clean, executor):
    value = 'EU & "Zürich"\n<north>'
    start(executor, flow_run(mode="incremental", outputs=["Returns"], parameters={"Region": value}))
    (job,) = tableau.jobs()
    assert (job.incremental, job.outputs, job.parameters) == (True, ["Returns"], {"Region": value})


def test_a_plain_flow_runs_every_output_in_full(tableau, clean, executor):
    start(executor, flow_run())
    (job,) = tableau.jobs()
    assert (job.incremental, job.outputs, job.parameters) == (False, None, {})


@pytest.mark.parametrize(
    ("work", "message"),
    [
        ({"outputs": ["Order"]}, "no output 'Order'. It has: 'Orders', 'Returns'"),
        ({"parameters": {"Area": "EU"}}, "no parameter 'Area'. It has: 'Region'"),
    ],
)
def test_an_unknown_output_or_parameter_is_refused(tableau, clean, executor, work, message):
    with pytest.raises(Refused, match=message):
        start(executor, flow_run(**work))
    assert tableau.jobs() == []


def test_two_outputs_of_one_name_are_told_apart_by_id(tableau, finance, executor):
    flow = finance.add_flow("Finance/Clean", outputs=["Output", "Output"])
    with pytest.raises(Refused, match="2 outputs named 'Output'"):
        start(executor, flow_run(outputs=["Output"]))
    start(executor, flow_run(outputs=[next(iter(flow.outputs))]))
    assert tableau.jobs()[0].outputs == ["Output"]


def test_a_missing_required_parameter_is_refused_in_tableaus_words(finance, executor):
    finance.add_flow("Finance/Clean", required_parameters=["Year"])
    with pytest.raises(Refused, match="'Year' needs a value"):
        start(executor, flow_run())


def test_an_old_server_runs_a_plain_flow_but_never_drops_its_options(tableau, clean, executor):
    tableau.switches.api_version = (3, 11)
    with pytest.raises(Refused, match=r"needs REST API 3\.14"):
        start(executor, flow_run(mode="incremental"))
    start(executor, flow_run())
    assert len(tableau.jobs()) == 1


def test_a_site_without_data_management_is_told_so(tableau, clean, executor):
    tableau.switches.data_management = False
    with pytest.raises(Refused, match="needs a Data Management licence"):
        start(executor, flow_run())


def test_a_live_data_source_is_refused(orders, executor):
    orders.has_extract = False
    with pytest.raises(Refused, match=r"403180.*has an extract"):
        start(executor, refresh())


@pytest.mark.parametrize("call", ["server_info", "sign_in", "list_content", "list_projects"])
@pytest.mark.parametrize(
    "failure",
    [
        {"status": 502},
        {"status": 503},
        {"code": 500000},
        {"login_page": True},
        {"lose_reply": True},
    ],
    ids=str,
)
def test_a_failure_before_the_start_request_did_nothing(tableau, orders, executor, call, failure):
    tableau.inject(Fault(call, **failure))
    with pytest.raises(Unreachable):
        start(executor, refresh())
    assert tableau.counts["refresh"] == 0


@pytest.mark.parametrize(
    ("failure", "message"),
    [({"login_page": True}, "proxy or a login page"), ({"status": 502}, "HTTP 502")],
)
@pytest.mark.parametrize("path", ["Finance/Orders", "Finance/P&L"])
def test_an_outage_after_earlier_starts_holds_work(
    tableau, finance, executor, failure, message, path
):
    finance.add_datasource(path)
    start(executor, refresh(path))
    tableau.inject(Fault(times=math.inf, **failure))
    with pytest.raises(Unreachable, match=message):
        start(executor, refresh(path))


@pytest.mark.parametrize(
    ("failure", "error"),
    [
        ({"lose_reply": True}, Unanswered),
        ({"code": 500000}, Unanswered),
        ({"code": 500000, "status": 200}, Unanswered),
        ({"status": 500}, Unanswered),
        ({"status": 502}, Unanswered),
        ({"status": 503}, Unanswered),
        ({"status": 504}, Unanswered),
        ({"login_page": True}, Unanswered),
        ({"body": b"<tsResponse><job id="}, Unanswered),
        ({"body": b"<tsResponse><job/></tsResponse>"}, Unanswered),
        ({"body": b""}, Unanswered),
        ({"status": 302}, Unreachable),
        ({"login_page": True, "status": 401}, Unreachable),
        ({"code": 403004}, Refused),
        ({"code": 403004, "status": 200}, Refused),
        ({"code": 404004}, Refused),
        ({"code": 429000}, Throttled),
        ({"status": 429}, Throttled),
    ],
    ids=str,
)
def test_a_failed_start_request_is_sent_once_and_classed(tableau, orders, executor, failure, error):
    tableau.inject(Fault("refresh", **failure))
    with pytest.raises(error):
        start(executor, refresh())
    assert tableau.counts["refresh"] == 1


def test_a_start_that_times_out_is_unanswered(tableau, orders, connect):
    executor = connect(settings={"request_timeout": "2s"})
    tableau.inject(Fault("refresh", delay_s=60))
    with pytest.raises(Unanswered, match="within 2 s"):
        start(executor, refresh())


def test_tableau_going_down_just_before_the_start_request_did_nothing(tableau, orders, executor):
    with pytest.raises(Unreachable, match="Cannot connect"):
        executor.start(refresh(), lambda: tableau.go_down() is None)


def test_a_start_never_uses_a_connection_that_may_be_stale(tableau, finance, executor):
    finance.add_datasource("Finance/Orders")
    start(executor, refresh())
    executor.start(refresh(), lambda: tableau.drop_connections() is None)
    connections = [request.connection for request in tableau.requests()]
    assert [connections.count(each.connection) for each in tableau.requests("refresh")] == [1, 1]


def test_throttling_gives_its_wait_and_leaves_other_sites_alone(tableau, orders, executor):
    tableau.add_site("sales").add_datasource("Finance/Orders")
    tableau.inject(Fault("refresh", "finance", math.inf, code=429000, retry_after_s=29 * 60))
    with pytest.raises(Throttled, match="29m") as raised:
        start(executor, refresh())
    assert raised.value.wait_s == 29 * 60
    assert start(executor, refresh(site="sales")).job_id


@pytest.mark.parametrize(
    ("there", "wanted", "same_work"),
    [
        ("full", "full", True),
        ("full", "incremental", True),
        ("incremental", "incremental", True),
        ("incremental", "full", False),
    ],
)
def test_a_duplicate_says_whether_it_covers_the_work(
    tableau, orders, executor, there, wanted, same_work
):
    job = tableau.submit(orders, incremental=there == "incremental")
    duplicate = duplicate_of(executor, refresh(mode=wanted))
    assert (duplicate.job.job_id, duplicate.same_work) == (job.id, same_work)


@pytest.mark.parametrize("titles", [True, False])
def test_a_duplicate_is_known_by_its_code_and_its_target(
    tableau, finance, orders, executor, titles
):
    tableau.switches.language, tableau.switches.job_titles = "de", titles
    tableau.submit(finance.add_datasource("Other/Orders", HELD))
    job = tableau.submit(orders)
    assert duplicate_of(executor, refresh()).job.job_id == job.id


def test_a_duplicate_keeps_its_own_beginning_and_is_never_cancelled(tableau, orders, executor):
    job = tableau.submit(orders)
    job.created_at = job.started_at = time.time() - 600
    attempt = refresh()
    attempt = adopt(attempt, duplicate_of(executor, attempt).job)
    assert poll_one(executor, attempt).began_at == pytest.approx(job.started_at, abs=1)
    executor.cancel(attempt)
    assert job.status is Status.IN_PROGRESS
    tableau.release(job)
    assert poll_one(executor, attempt).state is JobState.SUCCEEDED
    assert start(executor, refresh()).job_id != job.id


def test_a_duplicate_whose_job_cannot_be_seen_is_still_a_duplicate(tableau, orders, executor):
    tableau.submit(orders)
    tableau.inject(Fault("list_jobs", lose_reply=True))
    duplicate = duplicate_of(executor, refresh())
    assert (duplicate.job, duplicate.same_work) == (None, False)


@pytest.mark.parametrize("code", [409093, 409000, 400000])
def test_a_running_flow_is_a_duplicate_that_covers_nothing(tableau, clean, executor, code):
    tableau.switches.duplicate_flow_code = code
    tableau.submit(clean, Plan())
    job = tableau.submit(clean)
    duplicate = duplicate_of(executor, flow_run())
    assert (duplicate.job.job_id, duplicate.same_work) == (job.id, False)
