"""The state of one task or chain, and the sentence that explains it."""

from dataclasses import replace

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.store.cluster.requests import SetCutOver
from slotwise.store.refreshes import find_refreshes
from tests.support.content import clock, refresh
from tests.support.loads import SCHEDULES, after, command, on_loads, set_up
from tests.support.rig import at, extract, tableau

IMPORTED = {"environment": "prod", "schedule": "theirs", "id": "their-task"}
NIGHTLY = {"a/t": refresh("T", schedule="nightly")}
STEPS = {"a/load": command(skip_on_exit=99), "a/t": extract()}


def succeed(rig, *names):
    for name in names:
        rig.run_now(name)
        rig.wait(10 * MINUTE)


def times(answer):
    return clock(answer.data_as_of), clock(answer.behind_since)


def test_a_load_puts_work_behind_until_a_run_that_began_after_it_succeeds(rig, site):
    ledger = on_loads(reads=["erp/gl.entries"])
    set_up(rig, {"a/Ledger": ledger, "a/hog": extract()}, prod=tableau(slots=1))
    assert site.says("a/Ledger") == "Unknown: Ledger has not yet been seen to succeed."
    rig.world.takes_s.update({"a/Ledger": 25 * MINUTE, "a/hog": HOUR})
    rig.trigger("a/Ledger", "a/hog")
    rig.until("04:00")
    assert site.says("a/Ledger") == "Up to date, with data as of 00:00."
    rig.trigger("a/hog")
    rig.until("04:10")
    rig.loaded("erp/gl.entries")
    behind = "Behind since 04:10: erp/gl.entries was loaded, and Ledger"
    assert site.says("a/Ledger") == f"{behind} waits for a slot. Expected by 05:25."
    rig.until("04:30")
    rig.loaded("erp/gl.entries")
    rig.restart(node="b")
    rig.until("05:10")
    assert site.says("a/Ledger") == f"{behind} is running. Expected by 05:25."
    assert times(site.answer("a/Ledger")) == ("00:00", "04:10")
    rig.loaded("erp/gl.entries")
    rig.until("05:30")
    assert times(site.answer("a/Ledger")) == ("05:00", "05:10")
    rig.until("06:00")
    assert site.says("a/Ledger") == "Up to date, with data as of 05:25."


@pytest.mark.parametrize(
    ("keys", "rest"),
    [
        ({"settle": "10m"}, "lets its inputs settle. Expected by 01:11."),
        ({"at_most_every": "2h"}, "may not start again so soon. Expected by 02:01."),
        ({"when": "all_loaded"}, "waits for its other inputs."),
        ({"schedule": "nightly"}, "waits for its next firing. Expected by 05:01."),
        ({"when": "scheduled", "settle": "1m"}, "runs only when asked."),
        ({"enabled": False}, "is disabled."),
    ],
)
def test_the_sentence_says_what_work_that_lacks_a_load_waits_for(rig, site, keys, rest):
    set_up(rig, {"a/t": on_loads("orders", "items") | keys})
    succeed(rig, "a/t")
    rig.until("01:00")
    rig.loaded("dw/orders")
    assert site.says("a/t") == f"Behind since 01:00: dw/orders was loaded, and t {rest}"


def test_paused_and_cancelled_work_is_behind_with_no_time_expected(rig, site):
    set_up(rig, {"a/t": on_loads("orders")})
    succeed(rig, "a/t")
    rig.pause("name", "a/t")
    rig.loaded("dw/orders")
    assert site.says("a/t") == "Behind since 00:10: dw/orders was loaded, and t is paused."
    rig.cancel(2)
    assert site.says("a/t").endswith("and t waits for its next load.")


def test_a_failed_load_fails_all_downstream_and_one_under_way_changes_nothing(rig, site):
    set_up(rig, {"a/t": on_loads("orders"), "a/down": after("t")})
    succeed(rig, "a/t")
    rig.loaded("dw/orders", outcome="under_way")
    assert site.state("a/down") == "fresh"
    rig.loaded("dw/orders", outcome="failed")
    assert site.says("a/down") == "Failing since 00:10: loading dw/orders failed."
    hidden = "Failing since 00:10: loading a hidden table failed."
    assert site.says("a/down", hidden={"a/t"}) == hidden
    rig.wait(HOUR)
    rig.loaded("dw/orders")
    assert site.says("a/down", hidden={"a/t"}) == (
        "Behind since 01:10: a hidden table was loaded, and work that you may not "
        "see is running. Expected by 01:12."
    )
    rig.wait(90)
    assert site.says("a/down") == (
        "Behind since 01:10: t brought new data, and down is running. Expected by 01:12."
    )
    rig.wait(HOUR)
    assert site.state("a/down") == "fresh"


