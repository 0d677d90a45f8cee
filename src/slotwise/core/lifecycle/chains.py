"""The run of a chain. It takes no slot, and queues each step when the one before has ended."""

from collections.abc import Collection, Iterable

from slotwise.core.board import Board
from slotwise.core.constraints.base import Reader
from slotwise.core.constraints.controls import WatchOnly
from slotwise.core.constraints.data import WaitingForData
from slotwise.core.explain import MAX_FAILURE_CHARS, describe_end
from slotwise.core.lifecycle import attempts, deadlines, health, waiting
from slotwise.core.model.blockers import WorkRef
from slotwise.core.model.runs import ChainProgress, ResumePoint, Run, StepFailure
from slotwise.core.model.setup import Chain
from slotwise.core.model.status import (
    ACTIVE,
    AUTOMATIC,
    LEFT_TO_TABLEAU,
    SCHEDULED,
    WAITING,
    Reason,
    Status,
    Trigger,
)
from slotwise.core.readiness import readiness_of_run

_MAX_FAILURES_KEPT = 20
_SKIPPED = {
    Reason.STOOD_DOWN: "Tableau runs this work itself, so Slotwise did not run it as well.",
    Reason.WATCH_ONLY: "Not all of its steps were run.",
    Reason.NOTHING_TO_DO: "A step found nothing to do, so the chain ended there.",
    Reason.UNUSED: "Nobody uses what its steps refresh, so none was run.",
}


def submit(board: Board, run: Run, chain: Chain, resume: ResumePoint | None = None) -> None:
    """Start a new run of a chain, coalesce it into another, or line it up behind them."""
    run.progress = ChainProgress(chain.steps, resume or ResumePoint())
    if run.progress.began_from != ResumePoint() and run.load_mark is None:
        run.load_mark = 0  # it is not known which loads its earlier steps had
    deadlines.plan_chain(board, run)
    board.review(run.name)
    others = board.chain_runs.get(run.name, [])
    last = others[-1] if others and others[-1].id in board.live else None
    last = None if last is None or board.is_orphan(last) else last
    if last and last.status in WAITING and _covers(last, run):
        waiting.coalesce(board, run, last)
        deadlines.plan_chain(board, last)
        _pass_request_to_steps(board, last)
        start_if_its_turn(board, others[0])
    elif (
        last
        and _covers(last, run)
        and waiting.may_yet_succeed(board, last)
        and waiting.can_share_running_work(board, run)
    ):
        waiting.end_as_coalesced(board, run, last)
    else:
        board.chain_runs[run.name] = [*others, run]
        start_if_its_turn(board, board.chain_runs[run.name][0])


def on_run_ended(board: Board, run: Run) -> None:
    """Move on the chain runs that waited for this run, which may be a task's or a chain's."""
    if run in board.chain_runs.get(run.name, ()):
        _start_next_run(board, run)
    for chain_run in board.awaited.pop(run.id, ()):
        progress = _progress(chain_run)
        board.mark_changed(chain_run)
        if run.coalesced_into is not None:
            _await(board, chain_run, run.name, run.coalesced_into)
            _place_again(board, run.coalesced_into)  # this chain's pause and deadline now apply
            continue
        del progress.awaited[run.name]
        chain_run.started_at = chain_run.started_at or run.started_at
        _take_marks(chain_run, [run])
        if run.did_work:
            progress.succeeded.append(run.name)
        elif run.reason in LEFT_TO_TABLEAU:
            progress.skipped, chain_run.blocker = run.reason, run.blocker
        elif run.reason is Reason.UNUSED:
            progress.unused.append(run.name)
        elif not run.found_nothing:
            step = run.ref_as_step_of(chain_run)
            detail = describe_end(run, Reader.owner_of(step))[:MAX_FAILURE_CHARS]
            was_tried = bool(run.attempts) or run.reason is Reason.MISSED
            _note_failure(chain_run, run.reason, StepFailure(step, run.status, detail, was_tried))
        if not progress.awaited:
            _after_step(board, chain_run)


