"""Firings that wait for their data."""

import pytest

from slotwise.core.lifecycle.health import is_stale
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from tests.support.loads import command, on_loads, set_up, starts
from tests.support.rig import extract, tableau

WAITS, UNCHANGED = "queued:waiting_for_data", "skipped:unchanged"


def begin(rig, more=None, chains=None, prod=None, **keys):
    """Set up a nightly task whose first firing has used the first loads of its two tables."""
    task = on_loads("orders", "items", **{"schedule": "nightly", "datasource": "T"} | keys)
    set_up(rig, {"a/t": task} | (more or {}), chains=chains, prod=prod or tableau(poll_every="1h"))
    rig.loaded("dw/orders", "dw/items")
    rig.until("2027-01-05 04:00")
    assert starts(rig, "a/t") == ["05:00"]
    return task


@pytest.mark.parametrize("restarts", [False, True])
def test_a_firing_waits_for_all_its_inputs_without_expiring(rig, restarts):
    begin(rig, when="all_loaded")
    rig.loaded("dw/orders")
    rig.until("2027-01-05 23:00")
    if restarts:
        rig.restart()
    assert rig.why(2).sentence == (
        "There is no new load of dw/items. It runs anyway from 2027-01-11 05:01:00 UTC."
    )
    rig.loaded("dw/items")
    rig.wait(HOUR)
    assert (starts(rig, "a/t"), rig.notices()) == (["05:00", "23:00"], [])
    assert "It follows the loads of dw/items and dw/orders, up to" in rig.why(2).sentence


def test_a_load_starts_nothing_before_the_firing(rig):
    begin(rig)
    rig.loaded("dw/orders")
    rig.wait(2 * HOUR)
    rig.loaded("dw/orders")
    rig.wait(DAY)
    assert starts(rig, "a/t") == ["05:00"] * 3


def test_a_released_firing_lets_its_inputs_settle(rig):
    begin(rig, settle="5m")
    rig.until("2027-01-05 06:00")
    rig.loaded("dw/orders")
    rig.wait(2 * MINUTE)
    rig.loaded("dw/items")
    rig.wait(HOUR)
    assert starts(rig, "a/t") == ["05:00", "06:07"]


def test_firings_with_no_data_are_unchanged_and_not_stale_until_age_releases_one(rig):
    begin(rig, max_age="4d")
    rig.until("2027-01-08 05:00")
    assert rig.states() == ["succeeded", UNCHANGED, UNCHANGED, UNCHANGED, WAITS]
    assert rig.why(2).sentence == (
        "The next firing took its place. There is no new load of dw/items or dw/orders."
    )
    assert (is_stale(rig.board(), "a/t"), rig.notices()) == (False, [])
    rig.wait(HOUR)
    assert starts(rig, "a/t") == ["05:00", "05:01"]


def test_firings_behind_a_failed_load_are_skipped_as_that_and_make_the_task_stale(rig):
    begin(rig, max_age="1d")
    rig.loaded("dw/orders")
    rig.loaded("dw/items", outcome="failed")
    rig.until("2027-01-07 06:00")
    assert rig.states() == ["succeeded", *["skipped:upstream_failed"] * 2, WAITS]
    assert is_stale(rig.board(), "a/t")


def test_after_a_failed_run_the_next_firing_needs_no_new_load(rig):
    begin(rig)
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    rig.loaded("dw/orders")
    rig.until("2027-01-06 06:00")
    assert rig.states() == ["succeeded", "failed:error", "succeeded"]


@pytest.mark.parametrize("ask", ["run_now", "trigger", "chain"])
def test_whoever_asks_for_it_releases_the_run_that_waits(rig, ask):
    begin(rig, chains={"a/c": {"steps": ["t"]}})
    rig.loaded("dw/items", outcome="failed")
    rig.wait(2 * HOUR)
    rig.trigger("a/c") if ask == "chain" else getattr(rig, ask)("a/t")
    assert rig.states("a/t") == ["succeeded", "running", "coalesced"]