def test_a_firing_is_lacked_through_its_retries_and_only_the_last_try_fails(rig, site):
    set_up(rig, {"a/t": refresh("T", schedule="nightly", retries=1, retry_delay="10m")})
    succeed(rig, "a/t")
    rig.world.outcomes["a/t"] = [JobState.FAILED] * 2
    rig.until("04:59")
    assert site.state("a/t") == "fresh"
    rig.until("05:05")
    assert site.says("a/t").startswith(
        "Behind since 05:00: t was due, and waits to be tried again. Expected by 05:1"
    )
    rig.until("06:00")
    failed_at = clock(rig.runs()[-1].ended_at)
    assert site.says("a/t") == (
        f"Failing since {failed_at}: t failed. Expected by 05:01, if the next try succeeds."
    )
    assert times(site.answer("a/t")) == ("00:00", "05:00")
    rig.wait(DAY)
    assert site.says("a/t") == "Up to date, with data as of 05:00."


def test_a_firing_that_a_run_at_work_took_on_is_met_by_its_success(rig, site):
    set_up(rig, {"a/t": refresh("T", schedule="hourly")})
    rig.world.takes_s["a/t"] = 90 * MINUTE
    rig.until("02:45")
    assert site.says("a/t") == "Up to date, with data as of 01:00."
    rig.until("03:10")
    assert site.says("a/t") == "Behind since 03:00: t was due, and is running. Expected by 04:30."


def test_a_run_that_began_before_a_daily_firing_does_not_meet_it(rig, site):
    set_up(rig, NIGHTLY)
    rig.world.takes_s["a/t"] = HOUR
    succeed(rig, "a/t")
    rig.until("04:30")
    rig.run_now("a/t")
    rig.until("05:10")
    assert site.says("a/t") == "Behind since 05:00: t was due, and is running. Expected by 06:30."
    rig.until("06:00")
    assert times(site.answer("a/t")) == ("04:30", "05:00")


@pytest.mark.parametrize("cause", ["downtime", "switch", "disabled", "watch_only"])
def test_a_firing_that_made_no_run_is_lacked_also_once_the_cause_has_gone(rig, site, cause):
    set_up(rig, NIGHTLY)
    succeed(rig, "a/t")
    if cause == "downtime":
        rig.crash(until=at("12:00"))
    rig.switch(off=cause == "switch")
    task = NIGHTLY["a/t"] | {"enabled": cause != "disabled"}
    set_up(rig, {"a/t": task}, prod=tableau(watch_only=cause == "watch_only"))
    rig.until("12:00")
    doing = {
        "downtime": "waits for its next firing. Expected by 05:01.",
        "switch": "is switched off.",
        "disabled": "is disabled.",
        "watch_only": "does not run here, since its environment is only watched.",
    }
    assert site.says("a/t") == f"Behind since 05:00: t was due, and {doing[cause]}"
    set_up(rig, NIGHTLY)
    rig.switch(off=False)
    assert times(site.answer("a/t")) == ("00:00", "05:00")
    rig.wait(DAY)
    assert site.state("a/t") == "fresh"


def test_moving_a_schedule_neither_puts_work_behind_nor_hides_that_it_is(rig, site):
    tasks = NIGHTLY | {"a/late": refresh("Late", schedule="nightly")}
    set_up(rig, tasks)
    succeed(rig, "a/late")
    rig.pause("name", "a/late")
    rig.until("12:00")
    set_up(rig, tasks, schedules=SCHEDULES | {"nightly": {"daily": "06:00"}})
    assert (site.state("a/t"), site.state("a/late")) == ("fresh", "behind")


