"""Refreshes with their tables, data sources and workbooks, as a server knows them after a day.

Slotwise paces its readings of Tableau, so the day is played through the core's rules and stored.
"""

import random
from datetime import UTC, datetime

from benchmarks.contenders.ours import setup_file
from slotwise.config.file.reader import read_file
from slotwise.config.resolve import resolve
from slotwise.core.board import Board
from slotwise.core.lifecycle import content, ended_jobs, lineage, loads, refreshes, source_use
from slotwise.core.model.clock import DAY, HOUR, MINUTE, Instant
from slotwise.core.model.content import (
    ContentKey,
    ContentLineage,
    ContentType,
    Count,
    ListedContent,
)
from slotwise.core.model.hosts import Connections, Host
from slotwise.core.model.jobs import JobOutcome, JobState, RemoteJob
from slotwise.core.model.lineage import Reading, RemoteContent, RemoteTable
from slotwise.core.model.loads import Load, Outcome, Report, Reporter
from slotwise.core.model.setup import Kind
from slotwise.core.model.state import StoredState
from slotwise.standin import Content, StandIn
from slotwise.store.cluster import lease
from slotwise.store.db.database import Database
from slotwise.store.definitions import save_documents
from slotwise.store.stored_state import save_changes

ENVIRONMENT, SECRET_VARIABLE = "tableau", "TABLEAU_SECRET"
TASKS_PER_SITE, TABLES_PER_TASK = 100, 5
_HOST = Host("dw.example.com")


