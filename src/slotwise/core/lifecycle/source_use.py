"""Keeps each live run's sources up to date."""

from collections.abc import Iterable, Mapping

from slotwise.core.board import Board
from slotwise.core.lifecycle import lineage, waiting
from slotwise.core.model.hosts import Connections
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Source
from slotwise.core.model.sources import SourceState


def learn_connections(board: Board, found: Mapping[str, Connections]) -> None:
    """Note what Tableau says that these tasks' content connects to."""
    changed = []
    for name, new in found.items():
        state = board.note_on_task(name)
        old, state.connections = state.connections, new
        if old is None or _use(old) != _use(new):
            changed.append(name)
    if changed and board.setup.sources:
        board.map_sources()
        if not all(_has_id_from_lineage(board, name) for name in changed):
            board.map_inputs()  # it finds the task of a data source by the content's id
        live = (board.waiting, board.active)
        _assign(board, (runs[name] for runs in live for name in changed if name in runs))


def apply_edit(board: Board, before: Mapping[str, Source], tasks: Iterable[str]) -> None:
    """Follow an edit of the sources, or of these tasks."""
    sources = board.setup.sources
    if before == sources:
        _assign(board, filter(None, map(board.active.get, tasks)))
        return
    changed = [name for name in {**before, **sources} if before.get(name) != sources.get(name)]
    _assign(board, [*board.waiting.values(), *board.active.values()])
    for name in changed:
        if name not in sources:
            board.replace_source_state(SourceState(name))
        for run in board.waiting_on(name):
            waiting.place(board, run)


def _assign(board: Board, runs: Iterable[Run]) -> None:
    """A running job keeps the sources that it started with, and gains any new ones."""
    for run in list(runs):
        task = board.task_of(run)
        sources = board.source_map.of_task(task) if task else ()
        if board.waiting.get(run.name) is run:
            if sources != run.sources:
                waiting.place(board, run)
        elif not set(sources) <= set(run.sources):
            board.queue_of(run).add_sources(run, sources)
            board.mark_changed(run)


def _has_id_from_lineage(board: Board, name: str) -> bool:
    known = lineage.current(board, board.setup.tasks[name])
    return known is not None and known.content_id is not None


def _use(connections: Connections) -> object:
    return connections.hosts, connections.content_id, connections.title
