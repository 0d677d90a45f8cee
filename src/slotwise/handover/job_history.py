"""Reads every job of a period from Tableau, and finds the imported tasks that each was for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from xml.etree.ElementTree import Element

from slotwise.config.work import kind_key_of
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.job_history import JobHistory, PastJob
from slotwise.core.model.refusals import Conflict
from slotwise.core.model.setup import Kind, Task
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.history import MAX_JOBS, job_type
from slotwise.handover.names import listed
from slotwise.tableau import wire
from slotwise.tableau.content import Inventory, Target, list_contents, list_projects, path_of
from slotwise.tableau.errors import BadReply, NoSuchContent, TableauRefused, TableauThrottled
from slotwise.tableau.jobs import query_job
from slotwise.tableau.listing import list_active_sites
from slotwise.tableau.scheduled_work import read_total
from slotwise.tableau.site import Request, SiteClient

MAX_QUERIES = 2000  # one for each job whose title does not identify its content
_CONTENT_TYPES = {Kind.EXTRACT: ("datasource", "workbook"), Kind.FLOW: ("flow",)}
_NO_TASKS = frozenset[str]()


def read_job_history(
    deployment: TableauDeployment,
    tasks: Iterable[Task],
    since: Instant,
    until: Instant,
    progress: Callable[[str], None],
) -> JobHistory:
    """Read all sites, since they share the backgrounders. `tasks` are the imported ones."""
    history = JobHistory(since, until)
    by_site: dict[str, list[Task]] = {name: [] for name in _sites(deployment, history)}
    for task in tasks:  # two of our sites may stand for one of Tableau's
        name = deployment.name_of(deployment.spec.content_url(task.site)) or task.site
        by_site.setdefault(name, []).append(task)
    readers = []
    for number, name in enumerate(sorted(by_site), 1):
        progress(f"Reading the jobs of site {number:,} of {len(by_site):,}")
        readers.append(_SiteReader(name, deployment.site(name), by_site[name], history))
        readers[-1].read()
    _query_unmatched(readers, history, progress)
    return history


def _sites(deployment: TableauDeployment, history: JobHistory) -> list[str]:
    try:
        names = list(map(deployment.name_of, list_active_sites(deployment.home)))
    except (TableauRefused, BadReply):
        text = "Tableau did not list its sites, so the load of those not known here is missing."
        history.gaps.append(text)
        names = [
            deployment.name_of(deployment.spec.content_url(it)) for it in deployment.known_sites
        ]
    if None in names:
        history.gaps.append("A site of Tableau's has no name here, so its load is missing.")
    return list(filter(None, names))


def _query_unmatched(
    readers: Sequence["_SiteReader"], history: JobHistory, progress: Callable[[str], None]
) -> None:
    """Ask about the newest jobs first, so that the limit cuts off the same days on every site."""
    jobs = history.jobs
    wanted = [(reader, index) for reader in readers for index in reader.to_query]
    wanted.sort(key=lambda each: -jobs[each[1]].created_at)
    for number, (reader, index) in enumerate(wanted[:MAX_QUERIES], 1):
        progress(f"Looking up job {number:,} of {min(len(wanted), MAX_QUERIES):,}")
        try:
            reader.query(index)
        except TableauThrottled as error:
            history.gaps.append(f"No more jobs were looked up. {error}")
            return
    if len(wanted) > MAX_QUERIES:
        text = (
            f"The titles of {len(wanted):,} jobs do not identify their content, and only the "
            f"newest {MAX_QUERIES:,} were looked up."
        )
        history.gaps.append(text)


class _SiteReader:
    """Adds one site's jobs to the history."""

    def __init__(
        self, name: str, site: SiteClient, tasks: Sequence[Task], history: JobHistory
    ) -> None:
        self.to_query: dict[int, str] = {}  # the types of unmatched jobs, by place in the history
        self._name, self._site, self._tasks, self._history = name, site, tasks, history
        self._by_type = {
            type: frozenset(task.name for task in tasks if _type_of(task) == type)
            for type in wire.KINDS
        }
        self._by_content: dict[tuple[str, str], frozenset[str]] = {}  # by id and type of job
        self._by_title: dict[tuple[str, Kind], list[wire.Content]] = defaultdict(list)

    def read(self) -> None:
        try:
            jobs = self._list_jobs()
        except (TableauRefused, BadReply) as error:
            self._note_unread(self._tasks, f"Its jobs could not be read. {error}")
            return
        for kind in _CONTENT_TYPES:
            if tasks := [task for task in self._tasks if task.kind is kind]:
                try:
                    self._find_content(kind, tasks)
                except (TableauRefused, BadReply) as error:
                    self._note_unread(tasks, f"Its content could not be read. {error}")
        for job in jobs:
            if job.created_at is not None:
                self._add(job, job.created_at)

    def query(self, index: int) -> None:
        job = self._history.jobs[index]
        try:
            content_id = query_job(self._site, job.id).target_id
        except (TableauRefused, BadReply):
            return
        if content_id:
            tasks = self._tasks_of(content_id, self.to_query[index])
            self._history.jobs[index] = replace(
                job, tasks=tasks, is_matched=True, content_id=content_id
            )

    def _list_jobs(self) -> list[wire.Job]:
        history, total = self._history, 0

        def read_page(root: Element) -> list[wire.Job]:
            nonlocal total
            total = read_total(root)
            return wire.read_jobs(root)

        since, until = wire.format_time(history.since), wire.format_time(history.until)
        period = {"filter": f"createdAt:gte:{since},createdAt:lte:{until}"}
        room = MAX_JOBS - len(history.jobs)
        jobs = list(islice(self._site.rows("list jobs", "/jobs", read_page, period), room + 1))
        if len(jobs) > room:
            raise Conflict(f"Tableau has over {MAX_JOBS:,} jobs in these days. Compare fewer.")
        if total > len(jobs):
            text = f"Tableau counts {total:,} jobs, but listed only {len(jobs):,}."
            self._note_unread(self._tasks, text)
        if not history.has_older_jobs:
            older = {"filter": f"createdAt:lt:{since}", "pageSize": "1"}
            request = Request("list jobs", "GET", "/jobs", wire.read_jobs, older)
            history.has_older_jobs = bool(self._site.call(request))
        return jobs

    def _find_content(self, kind: Kind, tasks: Sequence[Task]) -> None:
        """Find each task's content as a start would, and index all content by its title."""
        projects = list_projects(self._site)
        lists = {type: list_contents(self._site, type) for type in _CONTENT_TYPES[kind]}
        inventories = {
            type: Inventory(self._site, [(path_of(it, projects), it) for it in contents])
            for type, contents in lists.items()
        }
        for content in (it for contents in lists.values() for it in contents):
            self._by_title[content.name, kind].append(content)
        lost = []
        for task in tasks:
            type = kind_key_of(task.work)
            try:
                content = inventories[type].find(Target(type, task.work[type], task.content_id))
            except NoSuchContent:
                lost.append(task)
                continue
            key = content.id, _type_of(task)
            self._by_content[key] = self._tasks_of(*key) | {task.name}
            self._history.published_at[task.name] = content.created_at or -NEVER
        if lost:
            names = listed(sorted(task.name for task in lost))
            self._note_unread(lost, f"The content of these tasks was not found: {names}.")

    def _add(self, job: wire.Job, created_at: Instant) -> None:
        type, jobs = job_type(job), self._history.jobs
        kind = wire.KINDS.get(type)
        tasks, is_matched = self._match(job.title, type, created_at)
        if not is_matched and kind in _CONTENT_TYPES:  # nothing says which subscription a job sent
            self.to_query[len(jobs)] = type
        times = created_at, job.started_at, job.ended_at
        match = tasks, is_matched, job.title
        jobs.append(PastJob(job.id, self._name, kind, job.state, job.priority, *times, *match))

    def _match(self, title: str, type: str, at: Instant) -> tuple[frozenset[str], bool]:
        """The tasks that a job may have been for, and whether its title settles that."""
        if not (of_type := self._by_type.get(type)):
            return _NO_TASKS, True
        titled = self._by_title.get((title, wire.KINDS[type]), ())
        ids = [content.id for content in titled if (content.created_at or -NEVER) <= at]
        if not ids:  # it has no title, or its content was renamed or deleted since
            return of_type, False
        tasks = _NO_TASKS.union(*(self._tasks_of(id, type) for id in ids))
        return tasks, len(ids) == 1 or not tasks

    def _tasks_of(self, content_id: str, type: str) -> frozenset[str]:
        return self._by_content.get((content_id, type), _NO_TASKS)

    def _note_unread(self, tasks: Iterable[Task], text: str) -> None:
        self._history.unread_tasks.update(task.name for task in tasks)
        self._history.gaps.append(f"{self._name}: {text}")


def _type_of(task: Task) -> str:
    """The type of the jobs that Tableau makes for a task."""
    if task.kind is Kind.EXTRACT:
        return wire.INCREMENTAL_REFRESH if task.incremental else wire.FULL_REFRESH
    return wire.FLOW if task.kind is Kind.FLOW else wire.SUBSCRIPTION
