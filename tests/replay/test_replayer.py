import random
from dataclasses import replace

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.setup import Environment, Kind, Limits, Policy, SiteLimits, StartLimit
from slotwise.core.model.status import Reason, Status
from slotwise.replay.jobs import HistoryJob, ReplayOutcome
from slotwise.replay.replayer import simulate
from tests.support.rig import Rig, extract, tableau


def job(name, at, duration_s, **particulars):
    site, _, task = name.partition("/")
    return HistoryJob(site, task, task, at, duration_s, **particulars)


def environment(slots=1, policy=Policy.ADAPTIVE, **settings):
    return Environment("prod", "tableau", slots, policy, **settings)


def starts(jobs, *settings, **more):
    return [outcome.started_at for outcome in simulate(jobs, environment(*settings, **more))]


def test_the_shortest_last_run_goes_first_within_each_priority():
    minutes = {
        10: [2, 3, 9, 15],
        20: [1, 2, 14, 15],
        30: [2, 3, 5, 8],
        50: [1, 9, 20, 25, 30, 50, 55, 60, 70, 80],
    }
    earlier = [job(f"a/{p}-{m}", 0, m * MINUTE, priority=p) for p in minutes for m in minutes[p]]
    due = [replace(each, submitted_at=DAY) for each in reversed(earlier)]
    started = starts(earlier + due, 1, Policy.LAST_RUN)[: -len(due) - 1 : -1]
    assert started == sorted(started)
    assert (earlier[4].task, started[4] - DAY) == ("20-1", 29 * MINUTE)


@pytest.mark.parametrize("unit_s", [0.01, 1, MINUTE])
def test_steady_tasks_go_shortest_first_after_one_run_each_at_any_scale(unit_s):
    sizes = random.Random(1).sample(range(1, 31), 30)
    first = [job(f"site{size % 4}/t{size}", 0, size * unit_s) for size in sizes]
    again = [replace(each, submitted_at=30 * DAY) for each in first]
    started = starts(first + again)[len(first) :]
    assert [size for _, size in sorted(zip(started, sizes, strict=True))] == sorted(sizes)


@pytest.mark.parametrize("policy", Policy)
@pytest.mark.parametrize(("earlier_runs", "backlog"), [(200, 1), (1, 200)])
def test_no_site_gains_rank_by_running_more_often_or_by_queueing_more(
    policy, earlier_runs, backlog
):
    history = [job("modest/t", 0, 64)] + [job("greedy/t", 0, 64)] * earlier_runs
    due = [job("z/blocker", DAY, 10), job("modest/t", DAY + 1, 64)]
    due += [job("greedy/t", DAY + 2, 64)] * backlog
    assert starts(history + due, 1, policy)[len(history) + 1] == DAY + 10


@pytest.mark.parametrize(("succeeded", "slow_waits_s"), [(True, 10), (False, 0)])
def test_a_duration_is_learnt_only_from_a_success(succeeded, slow_waits_s):
    history = [job("a/quick", 0, 10), job("a/slow", 0, 1000, succeeded=succeeded)]
    due = [job("a/slow", DAY, 1000), job("a/quick", DAY, 10)]
    outcomes = simulate(history + due, environment(1, Policy.LAST_RUN))
    assert outcomes[1].status is (Status.SUCCEEDED if succeeded else Status.FAILED)
    assert outcomes[2].started_at - DAY == slow_waits_s


def test_a_duration_is_not_known_before_its_job_ends():
    jobs = [job("a/one", 0, 100), job("a/long", 1, 1000), job("a/short", 1, 1)]
    assert starts(jobs) == [0, 100, 1100]


def test_rows_come_in_any_order_and_ties_go_to_the_earlier_row():
    jobs = [job("a/last", 9, 5), job("b/tied", 0, 5), job("a/tied", 0, 0), job("a/tied", 0, 5)]
    assert starts(jobs, 1, Policy.FIFO) == [10, 0, 5, 5]


def test_a_job_that_arrives_as_another_ends_competes_for_its_slot():
    jobs = [job("a/one", 0, 10), job("a/two", 1, 10), job("a/asked", 10, 10, run_now=True)]
    assert starts(jobs) == [0, 20, 10]


def test_two_jobs_of_one_task_run_side_by_side_up_to_the_sites_limit():
    limits = Limits(SiteLimits(concurrent={Kind.EXTRACT: 2}))
    jobs = [job("a/t", 0, 10)] * 3 + [job("a/t", 0, 10, kind=Kind.FLOW)]
    assert starts(jobs, 8, limits=limits) == [0, 0, 10, 0]


def test_a_slash_in_a_name_does_not_merge_two_tasks():
    history = [HistoryJob("a/b", "c", "", 0, 100), HistoryJob("a", "b/c", "", 0, 1)]
    due = [replace(each, submitted_at=HOUR) for each in history]
    assert starts(history + due)[2:] == [HOUR + 1, HOUR]


