"""Work with no schedule that runs on loads."""

from itertools import pairwise

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.loads import Load, Outcome, Report, Way
from slotwise.core.model.status import Trigger
from slotwise.store.cluster.requests import ReportLoads
from tests.support.installations import back_up, restore
from tests.support.loads import command, on_loads, set_up, starts
from tests.support.rig import at, extract, tableau


@pytest.mark.parametrize("restarts", [False, True])
def test_a_load_is_followed_by_one_refresh_once_it_has_settled(rig, restarts):
    set_up(rig, {"a/t": on_loads("orders", settle="1m"), "a/other": on_loads("items")})
    rig.until("04:00")
    rig.loaded("dw/orders")
    rig.wait(30)
    rig.loaded("dw/orders")
    if restarts:
        rig.restart()
    assert rig.runs() == []
    rig.until("12:00")
    [run] = rig.runs()
    assert (run.name, run.trigger, run.started_at) == ("a/t", Trigger.LOAD, at("04:01:30"))
    assert "It follows the load of dw/orders at 2027-01-04 04:00:30" in rig.why(run.id).sentence
    assert rig.notices() == []


def test_a_stream_of_loads_puts_a_run_off_for_at_most_ten_settles(rig):
    set_up(rig, {"a/t": on_loads("orders", settle="1m")})
    for _ in range(22):
        rig.loaded("dw/orders")
        rig.wait(30)
    assert starts(rig, "a/t") == ["00:10"]


def test_all_loaded_waits_for_each_input_and_then_for_each_again(rig):
    set_up(rig, {"a/t": on_loads("orders", "items", when="all_loaded")})
    for time, table in [("01", "orders"), ("02", "orders"), ("03", "items"), ("04", "items")]:
        rig.until(f"{time}:00")
        rig.loaded(f"dw/{table}")
    rig.until("05:00")
    rig.loaded("dw/orders")
    assert starts(rig, "a/t") == ["03:00", "05:00"]


def test_a_load_during_a_run_makes_one_more_and_one_before_its_start_makes_none(rig):
    set_up(rig, {"a/t": on_loads("orders"), "a/hog": extract()}, prod=tableau(slots=1))
    rig.world.takes_s.update({"a/hog": HOUR, "a/t": HOUR})
    rig.trigger("a/hog")
    for time in ("00:10", "00:20", "01:10", "01:20"):
        rig.until(time)
        rig.loaded("dw/orders")
    rig.wait(DAY)
    assert starts(rig, "a/t") == ["01:00", "02:00"]


@pytest.mark.parametrize("error_s", [-DAY, DAY])
def test_a_reporters_clock_decides_nothing(rig, error_s):
    set_up(rig, {"a/t": on_loads("orders")})
    for time in ("01:00", "02:00"):
        rig.until(time)
        rig.loaded("dw/orders", at=rig.now + error_s)
    rig.wait(2 * DAY)
    assert starts(rig, "a/t") == ["01:00", "02:00"]


@pytest.mark.parametrize("by_s", [-DAY, DAY])
def test_a_jump_of_the_clock_loses_no_load_and_repeats_none(rig, by_s):
    set_up(rig, {"a/t": on_loads("orders", settle="1m")})
    rig.loaded("dw/orders")
    rig.wait(HOUR)
    rig.loaded("dw/orders")
    rig.set_clock(by_s)
    rig.settle()
    rig.wait(HOUR)
    assert rig.states("a/t") == ["succeeded"] * 2


def test_repeats_are_no_loads(rig):
    set_up(rig, {"a/t": on_loads("orders")})
    reports = [
        ({"version": "1"}, 1),
        ({"version": "1"}, 0),
        ({"version": "1", "outcome": "failed"}, 1),
        ({"version": "1"}, 1),
        ({}, 1),
        ({}, 1),
        ({"key": "k"}, 1),
        ({"key": "k"}, 0),
    ]
    for fields, new in reports:
        assert rig.loaded("dw/orders", **fields) == new
        rig.wait(HOUR)
        rig.restart()
    assert len(rig.runs()) == 5


