"""Finds from its runs' results that a source is down, and that it is back. No error is parsed.

A task that had succeeded and now fails is a witness. With three witnesses and no success between
them, the source is down, and its runs wait. One at a time is let through as a trial, and the first
trial that succeeds releases the rest.
"""

from collections.abc import Iterable

from slotwise.core.board import Alarm, Board
from slotwise.core.lifecycle import suspect_failures, waiting
from slotwise.core.model.clock import MINUTE, NEVER, Instant, format_duration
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
    had_succeeded = _had_succeeded(board, run)
    if board.has_record(run):
        board.change_task(run.name).last_failed = True
    if not any(_was_down(state, attempt) for state in states):
        suspect_failures.suspect(board, run, attempt, states)
        for state in states:
            if had_succeeded or run.name in state.may_witness:
                _add_witness(board, board.change_source(state.name), run, attempt, had_succeeded)
    states = [it for it in map(board.source_state, run.sources) if _was_down(it, attempt)]
    if not states:
        return
    attempt.down_sources = tuple(state.name for state in states)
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

    A job that began before an outage may have read its data by then, so it ends none.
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
        elif state.next_trial_at and run.attempt and run.attempt.sent_at >= state.down_since:
            _mark_up(board, state, run)


def try_at_once(board: Board, sources: Iterable[str]) -> None:
    """Skip the back-off, for someone who may have just mended these sources."""
    for name in sources:
        if board.source_state(name).down_since is not None:
            board.change_source(name).next_trial_at = board.now
            board.alarms.clear((Alarm.SOURCE, name))


def choose_trials(board: Board) -> None:
    """Let one run through to each source that is down and due for a trial."""
    due = []
    for state in [it for it in board.source_states() if it.next_trial_at is not None]:
        if state.trial is not None:
            if _keeps_its_turn(board, state):
                continue
            _end_trial(board, board.change_source(state.name))
        if (alarm := (Alarm.SOURCE, state.name)) in board.alarms:
            continue
        if not _is_due(board, state):
            board.alarms.set(alarm, state.next_trial_at or NEVER)
        elif board.waiting_on(state.name):
            due.append(state)
    if due:
        _start_trials(board, due)


def _had_succeeded(board: Board, run: Run) -> bool:
    """An imported task's estimate shows that it succeeded in Tableau, before its first run here."""
    state, known = board.task_state(run.name), board.queue_of(run).estimates.known
    has_succeeded = state.succeeded_at is not None or run.name in known
    has_failed = state.last_failed or state.failures or state.failing
    return board.has_record(run) and has_succeeded and not has_failed


def _was_down(state: SourceState, attempt: AttemptRecord) -> bool:
    """A job that hung during an outage may fail only after the source is back."""
    return state.down_since is not None or attempt.sent_at < (state.up_since or attempt.sent_at)


def _add_witness(
    board: Board, state: SourceState, run: Run, attempt: AttemptRecord, had_succeeded: bool
) -> None:
    state.is_relapse = not had_succeeded or (state.is_relapse and bool(state.witnesses))
    state.may_witness = [name for name in state.may_witness if name != run.name]
    state.witnesses.append(run.name)
    if len(state.witnesses) >= WITNESSES:
        _mark_down(board, state, run, attempt)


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


def _mark_up(board: Board, old: SourceState, trial: Run) -> None:
    assert old.down_since is not None
    source = old.name
    board.alarms.clear((Alarm.SOURCE, source))
    new = board.replace_source_state(SourceState(source, old.reservations, up_since=board.now))
    if old.failed_trials and not old.is_relapse:  # only once, or broken tasks would go on for ever
        new.may_witness = sorted(old.tried_at)
    released = board.waiting_on(source)
    for run in released:
        waiting.place(board, run)
    undone = suspect_failures.clear_source(board, source, before=board.now)
    detail = (
        f"The source {source} is back after {format_duration(board.now - old.down_since)}, since "
        f"{trial.name} succeeded. It had {pluralize(len(released), 'run')} waiting."
    )
    if undone:
        detail += f" This work failed, and is not tried again soon: {', '.join(undone)}."
    board.changes.notices.append(Notice(Cause.SOURCE_UP, board.now, detail, name=source))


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


def _turn(board: Board, run: Run) -> tuple[bool, Instant, bool, float, int]:
    """A new Run now goes first, and then whichever task has gone longest without a turn.

    Among equals, the best trial is one whose failure loses no work, and that ends soonest.
    """
    tried_at = max(board.source_state(it).tried_at.get(run.name, 0.0) for it in run.sources)
    task = board.task_of(run)
    is_asked_for = run.run_now_at is not None and run.run_now_at > tried_at
    has_retry = task is not None and len(run.earlier_attempts) < task.retries
    is_repeated = run.kind is Kind.EXTRACT or has_retry
    takes_s = board.queue_of(run).estimates.expected_s(run.name, run.site)
    return not is_asked_for, tried_at, not is_repeated, takes_s, run.id


def _start_trials(board: Board, due: list[SourceState]) -> None:
    """Go through these sources' runs together, or one source's trials could take all the turns."""
    runs = {run for state in due for run in board.waiting_on(state.name)}
    look_at = board.now + LOOK_AGAIN_S
    for run in sorted(runs, key=lambda run: _turn(board, run)):
        look_at = min(look_at, _try_to_start(board, run))
        if all(state.trial for state in due):
            return
    for state in due:
        if state.trial is None:
            board.alarms.set((Alarm.SOURCE, state.name), look_at)


def _try_to_start(board: Board, run: Run) -> Instant:
    """Make the run the trial of all its sources that are down, or say when that may be possible."""
    down = [it for it in map(board.source_state, run.sources) if it.down_since is not None]
    if not all(_is_due(board, it) for it in down):
        due_at = (it.next_trial_at or 0.0 for it in down)
        return min((at for at in due_at if at > board.now), default=NEVER)
    for state in down:
        state.trial = run.id
    if blocker := board.constraints.check(Stage.PLACEMENT, run, board.queue_of(run)):
        for state in down:
            state.trial = None
        return blocker.until or NEVER
    for state in (board.change_source(it.name) for it in down):
        state.trial_since = state.tried_at[run.name] = board.now
        board.alarms.set((Alarm.SOURCE, state.name), board.now + STUCK_TRIAL_S)
    waiting.place(board, run)
    return NEVER


def _is_due(board: Board, state: SourceState) -> bool:
    at = state.next_trial_at
    return state.trial is None and at is not None and at <= board.now
