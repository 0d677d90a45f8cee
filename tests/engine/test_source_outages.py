from itertools import pairwise

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Refused
from slotwise.replay.forecast import forecast
from slotwise.store.cluster.requests import SeedDurations
from tests.support.rig import extract, tableau

NAMES = [f"a/t{n}" for n in range(6)]
DOWN, UP = ("source_down", "erp"), ("source_up", "erp")


def refresh(name, **keys):
    return extract(name, reads="erp", **keys)


def flow(name, **keys):
    return {"environment": "prod", "flow": name, "reads": "erp", **keys}


def set_up(rig, make=refresh, more=None, concurrent=1, max_wait="12h", **sections):
    """Each task succeeds once. Returns the id of the last of those runs."""
    tasks = {name: make(name) for name in NAMES} | (more or {})
    sources = {"erp": {"concurrent": concurrent}, "crm": {}}
    rig.apply(tasks, prod=tableau(poll_every="1h", max_wait=max_wait), sources=sources, **sections)
    last = rig.trigger(*tasks)[-1]
    rig.wait(20 * MINUTE)
    rig.world.jobs.clear()
    return last


def fail(rig, *names):
    rig.world.outcomes.update({name: [JobState.FAILED] * 1000 for name in names or NAMES})


def mend(rig):
    rig.world.outcomes.clear()


def last_states(rig, names=NAMES):
    return [rig.state([it for it in rig.runs(name) if not it.coalesced_into][-1]) for name in names]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_long_outage_costs_two_messages_and_no_work(rig, restarts):
    set_up(rig, max_wait="1h")
    fail(rig)
    first = rig.trigger(*NAMES)
    for _ in range(8):
        rig.wait(30 * MINUTE + 1)
        if restarts:
            rig.restart()
    assert rig.notices() == [DOWN]
    assert "a/t0, a/t1, a/t2. The last error, of run 9: the source refused" in "".join(
        rig.notice_details("source_down")
    )
    assert set(last_states(rig)) <= {"queued:source_down", "running"}
    mend(rig)
    rig.wait(20 * MINUTE)
    assert last_states(rig) == ["succeeded"] * 6
    assert rig.notices() == [DOWN, UP]
    assert {run.retry_of for run in rig.runs()} >= set(first)
    assert not any(it.failures or it.suspended_at for it in rig.board().task_states())


def test_trials_go_one_at_a_time_with_back_off_and_take_turns(rig):
    set_up(rig, concurrent=3)
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(HOUR)
    trials = rig.world.jobs[3:]
    assert trials[0].created_at == rig.world.jobs[0].ends_at
    gaps_s = [after.created_at - before.ends_at for before, after in pairwise(trials)]
    assert gaps_s[:8] == [10, 20, 40, 80, 160, 320, 600, 600]
    names = [job.name for job in trials]
    assert (names[:3], sorted(names[3:6]), names[6:9]) == (NAMES[3:], NAMES[:3], NAMES[3:])


def test_a_waiting_run_says_what_is_happening_and_the_forecast_promises_nothing(rig):
    set_up(rig)
    fail(rig)
    *_, last = rig.trigger(*NAMES)
    rig.wait(3.5 * MINUTE)
    down = "The source erp has been down since 2027-01-04 00:23:00 UTC, and "
    assert rig.why(last).sentence == f"{down}a/t3 (run 10) is trying it."
    expected = forecast(rig.board(), DAY).by_id[last]
    assert (expected.start, expected.reason) == (None, "source_down")
    rig.wait(35)
    assert rig.why(last).sentence == f"{down}is tried again in 5s."


def test_a_success_between_failures_means_that_the_tasks_are_at_fault(rig):
    set_up(rig)
    fail(rig, "a/t0", "a/t1", "a/t3", "a/t4")
    rig.trigger(*NAMES)
    rig.wait(2.5 * MINUTE)
    assert rig.notices() == []
    rig.wait(4 * MINUTE)
    assert rig.notices() == [("failed", name) for name in ("a/t0", "a/t1", "a/t3", "a/t4")]
    assert len(rig.world.jobs) == 6


