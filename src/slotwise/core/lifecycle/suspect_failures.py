"""What becomes of a failure that may be a source's fault, and not its task's.

The first failures of an outage come before anyone can know of it. So their owners are not told
while other work on the source may yet settle the matter. If the source proves to be down, the
failures are excused: refreshes are queued again, and nothing counts towards suspension. An owner is
then told only of work that was lost and will not soon run again.
"""

from collections.abc import Iterable

from slotwise.core.board import Alarm, Board
from slotwise.core.lifecycle import chains, deadlines, firing, health
from slotwise.core.model.clock import HOUR, MINUTE, Instant
from slotwise.core.model.runs import AttemptRecord, Run
from slotwise.core.model.setup import Chain, Kind, Task
from slotwise.core.model.sources import SourceState, SuspectFailure
from slotwise.core.model.status import SCHEDULED, Status, Trigger

LONGEST_DOUBT_S = 15 * MINUTE
LONGEST_SILENCE_S = 12 * HOUR  # of an outage, since its witnesses may simply all be broken


def suspect(board: Board, run: Run, attempt: AttemptRecord, sources: Iterable[SourceState]) -> None:
    if board.has_record(run):
        forget(board, run.name)
        names = tuple(source.name for source in sources)
        failure = SuspectFailure(
            board.now, names, attempt.id, is_excused=bool(attempt.down_sources)
        )
        board.set_suspect(run.name, failure)


def forget(board: Board, name: str) -> None:
    """Drop the failure of a task or chain that has a later result, or is deleted."""
    if earlier := board.suspects.get(name):
        if not earlier.is_excused:
            _tell(board, earlier)
        board.set_suspect(name, None)


def on_run_ended(board: Board, run: Run) -> bool:
    """Take charge of a run that has failed, if a source may be to blame. Returns whether it did."""
    if not board.has_record(run):
        return False
    if run.status is Status.COALESCED and run.earlier_attempts:  # a newer run replaced its retry
        last = run.earlier_attempts[-1]
        failure = _raised_by(board, run, last)
        return bool(last.down_sources) or (failure is not None and failure.is_excused)
    if run.status is not Status.FAILED:
        earlier = board.suspects.get(run.name)
        if earlier and earlier.is_excused and earlier.run and run.status is not Status.COALESCED:
            forget(board, run.name)  # this end is told by itself, or a person chose it
        return False
    failure = _of_chain(board, run) if run.progress else _raised_by(board, run, run.attempt)
    if failure is None:
        return False
    if run.progress:
        forget(board, run.name)
    failure.run = run
    board.set_suspect(run.name, failure)
    if not failure.is_excused:
        failure.tell_by = board.now + LONGEST_DOUBT_S
    elif not board.task_state(run.name).failing:
        failure.tell_by = _end_of_silence(board, failure)
    if health.chain_will_notify(board, run):
        failure.is_left_to_chain = True
    if failure.is_excused:
        _repeat(board, failure)
    return True


def excuse_earlier(board: Board, source: str) -> None:
    """Excuse the failures that led to finding this source down."""
    for name, failure in list(board.suspects.items()):
        if source in failure.sources and not failure.is_excused:
            if failure.run and failure.tell_by is None:
                health.uncount_failure(board, name)
            if failure.run and failure.run.attempt:
                failure.run.attempt.down_sources = (source,)  # for its message
            is_news = failure.tell_by and not board.task_state(name).failing
            failure.is_excused = True
            failure.tell_by = _end_of_silence(board, failure) if is_news else None
            board.set_suspect(name, failure)
            _repeat(board, failure)


def clear_source(board: Board, source: str, before: Instant) -> list[str]:
    """Note that the source worked after these failures. Returns the work whose owners are told."""
    told = []
    for name, failure in list(board.suspects.items()):
        if source in failure.sources and failure.at <= before:
            failure.sources = tuple(it for it in failure.sources if it != source)
            board.set_suspect(name, failure if failure.sources else None)
            is_made_good = failure.is_excused and _runs_again_soon(board, name)
            if not failure.sources and not is_made_good and _tell(board, failure):
                told.append(name)
    return told