class TableauEstate:
    """Each task refreshes a data source, which reads five tables and has a workbook on top.

    Half of the tasks wait for loads. One in ten also reads the data source before it, and one
    workbook in three also reads another data source. A quarter of the content is unused.
    """

    def __init__(self, tableau: StandIn, tasks: int) -> None:
        self._tableau, self._random = tableau, random.Random(1)
        self.names = [f"site{n // TASKS_PER_SITE}/task{n}" for n in range(tasks)]
        self._datasources: list[Content] = []
        self._workbooks: list[Content] = []
        for n, name in enumerate(self.names):
            site = tableau.add_site(name.partition("/")[0])
            self._datasources.append(site.add_datasource(f"Data/Extract {n}"))
            self._workbooks.append(site.add_workbook(f"Reports/Workbook {n}"))

    def tables_of(self, n: int) -> list[str]:
        return [f"dw/db.marts.table{n}_{each}" for each in range(TABLES_PER_TASK)]

    def workbook_of(self, n: int) -> ContentKey:
        return _key(self._workbooks[n])

    def store(self, database: Database) -> None:
        """The tables were loaded 12 hours ago, and the refreshes followed. None is due soon."""
        now = database.now()
        documents = read_file(self._setup_file(now - 12 * HOUR)).documents
        board = Board(resolve(documents), StoredState(), now)
        for name in self.names:
            board.change_task(name)
        self._learn_inputs(board)
        self._learn_content(board)
        self._play_day(board, now)
        term = lease.acquire(database, "benchmark", "benchmark")
        with lease.fenced(database, term, last_run_id=0) as transaction:
            save_documents(transaction, documents, 1)
            save_changes(transaction, board.take_changes())
        lease.release(database, term)

    def _setup_file(self, fired_at: Instant) -> bytes:
        token = {"name": self._tableau.token.name, "secret_env": SECRET_VARIABLE}
        tableau = {"type": "tableau", "url": self._tableau.url, "token": token, "slots": 100}
        tasks = {
            name: {"environment": ENVIRONMENT, "datasource": it.id, "schedule": "daily"}
            | ({"when": "any_loaded"} if n % 2 else {})
            for n, (name, it) in enumerate(zip(self.names, self._datasources, strict=True))
        }
        return setup_file(
            tasks,
            environments={ENVIRONMENT: tableau},
            sources={"dw": {"hosts": _HOST.name}},
            schedules={"daily": {"daily": f"{datetime.fromtimestamp(fired_at, UTC):%H:%M}"}},
        )

    def _upstream_of(self, n: int) -> list[Content]:
        return [self._datasources[n - 1]] if n % 10 == 9 else []

    def _learn_inputs(self, board: Board) -> None:
        connections, readings = {}, {}
        for n, (name, it) in enumerate(zip(self.names, self._datasources, strict=True)):
            task = board.setup.tasks[name]
            connections[name] = Connections(
                (_HOST,), task.target, it.id, it.name, board.now, task.content_id
            )
            tables = (RemoteTable(each.partition("/")[2], _HOST) for each in self.tables_of(n))
            readings[name] = Reading(it.id, tuple(tables), _remote(self._upstream_of(n)))
        source_use.learn_connections(board, connections)
        lineage.learn(board, readings)

    def _learn_content(self, board: Board) -> None:
        for first in range(0, len(self.names), TASKS_PER_SITE):
            listed, lineages, counts = [], {}, {}
            for n in range(first, min(first + TASKS_PER_SITE, len(self.names))):
                datasource, workbook = self._datasources[n], self._workbooks[n]
                shown = [datasource, *([self._datasources[n - 1]] if (n - first) % 3 == 2 else [])]
                for it, extracts, reads in (
                    (datasource, [datasource], self._upstream_of(n)),
                    (workbook, shown, shown),
                ):
                    path, owner = f"{it.project.name}/{it.name}", f"user{n // 10}"
                    listed.append(
                        ListedContent(it.id, ContentType(it.type), path, it.name, owner=owner)
                    )
                    ids = tuple(each.id for each in reads)
                    lineages[_key(it)] = ContentLineage(_remote(extracts), reads=ids)
                    counts[_key(it)] = Count((5,), {90 * DAY: int(n % 20 >= 5)})
            site = self._datasources[first].site.content_url
            content.learn_list(board, ENVIRONMENT, site, listed)
            content.learn_lineage(board, lineages)
            content.learn_counts(board, counts)
            read = content.readings_of(board, ENVIRONMENT, site)
            read.listed_at = read.described_at = read.counted_at = board.now

    def _play_day(self, board: Board, now: Instant) -> None:
        """Of 100 tasks, 2 are new, 3 failed, 2 read a failed table and 15 lack a load.

        The first task of each site is fresh.
        """
        numbers, queue = range(len(self.names)), board.queues[ENVIRONMENT]
        luck = [self._random.randrange(100) if n % TASKS_PER_SITE else 99 for n in numbers]
        old = [n for n in numbers if luck[n] >= 2]
        board.now = now - 13 * HOUR
        _report(board, [Load(it) for n in old for it in self.tables_of(n)])
        board.now = now - 11 * HOUR
        for n in old:
            began_at = now - 12 * HOUR + (n % 10 + 1) * 3 * MINUTE
            job = RemoteJob(str(n), Kind.EXTRACT, self._datasources[n].name, began_at, began_at)
            result = JobState.FAILED if luck[n] < 5 else JobState.SUCCEEDED
            ended_at = began_at + self._random.uniform(10, 2 * MINUTE)
            ended_jobs.teach(board, queue, self.names[n], JobOutcome(job, ended_at, result))
        board.now = now - HOUR
        outcomes = {n: Outcome.FAILED if luck[n] < 7 else Outcome.LOADED for n in numbers}
        late = (n for n in numbers if 5 <= luck[n] < 22)
        _report(board, [Load(self.tables_of(n)[0], outcomes[n]) for n in late])
        new = (it for n in numbers if luck[n] < 2 for it in self.tables_of(n))
        _report(board, [Load(it, Outcome.UNDER_WAY) for it in new])
        refreshes.note_changes(board)


def _report(board: Board, news: list[Load]) -> None:
    loads.record(board, Report(tuple(news)), Reporter("pipeline"))


def _key(item: Content) -> ContentKey:
    return ContentKey(ENVIRONMENT, item.site.content_url, item.id)


def _remote(items: list[Content]) -> tuple[RemoteContent, ...]:
    return tuple(RemoteContent(it.id, it.name) for it in items)
