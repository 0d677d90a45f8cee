"""Cancels or retries many runs. One that is refused does not hold back the rest.

A refusal here does not name its run, so that those with one cause can be reported together.
"""

from collections.abc import Callable, Iterable

from slotwise.core import requests
from slotwise.core.board import Board
from slotwise.core.model.refusals import Conflict, Refusal
from slotwise.core.model.runs import Run
from slotwise.core.model.status import ENDED, Trigger

NO_SUCH_RUN = "There is no such run."
HAS_ENDED = "It has already ended."
IS_LIVE = "Its work is waiting or running now."


def for_each(
    board: Board,
    runs: Iterable[Run | None],
    act: Callable[[Board, Run, str | None], Run],
    actor: str | None,
) -> list[int | str]:
    """Return, for each run, the id of the run that `act` gave, or why it was refused."""
    outcomes: list[int | str] = []
    for run in runs:
        try:
            outcomes.append(act(board, run, actor).id if run else NO_SUCH_RUN)
        except Refusal as refusal:
            outcomes.append(str(refusal))
    return outcomes


def cancel(board: Board, run: Run, actor: str | None) -> Run:
    if run.status in ENDED:
        raise Conflict(HAS_ENDED)
    requests.cancel(board, run, actor)
    return run


def retry(board: Board, run: Run, actor: str | None) -> Run:
    if board.is_live(run.name):  # as when two people confirm the same preview
        raise Conflict(IS_LIVE)
    return requests.retry(board, [run], Trigger.RETRY, actor)[0]
