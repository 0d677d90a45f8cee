"""Keeps the list of external jobs: those in a shared environment that no run has a slot for."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from slotwise.core.board import Board
from slotwise.core.lifecycle import ended_jobs
from slotwise.core.model.clock import MINUTE, format_instant
from slotwise.core.model.jobs import EndedJob, RemoteJob
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.runs import Run
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.core.queue.external_jobs import external_time_s

LONG_UNREAD_S = 10 * MINUTE


def update_site(
    board: Board,
    queue: EnvironmentQueue,
    site: str,
    jobs: Sequence[RemoteJob],
    *,
    after_gap: bool = False,
) -> None:
    """Update a site's external jobs from a list of all its unfinished jobs, ours included.

    A job that has gone counts as having run until now, unless there was a gap in the surveys.
    """
    name = queue.environment.name
    if site in board.environment_state(name).unread_since:
        state = board.change_environment(name)
        del state.unread_since[site]
        state.long_unread.discard(site)
        board.recount_external_jobs(queue)
        after_gap = True
    known = board.environment_state(name).outside_jobs.get(site, ())
    if not jobs and not known:
        return
    late = [job for job in known if job.run_id]  # `late_starts` follows these
    ours = own_job_ids(queue) | {job.id for job in late}
    outside = [*late, *(job for job in jobs if job.id not in ours)]
    _record(board, queue, site, outside, () if after_gap else _gone(known, [*late, *jobs]))


def replace_job(
    board: Board, queue: EnvironmentQueue, site: str, job_id: str, job: RemoteJob | None
) -> None:
    """Count one job, or stop counting it, without waiting for the site's next survey."""
    known = board.environment_state(queue.environment.name).outside_jobs.get(site, ())
    others = [each for each in known if each.id != job_id]
    _record(board, queue, site, [*others, job] if job else others, ())


def note_content(board: Board, queue: EnvironmentQueue, job_id: str, content_id: str) -> None:
    """Note which content a running job is on. Later surveys keep the job as it is known."""
    name = queue.environment.name
    for site, jobs in board.environment_state(name).outside_jobs.items():
        if any(it.id == job_id for it in jobs):
            named = (replace(it, content_id=content_id) if it.id == job_id else it for it in jobs)
            board.change_environment(name).outside_jobs[site] = tuple(named)
    board.recount_external_jobs(queue)


def add_abandoned_job(board: Board, run: Run) -> None:
    """Count a run's job as external, because the run is ending and the job goes on."""
    queue, attempt = board.queue_of(run), run.attempt
    assert attempt is not None
    if attempt.job_id and queue.environment.pace.survey_every_s is not None:
        title = run.name.partition("/")[2]
        job = RemoteJob(attempt.job_id, run.kind, title, attempt.sent_at, attempt.began_at)
        known = board.task_state(run.name).connections
        job = replace(job, content_id=known.content_id if known else None, has_title=False)
        replace_job(board, queue, run.site, job.id, job)


def mark_unreadable(board: Board, queue: EnvironmentQueue, site: str, cause: str) -> None:
    """Note that a site's jobs cannot be listed. They count as last seen, up to `lost_after`.

    After a while they hold back only their own site, and the admins are told.
    """
    name = queue.environment.name
    state = board.environment_state(name)
    if site not in state.outside_jobs:
        return
    since = state.unread_since.get(site)
    if since is None:
        board.change_environment(name).unread_since[site] = board.now
    elif board.now - since >= queue.environment.lost_after_s:
        update_site(board, queue, site, ())
    elif board.now - since >= LONG_UNREAD_S and site not in state.long_unread:
        board.change_environment(name).long_unread.add(site)
        board.recount_external_jobs(queue)
        detail = f"Its jobs have not been readable since {format_instant(since)}. {cause}"
        board.changes.notices.append(Notice(Cause.SITE_UNREAD, board.now, detail, name, site))


def own_job_ids(queue: EnvironmentQueue) -> frozenset[str]:
    return frozenset(
        run.attempt.job_id for run in queue.running.values() if run.attempt and run.attempt.job_id
    )


def _gone(known: Sequence[RemoteJob], jobs: Sequence[RemoteJob]) -> list[RemoteJob]:
    ids = {job.id for job in jobs}
    return [job for job in known if job.id not in ids]


def _record(
    board: Board,
    queue: EnvironmentQueue,
    site: str,
    jobs: Sequence[RemoteJob],
    just_ended: Sequence[RemoteJob],
) -> None:
    name = queue.environment.name
    known = {
        _comparison_key(job): job
        for job in board.environment_state(name).outside_jobs.get(site, ())
    }
    if known.keys() == set(map(_comparison_key, jobs)):
        return
    state = board.change_environment(name)
    seconds = external_time_s(
        state, queue.environment.limits, site, [*jobs, *just_ended], board.now
    )
    state.outside_time[site] = seconds, board.now
    if ran := [job for job in just_ended if job.began_at is not None]:
        # These stand in the record until the list of ended jobs gives their results.
        undecided_from = ended_jobs.undecided_from(board, queue)
        board.changes.ended_jobs += [
            EndedJob(name, site, job, board.now) for job in ran if job.created_at < undecided_from
        ]
    kept = (known.get(_comparison_key(job), job) for job in jobs)
    state.outside_jobs[site] = tuple(sorted(kept, key=attrgetter("id")))
    if not jobs:
        del state.outside_jobs[site]
        state.unread_since.pop(site, None)
        state.long_unread.discard(site)
    board.recount_external_jobs(queue)


def _comparison_key(job: RemoteJob) -> tuple[str, bool, int | None]:
    """What makes a job differ. Its times are left out, as they shift with the clock's skew."""
    return job.id, job.began_at is None, job.run_id