@pytest.mark.parametrize(
    ("reported", "matches"),
    [
        ('"PROD"."ANALYTICS"."ORDERS"', True),
        ("[analytics].[orders]", True),
        ("`prod.analytics.orders`", True),
        ("Orders", True),
        ("prod..orders", True),
        ("staging.orders", False),
        ("analytics.back_orders", False),
        ("analytics.orders.old", False),
    ],
)
def test_names_match_on_their_last_parts(rig, reported, matches):
    set_up(rig, {"a/t": on_loads("analytics.orders")})
    rig.loaded(f"dw/{reported}")
    assert bool(rig.runs()) == matches


def test_a_table_of_another_source_is_another_table(rig):
    set_up(rig, {"a/t": on_loads("orders")})
    rig.loaded("erp/orders")
    assert rig.runs() == []


def test_at_most_every_spaces_the_starts_and_run_now_passes_it(rig):
    set_up(rig, {"a/t": on_loads("orders", at_most_every="1h")})
    for time in ("00:00", "00:10", "00:20", "01:30"):
        rig.until(time)
        rig.loaded("dw/orders")
    assert rig.states("a/t")[-1] == "queued:spaced_out"
    rig.until("01:40")
    rig.run_now("a/t")
    rig.wait(DAY)
    assert starts(rig, "a/t") == ["00:00", "01:00", "01:40"]


def test_a_failed_refresh_is_tried_again_ever_more_slowly(rig):
    set_up(rig, {"a/t": on_loads("orders")})
    rig.world.outcomes["a/t"] = [JobState.FAILED] * 11
    rig.loaded("dw/orders")
    rig.wait(5 * DAY)
    runs = rig.runs()
    gaps = [(new.started_at - old.ended_at) / MINUTE for old, new in pairwise(runs)]
    assert gaps == [5, 10, 20, 40, 80, 160, 320, 640, 1280, 1380, 1380]
    assert rig.states()[-1] == "succeeded"


def test_a_new_load_skips_the_back_off_until_the_task_is_suspended(rig):
    set_up(rig, {"a/t": on_loads("orders")})
    rig.world.outcomes["a/t"] = [JobState.FAILED] * 5
    for _ in range(8):
        rig.loaded("dw/orders")
        rig.wait(3 * MINUTE)
    assert rig.states() == ["failed:error"] * 5
    rig.resume("name", "a/t")
    rig.wait(3 * MINUTE)
    assert rig.states()[5:] == ["succeeded"]


def test_a_command_is_repeated_only_by_its_retries_or_the_next_load(rig):
    set_up(rig, {"a/t": command(reads="dw/orders", when="any_loaded", settle=0, retries=1)})
    rig.worlds["etl"].outcomes["a/t"] = [JobState.FAILED] * 2
    rig.loaded("dw/orders")
    rig.wait(3 * DAY)
    assert rig.states() == ["failed:error"]
    rig.loaded("dw/orders")
    rig.wait(HOUR)
    assert rig.states() == ["failed:error", "succeeded"]


@pytest.mark.parametrize("is_running", [False, True])
def test_after_a_cancel_it_runs_at_the_next_load(rig, is_running):
    set_up(rig, {"a/t": on_loads("orders")})
    rig.pause("name", "a/t", paused=not is_running)
    rig.loaded("dw/orders")
    rig.cancel(1)
    rig.resume("name", "a/t")
    rig.wait(3 * DAY)
    assert rig.states() == ["cancelled:user"]
    rig.loaded("dw/orders")
    assert rig.states() == ["cancelled:user", "running"]


def test_a_run_that_expires_is_queued_again(rig):
    set_up(rig, {"a/t": on_loads("orders"), "a/hog": extract()}, prod=tableau(1, max_wait="1h"))
    rig.world.takes_s["a/hog"] = 1.5 * HOUR
    rig.trigger("a/hog")
    rig.loaded("dw/orders")
    rig.wait(DAY)
    assert rig.states("a/t") == ["cancelled:expired", "succeeded"]


