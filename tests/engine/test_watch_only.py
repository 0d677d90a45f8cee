import pytest

from slotwise.core.lifecycle.health import is_stale
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refusals import Conflict
from slotwise.core.model.status import Trigger
from slotwise.executors.protocol import Refused
from slotwise.replay.forecast import forecast
from slotwise.store.cluster.requests import SetCutOver, Start
from tests.support.rig import at, extract, tableau

RECORDED = "skipped:watch_only"
IMPORTED = {"environment": "prod", "schedule": "theirs", "id": "their-task"}
HOURLY = {"a/t": extract("Orders", schedule="hourly", ready_by="02:30")}
MIXED = {
    "a/t": extract("Orders"),
    **{f"a/{name}": extract(name, environment="other") for name in ("load", "clean")},
}


def apply(rig, tasks, watch_only, steps=None, **keys):
    other = tableau(url="https://other.invalid")
    rig.apply(
        tasks,
        chains=steps and {"a/c": {"steps": steps, "schedule": "hourly"}},
        schedules={"hourly": {"every": "1h"}, "nightly": {"daily": "05:00"}},
        prod=tableau(watch_only=watch_only, **keys),
        environments={"other": other},
    )


def started(rig):
    return [name for world in rig.worlds.values() for name in world.started()]


def test_each_firing_is_recorded_and_nobody_hears_of_it(rig):
    apply(rig, HOURLY, True)
    rig.until("06:30")
    assert rig.states() == [RECORDED] * 6
    assert [run.due_at for run in rig.runs()] == [at("01:00") + n * HOUR for n in range(6)]
    assert rig.why(1).sentence == "prod is watch-only, so Slotwise starts no work that needs it."
    assert (started(rig), rig.notices()) == ([], [])
    assert not is_stale(rig.board(), "a/t")


def test_firings_during_downtime_are_recorded_and_not_mailed_as_missed(rig):
    apply(rig, HOURLY, True)
    rig.crash(until=at("06:30"))
    assert [(rig.state(run), run.firings) for run in rig.runs()] == [(RECORDED, 6)]
    assert rig.notices() == []
    assert not is_stale(rig.board(), "a/t")


def test_a_suspended_tasks_firings_are_recorded_too(rig):
    rig.world.outcomes["a/t"] = [JobState.FAILED] * 6
    apply(rig, HOURLY, False)
    rig.until("06:30")
    assert rig.board().task_state("a/t").suspended_at
    apply(rig, HOURLY, True)
    rig.until("12:30")
    assert rig.states()[6:] == [RECORDED] * 6


def test_imported_work_is_recorded_while_watched_and_left_to_tableau_afterwards(rig):
    tasks = {"a/t": extract("Orders", schedule="hourly", imported=IMPORTED)}
    apply(rig, tasks, False)
    rig.until("02:30")
    apply(rig, tasks, True)
    rig.until("04:01")
    apply(rig, tasks, False)
    rig.restart()
    rig.until("08:30")
    assert [run.due_at for run in rig.runs()] == [at("03:00"), at("04:00")]
    assert (rig.states(), started(rig)) == ([RECORDED] * 2, [])
    rig.ask(SetCutOver(("prod/theirs",), True))
    rig.until("09:30")
    assert rig.states()[2:] == ["succeeded"]


@pytest.mark.parametrize("steps", [None, ["t"]])
def test_a_firing_that_fell_while_watching_is_not_caught_up_afterwards(rig, steps):
    tasks = {"a/t": extract("Orders", **{} if steps else {"schedule": "hourly"})}
    apply(rig, tasks, True, steps)
    rig.switch(off=True)
    rig.until("01:02")
    apply(rig, tasks, False, steps)
    rig.switch(off=False)
    assert (rig.states(), started(rig)) == ([RECORDED], [])


def test_a_run_of_cut_over_work_says_that_nobody_does_it(rig):
    tasks = {"a/t": extract("Orders", schedule="hourly", imported=IMPORTED)}
    apply(rig, tasks, False)
    rig.ask(SetCutOver(("prod/theirs",), True))
    apply(rig, tasks, True)
    rig.until("01:30")
    assert rig.why(1).sentence.endswith("cut over, so Tableau does not run it either.")


def test_requests_are_refused_with_the_reason(rig):
    apply(rig, MIXED, True, ["load", "t"])
    rig.until("01:30")
    for ask, subject in ((rig.run_now, "a/t"), (rig.trigger, "a/c"), (rig.retry, 1)):
        with pytest.raises(Conflict, match="prod is watch-only"):
            ask(subject)
    assert len(rig.runs()) == 1
    rig.trigger("a/load")
    assert started(rig) == ["a/load"]


def test_a_chain_with_one_step_there_runs_none_of_its_steps(rig):
    apply(rig, MIXED, True, ["load", "t"])
    rig.until("02:30")
    assert [(run.name, rig.state(run)) for run in rig.runs()] == [("a/c", RECORDED)] * 2
    assert (started(rig), rig.notices()) == ([], [])