def test_without_expiry_nothing_is_cancelled_and_an_overdue_job_is_still_urgent():
    jobs = [job("a/hog", 0, 13 * HOUR), job("a/old", 1, 9), job("a/new", 5 * HOUR, 9, priority=11)]
    expired = ReplayOutcome(None, 12 * HOUR + 1, Status.CANCELLED, Reason.EXPIRED)
    assert simulate(jobs, environment())[1] == expired
    assert simulate(jobs, environment(), expiry=False)[1].started_at == 13 * HOUR


def test_a_site_out_of_hours_loses_its_waiting_and_new_jobs_until_the_reset():
    jobs = [job("a/t", at, 2 * HOUR) for at in (0, 1, 5 * HOUR, DAY)]
    limited = environment(limits=Limits(SiteLimits(daily_hours=1)))
    assert simulate(jobs, limited, expiry=False) == [
        ReplayOutcome(0, 2 * HOUR, Status.SUCCEEDED, None),
        ReplayOutcome(None, HOUR, Status.CANCELLED, Reason.DAILY_LIMIT),
        ReplayOutcome(None, 5 * HOUR, Status.CANCELLED, Reason.DAILY_LIMIT),
        ReplayOutcome(DAY, DAY + 2 * HOUR, Status.SUCCEEDED, None),
    ]


def test_without_queuing_jobs_start_at_once_up_to_the_ceiling():
    outcomes = simulate([job("a/t", 0, 10)] * 3, environment(queuing=False, ceiling=2))
    assert [each.started_at for each in outcomes] == [0, 0, None]
    assert outcomes[2].reason is Reason.START_FAILED


def test_progress_rises_to_the_number_of_jobs():
    told = []
    simulate([job("a/t", at, 1) for at in range(4500)], environment(), progress=told.append)
    assert told == [2000, 4000, 4500]
    assert simulate([], environment()) == []


def test_jobs_that_could_never_start_are_refused_rather_than_awaited():
    with pytest.raises(ValueError, match="never start"):
        simulate([job("a/t", 0, 1)], environment(slots=0), expiry=False)


def run_a_busy_day(rig, policy):
    """Ask for work at random, and return it as a history."""
    rng = random.Random(3)
    priorities = {f"{site}/t{n}": None for site in "abcd" for n in range(12)}
    priorities.update({"a/t0": 10, "b/t0": 30, "c/t0": 70})
    usual_s = {name: rng.choice([2, 10, 30, 60]) * MINUTE for name in priorities}
    limits = {"default": {"concurrent": {"extract": 2}}, "sites": {"a": {"daily_hours": 4}}}
    rig.apply(
        {name: extract(priority=p) if p else extract() for name, p in priorities.items()},
        prod=tableau(3, policy=str(policy), limits=limits, max_wait="3h", poll_every="1h"),
    )
    rig.until("14:00")
    jobs = []
    for _ in range(12):
        rig.wait(rng.uniform(0.5, 1.5) * HOUR)
        # A history holds no request that was coalesced or had to await its own task.
        idle = sorted(priorities.keys() - {run.name for run in rig.runs() if not run.ended_at})
        run_now = rng.random() < 0.3
        names = rng.sample(idle, 1 if run_now else min(len(idle), 30))
        for name in names:
            rig.world.takes_s[name] = usual_s[name] * rng.uniform(0.5, 1.5)
            rig.world.outcomes[name] = [JobState.FAILED] if rng.random() < 0.1 else []
            particulars = {"run_now": run_now, "succeeded": not rig.world.outcomes[name]}
            duration_s = rig.world.takes_s[name]
            jobs.append(job(name, rig.now, duration_s, priority=priorities[name], **particulars))
        (rig.run_now if run_now else rig.trigger)(*names)
    rig.wait(DAY)
    return jobs


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@pytest.mark.parametrize("policy", Policy)
def test_replay_makes_the_same_decisions_as_the_live_engine(database, policy):
    rig = Rig(database)
    jobs = run_a_busy_day(rig, policy)
    live = [
        ReplayOutcome(run.started_at, run.ended_at, run.status, run.reason) for run in rig.runs()
    ]
    assert simulate(jobs, rig.board().queues["prod"].environment) == live
    reasons = {None, Reason.ERROR, Reason.EXPIRED, Reason.DAILY_LIMIT}
    assert {outcome.reason for outcome in live} == reasons
    assert any(each.run_now for each in jobs)


def test_the_hourly_start_limit_holds_in_a_replay():
    jobs = [job(f"a/t{n}", 0, MINUTE) for n in range(6)] + [job("b/t", 0, MINUTE)]
    assert starts(jobs, 8, start_limit=StartLimit(2)) == [0, 0, HOUR, HOUR, 2 * HOUR, 2 * HOUR, 0]
