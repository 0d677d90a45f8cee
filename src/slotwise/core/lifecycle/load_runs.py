"""Queues work when its inputs are loaded, and releases the runs that wait for data.

Whatever may change a task's readiness calls `board.review` with its name. Each pass then looks at
those tasks alone, so a task that waits costs nothing meanwhile.
"""

from collections.abc import Iterable

from slotwise.core.board import Alarm, Board
from slotwise.core.constraints.data import WaitingForData
from slotwise.core.constraints.unused import next_allowed_at
from slotwise.core.lifecycle import chains, firing, health, load_notices, waiting
from slotwise.core.model.clock import MINUTE, NEVER, Instant
from slotwise.core.model.loads import TaskLoads
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind, Task
from slotwise.core.model.state import Deferral
from slotwise.core.model.status import WAITING, Reason, Status, Trigger
from slotwise.core.readiness import Readiness, Wait, readiness_of, readiness_of_run

FIRST_BACK_OFF_S = 5 * MINUTE
_NOT_REPEATED = (Kind.COMMAND, Kind.SUBSCRIPTION)  # a second run may do harm, or mail twice


def review_next(board: Board) -> None:
    """Look at the task or chain that has been waiting longest to be looked at."""
    name = board.to_review.popitem(last=False)[0]
    ready = readiness_of(board, name)
    _note_since(board, name, ready)
    wait = _review_run(board, name)
    next_at = wait.until if wait else NEVER
    if ready and ready.work.schedule is None and not board.is_live(name):
        next_at = _queue_if_due(board, ready)
        wait = _review_run(board, name)
        next_at = min(next_at, wait.until if wait else NEVER)
    tell_at = load_notices.review(board, name, ready, wait)
    board.alarms.set((Alarm.DATA, name), min(next_at, tell_at))
    board.to_review.pop(name, None)  # placing its run has asked for another look
    board.review(*board.held_by.pop(name, ()))


def on_run_ended(board: Board, run: Run) -> None:
    """Note which loads the run has served or, if it failed, when it is tried again."""
    board.review(run.name)
    if not board.has_record(run) or run.coalesced_into is not None:
        return
    work = board.setup.find(run.name)
    if work and work.load_rule.at_most_every_s and run.started_at is not None:
        board.change_task(run.name).loads.started_at = run.started_at
    if run.did_work or (run.reason is Reason.NOTHING_TO_DO and run.load_mark is not None):
        state = board.change_task(run.name).loads
        state.mark = max(state.mark, run.load_mark or 0)
        state.served_at = None if run.did_work else run.ended_at
        _forget_tries(state)
    elif (ready := readiness_of(board, run.name)) and ready.is_on and not ready.work.schedule:
        has_tried_loads = run.load_mark is not None and ready.has_untried_loads
        if Trigger.LOAD in run.asked_by or has_tried_loads:
            _plan_next_try(board, run)


def try_at_once(board: Board, name: str) -> None:
    """Skip the back-off, for someone who may have just mended the task."""
    if board.task_state(name).loads.retry_at is not None:
        state = board.change_task(name).loads
        state.retry_at, state.tries = board.now, 0
        board.review(name)


def try_afresh(board: Board, name: str) -> None:
    """Forget the runs that a task or its chains have skipped, so that their loads count again."""
    for each in (name, *board.input_map.chains_of(name)):
        if each in board.input_map.asked_for:
            _forget_tries(board.change_task(each).loads)
            board.review(each)


def after_restore(board: Board) -> None:
    """The loads that came after the backup are lost, so run once whatever is harmless to repeat."""
    for name in board.input_map.asked_for:
        if (work := board.setup.find(name)) and _are_harmless(board.setup.tasks_of(work)):
            board.note_on_task(name).loads.lost_id = board.next_load_id()
            board.review(name)


def _note_since(board: Board, name: str, ready: Readiness | None) -> None:
    state = board.task_state(name).loads
    waits_since = (state.waits_since or board.now) if name in board.input_map.asked_for else None
    due_since = (state.due_since or board.now) if ready and _lacks_loads(board, ready) else None
    inputs = board.input_map.inputs_of(name)
    is_unknown = waits_since is not None and (inputs.gaps or not inputs.known)
    times = waits_since, due_since, (state.unknown_since or board.now) if is_unknown else None
    if times != (state.waits_since, state.due_since, state.unknown_since):
        state = board.note_on_task(name).loads
        state.waits_since, state.due_since, state.unknown_since = times
        if ready:
            ready.state = state


def _lacks_loads(board: Board, ready: Readiness) -> bool:
    """Whether there are loads for another run, besides those of any run that is at work."""
    name = ready.work.name
    run = board.active.get(name) or board.first_chain_run(name)
    if run and run.load_mark is not None:
        return ready.has_loads_after(max(run.load_mark, ready.state.mark))
    return ready.has_untried_loads


