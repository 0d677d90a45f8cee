"""Telling a Tableau that is down from one site or one call that fails."""

import math
import threading
import time
from contextlib import suppress

import httpx
import pytest

from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Unreachable
from slotwise.standin import Fault
from tests.executors.contract import start
from tests.support.tableau import HELD, environment_body, password_keys, refresh
from tests.support.waiting import eventually

TIMEOUT_S = 20
FAILURES = {
    "malformed": {"body": b"<tsResponse><workbooks>"},
    "error": {"code": 500000},
    "gateway": {"status": 502},
    "reset": {"lose_reply": True},
    "hang": {"status": 504},  # see `waits`
}
SITES = [f"site{number}" for number in range(7)]


@pytest.fixture
def waits(monkeypatch):
    """The stand-in's 504 stands for silence: the request's whole timeout passes at once."""
    waits, send, monotonic = [], httpx.Client.send, time.monotonic

    def send_or_time_out(client, request, **options):
        response = send(client, request, **options)
        if response.status_code != 504:
            return response
        response.close()
        waits.append(request.extensions["timeout"]["read"])
        raise httpx.ReadTimeout("timed out")

    monkeypatch.setattr(httpx.Client, "send", send_or_time_out)
    monkeypatch.setattr("time.monotonic", lambda: monotonic() + sum(waits))
    return waits


@pytest.fixture(params=["token", "password", "a token for each site"])
def keys(request, tableau, tmp_path):
    keys = {"request_timeout": f"{TIMEOUT_S}s"}
    for name in SITES:
        tableau.add_site(name).add_datasource("Finance/Orders", HELD)
    if request.param == "password":
        tableau.admin.password = "correct horse"
        return keys | password_keys(tableau.admin, tmp_path)
    if request.param == "token":
        return keys
    tokens = {name: tableau.add_token(name, tableau.admin) for name in SITES}
    bodies = {name: environment_body(tableau, tmp_path, token) for name, token in tokens.items()}
    return keys | {"sites": {name: {"token": body["token"]} for name, body in bodies.items()}}


def always(tableau, failure, on=None, site=None):
    return tableau.inject(Fault(on, site, math.inf, **FAILURES[failure]))


def all_but_server_info(tableau, failure):
    tableau.inject(Fault("server_info", times=math.inf))
    always(tableau, failure)


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("busy", [SITES[:1], SITES[::-1]], ids=["the only one", "the latest"])
def test_one_failing_site_does_not_fail_the_probe(tableau, connect, keys, waits, failure, busy):
    executor = connect(settings=keys, sites=lambda: busy)
    for site in busy:
        executor.survey(site)
    always(tableau, failure, site="site0")
    executor.probe()
    with pytest.raises(Unreachable):
        start(executor, refresh(site="site0"))
    waits.clear()
    executor.probe()
    assert not waits


@pytest.mark.parametrize("failure", FAILURES)
def test_one_failing_call_does_not_fail_the_probe(tableau, finance, connect, waits, failure):
    executor = connect(settings={"cloud": True}, sites=lambda: ["finance"])
    always(tableau, failure, "list_projects")
    executor.probe()
    assert tableau.requests()[-1].status == 200


def test_the_one_sound_site_of_many_is_found(tableau, connect, keys):
    executor = connect(settings=keys, sites=lambda: SITES)
    for site in ("", *SITES[:-1]):
        always(tableau, "gateway", site=site)
    with suppress(Unreachable):
        executor.probe()
    executor.probe()
    assert tableau.requests()[-1].site == SITES[-1]


@pytest.mark.parametrize("failure", FAILURES)
def test_a_tableau_that_only_gives_its_version_is_down(tableau, connect, keys, waits, failure):
    executor = connect(settings=keys, sites=lambda: SITES)
    for site in SITES:
        executor.survey(site)
    all_but_server_info(tableau, failure)
    for _ in range(2):
        waits.clear()
        with pytest.raises(Unreachable):
            executor.probe()
        assert sum(waits) <= TIMEOUT_S
    tableau.clear_faults()
    executor.probe()


def test_a_site_that_shuts_us_out_is_no_sign_that_tableau_works(tableau, finance, connect):
    executor = connect(tableau.add_user("ada", [finance]), sites=lambda: ["fnance", "finance"])
    executor.probe()
    always(tableau, "gateway", site="finance")
    with pytest.raises(Unreachable, match="502"):
        executor.probe()