def test_a_firing_that_waits_for_a_load_is_not_lacked_until_max_age(rig, site):
    set_up(rig, {"a/t": on_loads("orders", schedule="nightly", max_age="3d")})
    rig.loaded("dw/orders")
    rig.wait(3 * DAY)
    assert site.says("a/t") == "Up to date, with data as of 05:00."
    rig.pause("name", "a/t")
    rig.wait(DAY)
    assert site.says("a/t") == "Behind since 05:01: t has had no load for 3d, and is paused."


@pytest.mark.parametrize("watch_only", [False, True])
def test_work_that_tableau_runs_goes_by_tableaus_jobs(rig, site, watch_only):
    task = refresh("T", schedule="nightly", reads="dw/orders", imported=IMPORTED)
    set_up(rig, {"a/t": task}, prod=tableau(watch_only=watch_only))
    rig.loaded("dw/orders")
    rig.until("05:20")
    assert site.state("a/t") == "unknown"
    site.others_job("a/t", at("05:00") - 2, at("05:10"))  # Tableau's clock is a little behind
    assert site.says("a/t") == "Up to date, with data as of 04:59."
    rig.until(at("05:05") + DAY)
    waits = "waits for Tableau, which still runs it."
    assert site.says("a/t") == f"Behind since 05:00: t was due, and {waits}"
    rig.loaded("dw/orders")
    rig.wait(HOUR)
    site.others_job("a/t", at("05:00") + DAY, at("05:10") + DAY)
    assert site.says("a/t") == f"Behind since 05:05: dw/orders was loaded, and t {waits}"


def test_a_cutover_does_not_hide_the_firings_that_tableau_left_out(rig, site):
    set_up(rig, {"a/t": refresh("T", schedule="nightly", imported=IMPORTED)})
    site.others_job("a/t", at("05:00") - 3 * DAY, at("05:10") - 3 * DAY)
    rig.ask(SetCutOver(("prod/theirs",), True))
    assert site.answer("a/t").behind_since == at("05:00") - 2 * DAY
    rig.until("06:00")
    assert site.state("a/t") == "fresh"


def test_anothers_success_ends_a_failure_unless_it_came_first(rig, site):
    set_up(rig, NIGHTLY)
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    rig.until("07:00")
    site.others_job("a/t", at("04:00"), at("04:10"))
    assert site.state("a/t") == "failing"
    site.others_job("a/t", at("06:00"), at("06:10"))
    assert site.says("a/t") == "Up to date, with data as of 06:00."


def test_others_jobs_count_in_the_order_that_they_ran_however_they_are_heard_of(rig, site):
    set_up(rig, {"a/up": refresh("Up"), "a/t": refresh("T", after="up")})
    rig.until("03:00")
    site.others_job("a/t", at("02:00"), at("02:10"))
    site.others_job("a/up", at("01:00"), at("01:10"))
    assert site.state("a/t") == "fresh"
    site.others_job("a/up", at("01:50"), at("02:05"))
    assert times(site.answer("a/t")) == ("02:00", "02:05")


def test_a_step_is_failing_while_an_earlier_step_is(rig, site):
    set_up(rig, STEPS, chains={"a/c": {"steps": ["load", "t"], "schedule": "nightly"}})
    succeed(rig, "a/c")
    assert [site.state(it) for it in ("a/load", "a/t", "a/c")] == ["fresh"] * 3
    rig.worlds["etl"].outcomes["a/load"] = [1]
    rig.until("06:00")
    failing = "Failing since 05:01: load failed. Expected by 05:02, if the next try succeeds."
    assert site.says("a/t") == site.says("a/c") == failing
    succeed(rig, "a/load")
    assert site.says("a/t") == (
        "Behind since 05:00: load brought new data, and t waits for its next firing. "
        "Expected by 05:02."
    )
    succeed(rig, "a/t")
    assert site.says("a/c") == "Up to date, with data as of 06:00."


def test_a_load_during_a_chain_is_lacked_until_it_has_passed_through_every_step(rig, site):
    chain = {"steps": ["load", "t"], "reads": "dw/orders", "when": "any_loaded", "settle": 0}
    set_up(rig, STEPS, chains={"a/c": chain})
    rig.loaded("dw/orders")
    rig.wait(30)
    rig.loaded("dw/orders")
    for _ in range(4):
        assert site.state("a/t") == site.state("a/c") == "behind"
        rig.wait(MINUTE)
    assert site.state("a/t") == site.state("a/c") == "fresh"


