"""Finds from its runs' results that a source is down, and that it is back. No error is parsed.

A task that had succeeded and now fails is a witness. With three witnesses and no success between
them, the source is down, and its runs wait. One at a time is let through as a trial, and the first
trial that succeeds releases the rest.
"""

from slotwise.core.board import Alarm, Board
from slotwise.core.lifecycle import suspect_failures, waiting
from slotwise.core.model.clock import MINUTE, Instant, format_duration
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.runs import AttemptRecord, Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.sources import SourceState
from slotwise.core.model.status import ACTIVE
from slotwise.core.queue.environment_queue import Stage
from slotwise.plurals import pluralize

WITNESSES = 3
FIRST_BACK_OFF_S = 10.0
LONGEST_BACK_OFF_S = 10 * MINUTE
STUCK_TRIAL_S = 5 * MINUTE  # a trial that cannot start, or cannot be seen, then gives up its turn
LOOK_AGAIN_S = 30.0  # when none of the waiting runs could start


def on_attempt_failed(board: Board, run: Run, attempt: AttemptRecord) -> None:
    """Weigh a job's failure, whether or not its run has a retry left."""
    states = [board.source_state(name) for name in run.sources if name in board.setup.sources]
    is_witness = _had_succeeded(board, run)
    if board.has_record(run):
        board.change_task(run.name).last_failed = True
    if is_witness and not any(_was_down(state, attempt) for state in states):
        for state in states:
            board.change_source(state.name).witnesses.append(run.name)
        suspect_failures.suspect(board, run, attempt, states)
        for state in map(board.source_state, run.sources):
            if len(state.witnesses) >= WITNESSES:
                _mark_down(board, state, run, attempt)
    states = [it for it in map(board.source_state, run.sources) if _was_down(it, attempt)]
    if not states:
        return
    attempt.source_was_down = True
    board.mark_changed(run)
    suspect_failures.suspect(board, run, attempt, states)
    for state in (board.change_source(it.name) for it in states if it.down_since is not None):
        state.tried_at[run.name] = board.now
        if state.trial == run.id:
            back_off_s = FIRST_BACK_OFF_S * 2.0 ** min(state.failed_trials, 16)
            state.next_trial_at = board.now + min(back_off_s, LONGEST_BACK_OFF_S)
            state.failed_trials += 1
            _end_trial(board, state)


def on_run_ended(board: Board, run: Run) -> None:
    """Weigh a success. A command that found nothing to do has read its source all the same.

    A job that began before an outage may have read its data by then, so only a trial ends one.
    """
    if not (run.did_work or run.found_nothing):
        return
    if run.name in board.suspects and board.has_record(run):
        suspect_failures.forget(board, run.name)
    for state in map(board.source_state, run.sources):
        if state.down_since is None:
            if state.witnesses:
                board.change_source(state.name).witnesses = []
            if run.attempt:
                suspect_failures.clear_source(board, state.name, before=run.attempt.sent_at)
        elif state.trial == run.id:
            mark_up(board, state.name, f"{run.name} succeeded")


def mark_up(board: Board, source: str, because: str) -> None:
    """End a source's outage, if it has one, and release its runs."""
    old = board.source_state(source)
    if old.down_since is None:
        return
    board.replace_source_state(SourceState(source, old.reservations, up_since=board.now))
    released = board.waiting_on(source)
    for run in released:
        waiting.place(board, run)
    undone = suspect_failures.clear_source(board, source, before=board.now)
    detail = (
        f"The source {source} is back after {format_duration(board.now - old.down_since)}, since "
        f"{because}. It had {pluralize(len(released), 'run')} waiting."
    )
    if undone:
        detail += f" This work failed, and is not tried again soon: {', '.join(undone)}."
    board.changes.notices.append(Notice(Cause.SOURCE_UP, board.now, detail, name=source))


def try_at_once(board: Board, run: Run) -> None:
    """Let a Run now skip the back-off, since its sender may have just mended the source."""
    for name in {name for each in board.task_runs_of(run) for name in each.sources}:
        if board.source_state(name).down_since is not None:
            board.change_source(name).next_trial_at = board.now
            board.alarms.clear((Alarm.SOURCE, name))


