from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Refused, Unreachable
from slotwise.standin import Plan
from slotwise.tableau.auth import SIGN_IN_RETRY_S, ImpersonatedUser
from slotwise.tableau.environment_sessions import separate_session
from slotwise.tableau.errors import TableauRefused
from slotwise.tableau.versions import ASK_EVERY_S
from tests.executors.contract import outcome, poll_one, start
from tests.support.tableau import (
    connected_app_keys,
    environment_body,
    flow_run,
    password_keys,
    refresh,
)


@pytest.fixture(params=["password", "connected app"])
def keys(request, tableau, tmp_path):
    if request.param == "connected app":
        return connected_app_keys(tableau.add_connected_app(), tmp_path)
    tableau.admin.password = 'p&ss <"wörd">'
    return password_keys(tableau.admin, tmp_path)


@pytest.fixture
def spec(tableau, tmp_path):
    return TableauEnvironment.model_validate(environment_body(tableau, tmp_path))


def token_key(tableau, folder, token):
    return {"token": environment_body(tableau, folder, token)["token"]}


def test_without_a_token_each_site_keeps_its_own_session(tableau, orders, clean, connect, keys):
    tableau.switches.clock_skew_s = 3600
    tableau.add_site("sales").add_datasource("Finance/Orders")
    tableau.set_backgrounders(3)
    executor = connect(settings=keys)
    attempts = [start(executor, each) for each in (refresh(), refresh(site="sales"), flow_run())]
    for attempt in attempts:
        executor.cancel(attempt)
    ends = [outcome(executor, attempt).state for attempt in attempts]
    assert ends == [JobState.CANCELLED, JobState.SUCCEEDED, JobState.CANCELLED]
    assert (tableau.counts["sign_in"], tableau.counts["switch_site"]) == (2, 0)


def test_sites_still_work_where_a_user_has_only_one_session(tableau, orders, connect, keys):
    tableau.switches.one_session_per_user = True
    tableau.add_site("sales").add_datasource("Finance/Orders", Plan(held=True))
    executor = connect(settings=keys)
    attempts = [start(executor, refresh(site=site)) for site in ("finance", "sales")]
    assert {poll_one(executor, each).state for each in attempts * 3} == {JobState.RUNNING}


def test_a_wrong_password_is_tried_less_often_than_a_token(tableau, connect, timer, tmp_path):
    keys = password_keys(replace(tableau.admin, password="wrong"), tmp_path)
    executor = connect(settings=keys, timer=timer, sites=lambda: ["default"])
    for _ in range(5):
        with pytest.raises(Unreachable, match="Check the password of 'admin'"):
            executor.probe()
        timer.now += SIGN_IN_RETRY_S
    assert tableau.counts["sign_in"] == 1


def test_a_scope_missing_for_a_start_fails_the_run_and_is_named(tableau, orders, connect, tmp_path):
    app = tableau.add_connected_app()
    app.withheld_scopes.add("tableau:tasks:run")
    executor = connect(settings=connected_app_keys(app, tmp_path))
    for _ in range(5):
        with pytest.raises(Refused, match="scope tableau:tasks:run"):
            start(executor, refresh())
    assert tableau.counts["sign_in"] == 2


def test_sites_with_one_token_share_a_lane_and_a_session(tableau, orders, connect, tmp_path):
    sites = [tableau.add_site(name) for name in ("hr", "sales")]
    shared = token_key(tableau, tmp_path, tableau.add_user("ada", sites, admin=True))
    executor = connect(settings={"sites": {"hr": shared, "sales": shared}})
    assert executor.lane("hr") == executor.lane("sales") != executor.lane("finance")
    for site in ("hr", "finance", "sales") * 2:
        executor.survey(site)
    assert tableau.counts["sign_in"] == 2
    assert {session.user.name for session in tableau.sessions()} == {"ada", "admin"}


def test_a_sites_own_bad_token_fails_only_that_site(tableau, orders, connect, tmp_path):
    bad = replace(tableau.add_user("ada", [tableau.add_site("hr")]), secret="wrong")
    executor = connect(settings={"sites": {"hr": token_key(tableau, tmp_path, bad)}})
    with pytest.raises(Refused, match="the token 'ada' has not expired"):
        start(executor, refresh(site="hr"))
    executor.probe()
    assert start(executor, refresh()).job_id


def test_two_tokens_of_one_user_work_even_if_they_evict_each_other(
    tableau, finance, connect, tmp_path
):
    tableau.switches.one_session_per_user = True
    tableau.add_site("hr")
    second = token_key(tableau, tmp_path, tableau.add_token("second", tableau.admin))
    executor = connect(settings={"sites": {"hr": second}})
    with ThreadPoolExecutor(2) as lanes:
        done = lanes.map(lambda site: [executor.survey(site) for _ in range(15)], ["hr", "finance"])
        assert [len(reports) for reports in done] == [15, 15]
    assert tableau.counts["sign_in"] > 2


@pytest.mark.parametrize("restarted", [True, False])
def test_an_upgrade_is_noticed(tableau, orders, executor, timer, restarted):
    tableau.switches.api_version = (3, 20)
    executor.survey("finance")
    tableau.switches.api_version = (3, 28)
    if restarted:
        tableau.end_sessions()
    else:
        timer.now += ASK_EVERY_S
    start(executor, refresh(mode="incremental"))
    assert tableau.jobs()[0].incremental


def test_a_server_set_back_to_an_older_version_fails_no_run(tableau, orders, executor):
    executor.survey("finance")
    tableau.switches.api_version = (3, 20)
    with pytest.raises(Unreachable):
        start(executor, refresh())
    assert start(executor, refresh()).job_id


def test_a_separate_session_acts_as_a_user_and_leaves_the_leaders_alone(
    tableau, finance, executor, spec, keys, tmp_path
):
    ada = tableau.add_user("ada", [finance], role="Viewer").user
    executor.survey("finance")
    [leaders] = tableau.sessions()
    other = TableauEnvironment.model_validate(environment_body(tableau, tmp_path) | keys)
    with separate_session(
        spec, "finance", other.credentials(), ImpersonatedUser("ada", ada.id)
    ) as site:
        assert site.user_id == ada.id
    assert tableau.sessions() == [leaders]


def test_a_separate_session_refuses_the_leaders_token(tableau, finance, spec):
    with pytest.raises(TableauRefused, match="would end the session"):
        separate_session(spec, "finance", spec.credentials()).__enter__()
    assert tableau.requests() == []


def test_a_token_impersonates_only_where_that_is_turned_on(tableau, finance, spec, tmp_path):
    ada = ImpersonatedUser("ada", tableau.add_user("ada", [finance]).user.id)
    body = environment_body(tableau, tmp_path, tableau.add_token("second", tableau.admin))
    second = TableauEnvironment.model_validate(body).credentials()
    with pytest.raises(TableauRefused, match="may impersonate"):
        separate_session(spec, "finance", second, ada).__enter__()
    tableau.switches.token_impersonation = True
    with separate_session(spec, "finance", second, ada) as site:
        assert site.user_id == ada.id