def test_refused_credentials_of_the_environment_fail_the_probe(tableau, finance, connect, tmp_path):
    own = environment_body(tableau, tmp_path, tableau.add_user("ada", [tableau.add_site("hr")]))
    settings = {"sites": {"hr": {"token": own["token"]}}}
    executor = connect(settings=settings, sites=lambda: ["finance", "hr"])
    executor.relay_request("hr", {})
    tableau.token.secret = "renewed"
    with pytest.raises(Unreachable, match="expired or been revoked"):
        executor.survey("finance")
    with pytest.raises(Unreachable, match="expired or been revoked"):
        executor.probe()


def test_no_call_waits_for_a_hung_tableau_longer_than_one_timeout(tableau, connect, keys, waits):
    executor = connect(settings=keys, sites=lambda: SITES)
    attempts = [start(executor, refresh(site=site)) for site in SITES]
    always(tableau, "hang")
    for call in (
        lambda: executor.poll(attempts),
        lambda: start(executor, refresh(site="site1")),
        lambda: executor.find(refresh(site="site2"), ()),
        lambda: executor.survey("site3"),
        executor.probe,
    ):
        waits.clear()
        with pytest.raises(Unreachable, match="No reply"):
            call()
        assert waits == [pytest.approx(TIMEOUT_S, abs=1)]


def test_another_lanes_hung_sign_in_holds_up_no_call_and_no_probe(
    tableau, finance, connect, tmp_path
):
    tableau.add_site("hr")
    own = environment_body(tableau, tmp_path, tableau.add_token("hr", tableau.admin))
    executor = connect(
        settings={"request_timeout": "1h", "sites": {"hr": {"token": own["token"]}}},
        sites=lambda: ["finance", "hr"],
    )
    executor.survey("hr")
    hang = tableau.inject(Fault("sign_in", delay_s=20))
    lane = threading.Thread(target=executor.survey, args=["finance"])
    lane.start()
    eventually(lambda: hang.times == 0)
    executor.probe()
    assert tableau.requests("sign_in")[-1].status is None
    hang.clear()
    lane.join()


@pytest.mark.parametrize("failure", FAILURES)
def test_without_the_job_list_our_own_jobs_are_still_read(
    tableau, finance, executor, waits, failure
):
    items = [finance.add_datasource(f"Finance/{name}", HELD) for name in "AB"]
    attempts = [start(executor, refresh(item.id)) for item in items]
    tableau.release(tableau.jobs()[0], error="No disk")
    always(tableau, failure, "list_jobs")
    if failure in ("hang", "reset"):
        with pytest.raises(Unreachable):
            executor.poll(attempts)
    report = executor.poll(attempts)
    assert [each.state for each in report.statuses] == [JobState.FAILED, JobState.RUNNING]
    assert report.unfinished == {}


def test_half_a_job_list_is_not_reported(tableau, orders, executor):
    attempt = start(executor, refresh())
    tableau.inject(Fault("list_jobs"))
    always(tableau, "malformed", "list_jobs")
    report = executor.poll([attempt])
    assert (report.statuses[0].state, report.unfinished) == (JobState.RUNNING, {})


def test_a_poll_that_can_read_nothing_soon_gives_up(tableau, finance, executor):
    items = [finance.add_datasource(f"Finance/{number}", HELD) for number in range(20)]
    attempts = [start(executor, refresh(item.id)) for item in items]
    always(tableau, "gateway")
    with pytest.raises(Unreachable, match="502"):
        executor.poll(attempts)
    assert tableau.counts["query_job"] <= 3


def test_once_it_is_down_a_slow_tableau_gets_the_whole_timeout_to_answer(
    tableau, finance, connect, waits
):
    executor = connect(settings={"request_timeout": f"{TIMEOUT_S}s"}, sites=lambda: ["finance"])
    all_but_server_info(tableau, "hang")
    first_waits = []
    for _ in range(2):
        waits.clear()
        with pytest.raises(Unreachable):
            executor.probe()
        first_waits.append(waits[0])
    assert first_waits == pytest.approx([TIMEOUT_S / 2, TIMEOUT_S], abs=1)
