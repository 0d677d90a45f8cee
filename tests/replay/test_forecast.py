from itertools import count
from random import Random

import pytest

from slotwise.core.lifecycle import surveys
from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.setup import Policy
from slotwise.replay.forecast import forecast
from tests.support.rig import Rig, at, extract, tableau

NIGHTLY = {"nightly": {"daily": "05:00"}}


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'slotwise.db'}"


@pytest.fixture
def rig(database):
    return Rig(database)


def truly(rig, hours=12, **options):
    """A forecast from true durations."""
    return forecast(
        rig.board(), hours * HOUR, takes_s=lambda run: rig.world.takes_s[run.name], **options
    )


@pytest.mark.parametrize("policy", Policy)
def test_with_true_estimates_the_forecast_is_what_the_engine_then_does(rig, policy):
    chance = Random(7)
    schedules = {**NIGHTLY, "hourly": {"every": "1h", "between": "04:00-09:00"}}
    tasks = {
        f"{site}/t{n}": extract(schedule="hourly" if n < 2 else "nightly")
        for site in ("fin", "ops", "web")
        for n in range(7)
    }
    tasks |= {f"fin/{name}": extract() for name in ("load", "left", "right")}
    tasks["web/t0"]["timeout"] = "1m"
    tasks["web/t6"]["priority"] = 90
    rig.world.takes_s.update({name: chance.uniform(3, 40) * MINUTE for name in tasks})
    chain = {"schedule": "nightly", "ready_by": "07:30", "steps": ["load", ["left", "right"]]}
    limits = {"default": {"concurrent": {"extract": 2}}, "sites": {"ops": {"daily_hours": 2}}}
    prod = tableau(3, policy=policy.value, limits=limits, max_wait="90m", poll_every="1h")
    rig.apply(tasks, chains={"fin/morning": chain}, schedules=schedules, prod=prod)
    rig.until("05:20")
    over = {run.id for run in rig.runs() if run.ended_at}

    made = truly(rig)
    rig.until("17:00")

    def times(*instants):
        return [instant and round(instant, 2) for instant in instants]

    runs = [run for run in rig.runs() if run.id not in over]
    assert [(it.name, *times(it.queued_at)) for it in made.runs] == [
        (run.name, *times(run.queued_at)) for run in runs
    ]
    for expected, run in zip(made.runs, runs, strict=True):
        work = rig.run(run.coalesced_into or run.id)
        assert times(expected.start, expected.end) == times(work.started_at, work.ended_at)
        assert (expected.is_done, expected.reason) == (work.did_work, work.reason) or run.progress
    assert {"expired", "daily_limit", "timeout"} <= {run.reason for run in runs}


def test_learnt_durations_give_the_start_and_a_job_past_its_estimate_is_given_more_time(rig):
    rig.apply({"fin/a": extract(), "fin/b": extract()}, prod=tableau(1))
    rig.world.takes_s["fin/a"] = 10 * MINUTE
    rig.trigger("fin/a")
    rig.until("01:00")
    rig.world.takes_s["fin/a"] = 5 * HOUR
    _, waiting = rig.trigger("fin/a", "fin/b")
    rig.until("01:05")
    assert forecast(rig.board(), HOUR).by_id[waiting].start == pytest.approx(at("01:10"), abs=1)
    rig.until("02:00")
    assert forecast(rig.board(), HOUR).by_id[waiting].start == at("02:30")


def test_others_jobs_take_their_slots_running_or_pending(rig):
    rig.apply(
        {"fin/a": extract(schedule="s")}, schedules={"s": {"daily": "01:05"}}, prod=tableau(1)
    )
    rig.world.takes_s["fin/a"] = 10 * MINUTE
    rig.trigger("fin/a")
    rig.until("01:00")
    rig.world.add("fin/theirs", takes_s=HOUR, kind="extract")
    rig.world.add("fin/next", pending_s=HOUR, kind="extract", priority=10)
    board = rig.board()
    jobs = rig.world.survey("fin").unfinished["fin"]
    surveys.update_site(board, board.queues["prod"], "fin", jobs)
    [expected] = forecast(board, HOUR).runs
    assert expected.start == pytest.approx(at("01:20"), abs=1)


def test_no_start_is_promised_to_paused_or_held_work_and_it_is_late(rig):
    chains = {"fin/c": {"ready_by": "07:00", "steps": ["a"]}}
    rig.apply({"fin/a": extract(), "ops/b": extract(ready_by="07:00")}, chains=chains)
    rig.pause("name", "fin/c")
    paused = rig.trigger("fin/c")
    expected = truly(rig).by_id[paused]
    assert (expected.start, expected.reason, expected.late) == (None, "paused", True)
    rig.world.is_down = True
    held = rig.trigger("ops/b")
    expected = truly(rig).by_id[held]
    assert (expected.start, expected.reason, expected.late) == (None, "server_down", True)


def test_a_retry_is_expected_after_its_delay(rig):
    rig.apply({"fin/a": extract(retries=1, retry_delay="20m")})
    rig.world.outcomes["fin/a"] = [JobState.FAILED]
    run_id = rig.trigger("fin/a")
    rig.wait(5 * MINUTE)
    assert truly(rig).by_id[run_id].next_start == rig.run(run_id).not_before


def test_it_says_when_a_site_runs_out_of_hours_and_that_one_has(rig):
    tasks = {f"fin/t{n}": extract(schedule="nightly") for n in range(3)}
    rig.apply(tasks, schedules=NIGHTLY, prod=tableau(2, limits={"default": {"daily_hours": 1}}))
    rig.world.takes_s.update(dict.fromkeys(tasks, HOUR))
    made = truly(rig)
    assert made.out_of_hours == [
        ("prod", "fin", pytest.approx(at("05:30"), abs=1), at("2027-01-05 00:00"))
    ]
    assert [run.reason for run in made.runs] == [None, None, "daily_limit"]
    rig.until("08:00")
    assert [out.at for out in truly(rig).out_of_hours] == [at("08:00")]


def test_too_much_work_gives_a_shorter_horizon_and_no_false_alarm(rig):
    tasks = {"fin/tick": extract(schedule="s"), "fin/a": extract(ready_by="07:00")}
    rig.apply(tasks, schedules={"s": {"every": "1s"}}, prod=tableau(1))
    rig.pause("name", "fin/a")
    waiting = rig.trigger("fin/a")
    made = truly(rig, max_runs=100)
    assert made.until == pytest.approx(rig.now + 100, abs=2)
    assert not made.by_id[waiting].late
    asked = count()
    assert truly(rig, may_go_on=lambda: next(asked) < 20).until < rig.now + 20


def test_a_firing_of_very_many_tasks_is_broken_off_in_the_middle(rig):
    rig.apply({f"fin/t{n}": extract(schedule="nightly") for n in range(300)}, schedules=NIGHTLY)
    board = rig.board()
    made = forecast(board, 12 * HOUR, max_runs=100)
    assert (made.until, made.runs) == (at("05:00"), [])
    assert board.last_run_id < 200