def review(board: Board) -> None:
    """Tell the owners of the failures that have been in doubt for long enough."""
    for name, failure in list(board.suspects.items()):
        if failure.tell_by is None:
            continue
        if board.now < failure.tell_by and _may_be_settled(board, name, failure):
            board.alarms.set((Alarm.SOURCE, name), failure.tell_by)
            continue
        is_back = failure.is_excused and board.now < failure.tell_by
        if not (is_back and _runs_again_soon(board, name)):
            _tell(board, failure)
        failure.tell_by = None
        board.set_suspect(name, failure)


def _raised_by(board: Board, run: Run, attempt: AttemptRecord | None) -> SuspectFailure | None:
    """The suspicion that this attempt has raised, if it still stands."""
    failure = board.suspects.get(run.name)
    return failure if failure and attempt and failure.attempt_id == attempt.id else None


def _of_chain(board: Board, run: Run) -> SuspectFailure | None:
    """A chain's failure is in doubt if that of each of its failed steps is."""
    assert run.progress is not None
    steps = []
    for step in (failure.step for failure in run.progress.failures):
        failure = board.suspects.get(step.name)
        if not (failure and failure.run and failure.run.id == step.run_id and failure.tell_by):
            return None
        steps.append(failure)
    if not steps:
        return None
    sources = tuple(sorted({name for each in steps for name in each.sources}))
    is_excused = all(each.is_excused for each in steps)
    return SuspectFailure(max(each.at for each in steps), sources, is_excused=is_excused)


def _may_be_settled(board: Board, name: str, failure: SuspectFailure) -> bool:
    """Whether a source is still down, or other work on it may yet show that it is."""
    if failure.is_left_to_chain:
        return True
    if failure.is_excused:
        return any(board.source_state(it).down_since is not None for it in failure.sources)
    return any(
        index.get(source)
        for queue in board.queues.values()
        for index in (queue.running_by_source, queue.waiting_by_source)
        for source in failure.sources
    )


def _end_of_silence(board: Board, failure: SuspectFailure) -> Instant:
    starts = (board.source_state(name).down_since for name in failure.sources)
    return min((at for at in starts if at is not None), default=board.now) + LONGEST_SILENCE_S


def _tell(board: Board, failure: SuspectFailure) -> bool:
    """Do what was put off while the failure was in doubt. Returns whether its owner is told."""
    if failure.run is None or failure.tell_by is None:
        return False
    if not failure.is_left_to_chain:
        health.tell_owner(board, failure.run)
    if not failure.is_excused:
        health.count_failure(board, failure.run)
    return not failure.is_left_to_chain


def _runs_again_soon(board: Board, name: str) -> bool:
    return board.is_live(name) or board.fires_again_soon(name, board.now)


def _repeat(board: Board, failure: SuspectFailure) -> None:
    """Queue a refresh again, or a chain from the refreshes that stopped it, as a linked run."""
    old = failure.run
    definition = board.definition_of(old) if old else None
    if old is None or definition is None or not _can_be_repeated(board, old, definition):
        return
    new = board.new_run(definition, Trigger.CATCH_UP if old.trigger in SCHEDULED else old.trigger)
    old.repeated_as = new.id  # stored only if it has ended in this pass
    new.retry_of, new.due_at = old.id, old.due_at
    new.asked_by |= old.asked_by - {Trigger.SCHEDULE}
    if Trigger.SCHEDULE in old.asked_by:
        new.asked_by |= {Trigger.CATCH_UP}
    new.arrived_at, new.deadline_from = old.arrived_at, deadlines.counts_from(old)
    new.run_now_at = old.run_now_at
    new.load_mark = old.mark_to_resume_with
    if not old.progress and chains.hand_over(board, old, new):
        failure.is_left_to_chain = False  # the chain now waits, and so will not tell
    firing.submit(board, new, definition, old.progress.resume if old.progress else None)


def _can_be_repeated(board: Board, old: Run, definition: Task | Chain) -> bool:
    if old.asked_by <= SCHEDULED and board.setup.schedule_of(old.name) is None:
        return False  # it has been disabled, or handed back to Tableau
    if isinstance(definition, Task):
        return definition.kind is old.kind is Kind.EXTRACT
    progress = old.progress
    assert progress is not None
    if progress.steps != definition.steps or not progress.resume:
        return False
    failed = (board.setup.tasks.get(failure.step.name) for failure in progress.failures)
    is_stopped = progress.resume.step == progress.step
    return is_stopped and all(task and task.kind is Kind.EXTRACT for task in failed)