def test_after_the_daily_limit_it_runs_at_the_reset_however_many_loads_come(rig):
    prod = tableau(limits={"default": {"daily_hours": 1}})
    set_up(rig, {"a/t": on_loads("orders"), "a/hog": extract()}, prod=prod)
    rig.world.takes_s["a/hog"] = HOUR
    rig.trigger("a/hog")
    for time in ("02:00", "03:00", "04:00"):
        rig.until(time)
        rig.loaded("dw/orders")
    rig.wait(DAY)
    assert rig.states("a/t") == ["cancelled:daily_limit", "succeeded"]
    assert rig.runs("a/t")[1].started_at == at("00:00") + DAY


def test_a_higher_daily_limit_brings_the_run_at_once(rig):
    tasks = {"a/t": on_loads("orders"), "a/hog": extract()}
    set_up(rig, tasks, prod=tableau(limits={"default": {"daily_hours": 1}}))
    rig.world.takes_s["a/hog"] = HOUR
    rig.trigger("a/hog")
    rig.until("02:00")
    rig.loaded("dw/orders")
    set_up(rig, tasks, prod=tableau(limits={"default": {"daily_hours": 2}}))
    assert rig.states("a/t") == ["cancelled:daily_limit", "running"]


def test_silence_is_ended_by_age_which_counts_from_when_the_key_was_set(rig):
    set_up(rig, {"a/t": extract("T", reads="dw/orders")})
    rig.wait(3 * DAY)
    set_up(rig, {"a/t": on_loads("orders", datasource="T", max_age="2d")})
    rig.wait(2 * DAY - 1)
    rig.restart()
    assert rig.runs() == []
    rig.wait(3 * DAY)
    assert rig.states() == ["succeeded"] * 2
    assert "`max_age`, with no new load of dw/orders" in rig.why(1).sentence
    assert rig.notice_details("inputs_unknown") == [
        "No load of dw/orders has ever been reported. It has no schedule, so it may miss loads."
    ]


def test_a_cancelled_run_for_age_is_not_queued_again_at_once(rig):
    set_up(rig, {"a/t": on_loads("orders", max_age="1d")})
    rig.wait(DAY)
    rig.cancel(1)
    rig.wait(DAY - HOUR)
    assert rig.states() == ["cancelled:user"]
    rig.wait(2 * HOUR)
    assert rig.states() == ["cancelled:user", "succeeded"]


def test_a_failed_load_holds_a_run_and_its_age_and_the_owner_is_told_after_an_hour(rig):
    set_up(rig, {"a/t": on_loads("orders", "items", max_age="2d")})
    rig.loaded("dw/items", outcome="failed")
    rig.loaded("dw/orders")
    rig.wait(HOUR - 1)
    assert (rig.states(), rig.notices()) == (["queued:waiting_for_data"], [])
    rig.wait(2 * DAY)
    assert rig.notice_details("input_stuck") == [
        "Loading dw/items failed at 2027-01-04 00:00:00 UTC, and has not succeeded since."
    ]
    rig.wait(DAY)
    assert (rig.states(), len(rig.notices())) == (["queued:waiting_for_data"], 2)
    rig.loaded("dw/items")
    assert rig.states() == ["running"]


