"""Decides which starts are left out if Tableau turns out to fire the same work itself.

Anyone with the right can resume a schedule in Tableau at any time, also while Slotwise is down. So
nothing that Slotwise knew earlier can be trusted, and the executor looks just before the start.
"""

from slotwise.core.board import Board
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Counterpart
from slotwise.core.model.status import SCHEDULED, Trigger


def to_check(board: Board, run: Run) -> tuple[Counterpart, ...]:
    """The work in Tableau that would make this start a double, if Tableau fires all of it.

    There is one for each firing that waits for the run. There is none at all if anything else waits
    for it too, or if this is a retry.
    """
    chain_runs = board.awaited.get(run.id, [])
    if run.earlier_attempts or not all(map(_is_only_fired, [run, *chain_runs])):
        return ()
    fired = [*chain_runs, run] if run.asked_by & SCHEDULED else chain_runs
    found = [_counterpart(board, each, run.environment) for each in fired]
    return tuple(filter(None, found)) if all(found) else ()


def _is_only_fired(run: Run) -> bool:
    return run.actor is None and run.asked_by <= SCHEDULED | {Trigger.CHAIN}


def _counterpart(board: Board, fired: Run, environment: str | None) -> Counterpart | None:
    work = board.definition_of(fired)
    if not (work and work.imported_id and work.origin in board.setup.cutovers):
        return None
    is_there = work.origin.partition("/")[0] == environment
    return Counterpart(fired.kind, work.imported_id) if is_there else None
