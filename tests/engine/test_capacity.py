from itertools import pairwise

from slotwise.core.model.clock import HOUR, MINUTE
from tests.support.rig import extract, tableau

TASKS = {f"a/t{n}": extract() for n in range(4)}
ONE_EACH = {"default": {"concurrent": {"extract": 1}}}
ROOM_FOR_THREE = "7MB"  # its ceiling


def test_what_the_memory_does_not_hold_queues_until_there_is_more(rig):
    rig.apply(TASKS, prod=tableau(8, memory="2GB", memory_per_job="1GB"))
    rig.trigger(*TASKS)
    assert rig.states() == ["running"] * 2 + ["queued:slots"] * 2
    rig.apply(TASKS, prod=tableau(8, memory="3GB", memory_per_job="1GB"))
    assert rig.states() == ["running"] * 3 + ["queued:slots"]


def test_with_no_queue_work_passes_slots_and_limits_and_fails_at_the_ceiling(rig):
    rig.apply(TASKS, prod=tableau(1, queuing=False, memory=ROOM_FOR_THREE, limits=ONE_EACH))
    *_, last = rig.trigger(*TASKS)
    assert rig.states() == ["running"] * 3 + ["failed:start_failed"]
    assert "3 jobs, which is its ceiling" in rig.why(last).sentence
    rig.wait(5 * MINUTE)
    assert rig.used_s("a") == 3 * MINUTE
    assert rig.state(rig.retry(last)) == "running"


def test_turning_the_queue_off_starts_what_waits(rig):
    rig.apply(TASKS, prod=tableau(1))
    rig.trigger(*TASKS)
    rig.apply(TASKS, prod=tableau(1, queuing=False))
    assert rig.states() == ["running"] * 4


def test_an_immediate_task_passes_the_queue_and_then_takes_up_a_slot(rig):
    rig.apply({**TASKS, "a/now": extract(immediate=True)}, prod=tableau(1, limits=ONE_EACH))
    rig.world.takes_s["a/now"] = HOUR
    rig.trigger("a/t0", "a/t1")
    rig.trigger("a/now")
    rig.restart()
    rig.wait(30 * MINUTE)
    assert rig.world.started() == ["a/t0", "a/now"]
    rig.wait(HOUR)
    assert rig.states() == ["succeeded"] * 3
    assert rig.used_s("a") == HOUR + 2 * MINUTE


def test_an_immediate_task_still_takes_turns_with_itself_and_on_its_target(rig):
    tasks = {name: extract("Orders", immediate=True) for name in ("a/one", "a/two")}
    rig.apply(tasks)
    rig.trigger("a/one", "a/two")
    rig.wait(1)
    rig.trigger("a/one")
    assert rig.world.started() == ["a/one"]
    rig.wait(HOUR)
    jobs = rig.world.jobs
    assert len(jobs) == 3
    assert all(later.begins_at >= earlier.ends_at for earlier, later in pairwise(jobs))


def test_the_hours_of_immediate_work_use_up_the_day(rig):
    tasks = {"a/now": extract(immediate=True), "a/usual": extract()}
    rig.apply(tasks, prod=tableau(limits={"default": {"daily_hours": 1}}))
    rig.world.takes_s["a/now"] = 2 * HOUR
    rig.trigger("a/now")
    rig.wait(3 * HOUR)
    rig.trigger("a/usual", "a/now")
    assert rig.world.started() == ["a/now"]


def test_a_chain_ends_when_its_step_fails_at_the_ceiling(rig):
    prod = tableau(1, queuing=False, memory=ROOM_FOR_THREE)
    rig.apply(TASKS, chains={"a/both": {"steps": ["t3", "t0"]}}, prod=prod)
    rig.trigger("a/t0", "a/t1", "a/t2")
    assert rig.run(rig.trigger("a/both")).status == "failed"
    assert rig.states("a/t3") == ["failed:start_failed"]
