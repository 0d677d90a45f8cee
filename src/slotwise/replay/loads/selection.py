"""Chooses the tasks that a replay runs on loads, and says what it cannot replay."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

from slotwise.core.input_map import Input, InputMap
from slotwise.core.model.setup import Kind, LoadRule, Setup, Task, When
from slotwise.core.model.tables import TableIndex, source_of, table_key
from slotwise.core.source_map import SourceMap
from slotwise.replay.history.model import History
from slotwise.replay.history.tasks import TaskFinder
from slotwise.replay.jobs import HistoryJob


class Gap(StrEnum):
    """Why some work or some input is not replayed."""

    NO_INPUTS = "no_inputs"
    NO_ROW = "no_row"
    SHARED_TITLE = "shared_title"
    DISABLED = "disabled"
    CHAIN = "chain"
    UNKNOWN_SOURCE = "unknown_source"
    UNKNOWN_TABLE = "unknown_table"
    UPSTREAM_WITHOUT_ROW = "upstream_without_row"
    NO_LOADS = "no_loads"
    PARTLY_KNOWN = "partly_known"


@dataclass(frozen=True, slots=True)
class Selection:
    setup: Setup  # the tasks that run on loads and those just upstream, in one environment
    inputs: Mapping[str, list[Input]]  # of the tasks that run on loads
    rows: Mapping[str, list[int]]  # of each task in `setup`, in order of arrival
    gaps: Mapping[Gap, list[str]]

    @property
    def measured(self) -> list[str]:
        """A task that no load can start would seem to save all its hours, so it is not counted."""
        unloaded = set(self.gaps.get(Gap.NO_LOADS, ()))
        return [name for name in self.inputs if name not in unloaded]


def select(
    history: History,
    setup: Setup,
    environment: str,
    content_url: Callable[[str], str],
    tables: Collection[str],
) -> Selection:
    """`tables` are those that the file of loads names."""
    gaps: dict[Gap, set[str]] = defaultdict(set)
    rows, shared = _rows_by_task(history, TaskFinder(history, setup, environment, content_url))
    known = InputMap(setup, SourceMap(setup, lambda _task: None), lambda _task: None, {})

    def gap_of(name: str) -> Gap | None:
        task = setup.tasks.get(name)
        if task is None:
            return Gap.CHAIN
        if not known.inputs_of(name).known:
            return Gap.NO_INPUTS
        if not task.enabled or (task.schedule and not setup.schedules[task.schedule].enabled):
            return Gap.DISABLED
        if not any(history.jobs[row].succeeded for row in rows.get(name, ())):
            return Gap.SHARED_TITLE if name in shared else Gap.NO_ROW
        return None

    inputs = {}
    for name in sorted(known.asked_for):
        if gap := gap_of(name):
            gaps[gap].add(name)
        else:
            inputs[name] = known.inputs_of(name).known
    if unknown := set(map(source_of, tables)) - setup.sources.keys():
        gaps[Gap.UNKNOWN_SOURCE] = unknown
    loaded = TableIndex((table_key(it), it) for it in tables)
    names = set(inputs)
    for name, of_task in inputs.items():
        silent = []
        for it in of_task:
            makers = [maker for maker in known.makers_of(it) if maker in rows]
            names.update(makers)
            if not makers and not any(map(loaded.find, it.tables)):
                gaps[Gap.UNKNOWN_TABLE if it.tables else Gap.UPSTREAM_WITHOUT_ROW].add(it.name)
                silent.append(it)
        if len(silent) == len(of_task):
            gaps[Gap.NO_LOADS].add(name)
        if known.inputs_of(name).is_from_tableau:
            gaps[Gap.PARTLY_KNOWN].add(name)
    tasks = {
        name: _as_replayed(
            setup.tasks[name],
            environment,
            known.asked_for[name] if name in inputs else When.SCHEDULED,
            [history.jobs[row] for row in rows[name]],
        )
        for name in sorted(names)
    }
    return Selection(
        replace(setup, tasks=tasks, chains={}, default_when={}),
        inputs,
        {name: rows[name] for name in tasks},
        {gap: sorted(gaps[gap]) for gap in Gap if gap in gaps},
    )


def _rows_by_task(history: History, finder: TaskFinder) -> tuple[dict[str, list[int]], set[str]]:
    """Also returns the tasks that a row may be of, where it fits several."""

    @cache
    def names_of(site: str, title: str, kind: Kind, incremental: bool) -> list[str]:
        tasks = finder.find(site, title, kind)
        return [it.name for it in [it for it in tasks if it.incremental == incremental] or tasks]

    rows: dict[str, list[int]] = {}
    shared: set[str] = set()
    arrivals = sorted(enumerate(history.jobs), key=lambda it: (it[1].submitted_at, it[1].tie_break))
    for row, job in arrivals:
        names = names_of(job.site, job.title, job.kind, job.incremental)
        if len(names) == 1:
            rows.setdefault(names[0], []).append(row)
        else:
            shared.update(names)
    return rows, shared


def _as_replayed(task: Task, environment: str, when: When, jobs: Sequence[HistoryJob]) -> Task:
    """The task as if it were cut over. Its rows have had their timeouts and retries already."""
    is_on_loads = when is not When.SCHEDULED
    sources = sorted({source for job in jobs for source in job.sources})
    return replace(
        task,
        environment=environment,
        origin=None,
        timeout_s=None,
        retries=0,
        reads=(*task.reads, *sources),
        schedule=task.schedule if is_on_loads else None,
        load_rule=replace(task.load_rule, when=when) if is_on_loads else LoadRule(),
    )
