import pytest

from slotwise.core.board import Board
from slotwise.core.constraints import CONSTRAINTS
from slotwise.core.constraints.locks import TaskLock
from slotwise.core.model.clock import HOUR
from slotwise.core.model.setup import Environment, Kind, Limits, Policy, Setup, SiteLimits
from slotwise.core.model.state import StoredState
from slotwise.core.queue import order, ranking
from tests.support.runs import waiting_run

ONE_EXTRACT = Limits(SiteLimits(concurrent={Kind.EXTRACT: 1}))


def new_queue(slots, **settings):
    setup = Setup({"prod": Environment("prod", "tableau", slots, **settings)})
    constraints = [it for it in CONSTRAINTS if it is not TaskLock]  # these runs have no tasks
    return Board(setup, StoredState(), 0, constraints).queues["prod"]


def enqueue(queue, *names, at=0, **particulars):
    runs = [waiting_run(name, at, **particulars) for name in names]
    for run in runs:
        queue.enqueue(run, at)
    return runs


def numbered(prefix, count):
    return [f"{prefix}{n}" for n in range(count)]


def fill(queue, now):
    assert not list(queue.advance(now))
    started = []
    while chosen := queue.choose(now):
        run, blocker = chosen
        assert blocker is None
        queue.occupy(run)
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
    queue = new_queue(slots)
    old = enqueue(queue, *numbered("a/old", 10), priority=100)
    new = enqueue(queue, *numbered("b/new", 10), at=11 * HOUR, priority=11)
    assert fill(queue, 11 * HOUR) == old[:share] + new[: slots - share]
    queue.release(old[0])
    assert fill(queue, 11 * HOUR + 1) == [old[share]]


def test_an_urgent_run_never_passes_run_now_or_a_critical_one():
    queue = new_queue(3)
    late = enqueue(queue, "a/late", start_by=5)
    enqueue(queue, "a/other", priority=11)
    critical = enqueue(queue, "a/critical", priority=10)
    asked = enqueue(queue, "a/asked", run_now_at=0)
    assert fill(queue, 5) == asked + critical + late


def test_runs_that_wait_for_a_lock_or_a_limit_let_others_by_and_then_go():
    queue = new_queue(3, limits=ONE_EXTRACT)
    (first,) = enqueue(queue, "a/first", target="sales")
    blocked = enqueue(queue, "a/limited") + enqueue(queue, "b/same", target="sales")
    assert fill(queue, 0) == [first]
    assert enqueue(queue, "c/free", priority=100) == fill(queue, 0)
    queue.release(first)
    assert fill(queue, 1) == blocked


@pytest.mark.parametrize("policy", [Policy.LAST_RUN, Policy.ADAPTIVE])
def test_a_learnt_duration_moves_its_task_at_once_however_deep_the_queue(policy):
    queue = new_queue(1, policy=policy)
    queue.learn(waiting_run("a/usual"), 100, now=0)
    last = enqueue(queue, *numbered("a/t", 500))[-1]
    queue.learn(last, 1, now=1)
    assert fill(queue, 1) == [last]


def test_a_deep_queue_ages_even_if_little_starts():
    queue = new_queue(1)
    queue.learn(waiting_run("a/any"), 200, now=0)
    queue.learn(waiting_run("b/any"), 100, now=0)
    old = enqueue(queue, "a/old")
    enqueue(queue, *numbered("b/t", 500), at=8 * HOUR)
    assert fill(queue, 8 * HOUR) == old


def test_like_runs_of_a_task_go_oldest_first_but_hold_back_no_better_one():
    queue = new_queue(1)
    later, gone, earlier = (enqueue(queue, "a/t", at=at)[0] for at in (3, 1, 2))
    (better,) = enqueue(queue, "a/t", at=4, priority=1)
    queue.withdraw(gone)
    for expected in (better, earlier, later):
        assert fill(queue, 5) == [expected]
        queue.release(expected)


def test_a_blocked_site_and_an_idle_pass_rank_none_of_its_backlog(ranks):
    queue = new_queue(3, limits=ONE_EXTRACT)
    enqueue(queue, *numbered("a/t", 5000))
    assert len(fill(queue, 0)) == 1
    ranks.clear()
    for hour in range(1, 10):
        assert fill(queue, hour * HOUR - 1) == []
        assert enqueue(queue, "b/t", at=hour * HOUR) == fill(queue, hour * HOUR)
        queue.release(ranks[-1])
    assert {run.site for run in ranks} == {"b"}


def test_a_start_costs_a_bounded_number_of_ranks_however_deep_the_queue(ranks):
    queue = new_queue(1)
    enqueue(queue, *numbered("a/t", 2000))
    ranks.clear()
    for second in range(2000):
        (run,) = fill(queue, second)
        queue.release(run)
    assert 0 < len(ranks) <= 2000 * (ranking.RANKS_PER_START + 1)