def test_a_lone_failure_is_told_at_once_and_one_in_doubt_within_a_quarter_of_an_hour(rig):
    set_up(rig)
    fail(rig, "a/t0", "a/t1")
    rig.trigger("a/t0")
    rig.wait(MINUTE)
    assert rig.notices() == [("failed", "a/t0")]
    rig.world.takes_s["a/t2"] = HOUR
    rig.trigger("a/t1", "a/t2")
    rig.wait(10 * MINUTE)
    rig.restart()
    assert len(rig.notices()) == 1
    rig.wait(6 * MINUTE)
    assert rig.notices()[1:] == [("failed", "a/t1")]


def test_tasks_that_were_failing_already_or_never_started_prove_nothing(rig):
    set_up(rig)
    fail(rig, *NAMES[:3])
    for name in NAMES[:3]:
        rig.trigger(name, "a/t5")
        rig.wait(5 * MINUTE)
    rig.world.start_faults.update({name: [Refused("gone")] for name in NAMES[3:]})
    rig.trigger(*NAMES)
    rig.wait(HOUR)
    assert DOWN not in rig.notices()


def test_after_a_false_alarm_the_broken_tasks_fail_as_usual(rig):
    set_up(rig)
    fail(rig, *NAMES[:3])
    rig.trigger(*NAMES)
    rig.wait(HOUR)
    assert rig.notices() == [DOWN, UP, *(("failed", name) for name in NAMES[:3])]
    assert last_states(rig) == ["failed:error"] * 3 + ["succeeded"] * 3


def test_other_kinds_are_repeated_only_by_their_retries_and_lost_work_is_told_at_the_end(rig):
    more = {"a/t0": flow("0", retries=5), "a/t1": flow("1", schedule="soon")}
    set_up(rig, flow, more, schedules={"soon": {"daily": "03:00"}})
    fail(rig, *NAMES[:3])
    rig.trigger(*NAMES)
    rig.wait(4.5 * MINUTE)
    assert rig.notices() == [DOWN]
    mend(rig)
    rig.wait(HOUR)
    assert last_states(rig) == ["succeeded", "failed:error", "failed:error"] + ["succeeded"] * 3
    assert rig.notices() == [DOWN, ("failed", "a/t2"), UP]
    assert rig.notice_details("source_up")[0].endswith("not tried again soon: a/t2.")


def test_owners_are_told_once_if_the_outage_goes_on_for_half_a_day(rig):
    set_up(rig)
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(11 * HOUR)
    assert rig.notices() == [DOWN]
    rig.wait(5 * HOUR)
    assert sorted(rig.notices()[1:]) == [("failed", name) for name in NAMES]


def test_a_job_that_hung_through_the_outage_is_excused_and_one_that_outlived_it_ends_nothing(rig):
    set_up(rig, concurrent=5)
    fail(rig, *NAMES[1:])
    rig.world.takes_s.update({"a/t0": 2 * MINUTE, "a/t1": 14 * MINUTE})
    rig.trigger(*NAMES)
    rig.wait(5 * MINUTE)
    assert rig.notices() == [DOWN]
    mend(rig)
    rig.wait(3 * HOUR)
    assert rig.notices() == [DOWN, UP]
    assert last_states(rig) == ["succeeded"] * 6


def test_run_now_is_tried_at_once(rig):
    set_up(rig)
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(HOUR)
    mend(rig)
    assert not rig.engine.board.active
    rig.run_now("a/t1")
    assert list(rig.engine.board.active) == ["a/t1"]


@pytest.mark.parametrize("hindrance", ["cancel", "pause"])
def test_a_trial_that_cannot_go_ahead_gives_up_its_turn(rig, hindrance):
    set_up(rig)
    fail(rig, *NAMES[:3])
    if hindrance == "pause":
        rig.pause("name", "a/t3")
    ids = rig.trigger(*NAMES)
    rig.wait(3 * MINUTE)
    if hindrance == "cancel":
        rig.cancel(ids[3])
    rig.wait(MINUTE)
    assert rig.notices() == [DOWN, UP]