@pytest.mark.parametrize("keys", [{"schedule": "hourly"}, {"when": "any_loaded"}])
def test_a_chain_that_finds_nothing_to_do_leaves_its_steps_fresh(rig, site, keys):
    set_up(rig, STEPS, chains={"a/c": {"steps": ["load", "t"], "reads": "dw/orders", **keys}})
    succeed(rig, "a/c")
    rig.worlds["etl"].outcomes["a/load"] = [99] * 3
    rig.loaded("dw/orders")
    rig.until("03:30")
    assert rig.states("a/c")[-1] == "skipped:nothing_to_do"
    assert [site.state(it) for it in ("a/load", "a/c")] == ["fresh"] * 2
    assert site.says("a/t") == "Up to date, with data as of 00:01."


def test_a_firing_that_a_chain_at_work_took_on_is_met_for_its_steps(rig, site):
    set_up(rig, STEPS, chains={"a/c": {"steps": ["load", "t"], "schedule": "hourly"}})
    rig.world.takes_s["a/t"] = 90 * MINUTE
    rig.until("02:45")
    assert site.state("a/t") == site.state("a/c") == "fresh"


def test_a_chain_that_tableau_runs_is_as_fresh_as_its_steps(rig, site):
    chain = {"steps": ["x", "y"], "schedule": "nightly", "imported": IMPORTED}
    set_up(rig, {"a/x": extract(), "a/y": extract()}, chains={"a/c": chain})
    rig.until("06:00")
    site.others_job("a/x", at("05:00"), at("05:10"))
    assert site.state("a/c") == "unknown"
    site.others_job("a/y", at("05:10"), at("05:20"))
    assert site.says("a/c") == "Up to date, with data as of 05:00."


def test_chains_that_order_tasks_both_ways_leave_them_fresh(rig, site):
    chains = {"a/xy": {"steps": ["x", "y"]}, "a/yx": {"steps": ["y", "x"]}}
    set_up(rig, {"a/x": extract(), "a/y": extract()}, chains=chains)
    succeed(rig, "a/xy", "a/yx")
    assert {site.state(it) for it in ("a/x", "a/y", *chains)} == {"fresh"}


def test_a_delay_counts_from_the_first_firing_or_load_that_a_success_makes_up_for(rig):
    set_up(rig, {"a/t": extract(schedule="hourly", reads="dw/orders"), "a/down": after("t")})
    rig.world.outcomes["a/t"] = [JobState.SUCCEEDED, JobState.FAILED, JobState.FAILED]
    rig.until("04:30")
    rig.loaded("dw/orders")
    rig.until("05:30")
    for name in ("a/t", "a/down"):
        series = rig.board().task_state(name).refreshes.series
        with rig.database.read() as connection:
            records = find_refreshes(connection, [series], 0.0)
        assert [clock(it.behind_since) for it in records] == ["01:00", "02:00", "04:30"]


def test_a_rename_keeps_the_answer(rig, site):
    task = on_loads("orders", schedule="nightly")
    set_up(rig, {"a/t": task})
    succeed(rig, "a/t")
    rig.loaded("dw/orders")
    before = site.says("a/t")
    edit = rig.edit_for(
        {"a/new": task},
        sources={"dw": {"hosts": "dw.example.com"}, "erp": {}},
        environments={"etl": {"type": "local", "slots": 8}},
        schedules=SCHEDULES,
    )
    rig.ask(replace(edit, renames=[("task", "a/t", "a/new")]))
    assert site.says("a/new") == before.replace(" t ", " new ")


@pytest.mark.parametrize("by_s", [-2 * DAY, -HOUR, HOUR])
def test_a_jump_of_the_clock_loses_no_lack_and_invents_none(rig, site, by_s):
    tasks = {name: extract(reads=f"dw/{name[2:]}") for name in ("a/up", "a/fine")}
    set_up(rig, tasks | {"a/t": extract(after="up")})
    rig.loaded("dw/fine")
    succeed(rig, "a/fine", "a/t", "a/up")
    rig.set_clock(by_s)
    rig.settle()
    assert [site.state(it) for it in ("a/fine", "a/up", "a/t")] == ["fresh", "fresh", "behind"]
    assert site.answer("a/t").behind_since <= rig.now
    succeed(rig, "a/t")
    assert site.state("a/t") == "fresh"


