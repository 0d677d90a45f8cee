import pytest

from slotwise.core.model.clock import HOUR
from slotwise.core.model.estimates import Estimates
from slotwise.core.model.setup import Environment, Kind, Limits, Policy, SiteLimits
from slotwise.core.queue import order, ranking
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.core.turns import Turns
from tests.support.runs import waiting_run

ONE_EXTRACT = Limits(SiteLimits(concurrent={Kind.EXTRACT: 1}))


def new_pool(slots, **settings):
    return EnvironmentQueue(Environment("prod", "tableau", slots, **settings), Estimates(), Turns())


def queue(pool, *names, at=0, **particulars):
    runs = [waiting_run(name, at, **particulars) for name in names]
    for run in runs:
        pool.enqueue(run, at)
    return runs


def numbered(prefix, count):
    return [f"{prefix}{n}" for n in range(count)]


def fill(pool, now):
    assert not list(pool.advance(now))
    started = []
    while run := pool.choose(now):
        pool.occupy(run)
        started.append(run)
    return started


@pytest.fixture
def ranks(monkeypatch):
    """The runs that have been ranked."""
    ranked, rank = [], order.rank
    monkeypatch.setattr(order, "rank", lambda run, *rest: ranked.append(run) or rank(run, *rest))
    return ranked


@pytest.mark.parametrize(("slots", "share"), [(1, 1), (2, 1), (3, 1), (4, 2), (9, 4)])
def test_urgent_runs_pass_better_priorities_on_half_the_slots_and_at_least_one(slots, share):
    pool = new_pool(slots)
    old = queue(pool, *numbered("a/old", 10), priority=100)
    new = queue(pool, *numbered("b/new", 10), at=11 * HOUR, priority=11)
    assert fill(pool, 11 * HOUR) == old[:share] + new[: slots - share]
    pool.release(old[0])
    assert fill(pool, 11 * HOUR + 1) == [old[share]]


def test_an_urgent_run_never_passes_run_now_or_a_critical_one():
    pool = new_pool(3)
    late = queue(pool, "a/late", start_by=5)
    queue(pool, "a/other", priority=11)
    critical = queue(pool, "a/critical", priority=10)
    asked = queue(pool, "a/asked", run_now_at=0)
    assert fill(pool, 5) == asked + critical + late


def test_runs_that_await_a_turn_or_a_limit_let_others_by_and_then_go():
    pool = new_pool(3, limits=ONE_EXTRACT)
    (first,) = queue(pool, "a/first", target="sales")
    blocked = queue(pool, "a/limited") + queue(pool, "b/same", target="sales")
    assert fill(pool, 0) == [first]
    assert queue(pool, "c/free", priority=100) == fill(pool, 0)
    for turn in pool.release(first):
        pool.open(turn)
    assert fill(pool, 1) == blocked


@pytest.mark.parametrize("policy", [Policy.LAST_RUN, Policy.ADAPTIVE])
def test_a_learnt_duration_moves_its_task_at_once_however_deep_the_queue(policy):
    pool = new_pool(1, policy=policy)
    pool.learn(waiting_run("a/usual"), 100, now=0)
    last = queue(pool, *numbered("a/t", 500))[-1]
    pool.learn(last, 1, now=1)
    assert fill(pool, 1) == [last]


def test_a_deep_queue_ages_even_if_little_starts():
    pool = new_pool(1)
    pool.learn(waiting_run("a/any"), 200, now=0)
    pool.learn(waiting_run("b/any"), 100, now=0)
    old = queue(pool, "a/old")
    queue(pool, *numbered("b/t", 500), at=8 * HOUR)
    assert fill(pool, 8 * HOUR) == old


def test_like_runs_of_a_task_go_oldest_first_but_hold_back_no_better_one():
    pool = new_pool(1)
    later, gone, earlier = (queue(pool, "a/t", at=at)[0] for at in (3, 1, 2))
    (better,) = queue(pool, "a/t", at=4, priority=1)
    pool.withdraw(gone)
    for expected in (better, earlier, later):
        assert fill(pool, 5) == [expected]
        for turn in pool.release(expected):
            pool.open(turn)


def test_a_blocked_site_and_an_idle_pass_rank_none_of_its_backlog(ranks):
    pool = new_pool(3, limits=ONE_EXTRACT)
    queue(pool, *numbered("a/t", 5000))
    assert len(fill(pool, 0)) == 1
    ranks.clear()
    for hour in range(1, 10):
        assert fill(pool, hour * HOUR - 1) == []
        assert queue(pool, "b/t", at=hour * HOUR) == fill(pool, hour * HOUR)
        pool.release(ranks[-1])
    assert {run.site for run in ranks} == {"b"}


def test_a_start_costs_a_bounded_number_of_ranks_however_deep_the_queue(ranks):
    pool = new_pool(1)
    queue(pool, *numbered("a/t", 2000))
    ranks.clear()
    for second in range(2000):
        (run,) = fill(pool, second)
        pool.release(run)
    assert 0 < len(ranks) <= 2000 * (ranking.RANKS_PER_START + 1)
