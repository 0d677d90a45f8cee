"""Work that runs after other work."""

from dataclasses import replace

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.loads import Load, Report, Way
from tests.support.loads import after, command, on_loads, set_up, starts
from tests.support.rig import extract, tableau


def diamond(**keys):
    return {
        "a/top": on_loads("orders", **keys),
        "a/left": after("top", **keys),
        "a/right1": after("top", **keys),
        "a/right2": after("right1", **keys),
        "a/foot": after("left", "right2", reads="dw/orders", **keys),
    }


@pytest.mark.parametrize("settle", [0, "1m"])
@pytest.mark.parametrize("restarts", [False, True])
def test_each_task_of_a_diamond_runs_once(rig, settle, restarts):
    set_up(rig, diamond(settle=settle))
    rig.worlds["etl"].takes_s["a/right1"] = 10 * MINUTE
    rig.loaded("dw/orders")
    for _ in range(40):
        rig.wait(45)
        if restarts:
            rig.restart()
    ran = sorted(rig.runs(), key=lambda run: run.started_at)
    assert sorted(run.name for run in ran) == sorted(diamond())
    assert ran[-1].name == "a/foot"
    assert ran[-1].started_at == ran[-2].ended_at


@pytest.mark.parametrize("aside", ["paused", "spaced_out", "lacks_data"])
def test_upstream_work_that_is_not_about_to_run_holds_nothing(rig, aside):
    keys = {"spaced_out": {"at_most_every": "1d"}, "lacks_data": {"when": "all_loaded"}}
    tasks = {"a/up": on_loads("orders", "items", **keys.get(aside, {}))}
    set_up(rig, tasks | {"a/down": after("up", reads="dw/orders")})
    rig.loaded("dw/orders", "dw/items")
    rig.until("01:00")
    if aside == "paused":
        rig.pause("name", "a/up")
    rig.loaded("dw/orders")
    assert starts(rig, "a/down") == ["00:01", "01:00"]


def test_pausing_the_queued_upstream_releases_what_waits_for_it(rig):
    tasks = {"a/up": on_loads("orders"), "a/down": after("up", reads="dw/orders")}
    set_up(rig, tasks | {"a/hog": extract()}, prod=tableau(slots=1))
    rig.trigger("a/hog")
    rig.loaded("dw/orders")
    [run] = rig.runs("a/down")
    assert rig.why(run.id).sentence == "It waits for a/up, which is upstream and has yet to finish."
    rig.pause("name", "a/up")
    assert rig.state(run.id) == "running"


def test_a_step_still_to_come_holds_work_and_later_steps_do_not(rig):
    steps = {f"a/s{n}": command() for n in (1, 2, 3)}
    tasks = steps | {"a/down": after("s2", reads="dw/orders")}
    set_up(rig, tasks, chains={"a/c": {"steps": ["s1", "s2", "s3"]}})
    rig.worlds["etl"].takes_s.update({"a/s1": HOUR, "a/s3": HOUR})
    rig.trigger("a/c")
    rig.loaded("dw/orders")
    rig.wait(DAY)
    assert starts(rig, "a/down") == ["01:01"]


def test_a_writer_holds_its_readers_and_its_result_is_the_load(rig):
    tasks = {"a/build": command(writes=["dw/orders"]), "b/t": on_loads("orders", "items")}
    set_up(rig, tasks)
    rig.worlds["etl"].outcomes["a/build"] = [JobState.FAILED]
    rig.trigger("a/build")
    rig.loaded("dw/items")
    assert "It waits for work that you may not see" in rig.why(2).sentence
    rig.until("00:30")
    assert "Loading dw/orders failed" in rig.why(2).sentence
    rig.trigger("a/build")
    rig.wait(HOUR)
    assert starts(rig, "b/t") == ["00:31"]


def test_a_writer_that_is_cancelled_halfway_has_failed_to_load(rig):
    set_up(rig, {"a/build": command(writes="dw/orders"), "a/t": on_loads("orders", "items")})
    rig.cancel(rig.trigger("a/build"))
    rig.wait(MINUTE)
    rig.loaded("dw/items")
    assert "Loading dw/orders failed" in rig.why(2).sentence


def test_a_tasks_own_writes_do_not_start_it(rig):
    set_up(rig, {"a/t": on_loads("orders", "items", writes="dw/db.orders")})
    rig.loaded("dw/items")
    rig.wait(DAY)
    assert rig.states() == ["succeeded"]


