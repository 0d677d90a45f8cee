"""Takes the waits for data out of a past period, for the replays that ask only about the queue."""

from collections.abc import Sequence
from dataclasses import replace

from slotwise.core.board import Board
from slotwise.core.model.clock import Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import LoadRule, Setup, When
from slotwise.core.model.status import AUTOMATIC


def without_when(setup: Setup) -> Setup:
    """The set-up with no work that loads start or hold back."""
    return replace(
        setup,
        default_when={},
        tasks={
            name: replace(it, load_rule=_unwaiting(it.load_rule))
            for name, it in setup.tasks.items()
        },
        chains={
            name: replace(it, load_rule=_unwaiting(it.load_rule))
            for name, it in setup.chains.items()
        },
    )


def without_waits_for_data(board: Board, runs: Sequence[Run]) -> list[Run]:
    """The runs, as if each that waited for data had been queued when that wait ended."""
    first_step_at = {it.parent_id: it.queued_at for it in reversed(runs) if it.parent_id}
    released_at = {
        run.id: first_step_at.get(run.id) or _released_at(run)
        for run in runs
        if run.start_cause or (run.trigger in AUTOMATIC and _waits_for_data(board, run))
    }

    def moved(run: Run) -> Run:
        at = released_at.get(run.coalesced_into or run.id, run.queued_at)
        return replace(run, queued_at=at) if at > run.queued_at else run

    return [moved(run) for run in runs]


def _unwaiting(rule: LoadRule) -> LoadRule:
    return replace(rule, when=None) if rule.when else rule


def _waits_for_data(board: Board, run: Run) -> bool:
    return board.input_map.when_of(run.name) is not When.SCHEDULED


def _released_at(run: Run) -> Instant:
    """Only the time since then counted towards its expiry."""
    if run.attempt and not run.earlier_attempts:
        return run.attempt.sent_at - run.waited_s
    latest = run.started_at or run.ended_at or run.waiting_since or run.queued_at
    return min(max(run.arrived_at, run.last_asked_at), latest)
