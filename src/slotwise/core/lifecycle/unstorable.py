"""Handles a run that the database refuses to store, so that it holds up no other."""

from slotwise.core.board import Board
from slotwise.core.model.runs import Run
from slotwise.core.model.status import ENDED, Reason, Status

NOT_STARTED = "The database refused to store this run, so it was not started. See the server's log."


def make_storable(board: Board, run: Run, *, is_sent: bool) -> None:
    """Strip the run of what may have been refused. If its start is not yet sent, it fails."""
    run.firings, run.key = 0, None
    run.detail, run.outage_cause = _ascii(run.detail), _ascii(run.outage_cause)
    run.start_error, run.actor = _ascii(run.start_error), run.actor and _ascii(run.actor)
    for attempt in run.attempts:
        attempt.detail = _ascii(attempt.detail)
    for failure in run.progress.failures if run.progress else ():
        failure.detail = _ascii(failure.detail)
    if run.status in ENDED or run.progress or is_sent:
        return
    if run.attempt:
        run.attempt.made_no_job = True
    board.vacate(run)
    run.attempt = None
    board.end(run, Status.FAILED, Reason.START_FAILED, NOT_STARTED)


def _ascii(text: str) -> str:
    return text.replace("\0", "?").encode("ascii", errors="replace").decode()
