"""Ends each pause whose time has come, and reminds the admins of those that have no end."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from slotwise.core.board import Alarm, Board
from slotwise.core.lifecycle import waiting
from slotwise.core.model.clock import DAY, HOUR, NEVER, format_duration
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.runs import Run
from slotwise.core.model.state import Pause, PauseTerms, Scope
from slotwise.plurals import pluralize

REMIND_EVERY_S = DAY
LOOK_AGAIN_S = HOUR  # when a reminder is due, but the pause holds no work yet


def begin(board: Board, pause: Pause, terms: PauseTerms) -> None:
    """Make a pause, or replace its terms. Pausing again does not put its reminder off."""
    remind_at = None
    if terms.until is None:
        old = board.pauses.get(pause)
        remind_at = old.remind_at if old and old.remind_at else board.now + REMIND_EVERY_S
    board.set_pause(pause, replace(terms, since=board.now, remind_at=remind_at))


def take_over(board: Board) -> None:
    for pause, terms in list(board.pauses.items()):
        if terms.until is None and terms.remind_at is None:  # an earlier version stored it
            board.set_pause(pause, replace(terms, remind_at=board.now + REMIND_EVERY_S))
    set_alarm(board)


def set_alarm(board: Board, overdue_in_s: float = 0.0) -> None:
    """Set the one timer of all pauses, for the next end or reminder."""
    due = (terms.until or terms.remind_at or NEVER for terms in board.pauses.values())
    coming = (at if at > board.now else board.now + overdue_in_s for at in due)
    board.alarms.set((Alarm.PAUSES, ""), min(coming, default=NEVER))


def review(board: Board) -> None:
    """Act on what is due. A pause that runs out lifts no suspension."""
    if over := [pause for pause, terms in board.pauses.items() if terms.ends_at <= board.now]:
        for pause in sorted(over):
            board.changes.run_out_pauses.append(pause)
            board.set_pause(pause, None)
        waiting.place_again(board)
    _remind(board)
    set_alarm(board, LOOK_AGAIN_S)


def count_held(board: Board, runs: Iterable[Run]) -> Counter[Pause]:
    """How many of these waiting runs each pause holds."""
    return Counter(pause for run in runs for pause in board.pauses_of(run))


def _remind(board: Board) -> None:
    """Once one reminder is due, all go together, so that there is one message a day."""
    endless = {pause: terms for pause, terms in board.pauses.items() if terms.until is None}
    due = {pause for pause, terms in endless.items() if (terms.remind_at or NEVER) <= board.now}
    held = count_held(board, board.waiting.values() if due else ())
    if due.isdisjoint(held):
        return
    for pause, terms in sorted(endless.items()):
        board.set_pause(pause, replace(terms, remind_at=board.now + REMIND_EVERY_S))
        if held[pause]:
            board.changes.notices.append(_reminder(board, pause, terms, held[pause]))


def _reminder(board: Board, pause: Pause, terms: PauseTerms, runs: int) -> Notice:
    detail = f"It holds {pluralize(runs, 'run')}."
    if terms.since is not None:
        by = f" by {terms.actor}" if terms.actor else ""
        why = f': "{terms.reason}"' if terms.reason else ""
        detail += f" It was paused{by} {format_duration(board.now - terms.since)} ago{why}."
    name = pause.name if pause.scope is Scope.NAME else f"{pause.scope} {pause.name}"
    return Notice(Cause.STILL_PAUSED, board.now, detail, name=name)