def test_the_schedule_decides_while_an_input_has_never_been_reported(rig):
    set_up(rig, {"a/t": on_loads("orders", "typo", schedule="nightly", when="all_loaded")})
    rig.loaded("dw/orders")
    rig.wait(2 * DAY)
    assert starts(rig, "a/t") == ["05:00"] * 2
    assert "since no load of dw/typo has ever been reported" in rig.why(2).sentence


def test_tests_alone_do_not_make_a_table_reported(rig):
    set_up(rig, {"a/t": on_loads("raw", schedule="nightly")})
    rig.loaded("dw/raw", outcome="tested", failed_tests=("unique",))
    rig.loaded("dw/raw", outcome="tested", passed_tests=("unique",))
    rig.wait(2 * DAY)
    assert starts(rig, "a/t") == ["05:00"] * 2


def test_the_schedule_decides_while_the_inputs_from_tableau_are_unknown(rig):
    tasks = {"a/up": command(), "a/t": extract(schedule="nightly", when="any_loaded", after="up")}
    set_up(rig, tasks)
    rig.trigger("a/up")
    rig.wait(2 * DAY)
    assert starts(rig, "a/t") == ["05:00"] * 2


def test_taking_the_key_out_releases_the_firing_and_disabling_ends_it(rig):
    task = begin(rig)
    rig.wait(2 * HOUR)
    set_up(rig, {"a/t": task | {"when": "scheduled"}})
    assert rig.states() == ["succeeded", "running"]
    set_up(rig, {"a/t": task})
    rig.wait(DAY)
    set_up(rig, {"a/t": task | {"enabled": False}})
    rig.loaded("dw/orders")
    assert (rig.states()[2:], rig.notices()) == (["cancelled:user"], [])


def test_the_daily_limit_leaves_a_firing_that_waits_for_data(rig):
    prod = tableau(limits={"default": {"daily_hours": 1}}, poll_every="1h")
    begin(rig, {"a/hog": extract()}, prod=prod)
    rig.world.takes_s["a/hog"] = 2 * HOUR
    rig.until("2027-01-05 06:00")
    rig.trigger("a/hog")
    rig.until("2027-01-06 01:00")
    rig.loaded("dw/orders")
    assert rig.states("a/t") == ["succeeded", "running"]


def test_the_owner_hears_in_time_which_tables_a_deadline_lacks(rig):
    begin(rig, when="all_loaded", ready_by="07:00")
    rig.loaded("dw/orders")
    rig.until("2027-01-05 06:28")
    assert rig.notices() == []
    rig.until("2027-01-05 06:29")
    [told] = rig.notice_details("data_late")
    assert told.startswith("It should be ready by 2027-01-05 07:00:00 UTC. There is no new load of")
    assert "dw/items." in told
    rig.restart()
    rig.wait(12 * HOUR)
    assert len(rig.notices()) == 1


def test_a_chain_waits_as_a_whole_and_its_steps_ignore_their_own_keys(rig):
    tasks = {"a/one": on_loads("never"), "a/two": command()}
    chain = {"steps": ["one", "two"], "reads": "dw/orders", "when": "any_loaded", "settle": 0}
    set_up(rig, tasks, chains={"a/c": chain | {"schedule": "hourly"}})
    rig.loaded("dw/orders")
    rig.until("03:30")
    assert rig.states("a/c") == ["succeeded", UNCHANGED, WAITS]
    assert "There is no new load of dw/orders" in rig.why(rig.runs("a/c")[-1].id).sentence
    rig.restart()
    rig.loaded("dw/orders")
    rig.until("04:30")
    assert starts(rig, "a/one") == ["01:00", "03:30"]
    rig.run_now("a/c")
    rig.wait(5 * MINUTE)
    assert starts(rig, "a/two") == ["01:01", "03:31", "04:31"]
    assert rig.notices() == []
