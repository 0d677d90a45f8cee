import logging
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Refused, Unreachable
from slotwise.standin import Fault
from slotwise.tableau.auth import SIGN_IN_RETRY_S
from tests.executors.contract import poll_one, start
from tests.support.tableau import refresh


def add_sites(tableau, count):
    names = [f"site{number}" for number in range(count)]
    for name in names:
        tableau.add_site(name).add_datasource("Finance/Orders")
    return names


def test_making_and_closing_an_executor_sends_nothing(tableau, connect):
    connect().close()
    assert tableau.requests() == []


@pytest.mark.parametrize(("server", "used"), [((3, 9), "3.9"), ((3, 10), "3.10"), ((4, 2), "3.30")])
def test_the_newest_version_that_both_know_is_used(tableau, orders, executor, server, used):
    tableau.switches.api_version = server
    start(executor, refresh())
    assert tableau.requests("refresh")[0].path.startswith(f"/api/{used}/")


def test_a_server_too_old_for_tokens_is_named_as_such(tableau, executor):
    tableau.switches.api_version = (3, 5)
    with pytest.raises(Unreachable, match=r"2019\.4"):
        executor.probe()


@pytest.mark.parametrize(("can_switch", "sign_ins", "switches"), [(True, 1, 5), (False, 6, 1)])
def test_one_token_serves_several_sites(tableau, executor, can_switch, sign_ins, switches):
    tableau.switches.switch_site = can_switch
    attempts = [start(executor, refresh(site=site)) for site in add_sites(tableau, 3)]
    assert [poll_one(executor, each).state for each in attempts] == [JobState.SUCCEEDED] * 3
    assert (tableau.counts["sign_in"], tableau.counts["switch_site"]) == (sign_ins, switches)


def test_default_and_mapped_sites_reach_their_tableau_sites(tableau, orders, connect):
    at_home = tableau.default_site.add_datasource("Finance/Orders")
    executor = connect(settings={"sites": {"money": {"content_url": "finance"}}})
    start(executor, refresh(site="default"))
    start(executor, refresh(site="money"))
    assert [job.content for job in tableau.jobs()] == [at_home, orders]


def test_twenty_calls_on_an_ended_session_share_one_new_sign_in(tableau, orders, executor):
    attempt = start(executor, refresh())
    tableau.end_sessions()
    with ThreadPoolExecutor(20) as pool:
        states = set(pool.map(lambda _: poll_one(executor, attempt).state, range(20)))
    assert states == {JobState.RUNNING}
    assert tableau.counts["sign_in"] == 2


def test_a_start_on_an_ended_session_is_sent_again_only_while_leading(tableau, orders, executor):
    tableau.inject(Fault("refresh", code=401002))
    answers = iter([True, False])
    with pytest.raises(Unreachable, match="no longer leads"):
        executor.start(refresh(), lambda: next(answers))
    tableau.inject(Fault("refresh", code=401002))
    start(executor, refresh())
    assert len(tableau.jobs()) == 1


def test_a_call_that_the_credentials_do_not_cover_causes_no_sign_in_loop(tableau, orders, executor):
    attempt = start(executor, refresh())
    tableau.inject(Fault("list_jobs", code=401002, times=math.inf))
    for _ in range(10):
        with pytest.raises(Unreachable, match="may not cover this call"):
            executor.survey(attempt.site)
    assert tableau.counts["sign_in"] == 2


def test_a_switch_whose_reply_is_lost_is_followed_by_a_sign_in(tableau, executor):
    first, second = add_sites(tableau, 2)
    executor.survey(first)
    tableau.inject(Fault("switch_site", lose_reply=True))
    with pytest.raises(Unreachable):
        start(executor, refresh(site=second))
    start(executor, refresh(site=second))
    assert [job.content.site.content_url for job in tableau.jobs()] == [second]