def hand_over(board: Board, old: Run, new: Run) -> bool:
    """Have the chains that a step's failure has not yet stopped wait for `new` in its place."""
    chain_runs = board.awaited.pop(old.id, [])
    for chain_run in (run for runs in board.chain_runs.values() for run in runs[:1]):
        progress = _progress(chain_run)
        others = [it for it in progress.failures if it.step.run_id != old.id]
        # With no point to resume from, every failure is of the present step.
        if progress.resume is None and len(others) < len(progress.failures) < _MAX_FAILURES_KEPT:
            progress.failures, progress.step_failed = others, bool(others)
            progress.failure = progress.failure if others else None
            chain_runs.append(chain_run)
    for chain_run in chain_runs:
        _await(board, chain_run, new.name, new.id)
        board.mark_changed(chain_run)
    if chain_runs:
        new.chain, new.parent_id, new.waiters = old.chain, old.parent_id, old.waiters
        new.owner = old.owner
    return bool(chain_runs)


def update_status(board: Board, run: Run) -> None:
    """Set a chain run's status from its steps. It is queued or held until one has started."""
    if run.id not in board.live:
        return
    progress = _progress(run)
    steps = [board.live[run_id] for run_id in progress.awaited.values()]
    _take_marks(run, steps)
    starts = [step.started_at for step in steps if step.started_at is not None]
    if progress.step != progress.began_from.step or len(steps) < _first_step_size(progress):
        run.started_at = run.started_at or min(starts, default=board.now)
    else:
        run.started_at = min(starts, default=None)
    if run.started_at is not None:
        board.move(run, Status.RUNNING)
    elif any(step.status is Status.HELD for step in steps):
        board.move(run, Status.HELD, Reason.SERVER_DOWN)
    else:
        board.move(run, Status.QUEUED)


def replan_deadlines(board: Board, name: str) -> None:
    """Plan the chain's deadlines again, after one has lapsed or may have been edited."""
    for run in board.chain_runs.get(name, ()):
        with board.marking_if_changed(run):
            deadlines.plan_chain(board, run)
        for run_id in _progress(run).awaited.values():
            _place_again(board, run_id)


def apply_edit(board: Board, run: Run) -> None:
    """Apply a chain's new definition to its run. A run that has started keeps its steps."""
    chain, progress = board.definition_of(run), _progress(run)
    if not isinstance(chain, Chain):
        if run.status in WAITING:
            cancel(board, run, "Its chain was deleted.")
        return
    with board.marking_if_changed(run):
        run.priority = chain.priority
        run.owner = chain.owner if run.status in WAITING else run.owner
    if run.status in WAITING and (blocker := WatchOnly(board).check_work(run, chain)):
        run.blocker = blocker
        board.end(run, blocker.status, blocker.reason)
        _cancel_steps(board, run, "")
        return
    if run.status not in WAITING or (chain.steps == progress.steps and not progress.deleted):
        return
    board.mark_changed(run)
    reached = progress.began_from.step + 1
    old, progress.steps, progress.deleted = progress.steps, chain.steps, []
    if [step.tasks for step in old[:reached]] != [step.tasks for step in chain.steps[:reached]]:
        _cancel_steps(board, run, "Its chain was edited before it started.")
        progress.began_from = ResumePoint()
        if progress.step is not None:
            _start_first_step(board, run)


def on_tasks_deleted(board: Board, tasks: Collection[str]) -> None:
    """Note deleted tasks in the chain runs, so that none starts a new task of the same name."""
    for run in (run for runs in board.chain_runs.values() for run in runs):
        progress = _progress(run)
        if gone := [name for step in progress.steps for name in step.tasks if name in tasks]:
            progress.deleted = sorted({*progress.deleted, *gone})
            board.mark_changed(run)


