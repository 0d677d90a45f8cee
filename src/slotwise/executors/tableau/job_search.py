"""Finds the job that is working on a target, when Tableau has not named it.

No start takes an idempotency key, a refusal of a duplicate names no job, and the job list shows
no target. So each likely job is asked for its target.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import islice

from cachetools import LRUCache

from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Attempt
from slotwise.executors.tableau.jobs import FLOW_RUNS_PER_PAGE, JobReader
from slotwise.tableau import wire
from slotwise.tableau.errors import BadReply, Rejected, TableauUnanswered
from slotwise.tableau.jobs import NOT_QUERYABLE
from slotwise.tableau.session import SessionSite

MAX_QUERIES = 100  # in one search; their answers are kept, so the next search goes further
MAX_SEARCHES = 1000  # how many attempts' searches are remembered
_LISTED_WITHIN_S = 5 * MINUTE  # a job is surely in the list this long after its creation
_REFRESHES = (wire.FULL_REFRESH, wire.INCREMENTAL_REFRESH)
_KNOWN_TYPES = tuple(wire.KINDS)


def covers(job: wire.Job, *, incremental: bool) -> bool:
    """Whether a listed job does all that a refresh would."""
    return job.type.startswith(_REFRESHES if incremental else wire.FULL_REFRESH)


class JobFinder:
    """Finds the job behind a refused duplicate, or behind a start whose reply was lost."""

    def __init__(self, jobs: JobReader) -> None:
        self._jobs = jobs
        # By attempt: when the last search that ruled out every job began, on Tableau's clock.
        self._cleared_at: LRUCache[str, Instant] = LRUCache(MAX_SEARCHES)

    def find_active_refresh(self, site: SessionSite, content: wire.Content) -> wire.Job | None:
        rows = self._jobs.unfinished(site).values()
        return self._on_target(site, content, (r for r in rows if r.type.startswith(_REFRESHES)))

    def find_active_flow_run(self, site: SessionSite, flow: wire.Content) -> wire.Job | None:
        latest = islice(self._jobs.flow_runs(site, f"flowId:eq:{flow.id}"), FLOW_RUNS_PER_PAGE)
        return next((run for run in latest if run.unfinished), None)

    def find_lost_refresh(
        self,
        site: SessionSite,
        content: wire.Content,
        attempt: Attempt,
        claimed: Collection[str],
        *,
        incremental: bool,
    ) -> wire.Job | None:
        since, began_at = _since(site, attempt), _now(site)
        # Bridge's job types are not documented, so a filter by type could hide the job.
        rows = self._recent(site, attempt, since, claimed)
        likely = [row for row in rows if covers(row, incremental=incremental)]
        if found := self._on_target(site, content, likely):
            return found
        unknown = [row for row in rows if row.unfinished and not row.type.startswith(_KNOWN_TYPES)]
        self._rule_out(site, content, unknown)
        self._cleared_at[attempt.id] = began_at
        return None

    def find_lost_flow_run(
        self, site: SessionSite, flow: wire.Content, attempt: Attempt, claimed: Collection[str]
    ) -> wire.Job | None:
        since, began_at = _since(site, attempt), _now(site)
        # A pending job may have no flow run yet. Read first, so that none slips between the lists.
        pending = self._pending_flows(site, attempt, since, claimed)
        runs = self._jobs.flow_runs(site, f"flowId:eq:{flow.id}") if pending else ()
        with_runs = {run.id for run in islice(runs, FLOW_RUNS_PER_PAGE)}
        found = []
        for run in self._jobs.flow_runs(site, f"flowId:eq:{flow.id}", f"userId:eq:{site.user_id}"):
            if run.started_at is not None and run.started_at < since:
                break
            if run.id not in claimed and (run.ended_at is None or run.ended_at >= since):
                # A run has no time of creation. Its job has.
                created_at = self._jobs.remember(run).created_at
                run = replace(
                    run, created_at=created_at or self._jobs.query(site, run.id).created_at
                )
                if self._may_be(attempt, run, since, claimed):
                    found.append(run)
        if found:
            return min(found, key=lambda run: run.created_at or 0)
        self._rule_out(site, flow, [row for row in pending if row.id not in with_runs])
        self._cleared_at[attempt.id] = began_at
        return None

    def _pending_flows(
        self, site: SessionSite, attempt: Attempt, since: Instant, claimed: Collection[str]
    ) -> list[wire.Job]:
        try:
            rows = self._recent(site, attempt, since, claimed)
        except Rejected:  # only administrators may list jobs
            return []
        return [row for row in rows if row.type == wire.FLOW and row.state is JobState.PENDING]

    def _recent(
        self, site: SessionSite, attempt: Attempt, since: Instant, claimed: Collection[str]
    ) -> list[wire.Job]:
        """The jobs that the attempt could have made, oldest first, less those ruled out earlier."""
        earliest = max(since, (self._cleared_at.get(attempt.id) or since) - _LISTED_WITHIN_S)
        rows = self._jobs.listed(site, f"createdAt:gte:{wire.format_time(earliest)}")
        possible = [row for row in rows if self._may_be(attempt, row, since, claimed)]
        return sorted(possible, key=lambda row: row.created_at or 0)

    def _rule_out(self, site: SessionSite, content: wire.Content, rows: Iterable[wire.Job]) -> None:
        """Raise if one of these jobs, which cannot be adopted, may be working on `content`."""
        same_title = (row for row in rows if row.title in ("", content.name))
        if job := self._on_target(site, content, same_title):
            raise TableauUnanswered(
                f"Job {job.id} on '{content.name}' may be the one that was started."
            )

    def _may_be(
        self, attempt: Attempt, job: wire.Job, since: Instant, claimed: Collection[str]
    ) -> bool:
        """Whether the attempt could have made this job.

        Tableau's times are in whole seconds, so when we first saw the job is checked too.
        """
        known = self._jobs.remember(job)
        return (
            job.id not in claimed
            and (job.created_at is None or job.created_at >= since)
            and known.first_seen_at >= attempt.sent_at
            and known.attempt_id in (None, attempt.id)
        )

    def _on_target(
        self, site: SessionSite, content: wire.Content, rows: Iterable[wire.Job]
    ) -> wire.Job | None:
        """The first of `rows` that works on `content`. Titles only set the order of the search."""
        doubt, queries = None, 0
        for row in sorted(rows, key=lambda row: row.title != content.name):
            known = self._jobs.remember(row)
            if known.target_id is None:
                if not known.no_target_reason and (queries := queries + 1) > MAX_QUERIES:
                    raise TableauUnanswered(
                        "Tableau has more recent jobs than one search can go through."
                    )
                cause = known.no_target_reason or self._ask_for_target(site, row)
                if known.target_id is None and (row.unfinished or row.title in ("", content.name)):
                    doubt = f"Job {row.id} may be at work on '{content.name}'. {cause}"
            if known.target_id == content.id:
                return row
        if doubt:
            raise TableauUnanswered(doubt)
        return None

    def _ask_for_target(self, site: SessionSite, row: wire.Job) -> str:
        """Query the job to learn its target. Returns the reason to show if it is still unknown."""
        cause = "Tableau does not name its target."
        try:
            self._jobs.query(site, row.id)
        except BadReply as error:
            return str(error)
        except Rejected as error:
            cause = str(error)
            if error.code != NOT_QUERYABLE:
                return cause
        if not row.unfinished:
            self._jobs.remember(row).no_target_reason = cause
        return cause


def _now(site: SessionSite) -> Instant:
    transport = site.session.transport
    return transport.skew.earliest_stamp(transport.clock())


def _since(site: SessionSite, attempt: Attempt) -> Instant:
    return site.session.transport.skew.earliest_stamp(attempt.sent_at)
