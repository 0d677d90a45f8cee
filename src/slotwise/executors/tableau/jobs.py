"""Reads jobs, and remembers what was seen of them to save calls."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

from cachetools import LRUCache, TTLCache

from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.jobs import JobState, RemoteJob
from slotwise.tableau import wire
from slotwise.tableau.errors import Rejected
from slotwise.tableau.jobs import list_jobs, query_job
from slotwise.tableau.session import SessionSite
from slotwise.tableau.transport import Transport

_MAX_REMEMBERED = 50_000
_MAX_SITES = 10_000
FLOW_RUNS_PER_PAGE = 100
LIST_REFUSED_FOR_S = MINUTE

log = logging.getLogger(__name__)


@dataclass(slots=True)
class KnownJob:
    """What is known of a job, gathered from replies that each show only part of it."""

    first_seen_at: Instant  # on our clock
    listed_type: str | None = None
    target_id: str | None = None
    created_at: Instant | None = None
    started_at: Instant | None = None
    attempt_id: str | None = None  # of the attempt that is known to have started it
    no_target_reason: str | None = None  # why Tableau named no target for the ended job


def as_remote_job(row: wire.Job, transport: Transport) -> RemoteJob:
    """Describe a row of the job list, with its times on our clock."""
    to_local = transport.skew.to_local
    kind = next((kind for type, kind in wire.KINDS.items() if row.type.startswith(type)), None)
    first_stamp = row.created_at or row.started_at or row.ended_at
    created_at = to_local(first_stamp) if first_stamp else transport.clock()
    began_at = to_local(row.started_at) if row.started_at else None
    if row.unfinished:
        began_at = (began_at or created_at) if row.state is JobState.RUNNING else None
    incremental = row.type.startswith(wire.INCREMENTAL_REFRESH)
    return RemoteJob(
        row.id,
        kind,
        row.title or row.type,
        created_at,
        began_at,
        row.priority,
        incremental=incremental,
        has_title=bool(row.title),
    )


class JobReader:
    """Reads jobs and flow runs, and keeps a `KnownJob` for each job."""

    def __init__(self, clock: Callable[[], Instant], timer: Callable[[], float]) -> None:
        self._clock = clock
        self._known: LRUCache[str, KnownJob] = LRUCache(_MAX_REMEMBERED)
        self._refusals: TTLCache[str, Rejected] = TTLCache(_MAX_SITES, LIST_REFUSED_FOR_S, timer)
        self._logged_sites: set[str] = set()  # sites whose refusal is in the log

    def remember(self, job: wire.Job) -> KnownJob:
        known = self._known.get(job.id) or KnownJob(self._clock())
        known.target_id = job.target_id or known.target_id
        known.created_at = job.created_at or known.created_at
        known.started_at = job.started_at or known.started_at
        self._known[job.id] = known
        return known

    def unfinished(self, site: SessionSite) -> dict[str, wire.Job]:
        """The site's unfinished jobs, by id.

        The filter takes one status at a time. Pending is listed first, so that a job that starts
        meanwhile is not missed.
        """
        if refusal := self._refusals.get(site.content_url):
            raise Rejected(str(refusal), refusal.code)
        rows = (
            row for status in wire.UNFINISHED for row in self.listed(site, f"status:eq:{status}")
        )
        try:
            return {row.id: row for row in rows if row.unfinished}
        except Rejected as error:
            self._note_refusal(site.content_url, error)
            raise

    def listed(self, site: SessionSite, *conditions: str) -> Iterator[wire.Job]:
        for row in list_jobs(site, *conditions):
            self.remember(row).listed_type = row.type
            yield row

    def row(self, site: SessionSite, id: str, created_at: Instant) -> wire.Job | None:
        """Find a job's row in the list by its time of creation, as there is no filter by id."""
        window = (
            f"createdAt:gte:{wire.format_time(created_at - 1)}",
            f"createdAt:lte:{wire.format_time(created_at + 1)}",
        )
        return next((row for row in self.listed(site, *window) if row.id == id), None)

    def query(self, site: SessionSite, id: str) -> wire.Job:
        job = query_job(site, id)
        self.remember(job)
        return job

    def flow_run(self, site: SessionSite, id: str) -> wire.Job:
        return site.get("show a flow run", f"/flows/runs/{quote(id, safe='')}", wire.read_flow_run)

    def flow_runs(self, site: SessionSite, *conditions: str) -> Iterator[wire.Job]:
        """List flow runs: first those that never began, and then the rest, newest first."""
        query = {"filter": ",".join(conditions), "sort": "startedAt:desc"}
        read = wire.read_flow_runs
        return site.rows("list flow runs", "/flows/runs", read, query, FLOW_RUNS_PER_PAGE)

    def _note_refusal(self, site: str, error: Rejected) -> None:
        self._refusals[site] = error
        if site not in self._logged_sites:
            self._logged_sites.add(site)
            log.warning(
                "Jobs cannot be listed on the Tableau site '%s', so others' jobs there are not "
                "counted, and each of ours costs a call on every poll. %s",
                site or "Default",
                error,
            )