def test_a_refused_token_holds_all_work_and_is_seldom_tried(tableau, connect, timer):
    sites = add_sites(tableau, 30)
    executor = connect(replace(tableau.token, secret="wrong"), timer=timer)
    for site in sites * 2:
        with pytest.raises(Unreachable, match=r"401001.*expired or been revoked"):
            start(executor, refresh(site=site))
    with pytest.raises(Unreachable, match="401001"):
        executor.probe()
    assert tableau.counts["sign_in"] == 5


def test_a_refused_token_is_tried_again_after_a_pause(tableau, orders, executor, timer):
    executor.survey("finance")
    tableau.end_sessions()
    fault = tableau.inject(Fault("sign_in", code=401001, times=math.inf))
    with pytest.raises(Unreachable):
        start(executor, refresh())
    fault.clear()
    with pytest.raises(Unreachable):
        executor.probe()
    timer.now += SIGN_IN_RETRY_S
    executor.probe()
    assert start(executor, refresh()).job_id


def test_a_corrected_secret_is_tried_at_once(tableau, orders, executor, tmp_path):
    secret_file = tmp_path / "slotwise.secret"
    secret_file.unlink()
    with pytest.raises(Unreachable, match=r"slotwise\.secret cannot be read"):
        start(executor, refresh())
    secret_file.write_text("wrong")
    with pytest.raises(Unreachable, match="401001"):
        start(executor, refresh())
    secret_file.write_text(tableau.token.secret + "\n")
    assert start(executor, refresh()).job_id


@pytest.mark.parametrize("signed_in", [True, False])
def test_one_wrong_site_is_refused_and_the_others_go_on(tableau, orders, executor, signed_in):
    if signed_in:
        executor.survey("finance")
    for _ in range(10):
        with pytest.raises(Refused, match=r"'fnance'.*works on other sites"):
            start(executor, refresh(site="fnance"))
    assert tableau.counts["sign_in"] == 2 + signed_in
    assert start(executor, refresh()).job_id


def test_a_wrong_site_is_told_from_a_wrong_token_without_the_default_site(
    tableau, finance, orders, connect
):
    token = tableau.add_user("ada", [finance], admin=True)
    executor = connect(token, sites=lambda: ["fnance", "finance"])
    executor.probe()
    with pytest.raises(Refused, match="works on other sites"):
        start(executor, refresh(site="fnance"))


def test_a_sites_error_names_no_other_site(tableau, connect):
    sites = add_sites(tableau, 8)
    executor = connect(replace(tableau.token, secret="wrong"), sites=lambda: sites)
    for site in sites:
        with pytest.raises(Unreachable) as raised:
            start(executor, refresh(site=site))
        assert not any(other in str(raised.value) for other in sites if other != site)
    tableau.inject(Fault("sign_in"))
    tableau.inject(Fault("sign_in", status=502, times=math.inf))
    with pytest.raises(Unreachable, match="fnance") as raised:
        start(connect(sites=lambda: sites), refresh(site="fnance"))
    assert "site0" not in str(raised.value)


def test_a_probe_that_knows_no_site_does_not_blame_the_token(tableau, finance, orders, connect):
    executor = connect(tableau.add_user("ada", [finance], admin=True))
    executor.probe()
    assert start(executor, refresh()).job_id


def test_the_probe_fails_while_tableau_is_down(tableau, executor):
    executor.probe()
    tableau.go_down()
    with pytest.raises(Unreachable, match="Cannot connect"):
        executor.probe()
    tableau.come_back()
    executor.probe()


def test_no_message_or_log_holds_the_secret_or_the_session(tableau, orders, executor, caplog):
    caplog.set_level(logging.DEBUG)
    attempt = start(executor, refresh())
    secrets = tableau.token.secret, tableau.requests("refresh")[0].session_key
    echo = "echo {} {}".format(*secrets)
    tableau.release(tableau.jobs()[0], error=echo)
    tableau.inject(Fault("refresh", code=400000, detail=echo))
    with pytest.raises(Refused, match=r"echo \*\*\* \*\*\*$"):
        start(executor, refresh())
    assert poll_one(executor, attempt).detail == "echo *** ***"
    assert caplog.text
    assert not any(secret in caplog.text for secret in secrets)
