"""Decides which starts are left out if Tableau turns out to fire the same work itself.

Anyone with the right can resume a schedule in Tableau at any time, also while Slotwise is down. So
nothing that Slotwise knew earlier can be trusted, and the executor looks just before the start.
"""

from slotwise.core.board import Board
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Counterpart
from slotwise.core.model.status import SCHEDULED, Trigger


def to_check(board: Board, run: Run) -> Counterpart | None:
    """The work in Tableau that would make this run's start a double.

    There is none if a person or other work has asked for the run, or if its firing is under way.
    """
    chain_runs = board.awaited.get(run.id, [])
    is_only_a_step = len(chain_runs) == 1 and run.asked_by == {Trigger.CHAIN}
    fired = chain_runs[0] if is_only_a_step else run
    has_begun = run.earlier_attempts or (fired.progress and fired.progress.step)
    if has_begun or fired.actor or not fired.asked_by <= SCHEDULED:
        return None
    definition = board.definition_of(fired)
    if definition and definition.imported_id and definition.origin in board.setup.cutovers:
        return Counterpart(fired.kind, definition.imported_id)
    return None