def test_tasks_that_read_two_sources_try_both_together(rig):
    set_up(rig, lambda name: extract(name, reads=["erp", "crm"]))
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(HOUR)
    mend(rig)
    rig.wait(HOUR)
    assert last_states(rig) == ["succeeded"] * 6
    assert sorted(cause for cause, _ in rig.notices()) == ["source_down"] * 2 + ["source_up"] * 2


@pytest.mark.parametrize(
    ("first_step", "chain_runs"),
    [
        ("t0", ["failed:error", "succeeded"]),  # it failed before the outage was known
        (["t0", "t4"], ["succeeded"]),
        ("t2", ["succeeded"]),
        ("t4", ["succeeded"]),
    ],
)
def test_a_chain_goes_on_after_the_outage_with_no_message(rig, first_step, chain_runs):
    chains = {"a/chain": {"steps": [first_step, "last"]}}
    set_up(rig, more={"a/last": extract()}, chains=chains)
    fail(rig)
    steps = [f"a/{it}" for it in ([first_step] if isinstance(first_step, str) else first_step)]
    order = ["a/chain" if name == steps[0] else name for name in NAMES if name not in steps[1:]]
    rig.apply(
        {name: refresh(name, priority=n + 20) for n, name in enumerate(NAMES)}
        | {"a/last": extract()},
        prod=tableau(poll_every="1h"),
        sources={"erp": {"concurrent": 1}},
        chains=chains,
    )
    rig.trigger(*order)
    rig.wait(HOUR)
    rig.restart()
    mend(rig)
    rig.wait(HOUR)
    assert rig.states("a/chain") == chain_runs
    assert rig.world.started().count("a/last") == 1
    assert rig.notices() == [DOWN, UP]


def test_deleting_a_source_that_is_down_releases_its_runs(rig):
    set_up(rig)
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(HOUR)
    mend(rig)
    rig.apply({name: extract(name) for name in NAMES}, prod=tableau(poll_every="1h"))
    rig.wait(2 * MINUTE)
    assert last_states(rig) == ["succeeded"] * 6
    assert rig.board().source_state("erp").down_since is None


def test_a_jump_of_the_clock_does_not_put_off_the_next_trial(rig):
    set_up(rig)
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(HOUR)
    mend(rig)
    rig.set_clock(-DAY)
    rig.settle()
    rig.wait(20 * MINUTE)
    assert last_states(rig) == ["succeeded"] * 6


@pytest.mark.parametrize("sequel", ["succeeds", "is deleted"])
def test_a_message_that_is_held_back_is_not_lost_with_its_task(rig, sequel):
    set_up(rig, concurrent=2)
    fail(rig, "a/t0")
    rig.world.takes_s["a/t1"] = 14 * MINUTE
    rig.trigger("a/t0", "a/t1")
    rig.wait(2 * MINUTE)
    assert rig.notices() == []
    if sequel == "succeeds":
        mend(rig)
        rig.trigger("a/t0")
    else:
        rig.apply({"a/t1": refresh("a/t1")}, sources={"erp": {}})
    rig.wait(2 * MINUTE)
    assert rig.notices()[0] == ("failed", "a/t0")


def test_refreshes_that_used_up_their_retries_before_the_outage_was_found_are_queued_again(rig):
    set_up(rig, lambda name: refresh(name, retries=1))
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(2 * HOUR)
    mend(rig)
    rig.wait(HOUR)
    assert (last_states(rig), rig.notices()) == (["succeeded"] * 6, [DOWN, UP])


def test_an_outage_is_not_the_fifth_failure_of_a_task(rig):
    set_up(rig)
    fail(rig, "a/t0")
    for _ in range(4):
        rig.trigger("a/t0", "a/t5")
        rig.wait(5 * MINUTE)
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(HOUR)
    assert rig.notices() == [("failed", "a/t0")] * 4 + [DOWN]
    assert rig.board().task_state("a/t0").failures == 4