def choose_trials(board: Board) -> None:
    """Let one run through to each source that is down and due for a trial."""
    for state in [it for it in board.source_states() if it.next_trial_at is not None]:
        alarm = Alarm.SOURCE, state.name
        if state.trial is not None:
            if _keeps_its_turn(board, state):
                continue
            _end_trial(board, board.change_source(state.name))
        assert state.next_trial_at is not None
        if alarm in board.alarms:
            continue
        if state.next_trial_at > board.now:
            board.alarms.set(alarm, state.next_trial_at)
        elif runs := board.waiting_on(state.name):
            runs.sort(key=lambda run: _turn(board, state, run))
            _start_trial(board, state, runs)


def _had_succeeded(board: Board, run: Run) -> bool:
    state = board.task_state(run.name)
    has_failed = state.last_failed or state.failures or state.failing
    return board.has_record(run) and state.succeeded_at is not None and not has_failed


def _was_down(state: SourceState, attempt: AttemptRecord) -> bool:
    """A job that hung during an outage may fail only after the source is back."""
    return state.down_since is not None or attempt.sent_at < (state.up_since or attempt.sent_at)


def _mark_down(board: Board, state: SourceState, last: Run, attempt: AttemptRecord) -> None:
    state.down_since = state.next_trial_at = board.now
    state.tried_at = dict.fromkeys(state.witnesses, board.now)
    detail = (
        f"The source {state.name} seems to be down. These tasks had succeeded, and have failed "
        f"with no success between them: {', '.join(state.witnesses)}. The last error, of run "
        f"{last.id}: {attempt.detail}"
    )
    board.changes.notices.append(Notice(Cause.SOURCE_DOWN, board.now, detail, name=state.name))
    for run in board.waiting_on(state.name):
        waiting.place(board, run)
    suspect_failures.excuse_earlier(board, state.name)


def _keeps_its_turn(board: Board, state: SourceState) -> bool:
    run = board.live.get(state.trial or 0)
    if run is None or state.name not in run.sources:
        return False
    since = state.trial_since
    if run.status in ACTIVE:
        since = run.attempt.unconfirmed_since if run.attempt else None
    elif run.waiting_since is None or run.waiting_since > board.now:
        return False  # something else has set it aside
    if since is None:
        return True
    board.alarms.set((Alarm.SOURCE, state.name), since + STUCK_TRIAL_S)
    return board.now < since + STUCK_TRIAL_S


def _end_trial(board: Board, state: SourceState) -> None:
    run = board.live.get(state.trial or 0)
    state.trial = state.trial_since = None
    board.alarms.clear((Alarm.SOURCE, state.name))
    if run and board.waiting.get(run.name) is run:
        waiting.place(board, run)


def _turn(board: Board, state: SourceState, run: Run) -> tuple[bool, Instant, bool, float, int]:
    """A new Run now goes first, and then whichever task has gone longest without a turn.

    Among equals, the best trial is one whose failure loses no work, and that ends soonest.
    """
    tried_at, task = state.tried_at.get(run.name, 0.0), board.task_of(run)
    is_asked_for = run.run_now_at is not None and run.run_now_at > tried_at
    has_retry = task is not None and len(run.earlier_attempts) < task.retries
    is_repeated = run.kind is Kind.EXTRACT or has_retry
    takes_s = board.queue_of(run).estimates.expected_s(run.name, run.site)
    return not is_asked_for, tried_at, not is_repeated, takes_s, run.id


def _start_trial(board: Board, state: SourceState, runs: list[Run]) -> None:
    """Choose the first run that nothing else sets aside. It tries all its sources that are down."""
    look_at = board.now + LOOK_AGAIN_S
    for run in runs:
        down = [it for it in map(board.source_state, run.sources) if it.down_since is not None]
        if not all(_is_due(board, it) for it in down):
            due = (it.next_trial_at or 0.0 for it in down)
            look_at = min([look_at, *(at for at in due if at > board.now)])
            continue
        for each in down:
            each.trial = run.id
        blocker = board.constraints.check(Stage.PLACEMENT, run, board.queue_of(run))
        if blocker is None:
            for each in (board.change_source(it.name) for it in down):
                each.trial_since = each.tried_at[run.name] = board.now
                board.alarms.set((Alarm.SOURCE, each.name), board.now + STUCK_TRIAL_S)
            waiting.place(board, run)
            return
        for each in down:
            each.trial = None
        look_at = min(look_at, blocker.until or look_at)
    board.alarms.set((Alarm.SOURCE, state.name), look_at)


def _is_due(board: Board, state: SourceState) -> bool:
    at = state.next_trial_at
    return state.trial is None and at is not None and at <= board.now
