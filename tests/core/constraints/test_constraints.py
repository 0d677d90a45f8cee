from collections import Counter

from slotwise.core import requests
from slotwise.core.board import Board
from slotwise.core.constraints import CONSTRAINTS
from slotwise.core.constraints.base import Constraint
from slotwise.core.constraints.locks import Lock
from slotwise.core.explain import blocker_of
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.setup import Environment, Kind, Limits, Policy, Setup, SiteLimits, Task
from slotwise.core.model.state import StoredState
from slotwise.core.model.status import Reason, Trigger
from slotwise.core.queue.environment_queue import Stage
from slotwise.replay import replayer
from slotwise.replay.forecast import forecast
from slotwise.replay.jobs import HistoryJob
from tests.support.runs import waiting_run

# Ended runs store these, so each must always be there to put its blocker into words.
STORED_NAMES = {
    *("restored", "run_now_in_outage", "daily_hours", "throttle", "start_rate", "task_lock"),
    *("target_lock", "serial_lock", "site_limit", "slots", "yield", "ceiling"),
}


class TwoPerInitial(Lock):
    """A lock with two holders, on the first letter of a task's name."""

    name = "initial"
    reason = Reason.SERIAL

    def on_load(self):
        super().on_load()
        self.checks = Counter()

    def subject_of(self, run):
        return run.name.partition("/")[2][0]

    def capacity(self, run):
        return 2

    def check(self, run, queue):
        self.checks[self.subject_of(run)] += 1
        return super().check(run, queue)

    @staticmethod
    def describe(blocker, reader):
        return blocker.subject


def new_board(**settings):
    setup = Setup({name: Environment(name, "tableau", 8, **settings) for name in ("prod", "test")})
    return Board(setup, StoredState(), 0, [TwoPerInitial, *CONSTRAINTS])


def enqueue(board, *names, environment="prod"):
    runs = [waiting_run(name) for name in names]
    for run in runs:
        run.environment = environment
        board.queue_of(run).enqueue(run, 0)
    return runs


def fill(board):
    started = []
    for queue in board.queues.values():
        while chosen := queue.choose(0):
            queue.occupy(chosen[0])
            started.append(chosen[0].name)
    return started


def test_each_constraint_has_a_name_of_its_own_and_none_that_is_stored_has_gone():
    names = [constraint.name for constraint in CONSTRAINTS]
    assert len(set(names)) == len(names)
    assert set(names) >= STORED_NAMES


def test_a_lock_with_several_holders_counts_across_sites_and_environments():
    board = new_board()
    first, second, third, _ = enqueue(board, "a/x1", "b/x2", "a/x3", "a/y1")
    enqueue(board, "a/x4", environment="test")
    assert fill(board) == ["a/x1", "b/x2", "a/y1"]
    blocker = blocker_of(board, third)
    assert (blocker.subject, blocker.figures) == ("x", {"held": 2, "capacity": 2})
    assert [holder.run_id for holder in blocker.by] == [first.id, second.id]
    board.queues["prod"].release(first)
    assert fill(board) == ["a/x3"]
    board.queues["prod"].release(second)
    assert fill(board) == ["a/x4"]


def test_runs_behind_a_lock_are_asked_about_once_and_then_as_one_group():
    board = new_board()
    lock, queue = next(iter(board.constraints)), board.queues["prod"]
    backlog = enqueue(board, *(f"a/x{n}" for n in range(1000)))
    assert len(fill(board)) == 2
    lock.checks.clear()
    for n in range(20):
        (other,) = enqueue(board, f"a/y{n}")
        assert fill(board) == [other.name]
        queue.release(other)
    assert lock.checks["x"] == 0
    queue.release(backlog[0])
    assert (fill(board), lock.checks["x"]) == (["a/x2"], 2)


def test_a_run_that_two_constraints_block_starts_when_both_let_it():
    board = new_board(limits=Limits(SiteLimits({Kind.EXTRACT: 1})))
    queue = board.queues["prod"]
    holder, _, blocked = enqueue(board, "b/x1", "c/x2", "a/x3")
    assert fill(board) == ["b/x1", "c/x2"]
    (same_site,) = enqueue(board, "a/y")
    assert fill(board) == ["a/y"]
    queue.release(holder)
    assert (fill(board), blocker_of(board, blocked).reason) == ([], Reason.SITE_LIMIT)
    queue.release(same_site)
    assert fill(board) == ["a/x3"]


def test_a_lock_with_no_room_lets_nothing_start(monkeypatch):
    monkeypatch.setattr(TwoPerInitial, "capacity", lambda self, run: 0)
    board = new_board()
    enqueue(board, "a/x")
    assert fill(board) == []


class ClosedFromOneToThree(Constraint):
    name = "closed"
    reason = Reason.PAUSED
    stage = Stage.PLACEMENT

    def check(self, run, queue):
        return (
            self.make_blocker("all", until=3 * HOUR) if HOUR <= self.board.now < 3 * HOUR else None
        )

    @staticmethod
    def describe(blocker, reader):
        return "It is closed"


def test_a_cause_that_begins_with_time_holds_a_run_that_was_placed_before_it(monkeypatch):
    """The second run waits 90 minutes for the slot. Its wait for the opening does not count."""
    constraints = [ClosedFromOneToThree, *CONSTRAINTS]
    environment = Environment("prod", "tableau", 1, Policy.FIFO, max_wait_s=2 * HOUR)
    tasks = {name: Task(name, "a", "prod", Kind.EXTRACT) for name in ("a/one", "a/two")}
    board = Board(Setup({"prod": environment}, tasks=tasks), StoredState(), 0, constraints)
    for task in tasks.values():
        requests.start(board, task, Trigger.API, None)
    expected = forecast(board, DAY, takes_s=lambda run: 1.5 * HOUR)
    assert [run.start for run in expected.runs] == [0, 3 * HOUR]

    monkeypatch.setattr(replayer, "_CONSTRAINTS", constraints)
    jobs = [HistoryJob("a", name, name, 0, 1.5 * HOUR) for name in tasks]
    assert [it.started_at for it in replayer.simulate(jobs, environment)] == [0, 3 * HOUR]
