"""Finds the tasks whose work an external job did.

The job list gives only a title, and titles repeat across projects. So a title only shows that a job
is worth asking about. Query Job then names its content, which must be what the task would start.
"""

import contextlib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from cachetools import TTLCache

from slotwise.core.model.clock import HOUR
from slotwise.core.model.jobs import JobState, RemoteJob
from slotwise.core.model.setup import Kind, Task
from slotwise.executors.protocol import JobMatch
from slotwise.tableau.content import Catalog, Target, list_contents
from slotwise.tableau.errors import NoSuchContent, Rejected, TableauError
from slotwise.tableau.jobs import query_job
from slotwise.tableau.session import SessionSite

LONGEST_CALL_S = 0.2  # no further job is begun after this, as starts and polls wait meanwhile
_MAX_QUERIES = 10
_MAX_CACHED_TITLES = 50_000


class _Tasks:
    """The tasks of one kind, by the ways in which they name their content."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self.by_id: defaultdict[str, list[Task]] = defaultdict(list)
        self.by_title: defaultdict[str, list[Task]] = defaultdict(list)
        self.types_with_ids: set[str] = set()
        self.all = list(tasks)
        for task in self.all:
            target = Target.of_task(task)
            if id := target.id or (target.is_id and target.text):
                self.by_id[id].append(task)
                self.types_with_ids.add(target.type)
            parts = _normalized(target.text).split("/")
            for at in range(len(parts)):  # a name may itself hold a slash
                self.by_title["/".join(parts[at:])].append(task)


class TaskMatcher:
    """Matches jobs with one set of credentials. Not thread-safe."""

    def __init__(self, catalog: Catalog, timer: Callable[[], float]) -> None:
        self._catalog = catalog
        self._timer = timer
        self._ids_by_title: TTLCache[tuple[str, str, str], set[str] | None] = TTLCache(
            _MAX_CACHED_TITLES, HOUR, timer
        )

    def match(
        self, site: SessionSite, jobs: Sequence[RemoteJob], tasks: Sequence[Task], *, is_cloud: bool
    ) -> list[JobMatch]:
        """The tasks for each of the first few jobs. Cloud counts each job query."""
        kinds = {job.kind for job in jobs}
        by_kind = {kind: _Tasks(it for it in tasks if it.kind is kind) for kind in kinds}
        matches: list[JobMatch] = []
        queries_left, until = 1 if is_cloud else _MAX_QUERIES, self._timer() + LONGEST_CALL_S
        for job in jobs:
            found = JobMatch([])
            try:
                if self._may_match(site, job, by_kind[job.kind]):
                    queries_left -= 1
                    found = self._ask(site, job, by_kind[job.kind])
            except TableauError:
                if not matches:
                    raise
                break
            matches.append(found)
            if not queries_left or self._timer() >= until:
                break
        return matches

    def _may_match(self, site: SessionSite, job: RemoteJob, tasks: _Tasks) -> bool:
        def has_its_mode(some: Iterable[Task]) -> bool:
            return any(it.kind is Kind.FLOW or it.incremental == job.incremental for it in some)

        if not job.has_title:
            return has_its_mode(tasks.all)
        if has_its_mode(tasks.by_title.get(_normalized(job.title), ())):
            return True
        for type in sorted(tasks.types_with_ids):  # what a task knows by id may have any name
            ids = self._ids_with_title(site, type, job.title)
            likely = tasks.by_id.keys() if ids is None else ids & tasks.by_id.keys()
            if any(has_its_mode(tasks.by_id[id]) for id in likely):
                return True
        return False

    def _ids_with_title(self, site: SessionSite, type: str, title: str) -> set[str] | None:
        """None if Tableau's filter cannot take this title."""
        key = site.content_url, type, title
        with contextlib.suppress(KeyError):
            return self._ids_by_title[key]
        ids = None
        if "," not in title and "&" not in title:
            with contextlib.suppress(Rejected):
                ids = {it.id for it in list_contents(site, type, {"filter": f"name:eq:{title}"})}
        self._ids_by_title[key] = ids
        return ids

    def _ask(self, site: SessionSite, job: RemoteJob, tasks: _Tasks) -> JobMatch:
        try:
            shown = query_job(site, job.id)
        except Rejected:  # it has been cleaned up, or only the list shows it
            return JobMatch([])
        if shown.target_id is None:
            return JobMatch([])
        by_id = tasks.by_id.get(shown.target_id, [])
        titled = tasks.by_title.get(_normalized(shown.title or job.title), [])
        by_path = (it for it in titled if it not in by_id)
        on_it = by_id + [it for it in by_path if self._content_id(site, it) == shown.target_id]
        return JobMatch([it.name for it in _done_by(job, on_it)], shown.state is JobState.FAILED)

    def _content_id(self, site: SessionSite, task: Task) -> str | None:
        try:
            return self._catalog.find(site, Target.of_task(task)).id
        except (NoSuchContent, Rejected):
            return None


def _done_by(job: RemoteJob, tasks: list[Task]) -> list[Task]:
    """Of the tasks on a job's content, those that do the same work.

    Tableau does not show a flow run's mode or outputs. So it counts only if the flow's tasks are
    alike in those, and run the whole flow in full or were imported from Tableau's schedules.
    """
    if job.kind is Kind.EXTRACT:
        return [task for task in tasks if task.incremental == job.incremental]
    if len({(it.incremental, *it.work.get("outputs", ())) for it in tasks}) != 1:
        return []
    return [it for it in tasks if it.origin or not (it.incremental or it.work.get("outputs"))]


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFC", text)
