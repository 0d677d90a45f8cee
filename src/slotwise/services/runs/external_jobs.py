"""Lists the jobs that others have started: those under way, and the record of those that ended."""

import heapq
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple

from slotwise.config.errors import config_error
from slotwise.core.board import Board
from slotwise.core.lifecycle.ended_jobs import undecided_from
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.jobs import EndedJob, JobState, RemoteJob
from slotwise.core.model.setup import Kind
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.search import Search
from slotwise.services.views import Time, View
from slotwise.store.db.database import Connection
from slotwise.store.ended_jobs import Place, newest_first, own_among
from slotwise.store.sites import load_reuse_times

KINDS = (Kind.EXTRACT, Kind.FLOW, Kind.SUBSCRIPTION)
MAX_SEARCHED = 10_000
MAX_CURSOR_CHARS = 1000
_CURSOR = re.compile(r"([0-9]{1,12}\.[0-9]{1,20})_([^\0]*)")


class ExternalStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    ENDED = "ended"  # its result is not known, or not yet


class ExternalJobView(View):
    job_id: str
    title: str
    site: str
    environment: str
    kind: Kind | None  # None for work that Slotwise has no kind for
    incremental: bool
    priority: int
    status: ExternalStatus
    queued_at: Time
    started_at: Time | None
    ended_at: Time | None
    waited_s: float | None  # so far, while it is pending
    duration_s: float | None  # so far, while it runs


class ExternalJobPage(View):
    jobs: list[ExternalJobView]
    next_before: str | None
    searched_back_to: Time | None  # if the search stopped short of a full page


@dataclass(frozen=True, slots=True)
class ExternalFilter:
    """Selects external jobs. Every field that is set must match."""

    site: str | None = None
    search: str = ""
    statuses: Collection[ExternalStatus] = ()
    kind: Kind | None = None
    environment: str | None = None
    since: Instant | None = None  # queued then or later
    before: Place | None = None


class _Listed(NamedTuple):
    place: Place
    environment: str
    site: str
    job: RemoteJob
    status: ExternalStatus
    ended_at: Instant | None = None


def read_cursor(before: str | None) -> Place | None:
    if before is None:
        return None
    if not (found := _CURSOR.fullmatch(before)):
        raise config_error("this is not the `next_before` of a page", at=("before",))
    return Place(float(found[1]), found[2])


def page_of_jobs(
    backend: Backend,
    caller: Caller,
    wanted: ExternalFilter,
    limit: int,
    max_searched: int = MAX_SEARCHED,
) -> ExternalJobPage:
    """Return one page, newest first. The search stops after `max_searched`, and says where."""
    now, search = backend.database.now(), Search(wanted.search)
    found: list[_Listed] = []
    last, searched_back_to = None, None
    for searched, it in enumerate(_newest_first(backend, caller, wanted), 1):
        if _matches(it, wanted) and search.finds(f"{it.site}/{it.job.title}", [it.job.id]):
            if len(found) == limit:
                last = found[-1].place
                break
            found.append(it)
        if searched == max_searched:
            last = it.place
            searched_back_to = last.created_at if len(found) < limit else None
            break
    return ExternalJobPage(
        jobs=[_view(it, now) for it in found],
        next_before=last and f"{last.created_at!r}_{last.key}",
        searched_back_to=searched_back_to,
    )


def _newest_first(backend: Backend, caller: Caller, wanted: ExternalFilter) -> Iterator[_Listed]:
    """Yield the jobs that the caller may see, within the filter's site and period."""
    board, database = backend.snapshots.latest().board, backend.database
    with database.read() as connection:
        sites = _visible_sites(connection, board, caller, wanted)
        unfinished = _unfinished(connection, board, sites)
    # A job that a short list left out is both unfinished and, until its result comes, recorded.
    recorded = (
        (
            it
            for it in map(_listed, newest_first(database, site, since, wanted.before))
            if it.place.key not in unfinished
        )
        for site, since in sites.items()
    )
    live = sorted(unfinished.values(), key=_place, reverse=True)
    earliest = wanted.since or -NEVER
    in_period = (
        it
        for it in takewhile(lambda it: it.place.created_at >= earliest, live)
        if wanted.before is None or it.place < wanted.before
    )
    return iter(heapq.merge(in_period, *recorded, key=_place, reverse=True))


def _visible_sites(
    connection: Connection, board: Board, caller: Caller, wanted: ExternalFilter
) -> Mapping[str | None, Instant]:
    """The sites to list, each with the time from which to do so. The site None is all of them."""
    since = wanted.since or 0.0
    if access.sees_everything(caller):
        return {wanted.site: since}
    reused_at = load_reuse_times(connection)
    return {
        site: max(since, reused_at.get(site, 0.0))
        for site in access.own_sites(caller)
        if wanted.site in (None, site)
        and site in board.setup.sites
        and access.sees_all_of(caller, site)
    }


def _unfinished(
    connection: Connection, board: Board, sites: Collection[str | None]
) -> dict[str, _Listed]:
    """The jobs that the last surveys showed, by key, without those that are or may be ours."""
    found: dict[str, _Listed] = {}
    for name, queue in board.queues.items():
        by_id = {
            job.id: (site, job)
            for site, jobs in sorted(board.environment_state(name).outside_jobs.items())[::-1]
            if None in sites or site in sites
            for job in _decided(jobs, undecided_from(board, queue, [site]))
        }
        for id in by_id.keys() - own_among(connection, name, list(by_id)):
            site, job = by_id[id]
            status = ExternalStatus.PENDING if job.began_at is None else ExternalStatus.RUNNING
            place = Place.of(name, id, job.created_at)
            found[place.key] = _Listed(place, name, site, job, status)
    return found


def _decided(jobs: Iterable[RemoteJob], until: Instant) -> Iterator[RemoteJob]:
    return (job for job in jobs if not job.run_id and job.created_at < until)


def _listed(ended: EndedJob) -> _Listed:
    is_known = ended.result not in (None, JobState.GONE)
    status = ExternalStatus(str(ended.result)) if is_known else ExternalStatus.ENDED
    place = Place.of(ended.environment, ended.job.id, ended.job.created_at)
    return _Listed(place, ended.environment, ended.site, ended.job, status, ended.ended_at)


def _place(it: _Listed) -> Place:
    return it.place


def _matches(it: _Listed, wanted: ExternalFilter) -> bool:
    return (
        wanted.environment in (None, it.environment)
        and wanted.kind in (None, it.job.kind)
        and (not wanted.statuses or it.status in wanted.statuses)
    )


def _view(it: _Listed, now: Instant) -> ExternalJobView:
    job, end = it.job, it.ended_at or now
    # Tableau may give no start for a job that succeeded, and then its wait is not known.
    is_timed = job.began_at is not None or it.status is not ExternalStatus.SUCCEEDED
    return ExternalJobView(
        job_id=job.id,
        title=job.title,
        site=it.site,
        environment=it.environment,
        kind=job.kind,
        incremental=job.incremental,
        priority=job.priority,
        status=it.status,
        queued_at=job.created_at,
        started_at=job.began_at,
        ended_at=it.ended_at,
        waited_s=_seconds(job.created_at, job.began_at or end) if is_timed else None,
        duration_s=None if job.began_at is None else _seconds(job.began_at, end),
    )


def _seconds(start: Instant, end: Instant) -> float:
    return round(max(end - start, 0.0), 3)
