"""The record of external jobs that have ended, and what they teach the estimates.

A job list does not show who started a job. So each job that a start made, or that a search adopted,
is claimed. A job is not recorded while a start that may have made it still has no job.
"""

from collections.abc import Collection, Iterable

from slotwise.core.board import Board
from slotwise.core.lifecycle import loads, refreshes
from slotwise.core.model.clock import DAY, HOUR, NEVER, Instant
from slotwise.core.model.jobs import EndedJob, JobOutcome, JobState, OwnJob
from slotwise.core.model.status import Status
from slotwise.core.queue.environment_queue import EnvironmentQueue

LOOK_BACK_S = 7 * DAY  # after a longer gap, older jobs are not asked for
_STAMP_ERROR_S = 5.0  # whole seconds, on a clock whose skew is known only roughly
_IDLE_MARK_S = HOUR


def claim(board: Board, queue: EnvironmentQueue, job_ids: Iterable[str | None]) -> None:
    """Note that these jobs are our own."""
    if queue.environment.pace.survey_every_s is not None:
        name = queue.environment.name
        board.changes.own_jobs += [OwnJob(name, it, board.now) for it in job_ids if it]


def undecided_from(
    board: Board, queue: EnvironmentQueue, sites: Collection[str] | None = None
) -> Instant:
    """The time from which a new job on these sites, or on any, may yet turn out to be ours."""
    starting = (run for run in queue.running.values() if run.status is Status.STARTING)
    given_up = board.environment_state(queue.environment.name).given_up.values()
    sent = (
        it.attempt.sent_at
        for starts in (starting, given_up)
        for it in starts
        if it.attempt and not it.attempt.job_id and (sites is None or it.site in sites)
    )
    return min(sent, default=NEVER) - _STAMP_ERROR_S


def record(board: Board, environment: str, site: str, outcomes: Iterable[JobOutcome]) -> None:
    board.changes.ended_jobs += [
        EndedJob(environment, site, it.job, it.ended_at, it.result) for it in outcomes
    ]


def move_mark(board: Board, environment: str, site: str, to: Instant) -> None:
    """Note that all the site's jobs that ended before `to` are recorded.

    A mark that lags only makes a list longer after a restart, so an idle site's is seldom stored.
    """
    mark = board.environment_state(environment).recorded_until.get(site, -NEVER)
    if to != mark and (board.changes.ended_jobs or to - mark >= _IDLE_MARK_S):
        board.change_environment(environment).recorded_until[site] = to


def teach(board: Board, queue: EnvironmentQueue, name: str, outcome: JobOutcome) -> None:
    """Learn from a job that did a task's work, or failed to.

    A success is a load for those after it too. A failure only shows in the task's freshness.

    A job that is older than what the task last learnt from is left out. An import may have read it
    already, and the estimate would take it for the latest.
    """
    task, seen = board.setup.tasks.get(name), queue.estimates.known.get(name)
    if task is None or task.environment != queue.environment.name:
        return
    if outcome.result is JobState.FAILED:
        refreshes.note_failure(board, name, outcome.ended_at)
        return
    loads.on_external_success(board, task, outcome.ended_at)
    refreshes.note_success(board, task, outcome.job.began_at or outcome.ended_at, outcome.ended_at)
    if outcome.job.began_at is None or (seen and outcome.ended_at <= seen.last_at):
        return
    duration_s = max(outcome.ended_at - outcome.job.began_at, 0.0)
    for key in queue.learn(task, duration_s, outcome.ended_at):
        board.changes.durations[task.environment, key] = queue.estimates.known[key]