def test_waiting_runs_and_chains_end_when_it_is_turned_on(rig):
    tasks = MIXED | {"a/own": extract("Own", schedule="hourly")}
    apply(rig, tasks, False, ["load", "t"])
    rig.pause("site", "a")
    rig.until("01:30")
    apply(rig, tasks, True, ["load", "t"])
    rig.resume("site", "a")
    ends = {run.name: rig.state(run) for run in rig.runs()}
    assert ends == dict.fromkeys(("a/own", "a/c", "a/load"), RECORDED)
    assert (started(rig), rig.notices()) == ([], [])


@pytest.mark.parametrize(
    ("steps", "end", "ran"),
    [
        (["load", "clean", "t"], RECORDED, ["a/load"]),
        ([["load", "t"], "clean"], RECORDED, ["a/load"]),
        (["load", "clean"], "succeeded", ["a/load", "a/clean"]),
    ],
)
def test_a_chain_under_way_ends_after_its_step_if_it_still_needs_tableau(rig, steps, end, ran):
    apply(rig, MIXED, False, steps)
    rig.pause("name", "a/t")
    chain = rig.trigger("a/c")
    apply(rig, MIXED, True, steps)
    assert rig.state(chain) == "running"
    rig.restart()
    rig.until("00:30")
    assert (rig.state(chain), started(rig), rig.notices()) == (end, ran, [])
    assert rig.states("a/load") == ["succeeded"]


def test_a_job_under_way_is_followed_to_its_end_and_takes_in_no_firing(rig):
    rig.world.takes_s["a/t"] = 1.5 * HOUR
    apply(rig, HOURLY, False)
    rig.trigger("a/t")
    apply(rig, HOURLY, True)
    rig.until("01:45")
    assert rig.states() == ["succeeded", RECORDED]


def test_a_job_that_fails_is_reported_as_failed_and_not_retried(rig):
    tasks = {"a/t": extract("Orders", retries=2)}
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    apply(rig, tasks, False)
    rig.trigger("a/t")
    apply(rig, tasks, True)
    rig.wait(HOUR)
    assert (rig.states(), rig.notices()) == (["failed:error"], [("failed", "a/t")])


@pytest.mark.parametrize("end", ["cancelled:user", "failed:timeout"])
def test_a_job_that_cannot_be_stopped_is_left_running_and_still_counted(rig, end):
    tasks = {"a/t": extract("Orders", timeout="10m")}
    rig.world.takes_s["a/t"] = DAY
    apply(rig, tasks, False)
    run = rig.trigger("a/t")
    apply(rig, tasks, True)
    rig.restart()
    if end == "cancelled:user":
        rig.cancel(run)
    rig.until("00:15")
    assert rig.state(run) == end
    assert rig.why(run).sentence.endswith("Job job-0 was left running, as prod is watch-only.")
    assert rig.world.jobs[0].ends_at == at("00:00") + DAY
    assert [job.id for job in rig.board().environment_state("prod").outside_jobs["a"]] == ["job-0"]


def test_a_job_can_be_stopped_again_once_it_is_turned_off(rig):
    rig.world.takes_s["a/t"] = DAY
    apply(rig, HOURLY, False)
    run = rig.trigger("a/t")
    for watch_only in (True, False):
        apply(rig, HOURLY, watch_only)
    rig.cancel(run)
    rig.wait(120)
    assert (rig.state(run), rig.world.jobs[0].outcome) == ("cancelled:user", JobState.CANCELLED)


def test_a_start_that_the_client_refuses_just_after_the_edit_is_no_failure(rig):
    apply(rig, HOURLY, False)
    rig.post(Start(("a/t",), Trigger.API))
    held_calls = rig.engine.step(rig.now)
    apply(rig, HOURLY, True)
    rig.world.start_faults["a/t"] = [Refused("The environment is watch-only.")]
    rig.engine.step(rig.now, rig.make(held_calls))
    assert rig.world.start_faults["a/t"] == []
    assert (rig.states(), rig.notices()) == ([RECORDED], [])


def test_external_jobs_are_still_surveyed(rig):
    apply(rig, HOURLY, True)
    job = rig.world.add("a/theirs", takes_s=HOUR)
    rig.until("00:30")
    assert [it.id for it in rig.board().environment_state("prod").outside_jobs["a"]] == [job.id]


def test_the_forecast_leaves_watched_work_out(rig):
    tasks = MIXED | HOURLY | {"a/free": extract(environment="other", schedule="nightly")}
    apply(rig, tasks, True, ["load", "t"])
    assert [run.name for run in forecast(rig.board(), 12 * HOUR).runs] == ["a/free"]


def test_a_failure_that_waits_for_its_retry_is_not_hidden(rig):
    tasks = {"a/t": extract("Orders", retries=2, retry_delay="30m")}
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    rig.apply(tasks)
    rig.trigger("a/t")
    rig.wait(600)
    rig.apply(tasks, prod=tableau(watch_only=True))
    assert (rig.states(), rig.notices()) == (["failed:error"], [("failed", "a/t")])