def test_a_task_that_is_broken_is_still_suspended(rig):
    set_up(rig)
    fail(rig, "a/t0")
    for _ in range(5):
        rig.trigger("a/t0", "a/t5")
        rig.wait(5 * MINUTE)
    assert rig.notices() == [("failed", "a/t0")] * 5 + [("suspended", "a/t0")]


def test_a_healthy_source_that_was_blamed_too_gets_a_trial_of_its_own(rig):
    set_up(rig, lambda name: extract(name, reads=["erp", "crm"]), {"a/crm": extract(reads="crm")})
    fail(rig)
    rig.trigger(*NAMES[:3])
    rig.wait(10 * MINUTE)
    run = rig.trigger("a/crm")
    rig.wait(20 * MINUTE)
    assert rig.state(run) == "succeeded"


def test_a_relapse_is_a_second_outage(rig):
    set_up(rig)
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(HOUR)
    mend(rig)
    while UP not in rig.notices():
        rig.wait(10)
    fail(rig)
    rig.wait(HOUR)
    mend(rig)
    rig.wait(HOUR)
    assert (last_states(rig), rig.notices()) == (["succeeded"] * 6, [DOWN, UP, DOWN, UP])


def test_many_broken_tasks_cannot_keep_taking_a_source_down(rig):
    healthy = {"a/ok": refresh("ok", schedule="hourly")}
    set_up(rig, more=healthy, schedules={"hourly": {"every": "1h"}})
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(8 * HOUR)
    assert rig.notices()[:4] == [DOWN, UP, DOWN, UP]
    assert sorted(rig.notices()[4:]) == [("failed", name) for name in NAMES]


def test_a_trial_that_could_not_be_seen_for_a_while_still_ends_the_outage(rig):
    set_up(rig, flow)
    fail(rig)
    rig.trigger(*NAMES[:3])
    rig.wait(HOUR)
    mend(rig)
    rig.world.takes_s["a/t3"] = 14 * MINUTE
    rig.trigger("a/t3")
    rig.world.is_down = True
    rig.wait(1.5 * HOUR)
    rig.world.is_down = False
    rig.wait(3 * HOUR)
    assert UP in rig.notices()


def test_nobody_is_told_of_a_failure_whose_repeat_was_cancelled(rig):
    set_up(rig)
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(HOUR)
    for run in list(rig.engine.board.waiting.values()):
        rig.cancel(run.id)
    mend(rig)
    rig.trigger("a/t5")
    rig.wait(HOUR)
    assert rig.notices() == [DOWN, UP]


def test_an_outage_soon_after_another_is_tried_at_once(rig):
    set_up(rig, concurrent=3)
    rig.world.takes_s.update(dict.fromkeys(NAMES, 5))
    rig.world.outcomes.update({name: [JobState.FAILED] for name in NAMES[:3]})
    rig.trigger(*NAMES)
    rig.wait(MINUTE)
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(6)
    assert (rig.notices(), len(rig.board().active)) == ([DOWN, UP, DOWN], 1)


def test_imported_tasks_are_protected_on_their_first_night(rig):
    rig.apply({name: refresh(name) for name in NAMES}, sources={"erp": {}})
    rig.ask(SeedDurations([(name, 60.0, rig.now - HOUR) for name in NAMES]))
    fail(rig)
    rig.trigger(*NAMES)
    rig.wait(10 * MINUTE)
    assert rig.notices() == [DOWN]


def test_a_failure_in_an_outage_says_so_and_names_the_run_in_its_place(rig):
    set_up(rig)
    fail(rig)
    trial = rig.trigger(*NAMES)[3]
    rig.wait(5 * MINUTE)
    assert rig.why(trial).sentence == (
        "the source refused. It failed at 2027-01-04 00:24:00 UTC, in an outage of erp. Its work "
        f"was queued again as run {rig.runs('a/t3')[-1].id}."
    )