def _queue_if_due(board: Board, ready: Readiness) -> Instant:
    """Queue work that has no schedule, or say when it will be due."""
    if not ready.is_on or board.switch.off or board.setup.turned_off(ready.work):
        return NEVER
    if ready.state.is_out_of_hours:  # worked out each time, as the limit may have been raised
        reset = waiting.hours_again_at(board, board.setup.tasks_of(ready.work))
        board.change_task(ready.work.name).loads.retry_at = reset
    if (due_at := ready.due_at) > board.now:
        return due_at
    run, state = board.new_run(ready.work, Trigger.LOAD), board.task_state(ready.work.name)
    resume = state.deferral.resume if state.deferral and not ready.has_untried_loads else None
    if state.deferral:
        run.retry_of = state.deferral.run_id if resume else None
        run.load_mark = ready.state.tried_mark if resume else None
        board.change_task(run.name).deferral = None
    firing.submit(board, run, ready.work, resume)
    return NEVER


def _review_run(board: Board, name: str) -> Wait | None:
    """Release, set aside or end the work's waiting run. Returns what it now waits for."""
    if (run := board.unstarted_run(name)) is None:
        return _review_first_steps(board, name)
    ready = readiness_of_run(board, run)
    wait = WaitingForData(board).wait_of(run, ready) if ready else None
    if ready and not ready.is_on and (wait or run.asked_by == {Trigger.LOAD}):
        detail = "Its work was disabled or handed back to Tableau, so it no longer runs on loads."
        board.end(run, Status.CANCELLED, Reason.USER, detail)
        return None
    if wait and wait.upstream:
        board.held_by.setdefault(wait.upstream, {})[name] = None
    if run.progress:
        chains.start_if_its_turn(board, run)
    elif wait and not run.waits_for_data:
        waiting.place(board, run)
    elif not wait and run.waits_for_data:
        if ready:  # a wait for data earns no better rank, and a job from before it will not do
            with board.marking_if_changed(run):
                run.arrived_at = max(run.arrived_at, ready.state.due_since or 0.0)
                run.last_asked_at = max(run.last_asked_at, ready.newest.heard_at or 0.0)
        waiting.place(board, run)
    return wait


def _review_first_steps(board: Board, name: str) -> Wait | None:
    run = board.first_chain_run(name)
    if run is None or run.load_mark is not None or run.id not in board.live:
        return None
    steps = [it for it in board.task_runs_of(run) if it.status in WAITING]
    for step in steps:
        if step.waits_for_data != bool(WaitingForData(board).check(step, board.queue_of(step))):
            waiting.place(board, step)
    ready = readiness_of_run(board, run)
    return ready.own_wait(run) if ready and any(it.waits_for_data for it in steps) else None


def _plan_next_try(board: Board, run: Run) -> None:
    state = board.change_task(run.name).loads
    has_started = run.load_mark is not None and (run.attempt or run.progress)
    state.tried_mark = (run.load_mark or 0) if has_started else board.last_load_id
    reason = (run.progress and run.progress.failure) or run.reason
    state.is_out_of_hours = reason is Reason.DAILY_LIMIT
    if reason is Reason.UNUSED:
        state.tried_mark = board.last_load_id
        names = run.progress.unused if run.progress else [run.name]
        allowed_at = max(min(next_allowed_at(board, it) for it in names), board.now)
        state.retry_at, state.gave_up_at = None if allowed_at == NEVER else allowed_at, None
        return
    if state.is_out_of_hours:
        state.retry_at = board.now
    else:
        back_off_s = FIRST_BACK_OFF_S * 2.0 ** min(state.tries, 16)
        state.retry_at = board.now + min(back_off_s, health.LONGEST_SUSPENSION_S)
        state.tries += 1
    is_given_up = run.status is Status.LOST or reason is Reason.USER or _may_have_acted(board, run)
    state.gave_up_at = board.now if is_given_up else None
    if run.progress and run.mark_to_resume_with is not None and not is_given_up:
        deferral = Deferral(run.id, None, state.retry_at, run.progress.resume)
        board.change_task(run.name).deferral = deferral


def _may_have_acted(board: Board, run: Run) -> bool:
    """Whether trying the run again might repeat a command or a subscription."""
    work, progress = board.definition_of(run), run.progress
    if run.reason is Reason.MISSED:  # it was in a backup, and may have run since
        return work is not None and not _are_harmless(board.setup.tasks_of(work))
    if progress is None:
        return run.kind in _NOT_REPEATED and bool(run.attempts)
    if progress.step is None or progress.resume is None:
        return False
    reached = progress.steps[progress.resume.step : progress.step + 1]
    names = {name for step in reached for name in step.tasks}.difference(progress.resume.done)
    if len(reached) == 1:
        names -= {it.step.name for it in progress.failures if not it.was_tried}
    return not _are_harmless(map(board.setup.tasks.get, names))


def _are_harmless(tasks: Iterable[Task | None]) -> bool:
    return all(it.kind not in _NOT_REPEATED for it in tasks if it)


def _forget_tries(state: TaskLoads) -> None:
    state.tried_mark = state.tries = 0
    state.retry_at = state.gave_up_at = None
    state.is_out_of_hours = False