@pytest.mark.parametrize(
    ("before", "after", "state"),
    [(None, None, "unknown"), ("1", "2", "unknown"), ("1", "1", "fresh")],
)
def test_a_task_keeps_its_last_success_only_if_its_content_has_just_moved(
    rig, site, before, after, state
):
    def task(path, id):
        ties = {"imported": IMPORTED | {"content_id": id, "path": path}} if id else {}
        return {"a/t": refresh(path, **ties)}

    set_up(rig, task("A/One", before))
    succeed(rig, "a/t")
    assert site.state("a/t") == "fresh"
    set_up(rig, task("A/Other", after))
    assert site.state("a/t") == state


def test_a_hidden_chains_table_is_not_named_to_whoever_sees_only_its_step(rig, site):
    set_up(rig, {"a/t": extract()}, chains={"a/c": {"steps": ["t"], "reads": "dw/salaries"}})
    succeed(rig, "a/c")
    rig.loaded("dw/salaries")
    assert "dw/salaries was loaded" in site.says("a/t")
    assert "a hidden table was loaded" in site.says("a/t", hidden=["a/c"])


@pytest.mark.parametrize("old", ["disabled writer", "failed writer", "failed step"])
def test_work_that_regular_work_has_replaced_no_longer_counts(rig, site, old):
    writes = {} if old == "failed step" else {"writes": ["dw/orders"]}
    tasks = {"a/old": command(**writes), "a/new": command(**writes)}
    tasks["a/t"] = extract("T", reads="dw/orders")
    chains = {"a/night": {"schedule": "nightly", "steps": ["new", "t"]}}
    if old == "failed step":
        chains["a/backfill"] = {"steps": ["old", "t"]}
    elif old == "disabled writer":
        tasks["a/old"] |= {"schedule": "nightly", "enabled": False}
    set_up(rig, tasks, chains=chains)
    succeed(rig, "a/night")
    rig.worlds["etl"].outcomes["a/old"] = [] if old == "disabled writer" else [JobState.FAILED]
    succeed(rig, "a/old")
    assert site.state("a/t") == ("behind" if old == "disabled writer" else "failing")
    rig.until("06:00")
    assert site.state("a/t") == site.state("a/night") == "fresh"


def test_a_load_of_its_source_leaves_a_refresh_with_unknown_tables_unknown(rig, site):
    tasks = {
        "a/up": command(),
        "a/t": extract(reads="dw", after="up"),
        "a/next": extract(reads="erp/x", after="t"),
    }
    set_up(rig, tasks)
    succeed(rig, *tasks)
    rig.loaded("erp/other")
    assert site.state("a/next") == "fresh"
    rig.loaded("dw/orders")
    assert site.says("a/next") == (
        "Unknown: a source of t was loaded, and which of its tables are read is not known."
    )
    rig.wait(MINUTE)
    succeed(rig, "a/t")
    assert site.state("a/t") == "fresh"


def test_no_time_is_promised_for_a_run_during_which_its_input_is_loaded(rig, site):
    set_up(rig, NIGHTLY | {"a/next": refresh("N", schedule="nightly", after="t")})
    succeed(rig, "a/t", "a/next")
    rig.until("05:00")
    rig.wait(10)
    assert site.says("a/next") == "Behind since 05:00: t was due, and is running."


def test_work_that_writes_another_table_under_one_view_replaces_nothing(rig, site):
    tasks = {
        "a/raw": command(),
        "a/budget": command(writes=["dw/budget"], after="raw"),
        "a/sales": command(writes=["dw/sales"], schedule="nightly"),
        "a/t": extract(reads="dw/report", when="any_loaded"),
    }
    set_up(rig, tasks)
    rig.loaded("dw/report", selects_from=("dw/budget", "dw/sales"))
    succeed(rig, *tasks)
    rig.worlds["etl"].outcomes["a/raw"] = [JobState.FAILED]
    succeed(rig, "a/raw")
    rig.until("08:00")
    assert site.state("a/t") == "failing"
