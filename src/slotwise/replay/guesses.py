"""The loads that a forecast expects, and which of its runs rest on them."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import cache, partial

from slotwise.core.board import Board
from slotwise.core.input_map import Input, Origin
from slotwise.core.lifecycle import loads
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.loads import Load, Report, Reporter
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import When
from slotwise.core.model.state import Changes
from slotwise.core.model.status import AUTOMATIC, Trigger
from slotwise.core.model.tables import table_key
from slotwise.core.readiness import Wait, WaitKind, readiness_of
from slotwise.replay.usual_loads import HISTORY_S, expected_loads, find_habit

_LOADS_PER_REQUEST = 200  # so that the forecast can be broken off between them


def awaited_tables(board: Board) -> list[str]:
    """The keys of the reported tables that work waits for and no task writes, most read first."""
    inputs = board.input_map
    readers = Counter(
        key
        for name in inputs.asked_for
        if (work := board.setup.find(name)) and work.enabled
        for it in inputs.inputs_of(name).known
        for key in it.tables
    )
    found: Counter[str] = Counter()
    for key, count in readers.items():
        tables = board.tables.matching(key)
        under = [
            it
            for view in tables
            for each in view.selects_from
            for it in board.tables.matching(each)
        ]
        found.update({table_key(it.name): count for it in (*tables, *under)})
    return [
        key
        for key, _ in found.most_common()
        if not inputs.makers_of(Input(key, Origin.READS, (key,)))
    ]


def guess_loads(
    board: Board, heard: Iterable[tuple[str, Sequence[Instant]]], zone: tzinfo, until: Instant
) -> dict[str, list[Instant]]:
    """When each table is expected to be loaded, from when its latest loads were heard of."""
    now = board.now
    habit_of = cache(partial(find_habit, now=now, zone=zone))  # one job loads many tables
    return {
        key: expected_loads(
            habit_of(tuple(it for it in times if it > now - HISTORY_S)),
            board.tables.by_key[key].status,
            now,
            until,
        )
        for key, times in heard
    }


def write_as_dbt_did(board: Board) -> None:
    """Have each task with `writes: {dbt}` load the tables that its results last named."""
    built = defaultdict(list)
    for key, table in board.tables.by_key.items():
        task = board.setup.tasks.get(table.writer or "")
        if task and task.writes_dbt and _readers_of(board, key):
            built[task.name].append(table.name)
    if built:
        tasks = board.setup.tasks
        writers = {name: replace(tasks[name], writes=tuple(its)) for name, its in built.items()}
        board.setup = replace(board.setup, tasks={**tasks, **writers})


class Guesses:
    """Reports each guessed load in its turn, and follows what comes of it.

    A load is *sure* if it is real, or is the work of a run that would start with no guess at all.
    """

    def __init__(self, board: Board, guessed: Mapping[str, Sequence[Instant]]) -> None:
        self.runs: set[int] = set()  # those that rest on a guess
        self._board = board
        self._to_come = deque(sorted((at, key) for key, its in guessed.items() for at in its))
        self._readers = {
            name for key in guessed if guessed[key] for name in _readers_of(board, key)
        }
        self._held: set[int] = set()  # runs that only a guess can release, whatever data they have
        self._sure_tables = {key: it.status.load_id for key, it in board.tables.by_key.items()}
        self._sure_tasks = {it.name: it.loads.output.load_id for it in board.task_states()}

    def next_at(self) -> Instant:
        return self._to_come[0][0] if self._to_come else NEVER

    def due(self, now: Instant) -> list[Callable[[], None]]:
        """The requests that report the loads of this instant."""
        due = []
        while self.next_at() <= now:
            due.append(Load(self._board.tables.by_key[self._to_come.popleft()[1]].name))
        starts = range(0, len(due), _LOADS_PER_REQUEST)
        return [partial(self._report, due[it : it + _LOADS_PER_REQUEST]) for it in starts]

    def may_get_data(self, name: str) -> bool:
        """Whether a guess, or other work, may yet load one of the work's inputs."""
        board = self._board
        return name in self._readers or any(
            it in self._readers or it in board.active or board.setup.schedule_of(it)
            for it in board.input_map.upstream_of(name)
        )

    def note_loads(self, changes: Changes) -> None:
        """Take in the loads that a pass's sure runs have made."""
        board = self._board
        for load in changes.loads:
            if (run_id := load.reporter.run_id) and run_id not in self.runs:
                key = table_key(load.table)
                self._sure_tables[key] = board.tables.by_key[key].status.load_id
        for run in changes.runs.values():
            if run.did_work and run.id not in self.runs:
                self._sure_tasks[run.name] = board.task_state(run.name).loads.output.load_id

    def judge(self, run: Run, wait: Wait | None) -> None:
        """Decide whether a run rests on a guess. Call it at each change, until the run starts."""
        if not self._readers:
            return
        if wait and self._ends_by_guess(wait):
            self._held.add(run.id)
        if run.asked_by <= AUTOMATIC | {Trigger.CHAIN} and self._is_wanted_by_guess(run):
            self.runs.add(run.id)
        else:
            self.runs.discard(run.id)

    def _report(self, due: Sequence[Load]) -> None:
        loads.record(self._board, Report(tuple(due)), Reporter())

    def _is_wanted_by_guess(self, run: Run) -> bool:
        if Trigger.CHAIN not in run.asked_by:
            return run.id in self._held or self._needs_guess(run.name)
        chains = [it.id for it in self._board.awaited.get(run.id, ())] or [run.parent_id or 0]
        return all(it in self.runs for it in chains)

    def _ends_by_guess(self, wait: Wait) -> bool:
        if wait.upstream:
            run = self._board.active.get(wait.upstream)
            return run.id in self.runs if run else self._needs_guess(wait.upstream)
        makers_of = self._board.input_map.makers_of
        is_stuck = wait.kind in (WaitKind.FAILED, WaitKind.UNDER_WAY)
        return is_stuck and not all(map(makers_of, wait.inputs))

    def _needs_guess(self, name: str) -> bool:
        """Whether the work has its data, and would lack it if only the sure loads counted."""
        ready = readiness_of(self._board, name)
        if ready is None or not ready.has_loads or ready.schedule_decides:
            return False
        is_sure = (self._sure_load_id(it) > ready.state.mark for it in ready.statuses)
        return not (all(is_sure) if ready.when is When.ALL_LOADED else any(is_sure))

    def _sure_load_id(self, wanted: Input) -> int:
        tables = (it for key in wanted.tables for it in self._board.tables.matching(key))
        numbers = [
            *(self._sure_tables.get(table_key(it.name), 0) for it in tables),
            *(self._sure_tasks.get(name, 0) for name in wanted.tasks),
        ]
        return max(numbers, default=0)


def _readers_of(board: Board, key: str) -> list[str]:
    """The work that reads a table, or a view of it."""
    keys = (key, *board.tables.views_of(key))
    return [name for it in keys for name in board.input_map.readers_of(it)]
