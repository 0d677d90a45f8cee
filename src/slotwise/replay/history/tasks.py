"""Finds the tasks of a set-up that a row of a history may be of."""

from collections import defaultdict
from collections.abc import Callable

from slotwise.core.model.jobs import RemoteJob
from slotwise.core.model.setup import Kind, Setup, Task
from slotwise.core.source_map import SourceMap
from slotwise.replay.history.layouts import normalize_word
from slotwise.replay.history.model import History
from slotwise.replay.history.sites import spellings


class TaskFinder:
    def __init__(
        self, history: History, setup: Setup, environment: str, content_url: Callable[[str], str]
    ) -> None:
        self._history, self._setup, self._environment = history, setup, environment
        self._map = SourceMap(setup, lambda _task: None)
        self._sites = {task.site for task in setup.tasks.values()}
        self._sites_by_spelling = defaultdict(list)
        for site in sorted(self._sites):
            for spelling in spellings(site, content_url(site)):
                self._sites_by_spelling[spelling].append(site)

    def find(self, site: str, title: str, kind: Kind) -> list[Task]:
        """Tableau names a job by its content's title, and Slotwise by its task."""
        sites = [site] if site in self._sites else self._sites_by_spelling[normalize_word(site)]
        job = RemoteJob("", kind, title, 0.0)
        titled = [
            task for it in sites for task in self._map.tasks_of_job(self._environment, it, job)
        ]
        named = [task for it in sites if (task := self._setup.tasks.get(f"{it}/{title}"))]
        if self._history.has_titles:
            return titled or [task for task in named if task.kind is kind]
        named = [task for task in named if kind in (task.kind, Kind.EXTRACT)]  # the default kind
        return [task for task in named if task.environment == self._environment] or titled or named
