"""The owner hears of work that does not end, and firings coalesced into it stay unmet."""

import pytest

from slotwise.core.lifecycle.health import is_stale
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.executors.protocol import Unanswered
from slotwise.store.cluster import lease
from tests.support.rig import at, extract, tableau

HOURLY = {"s": {"every": "1h"}}


@pytest.mark.parametrize("name", ["a/t", "a/chain"])
def test_a_run_that_swallows_two_firings_is_told_of_once_and_is_stale_until_it_succeeds(rig, name):
    own = {"a/t": {}, "a/chain": {}} | {name: {"schedule": "s"}}
    chains = {"a/chain": {"steps": ["t"], **own["a/chain"]}}
    rig.apply({"a/t": extract(**own["a/t"])}, chains=chains, schedules=HOURLY)
    rig.world.takes_s["a/t"] = 4.5 * HOUR
    rig.until("02:30")
    assert (rig.notices(), is_stale(rig.board(), name)) == ([], False)
    rig.until("03:30")
    rig.restart()
    rig.until("05:15")
    assert (rig.notices(), is_stale(rig.board(), name)) == ([("overdue", name)], True)
    assert "2 later firings have been coalesced into it" in rig.notice_details("overdue")[0]
    rig.until("05:45")
    assert not is_stale(rig.board(), name)


def test_a_run_that_takes_far_longer_than_usual_is_told_of(rig):
    rig.apply({"a/t": extract()})
    rig.world.takes_s["a/t"] = 10 * MINUTE
    rig.trigger("a/t")
    rig.until("01:00")
    rig.world.takes_s["a/t"], rig.world.pending_s["a/t"] = DAY, 20 * MINUTE
    rig.trigger("a/t")
    rig.until("01:49")
    assert rig.notices() == []
    rig.restart()
    rig.until("03:00")
    assert rig.notice_details("overdue") == ["It has not ended after 30m, and usually takes 10m."]


def test_a_first_run_is_told_of_after_six_hours(rig):
    rig.apply({"a/t": extract()}, prod=tableau(poll_every="5m"))
    rig.world.takes_s["a/t"] = DAY
    rig.trigger("a/t")
    rig.until("06:01")
    assert rig.notice_details("overdue") == ["It has not ended after 6h."]


def test_a_run_that_never_gets_a_slot_is_told_of_though_each_firing_puts_off_its_expiry(rig):
    tasks = {"a/long": extract(), "a/t": extract(schedule="s"), "a/paused": extract(schedule="s")}
    rig.apply(tasks, prod=tableau(slots=1), schedules=HOURLY)
    rig.world.takes_s["a/long"] = DAY
    rig.pause("name", "a/paused")
    rig.trigger("a/long")
    rig.until("03:30")
    assert rig.notices() == [("overdue", "a/t")]
    assert rig.notice_details("overdue")[0].endswith("prod has 1 of 1 slots in use.")


@pytest.mark.parametrize("name", ["a/t", "a/chain"])
def test_no_firing_is_coalesced_into_an_unconfirmed_run(rig, name):
    own = {"a/t": {}, "a/chain": {}} | {name: {"schedule": "s"}}
    chains = {"a/chain": {"steps": ["t"], **own["a/chain"]}}
    rig.apply({"a/t": extract(**own["a/t"])}, chains=chains, schedules=HOURLY)
    rig.world.poll_fault = Unanswered("HTTP 500")
    rig.until("02:10")
    assert rig.states(name)[1] == "queued:target_busy"
    rig.world.poll_fault = None
    rig.until("02:20")
    assert rig.states(name) == ["succeeded"] * 2


def test_firings_that_are_made_together_after_a_restart_are_no_sign_of_a_hang(rig):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": "1m"}})
    rig.crash(until=at("00:04:10"))
    assert (rig.states(), rig.notices()) == (["running"] + ["coalesced"] * 3, [])


@pytest.mark.parametrize(("every", "retries"), [("1m", 0), ("5m", 2), ("5m", 9)])
def test_starts_that_never_get_a_clear_reply_are_told_of_though_firings_keep_coming(
    rig, every, retries
):
    rig.apply({"a/t": extract(schedule="s", retries=retries)}, schedules={"s": {"every": every}})
    rig.world.start_faults["a/t"] = [Unanswered("HTTP 500")] * 99
    rig.wait(20 * MINUTE)
    assert "HTTP 500" in rig.notice_details("failed")[0]
    assert len(rig.board().environment_state("prod").given_up) == 1


@pytest.mark.parametrize("gap", ["downtime", "outage"])
def test_a_job_that_ended_while_nobody_could_look_is_not_overdue(rig, gap):
    rig.apply({"a/t": extract()})
    rig.trigger("a/t")
    rig.wait(5 * MINUTE)
    rig.trigger("a/t")
    if gap == "downtime":
        lease.renew(rig.database, rig.term)
        rig.now += 40 * MINUTE
        rig.world.take_ends()  # nobody was there to hear it
        rig.restart()
    else:
        rig.world.is_down = True
        rig.wait(40 * MINUTE)
        rig.world.is_down = False
    rig.wait(HOUR)
    assert (rig.states(), rig.notice_details("overdue")) == (["succeeded"] * 2, [])


def test_a_run_whose_state_alone_cannot_be_read_is_told_of(rig):
    rig.apply({"a/t": extract()})
    rig.trigger("a/t")
    rig.wait(5 * MINUTE)
    rig.trigger("a/t")
    rig.world.poll_fault = Unanswered("HTTP 500")
    rig.wait(35 * MINUTE)
    assert rig.notice_details("overdue") == ["Its state has been unknown for 15m: HTTP 500"]


def test_firings_during_a_pause_do_not_make_the_resumed_run_overdue(rig):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": "5m"}})
    rig.pause("name", "a/t")
    rig.until("00:59:30")
    rig.resume("name", "a/t")
    rig.wait(10 * MINUTE)
    assert rig.notices() == []


def test_a_task_that_always_outlasts_two_firings_is_told_of_once_and_again_if_it_hangs(rig):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": "5m"}})
    rig.world.takes_s["a/t"] = 11 * MINUTE
    rig.until("01:02")
    assert rig.notices() == [("overdue", "a/t")]
    rig.world.takes_s["a/t"] = DAY
    rig.until("01:26")
    assert rig.notices() == [("overdue", "a/t")] * 2
