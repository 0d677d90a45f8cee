from slotwise.config.resolve import resolve
from slotwise.core import cutovers
from slotwise.core.board import Board
from slotwise.core.model.runs import Run
from slotwise.core.model.state import StoredState
from slotwise.core.model.status import Trigger
from slotwise.replay.estate import ENVIRONMENT, generate


def test_a_waiting_run_is_ranked_again_as_soon_as_its_duration_is_taught():
    board = Board(resolve(generate().documents()), StoredState(), 0)
    queue, tasks = board.queues[ENVIRONMENT], list(board.setup.tasks.values())[:3]
    for run_id, task in enumerate(tasks):
        run = Run(
            run_id, task.name, task.site, task.kind, ENVIRONMENT, Trigger.API, 0, arrived_at=0
        )
        queue.enqueue(run, now=0)
    cutovers.seed_estimates(board, [(tasks[2].name, 1.0, 0.0)])
    assert queue.choose(now=0)[0].name == tasks[2].name
