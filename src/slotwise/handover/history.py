"""Reads Tableau's recent jobs, as a history for replay and as durations for first estimates."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from slotwise.config.keys import Body, Key
from slotwise.core.model.clock import Instant
from slotwise.core.model.hosts import Host
from slotwise.core.model.jobs import JobState, RemoteJob
from slotwise.core.model.setup import Kind
from slotwise.handover.catalog import SiteCatalog
from slotwise.handover.drafts import priority_of
from slotwise.handover.names import printable_line
from slotwise.spreadsheet import escape_formula
from slotwise.tableau import wire
from slotwise.tableau.errors import BadReply, TableauRefused
from slotwise.tableau.jobs import list_jobs, query_job
from slotwise.tableau.scheduled_work import TableauTask

DurationSample: TypeAlias = tuple[str, float, Instant]  # a task's name, seconds, and the end
HostsOfJob: TypeAlias = Callable[[str, RemoteJob], Iterable[Host]]  # given its site too

MAX_JOBS = 200_000
_MAX_QUERIES = 500  # for jobs whose title does not identify their content
_SAMPLES_PER_TASK = 10
_HEADER = (
    "site",
    "task",
    "kind",
    "incremental",
    "submitted_at",
    "started_at",
    "duration_s",
    "priority",
    "status",
    "hosts",
)


@dataclass(frozen=True, slots=True)
class _PastJob:
    site: str
    task: str
    is_imported: bool
    job: wire.Job
    content_id: str
    created_at: Instant
    started_at: Instant
    ended_at: Instant


class HistoryCollector:
    """Gathers each site's ended jobs, and matches them to the imported tasks."""

    def __init__(self, since: Instant, site_count: int) -> None:
        self.errors: list[str] = []
        self._since = since
        self._max_per_site = MAX_JOBS // max(site_count, 1)
        self._queries_left = _MAX_QUERIES
        self._past_jobs: list[_PastJob] = []

    @property
    def count(self) -> int:
        return len(self._past_jobs)

    def read(
        self, site: str, catalog: SiteCatalog, tasks: Sequence[tuple[TableauTask, Key, Body]]
    ) -> None:
        names: dict[tuple[str, str], list[str]] = defaultdict(list)  # by content and job type
        for task, key, body in tasks:
            extract = wire.INCREMENTAL_REFRESH if body.get("mode") else wire.FULL_REFRESH
            names[task.content_id, wire.FLOW if task.type == "flow" else extract].append(key.name)
        ids: dict[tuple[str, bool], list[str]] = defaultdict(list)  # by title, and being a flow
        for type in ("datasource", "workbook", "flow") if tasks else ():
            for item in catalog.items(type).values():
                ids[item.path.rpartition("/")[2], type == "flow"].append(item.id)
        for job in self._jobs(site, catalog):
            type = job_type(job)
            if not (type in wire.KINDS and job.created_at and job.started_at and job.ended_at):
                continue
            found = ids.get((job.title, type == wire.FLOW), [])
            needs_asking = bool(tasks) and type != wire.SUBSCRIPTION and len(found) != 1
            content_id = self._query_target(catalog, job) if needs_asking else next(iter(found), "")
            ours = names.get((content_id, type))
            theirs = printable_line(job.title) or content_id or job.id
            name = ours[0].partition("/")[2] if ours else theirs
            times = job.created_at, job.started_at, job.ended_at
            self._past_jobs.append(_PastJob(site, name, bool(ours), job, content_id, *times))

    def durations(self) -> list[DurationSample]:
        by_task: dict[str, list[DurationSample]] = defaultdict(list)
        for past in sorted(self._past_jobs, key=lambda past: past.ended_at):
            if past.is_imported and past.job.state is JobState.SUCCEEDED:
                name = f"{past.site}/{past.task}"
                by_task[name].append((name, past.ended_at - past.started_at, past.ended_at))
        return [each for found in by_task.values() for each in found[-_SAMPLES_PER_TASK:]]

    def as_csv(self, hosts_of: HostsOfJob) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_HEADER)
        in_order = sorted(self._past_jobs, key=lambda past: past.created_at)
        writer.writerows(_row(past, hosts_of) for past in in_order)
        return text.getvalue()

    def _jobs(self, site: str, catalog: SiteCatalog) -> list[wire.Job]:
        rows = list_jobs(catalog.site, f"createdAt:gte:{wire.format_time(self._since)}")
        try:
            jobs = list(islice(rows, self._max_per_site))
        except (TableauRefused, BadReply) as error:
            self.errors.append(f"{site}: {error} Its history is missing.")
            return []
        if len(jobs) == self._max_per_site:
            self.errors.append(f"{site}: its history was cut at {len(jobs):,} jobs.")
        return jobs

    def _query_target(self, catalog: SiteCatalog, job: wire.Job) -> str:
        if self._queries_left == 0:
            self.errors.append("Some jobs could not be matched to tasks, and teach no estimate.")
        self._queries_left -= 1
        if self._queries_left < 0:
            return ""
        try:
            return query_job(catalog.site, job.id).target_id or ""
        except (TableauRefused, BadReply):
            return ""


def job_type(job: wire.Job) -> str:
    return job.type.removesuffix("_via_bridge")


def _row(past: _PastJob, hosts_of: HostsOfJob) -> tuple[object, ...]:
    job, kind = past.job, wire.KINDS[job_type(past.job)]
    remote = RemoteJob(job.id, kind, job.title, past.created_at, content_id=past.content_id or None)
    hosts = hosts_of(past.site, remote) if kind is not Kind.SUBSCRIPTION else ()
    return (
        escape_formula(past.site),
        escape_formula(past.task),
        kind,
        str(job_type(job) == wire.INCREMENTAL_REFRESH).lower(),
        wire.format_time(past.created_at),
        wire.format_time(past.started_at),
        round(max(past.ended_at - past.started_at, 0)),
        priority_of(job.priority) or "",
        job.state,
        escape_formula(" ".join(map(str, hosts))),
    )