def test_a_failed_task_is_a_failed_input_until_it_succeeds(rig):
    set_up(rig, {"a/up": command(), "a/down": after("up", reads="dw/orders")})
    rig.worlds["etl"].outcomes["a/up"] = [JobState.FAILED]
    rig.trigger("a/up")
    rig.loaded("dw/orders")
    rig.until("02:00")
    assert rig.notices() == [("failed", "a/up"), ("input_stuck", "a/down")]
    rig.trigger("a/up")
    rig.wait(HOUR)
    assert starts(rig, "a/down") == ["02:01"]


def test_a_command_that_finds_nothing_has_used_its_loads_and_makes_none(rig):
    up = command(reads="dw/orders", when="any_loaded", settle=0, skip_on_exit=[99])
    set_up(rig, {"a/up": up, "a/down": after("up")})
    rig.loaded("dw/orders")
    job = rig.worlds["etl"].jobs[0]
    job.outcome, job.exit_status = JobState.FAILED, 99
    rig.wait(DAY)
    assert rig.states() == ["skipped:nothing_to_do"]


def test_upstream_work_that_is_never_idle_does_not_starve_what_follows(rig):
    set_up(rig, {"a/up": on_loads("orders"), "a/down": after("up")})
    rig.world.takes_s["a/up"] = 20 * MINUTE
    for _ in range(12):
        rig.loaded("dw/orders")
        rig.wait(15 * MINUTE)
    assert starts(rig, "a/down")[0] == "01:40"


def test_upstream_work_in_a_disabled_environment_holds_nothing(rig):
    tasks = {"a/up": after(reads="dw/orders"), "a/t": on_loads("orders", after="up")}
    set_up(rig, tasks, environments={"etl": {"type": "local", "slots": 1, "enabled": False}})
    rig.loaded("dw/orders")
    assert rig.states() == ["running"]


def test_a_writer_that_is_paused_between_retries_has_left_its_table_failed(rig):
    writer = command(writes="dw/orders", retries=1, retry_delay="10m")
    set_up(rig, {"a/w": writer, "a/t": on_loads("orders", "items")})
    rig.worlds["etl"].outcomes["a/w"] = [JobState.FAILED]
    rig.trigger("a/w")
    rig.loaded("dw/items")
    rig.wait(2 * MINUTE)
    rig.pause("name", "a/w")
    rig.until("00:30")
    rig.resume("name", "a/w")
    rig.wait(HOUR)
    assert starts(rig, "a/t") == ["00:31"]


def test_a_writer_under_a_view_holds_the_views_readers(rig):
    set_up(rig, {"a/w": command(writes="dw/base"), "a/t": on_loads("view", "other")})
    rig.loaded("dw/view", selects_from=("dw/base",))
    rig.until("01:00")
    rig.trigger("a/w")
    rig.loaded("dw/other")
    rig.wait(HOUR)
    assert starts(rig, "a/t") == ["00:00", "01:01"]


def test_a_task_that_writes_under_its_view_runs_only_on_the_other_tables(rig):
    set_up(rig, {"a/w": after(reads="dw/view", writes="dw/summary")})
    rig.loaded("dw/view", selects_from=("dw/orders", "dw/summary"))
    for time in ("01:00", "02:00"):
        rig.until(time)
        rig.loaded("dw/orders")
    rig.wait(HOUR)
    assert starts(rig, "a/w") == ["00:00", "01:00", "02:00"]


def test_a_cycle_through_a_view_is_broken_and_told(rig):
    set_up(rig, {"a/w": after("t", writes="dw/base"), "a/t": on_loads("view")})
    rig.loaded("dw/view", selects_from=("dw/base",))
    rig.trigger("a/t")
    rig.wait(DAY)
    assert [run.name for run in rig.runs()] == ["a/t", "a/w"]
    assert rig.notices() == [("inputs_unknown", "a/t")]


def test_a_dbt_model_with_the_name_of_its_tasks_input_is_not_taken_for_that_input(rig):
    set_up(rig, {"a/dbt": after(reads="dw/orders", writes={"dbt": "target", "source": "dw"})})
    world, report = rig.worlds["etl"], Report((Load("dw/prod.marts.orders"),), Way.DBT)
    take_ends = world.take_ends
    world.take_ends = lambda: [replace(it, report=report) for it in take_ends()]
    for _ in range(3):
        rig.loaded("dw/prod.raw.orders")
        rig.wait(HOUR)
    assert starts(rig, "a/dbt") == ["00:00", "01:00", "02:00"]