def start_if_its_turn(board: Board, first: Run) -> None:
    """Start the run that has come to the front of its chain's line, unless it lacks data.

    A run behind it that someone has asked for does not wait for that data.
    """
    if first.id not in board.live or _progress(first).step is not None:
        return
    waiting.note_data_wait(board, first, WaitingForData(board).check_work(first) is not None)
    if not first.waits_for_data:
        ready = readiness_of_run(board, first)
        first.start_cause = ready.start_cause() if ready else None
        _start_first_step(board, first)
    elif asked := [it for it in board.chain_runs[first.name] if not it.asked_by <= AUTOMATIC]:
        waiting.coalesce(board, first, asked[0])


def cancel(board: Board, run: Run, detail: str) -> None:
    progress = _progress(run)
    board.end(run, Status.CANCELLED, Reason.USER, detail)
    _cancel_steps(board, run, detail)
    if progress.step is not None:
        progress.resume = progress.resume or ResumePoint(progress.step, tuple(progress.succeeded))
        _skip_rest(board, run, Reason.UPSTREAM_FAILED, f"Its chain, run {run.id}, was cancelled.")


def _cancel_steps(board: Board, run: Run, detail: str) -> None:
    """End the runs of the current step, except those that something else waits for."""
    progress = _progress(run)
    for run_id in progress.awaited.values():
        board.awaited[run_id].remove(run)
        step = board.live[run_id]
        step.waiters -= 1
        board.mark_changed(step)
        if step.status in ACTIVE:
            if not step.waiters:
                attempts.request_stop(board, step, Reason.USER, detail)
        elif step.waiters:
            waiting.place(board, step)
        elif run.reason is Reason.WATCH_ONLY:
            step.blocker = run.blocker
            board.end(step, Status.SKIPPED, run.reason)
        else:
            board.end(step, Status.CANCELLED, Reason.USER, detail)
    progress.awaited = {}


def _start_first_step(board: Board, run: Run) -> None:
    first = _progress(run).began_from
    _queue_step(board, run, first.step, first.done)


def _take_marks(run: Run, steps: Iterable[Run]) -> None:
    """A chain's run has the loads that all its steps have."""
    counted = (it for it in steps if it.attempt and (it.did_work or not it.attempt.follows))
    marks = [it.load_mark for it in (run, *counted)]
    run.load_mark = min((mark for mark in marks if mark is not None), default=None)


def _start_next_run(board: Board, run: Run) -> None:
    runs = board.chain_runs[run.name]
    runs.remove(run)
    board.review(run.name)
    if runs:
        start_if_its_turn(board, runs[0])
    else:
        del board.chain_runs[run.name]


def _queue_step(board: Board, run: Run, index: int, done: tuple[str, ...] = ()) -> None:
    progress = _progress(run)
    progress.step, progress.succeeded, progress.step_failed = index, list(done), False
    deadlines.plan_chain(board, run)
    board.mark_changed(run)
    for name in progress.steps[index].tasks:
        if name in done:
            continue
        step = _new_step(board, run, name)
        if step is None:
            _note_failure(run, Reason.ERROR, StepFailure(WorkRef(name, run.site)))
            continue
        _await(board, run, name, step.id)
        due_at = run.due_at if run.due_at and run.firings else board.now
        if not (run.asked_by <= SCHEDULED and health.skip_if_suspended(board, step, due_at)):
            waiting.submit(board, step)
        if run.asked_by & SCHEDULED:
            health.count_firing(board, step)
    if not progress.awaited:
        _after_step(board, run)


