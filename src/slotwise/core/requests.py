"""What users can ask of the scheduler. A refused request has changed nothing."""

from collections.abc import Sequence

from slotwise.core import edits, scheduler
from slotwise.core.board import Board
from slotwise.core.lifecycle import (
    attempts,
    chains,
    firing,
    health,
    load_runs,
    pausing,
    source_outages,
    waiting,
)
from slotwise.core.model.refusals import Conflict, NotFound, Unavailable
from slotwise.core.model.runs import ResumePoint, Run
from slotwise.core.model.setup import Chain, Task
from slotwise.core.model.state import Pause, PauseTerms, Scope
from slotwise.core.model.status import ACTIVE, ENDED, Reason, Status, Trigger

SWITCHED_OFF = "Slotwise is switched off, so nothing starts until an admin switches it on."


def watch_only_refusal(environment: str) -> Conflict:
    return Conflict(
        f"The environment {environment} is watch-only, so Slotwise starts no work that needs it "
        "until an admin turns that off."
    )


def require_startable(board: Board, name: str, ad_hoc: Task | None = None) -> Task | Chain:
    definition = ad_hoc or board.setup.find(name)
    if definition is None:
        raise NotFound(f"There is no task or chain named {name}.")
    if board.switch.off:
        raise Unavailable(SWITCHED_OFF)
    if isinstance(definition, Task) and definition.environment not in board.setup.environments:
        raise NotFound(f"There is no environment named {definition.environment}.")
    if environment := board.setup.watched(definition):
        raise watch_only_refusal(environment)
    if environment := board.setup.turned_off(definition):
        raise Unavailable(
            f"The environment {environment} is disabled, so nothing starts there until an admin "
            "enables it."
        )
    return definition


def require_retryable(board: Board, old: Run) -> tuple[Task | Chain, ResumePoint | None]:
    """Return the work that a retry would run, and the step at which a chain would resume."""
    if old.status not in ENDED:
        raise Conflict(f"Run {old.id} is still {old.status}.")
    definition = require_startable(board, old.name, old.ad_hoc)
    if board.is_orphan(old):
        raise Conflict(
            f"Run {old.id} is of an earlier {old.name}, which was deleted. "
            "Run the present one instead."
        )
    return definition, _resumption(old, definition)


def start(
    board: Board,
    definition: Task | Chain,
    trigger: Trigger,
    actor: str | None,
    key: str | None = None,
) -> Run:
    run = _new_run(board, definition, trigger, actor)
    run.key = key
    _submit(board, run, definition)
    return run


def retry(board: Board, ended: Sequence[Run], trigger: Trigger, actor: str | None) -> list[Run]:
    """Make a new run for each ended one, linked to it. A chain resumes at the step that failed."""
    plans = [(old, *require_retryable(board, old)) for old in ended]
    runs = []
    for old, definition, resume in plans:
        run = _new_run(board, definition, trigger, actor)
        run.retry_of, run.due_at = old.id, old.last_due_at or old.due_at
        run.load_mark = old.mark_to_resume_with if resume else None
        _submit(board, run, definition, resume)
        runs.append(run)
    return runs


def cancel(board: Board, run: Run, actor: str | None, *, release: bool = False) -> None:
    if run.coalesced_into is not None:
        raise Conflict(f"Run {run.id} was coalesced into run {run.coalesced_into}; cancel that.")
    if run.status in ENDED:
        raise Conflict(f"Run {run.id} has already ended: {run.status}.")
    detail = f"Cancelled by {actor}." if actor else "Cancelled."
    if health.has_coalesced_firing(run):
        detail += " A firing of its schedule had been coalesced into it, and goes with it."
    if run.progress:
        chains.cancel(board, run, detail)
    elif run.status in ACTIVE:
        attempts.request_stop(board, run, Reason.USER, detail)
        if release and run.status in ACTIVE:
            detail += " Its slot was released before the stop was confirmed; the job may go on."
            board.end(run, Status.CANCELLED, Reason.USER, detail)
    else:
        board.end(run, Status.CANCELLED, Reason.USER, detail)
    scheduler.follow_up(board)


def pause(board: Board, pauses: Sequence[Pause], terms: PauseTerms) -> None:
    _require_known(board, pauses)
    for each in pauses:
        pausing.begin(board, each, terms)
    _follow_pauses(board)


def resume(board: Board, pauses: Sequence[Pause]) -> None:
    """End pauses. That also lifts a task's suspension, and has a source that is down tried now."""
    _require_known(board, pauses)
    for each in pauses:
        board.set_pause(each, None)
        if each.scope is Scope.SOURCE:
            source_outages.try_at_once(board, [each.name])
        elif each.scope is Scope.NAME and (definition := board.setup.find(each.name)):
            for task in board.setup.tasks_of(definition):
                health.lift_suspension(board, task.name)
            for name in (each.name, *board.input_map.chains_of(each.name)):
                load_runs.try_at_once(board, name)
    _follow_pauses(board)


def set_switch(board: Board, off: bool) -> None:
    if board.switch.restored and not off:
        cache: firing.DueCache = {}
        for name in (*board.setup.tasks, *board.setup.chains):
            firing.fire(board, name, cache)  # they are missed, as it is still restored
        for name in list(board.deferrals.due(board.now)):
            firing.submit_deferred(board, name)
        for run in board.active.values():
            if run.attempt and run.status is Status.STARTING:
                run.attempt.restored = True
                board.mark_changed(run)
        scheduler.follow_up(board)
        load_runs.after_restore(board)
        board.switch.restored = False
    board.switch.off = off
    board.changes.switch = board.switch
    board.review_all()
    waiting.place_again(board)
    scheduler.follow_up(board)


def _require_known(board: Board, pauses: Sequence[Pause]) -> None:
    for each in pauses:
        if not edits.can_be_paused(board.setup, each):
            what = "task or chain" if each.scope is Scope.NAME else each.scope
            raise NotFound(f"There is no {what} named {each.name}.")


def _follow_pauses(board: Board) -> None:
    pausing.set_alarm(board)
    waiting.place_again(board)
    scheduler.follow_up(board)


def _new_run(board: Board, definition: Task | Chain, trigger: Trigger, actor: str | None) -> Run:
    run = board.new_run(definition, trigger)
    run.actor = actor
    if isinstance(definition, Task) and definition.name not in board.setup.tasks:
        run.ad_hoc = definition
    return run


def _submit(
    board: Board, run: Run, definition: Task | Chain, resume: ResumePoint | None = None
) -> None:
    firing.submit(board, run, definition, resume)
    scheduler.follow_up(board)
    if run.trigger is Trigger.MANUAL:
        work = board.task_runs_of(board.live.get(run.coalesced_into or 0, run))
        source_outages.try_at_once(board, (name for each in work for name in each.sources))


def _resumption(old: Run, chain: Task | Chain) -> ResumePoint | None:
    if not (isinstance(chain, Chain) and old.progress and old.progress.resume):
        return None
    resume = old.progress.resume
    done = [step.tasks for step in old.progress.steps[: resume.step]]
    if [step.tasks for step in chain.steps[: resume.step]] != done or len(chain.steps) == len(done):
        raise Conflict(
            f"The first steps of {chain.name} have changed since run {old.id}, so it cannot "
            "resume. Run it from the start."
        )
    tasks = chain.steps[resume.step].tasks
    return ResumePoint(resume.step, tuple(name for name in resume.done if name in tasks))
