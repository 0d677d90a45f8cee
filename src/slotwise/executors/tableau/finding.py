"""Telling which job is at work on a target, when Tableau has not said.

No start takes an idempotency key, a refusal of a duplicate names no job, and the job list shows
no target. So each likely job is asked for its target.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import islice

from slotwise.core.clock import Instant
from slotwise.executors.protocol import Attempt, Unanswered
from slotwise.executors.tableau import wire
from slotwise.executors.tableau.errors import BadReply, Rejected
from slotwise.executors.tableau.jobs import FLOW_RUNS_A_PAGE, Jobs
from slotwise.executors.tableau.session import Site

MAX_QUERIES = 100  # in one search; their answers are kept, so the next search goes further
_REFRESHES = (wire.FULL_REFRESH, wire.INCREMENTAL_REFRESH)


def covers(job: wire.Job, *, incremental: bool) -> bool:
    """Whether a listed job does all that a refresh would."""
    return job.type.startswith(_REFRESHES if incremental else wire.FULL_REFRESH)


class Finder:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def refresh_under_way(self, site: Site, content: wire.Content) -> wire.Job | None:
        rows = self._jobs.unfinished(site).values()
        return self._on_target(site, content, (r for r in rows if r.type.startswith(_REFRESHES)))

    def flow_run_under_way(self, site: Site, flow: wire.Content) -> wire.Job | None:
        latest = islice(self._jobs.flow_runs(site, f"flowId:eq:{flow.id}"), FLOW_RUNS_A_PAGE)
        return next((run for run in latest if run.unfinished), None)

    def lost_refresh(
        self,
        site: Site,
        content: wire.Content,
        attempt: Attempt,
        claimed: Collection[str],
        *,
        incremental: bool,
    ) -> wire.Job | None:
        since = _since(site, attempt)
        # Bridge's job types are not documented, so a filter by type could hide the job.
        rows = [
            row
            for row in self._jobs.listed(site, f"createdAt:gte:{wire.spell_time(since)}")
            if covers(row, incremental=incremental) and self._may_be(attempt, row, since, claimed)
        ]
        return self._on_target(site, content, sorted(rows, key=lambda row: row.created_at or 0))

    def lost_flow_run(
        self, site: Site, flow: wire.Content, attempt: Attempt, claimed: Collection[str]
    ) -> wire.Job | None:
        user_id = site.session.enter(site.content_url).user_id
        since = _since(site, attempt)
        found = []
        for run in self._jobs.flow_runs(site, f"flowId:eq:{flow.id}", f"userId:eq:{user_id}"):
            if run.started_at is not None and run.started_at < since:
                break
            if run.id not in claimed and (run.ended_at is None or run.ended_at >= since):
                # A run has no time of creation. Its job has.
                run = replace(run, created_at=self._jobs.query(site, run.id).created_at)
                if self._may_be(attempt, run, since, claimed):
                    found.append(run)
        return min(found, key=lambda run: run.created_at or 0, default=None)

    def _may_be(
        self, attempt: Attempt, job: wire.Job, since: Instant, claimed: Collection[str]
    ) -> bool:
        """Whole seconds leave a margin, which what we saw for ourselves narrows."""
        known = self._jobs.note(job)
        return (
            job.id not in claimed
            and (job.created_at is None or job.created_at >= since)
            and known.first_seen_at >= attempt.sent_at
            and known.attempt_id in (None, attempt.id)
        )

    def _on_target(
        self, site: Site, content: wire.Content, rows: Iterable[wire.Job]
    ) -> wire.Job | None:
        """The first of `rows` that works on `content`. A title only says where to look first."""
        doubt, queries = None, 0
        for row in sorted(rows, key=lambda row: row.title != content.name):
            known = self._jobs.note(row)
            if known.target_id is None:
                if (queries := queries + 1) > MAX_QUERIES:
                    raise Unanswered("Tableau has more recent jobs than one search can go through.")
                try:
                    self._jobs.query(site, row.id)
                    cause = "Tableau does not name its target."
                except (Rejected, BadReply) as error:
                    cause = str(error)
                if known.target_id is None and row.title in ("", content.name):
                    doubt = f"Job {row.id} may be a refresh of '{content.name}'. {cause}"
            if known.target_id == content.id:
                return row
        if doubt:
            raise Unanswered(doubt)
        return None


def _since(site: Site, attempt: Attempt) -> Instant:
    return site.session.transport.skew.earliest_stamp(attempt.sent_at)