def test_a_load_that_fails_while_a_run_waits_for_a_slot_holds_it(rig):
    set_up(rig, {"a/t": on_loads("orders"), "a/hog": extract()}, prod=tableau(slots=1))
    rig.trigger("a/hog")
    rig.loaded("dw/orders")
    rig.loaded("dw/orders", outcome="failed")
    rig.wait(DAY)
    assert rig.states("a/t") == ["queued:waiting_for_data"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_load_that_is_under_way_for_six_hours_has_failed(rig, restarts):
    set_up(rig, {"a/t": on_loads("orders", "items")})
    rig.loaded("dw/items", outcome="under_way")
    rig.loaded("dw/orders")
    rig.until("05:59")
    if restarts:
        rig.restart()
    assert "Loading dw/items has been under way since" in rig.why(1).sentence
    assert rig.notices() == [("input_stuck", "a/t")]
    rig.until("06:00")
    assert "Loading dw/items failed at 2027-01-04 06:00" in rig.why(1).sentence


def test_a_failed_test_is_cleared_by_that_test_or_by_a_rebuild(rig):
    set_up(rig, {"a/t": on_loads("orders")})
    rig.loaded("dw/orders", failed_tests=("unique", "not_null"))
    assert rig.loaded("dw/orders", outcome="tested", passed_tests=("other",)) == 0
    rig.loaded("dw/orders", outcome="tested", passed_tests=("unique",))
    assert rig.runs() == []
    rig.loaded("dw/orders", outcome="tested", passed_tests=("not_null",))
    rig.wait(HOUR)
    assert rig.loaded("dw/orders", outcome="tested", passed_tests=("not_null",)) == 0
    rig.loaded("dw/orders", outcome="failed", failed_tests=("unique",))
    rig.loaded("dw/orders", outcome="tested", passed_tests=("unique",))
    assert rig.states() == ["succeeded"]
    rig.loaded("dw/orders")
    assert rig.states() == ["succeeded", "running"]


def test_a_view_is_loaded_and_held_with_what_it_selects_from(rig):
    set_up(rig, {"a/t": on_loads("report")})
    rig.loaded("dw/db.marts.report", selects_from=("dw/db.raw.orders", "dw/db.raw.items"))
    rig.wait(HOUR)
    rig.restart()
    rig.loaded("dw/raw.items", outcome="failed")
    rig.loaded("dw/raw.orders")
    assert rig.states() == ["succeeded", "queued:waiting_for_data"]
    rig.loaded("dw/raw.items")
    rig.wait(HOUR)
    assert rig.states() == ["succeeded"] * 2


def test_disabled_work_starts_on_neither_loads_nor_age_and_catches_up_once_enabled(rig):
    task = on_loads("orders", max_age="1d")
    set_up(rig, {"a/t": task})
    rig.pause("name", "a/t")
    rig.loaded("dw/orders")
    set_up(rig, {"a/t": task | {"enabled": False}})
    rig.resume("name", "a/t")
    rig.wait(12 * HOUR)
    assert (rig.states(), rig.notices()) == (["cancelled:user"], [])
    set_up(rig, {"a/t": task})
    rig.wait(HOUR)
    assert rig.states()[1:] == ["succeeded"]
    set_up(rig, {"a/t": task | {"enabled": False}})
    rig.loaded("dw/orders")
    rig.wait(3 * DAY)
    assert len(rig.runs()) == 2


def test_loads_that_come_while_switched_off_are_served_afterwards(rig):
    set_up(rig, {"a/t": on_loads("orders")})
    rig.switch(off=True)
    rig.loaded("dw/orders")
    rig.wait(HOUR)
    assert rig.runs() == []
    rig.switch(off=False)
    assert rig.states() == ["running"]


def test_a_sites_default_leaves_out_work_with_no_inputs_and_mere_steps(rig):
    reader = {"reads": "dw/orders", "settle": 0}
    tasks = {
        "a/t": extract(**reader),
        "a/own": extract(when="scheduled", **reader),
        "a/step": extract(**reader),
        "a/plain": command(),
        "b/t": extract(**reader),
    }
    chains = {"a/c": {"steps": ["step"]}}
    set_up(rig, tasks, chains=chains, site_keys={"a": {"when": "any_loaded"}})
    rig.loaded("dw/orders")
    rig.wait(DAY)
    assert [run.name for run in rig.runs()] == ["a/t"]


def test_with_no_schedule_a_deadline_holds_on_each_business_day(rig):
    task = on_loads("orders", ready_by="07:00", calendar="work")
    set_up(rig, {"a/t": task}, calendars={"work": {}})
    # Monday's load is in time. Tuesday's is late, and does not count for Wednesday.
    for time in ("04 03:00", "05 08:00", "06 22:00", "08 06:00", "11 03:00"):
        rig.until(f"2027-01-{time}")
        rig.loaded("dw/orders")
    rig.wait(12 * HOUR)
    told = rig.notice_details("data_late")
    assert [it[22:38] for it in told] == ["2027-01-05 07:00", "2027-01-06 07:00"]
    assert "There is no new load of dw/orders" in told[0]


def test_loads_that_always_overlap_are_told_of_and_end_with_age(rig):
    set_up(rig, {"a/t": on_loads("x", "y", max_age="2h")}, prod=tableau(poll_every="1h"))
    rig.loaded("dw/x", outcome="under_way")
    for new, old in [("y", "x"), ("x", "y")] * 9:
        rig.loaded(f"dw/{new}", outcome="under_way")
        rig.loaded(f"dw/{old}")
        rig.wait(30 * MINUTE)
    assert (starts(rig, "a/t"), rig.notices()[0]) == (["08:00"], ("input_stuck", "a/t"))


def test_a_load_clears_another_spelling_of_its_table_but_not_a_namesake(rig):
    set_up(rig, {"a/t": on_loads("marts.orders")})
    rig.loaded("dw/prod.marts.orders", outcome="failed")
    rig.loaded("dw/prod.marts.orders", outcome="under_way")
    rig.loaded("dw/dev.marts.orders")
    assert rig.states() == ["queued:waiting_for_data"]
    rig.loaded("dw/marts.orders")
    rig.wait(DAY)
    rig.loaded("dw/dev.marts.orders")
    assert rig.states() == ["succeeded", "running"]


def test_a_views_failed_test_outlasts_a_load_under_it(rig):
    set_up(rig, {"a/t": on_loads("view")})
    rig.loaded("dw/view", selects_from=("dw/base",), failed_tests=("unique",))
    rig.loaded("dw/base")
    assert rig.runs() == []
    rig.loaded("dw/view", outcome="tested", passed_tests=("unique",))
    assert rig.states() == ["running"]


def test_a_view_that_a_report_only_describes_is_loaded_with_its_table(rig):
    set_up(rig, {"a/t": on_loads("view")})
    view = Load("dw/view", Outcome.TESTED, passed_tests=("unique",), selects_from=("dw/base",))
    rig.ask(ReportLoads(Report((Load("dw/base"), view))))
    assert rig.states() == ["running"]


def test_neither_a_passing_test_nor_an_unchanged_watch_ends_a_load_that_is_under_way(rig):
    set_up(rig, {"a/t": on_loads("orders")})
    watch = ReportLoads(Report((Load("dw/orders", version="41"),), Way.WATCHES))
    rig.ask(watch)
    rig.wait(HOUR)
    rig.loaded("dw/orders", outcome="tested", failed_tests=("unique",))
    rig.loaded("dw/orders", outcome="under_way")
    rig.loaded("dw/orders", outcome="tested", passed_tests=("unique",))
    assert rig.ask(watch) == 0
    assert rig.states() == ["succeeded", "queued:waiting_for_data"]


def test_a_cancelled_run_now_is_not_followed_by_a_run_for_the_same_load(rig):
    set_up(rig, {"a/t": on_loads("orders", settle="30s")})
    rig.loaded("dw/orders")
    run_id = rig.run_now("a/t")
    rig.wait(45)
    rig.cancel(run_id)
    rig.wait(HOUR)
    assert rig.states() == ["cancelled:user"]


def test_after_a_restore_each_refresh_runs_once_and_a_command_only_on_a_later_load(rig, tmp_path):
    rule = {"when": "any_loaded", "settle": 0}
    tasks = {"a/running": on_loads("orders"), "a/idle": on_loads("never")}
    tasks |= {f"a/{it}": command(reads=f"dw/{it}", **rule) for it in ("earlier", "later")}
    set_up(rig, tasks)
    rig.world.takes_s["a/running"] = HOUR
    rig.pause("name", "a/earlier")
    rig.loaded("dw/orders", "dw/earlier")
    file = back_up(rig.database, tmp_path)
    rig.now = at("00:30")
    restore(rig.database, file, replace=True)
    rig.restart(node="b")
    rig.resume("name", "a/earlier")
    rig.loaded("dw/later")
    rig.switch(off=False)
    rig.wait(DAY)
    assert {name: starts(rig, name) for name in tasks} == {
        "a/running": ["00:00", "01:00"],
        "a/idle": ["00:30"],
        "a/earlier": [],
        "a/later": ["00:30"],
    }
