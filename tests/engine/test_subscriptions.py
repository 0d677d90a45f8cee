import pytest

from slotwise.config.work import VIEW_CACHE_S
from slotwise.core.model.jobs import JobState
from slotwise.store.notifications.mailings import first_run_id
from tests.support.rig import at, extract, tableau
from tests.support.subscriptions import subscription

PROD = tableau(1, render_with={"password": {"user": "svc", "secret_env": "UNUSED"}})
BOARD = {"environment": "prod", **subscription()}


@pytest.fixture
def rig(rig):
    tasks = {"fin/orders": extract(), "fin/other": extract(), "fin/board": BOARD}
    steps = [{"task": "orders", "stop_on_failure": False}, "board"]
    rig.apply(tasks, chains={"fin/morning": {"steps": steps}}, prod=PROD)
    return rig


def goes_on_from(rig, run):
    with rig.database.read() as connection:
        return first_run_id(connection, run)


def test_after_a_refresh_it_outwaits_the_cache_across_a_restart_and_holds_no_slot(rig):
    rig.run_now("fin/morning")
    rig.until("00:01:01")
    assert rig.state(rig.trigger("fin/other")) == "running"
    rig.crash(until=at("00:01:30"))
    rig.until("00:10")
    [refresh], [mailing] = rig.runs("fin/orders"), rig.runs("fin/board")
    assert mailing.started_at - refresh.ended_at == VIEW_CACHE_S


def test_a_trigger_outwaits_the_cache_and_says_so(rig):
    run_id = rig.trigger("fin/board")
    assert "old data" in rig.why(run_id).sentence
    rig.until("00:10")
    assert rig.run(run_id).started_at == at("00:00") + VIEW_CACHE_S


def test_run_now_does_not_wait(rig):
    assert rig.state(rig.run_now("fin/board")) == "running"


def test_subscriptions_take_turns_neither_with_each_other_nor_with_their_workbook(rig):
    whole = {"environment": "prod", **subscription(workbook="Board")}
    tasks = {"fin/a": whole, "fin/b": whole, "fin/c": {"environment": "prod", "workbook": "Board"}}
    rig.apply(tasks, prod={**PROD, "slots": 3})
    assert {rig.state(rig.run_now(name)) for name in tasks} == {"running"}


def test_retries_go_on_with_a_failed_mailing_and_repeat_a_finished_one(rig):
    rig.world.outcomes["fin/board"] = [JobState.FAILED, JobState.FAILED]
    ids = [rig.run_now("fin/board")]
    for _ in range(3):
        rig.wait(120)
        ids.append(rig.retry(ids[-1]))
    assert [goes_on_from(rig, rig.run(it)) for it in ids] == [ids[0], ids[0], ids[0], ids[3]]


def test_a_retry_that_stands_for_a_newer_request_mails_everyone(rig):
    rig.world.outcomes["fin/board"] = [JobState.FAILED]
    failed = rig.run_now("fin/board")
    rig.wait(120)
    rig.pause("site", "fin")
    again = rig.retry(failed)
    rig.wait(1)
    rig.trigger("fin/board")
    assert goes_on_from(rig, rig.run(again)) == again


@pytest.mark.parametrize("refresh", [JobState.SUCCEEDED, JobState.FAILED])
def test_a_chains_retry_goes_on_with_its_mailing_unless_it_refreshes_again(rig, refresh):
    rig.world.outcomes.update({"fin/orders": [refresh], "fin/board": [JobState.FAILED]})
    chain = rig.run_now("fin/morning")
    rig.wait(600)
    rig.retry(chain)
    rig.wait(600)
    first, second = rig.runs("fin/board")
    assert goes_on_from(rig, second) == (first if refresh is JobState.SUCCEEDED else second).id