def _after_step(board: Board, run: Run) -> None:
    progress = _progress(run)
    assert progress.step is not None
    if progress.step_failed and progress.resume is None:
        progress.resume = ResumePoint(progress.step, tuple(progress.succeeded))
    earlier = f"An earlier step of {run.name}, run {run.id},"
    if progress.step_failed and progress.steps[progress.step].stop_on_failure:
        _skip_rest(board, run, Reason.UPSTREAM_FAILED, f"{earlier} failed.")
    elif _step_found_nothing(progress):
        progress.skipped = Reason.NOTHING_TO_DO
        _skip_rest(board, run, Reason.NOTHING_TO_DO, f"{earlier} found nothing to do.")
    elif later := progress.steps[progress.step + 1 :]:
        tasks = (board.setup.tasks.get(name) for step in later for name in step.tasks)
        if blocker := WatchOnly(board).check_work(run, *filter(None, tasks)):
            progress.skipped, run.blocker = blocker.reason, blocker
        if progress.skipped is None:
            _queue_step(board, run, progress.step + 1)
            return
    if all(name in progress.unused for step in progress.steps for name in step.tasks):
        progress.skipped = Reason.UNUSED
    if progress.resume is None and progress.skipped:
        board.end(run, Status.SKIPPED, progress.skipped, _SKIPPED[progress.skipped])
    elif progress.resume is None:
        board.move(run, Status.RUNNING)
        board.end(run, Status.SUCCEEDED, None)
    else:
        if progress.failure is Reason.DAILY_LIMIT:
            tasks = (board.setup.tasks.get(it) for step in progress.steps for it in step.tasks)
            waiting.defer(board, run, waiting.hours_again_at(board, tasks), progress.resume)
        board.end(run, Status.FAILED, Reason.ERROR, run.detail)


def _step_found_nothing(progress: ChainProgress) -> bool:
    """Whether no task of the step ended in any other way. What one has loaded must be passed on."""
    has_unused = any(it in progress.unused for it in progress.steps[progress.step or 0].tasks)
    return not (progress.succeeded or progress.step_failed or progress.skipped or has_unused)


def _skip_rest(board: Board, run: Run, reason: Reason, detail: str) -> None:
    progress = _progress(run)
    assert progress.step is not None
    for later in progress.steps[progress.step + 1 :]:
        for name in later.tasks:
            if step := _new_step(board, run, name):
                board.end(step, Status.SKIPPED, reason, detail)
                if run.asked_by & SCHEDULED and reason is Reason.UPSTREAM_FAILED:
                    health.count_firing(board, step)


def _new_step(board: Board, run: Run, name: str) -> Run | None:
    task = board.setup.tasks.get(name)
    if task is None or name in _progress(run).deleted:
        return None
    step = board.new_run(task, Trigger.CHAIN)
    step.chain, step.parent_id, step.actor = run.name, run.id, run.actor
    step.due_at = run.due_at
    step.deadline_from = deadlines.counts_from(run)
    step.owner = task.owner or run.owner
    step.run_now_at = run.run_now_at
    return step


def _pass_request_to_steps(board: Board, run: Run) -> None:
    for run_id in _progress(run).awaited.values():
        step = board.live.get(run_id)
        if step and step.status in WAITING:
            waiting.pass_on_run_now(run, step)
            step.last_asked_at, step.waited_s, step.waiting_since = board.now, 0.0, None
            board.mark_changed(step)
            waiting.place(board, step)


def _place_again(board: Board, run_id: int) -> None:
    step = board.live.get(run_id)
    if step and step.status in WAITING:
        waiting.place(board, step)


def _await(board: Board, run: Run, name: str, run_id: int) -> None:
    _progress(run).awaited[name] = run_id
    board.awaited.setdefault(run_id, []).append(run)
    board.changed_chains[run.id] = run


def _note_failure(run: Run, reason: Reason | None, failure: StepFailure) -> None:
    progress = _progress(run)
    progress.step_failed = True
    if progress.failure is None or reason is Reason.DAILY_LIMIT:  # the reset can put that right
        progress.failure = reason or Reason.ERROR
    if len(progress.failures) < _MAX_FAILURES_KEPT:
        progress.failures.append(failure)


def _covers(other: Run, run: Run) -> bool:
    """Whether `other` does every step that `run` would."""
    theirs, ours = _progress(other), _progress(run)
    return theirs.steps == ours.steps and theirs.began_from in (ResumePoint(), ours.began_from)


def _first_step_size(progress: ChainProgress) -> int:
    return len(progress.steps[progress.began_from.step].tasks) - len(progress.began_from.done)


def _progress(run: Run) -> ChainProgress:
    assert run.progress is not None
    return run.progress
