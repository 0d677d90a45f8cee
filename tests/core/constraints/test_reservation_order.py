from slotwise.core import scheduler
from slotwise.core.board import Board
from slotwise.core.model.setup import Environment, Policy, Setup, Source
from slotwise.core.model.state import StoredState
from tests.support.runs import waiting_run


def test_two_runs_do_not_wait_for_each_other_when_an_estimate_changes_a_priority():
    environments = {it: Environment(it, "local", 4, Policy.MEDIAN_BANDS) for it in ("etl", "prod")}
    setup = Setup(environments, sources={"erp": Source("erp", concurrent=1)})
    board, started = Board(setup, StoredState(), 0), []
    etl, prod = board.queues.values()
    holder, short, other = (waiting_run(f"a/t{n}", sources=("erp",)) for n in range(3))
    other.environment, other.priority = "etl", 49

    def start(run):
        board.queue_of(run).occupy(run)
        started.append(run)

    def learn(**durations_s):
        for name, duration_s in durations_s.items():
            prod.learn(waiting_run(f"a/{name}"), duration_s, 0)
        prod.estimates.refresh_median()

    learn(t1=10, u=100, v=100)
    prod.occupy(holder)
    prod.enqueue(short, 0)
    etl.enqueue(other, 0)
    scheduler.make_pass(board, lambda: True, start)
    assert prod.priority_of(short) < other.priority
    learn(w=1, x=1, y=1, z=1)
    assert prod.priority_of(short) > other.priority

    prod.release(holder)
    scheduler.make_pass(board, lambda: True, start)
    assert len(started) == 1
