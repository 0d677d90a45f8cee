"""Lists the loads that a caller may see."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from slotwise.config.errors import quoted, suggestion
from slotwise.core.board import Board
from slotwise.core.model.loads import LoadRecord, Outcome, Reporter, Way
from slotwise.core.model.refusals import NotFound
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Setup
from slotwise.core.model.tables import TableIndex, source_of, table_key
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.loads.limits import read_table
from slotwise.services.loads.visible import visible_tables
from slotwise.services.view_filter import ViewFilter
from slotwise.services.views import Time, View
from slotwise.services.visible_sources import visible_sources
from slotwise.store.loads import LoadFilter, find_loads
from slotwise.store.runs.storage import get_runs


class LoadView(View):
    id: int
    source: str
    table: str  # without its source
    outcome: Outcome
    loaded_at: Time  # as its reporter says
    heard_at: Time
    way: Way
    version: str | None
    # Each of these is None unless the caller may see it.
    actor: str | None
    task: str | None
    run_id: int | None


def list_loads(
    backend: Backend,
    caller: Caller,
    asked: Sequence[str],
    site: str | None,
    wanted: LoadFilter,
    limit: int,
) -> list[LoadView]:
    """The latest loads of the tables and sources in `asked`, or of all, that pass the filter."""
    setup = backend.setup()
    names.require_viewable_site(setup, caller, site)
    if asked or site is not None or not access.sees_everything(caller):
        keys = _keys(backend.snapshots.latest().board, ViewFilter(caller, site), asked)
        wanted = replace(wanted, keys=keys)
    with backend.database.read() as connection:
        records = find_loads(connection, wanted, limit)
        run_ids = list({it.reporter.run_id for it in records if it.reporter.run_id})
        runs = {run.id: run for run in get_runs(connection, run_ids)}
    return [_view(it, _as_seen(it.reporter, setup, runs, caller)) for it in records]


def _keys(board: Board, view_filter: ViewFilter, asked: Sequence[str]) -> Collection[str]:
    """The reported tables that the filter covers and, if any were asked for, that match."""
    keys = list(filter(visible_tables(board, view_filter), board.tables.by_key))
    if not asked:
        return keys
    known = visible_sources(board, ViewFilter(view_filter.caller, None))
    for name in (it for it in map(source_of, asked) if it not in known):
        hint = suggestion(name, known, "Write a table as source/table.")
        raise NotFound(f"There is no source {quoted(name)}. {hint}")
    sources = {it for it in asked if "/" not in it}
    tables = TableIndex((table_key(read_table(it)), it) for it in asked if "/" in it)
    return [key for key in keys if source_of(key) in sources or tables.find(key)]


def _as_seen(reporter: Reporter, setup: Setup, runs: Mapping[int, Run], caller: Caller) -> Reporter:
    """A table may be loaded by another site's task, or by a client, which only admins know of."""
    if run := runs.get(reporter.run_id or 0):  # its name follows a rename
        return Reporter(task=run.name, run_id=run.id) if access.sees(caller, run) else Reporter()
    if access.sees_everything(caller):
        return reporter
    task = setup.find(reporter.task or "")
    return Reporter(task=task.name if task and access.sees(caller, task) else None)


def _view(record: LoadRecord, reporter: Reporter) -> LoadView:
    source, _, table = record.table.partition("/")
    return LoadView(
        id=record.id,
        source=source,
        table=table,
        outcome=record.outcome,
        loaded_at=record.loaded_at,
        heard_at=record.heard_at,
        way=record.way,
        version=record.version,
        actor=reporter.actor,
        task=reporter.task,
        run_id=reporter.run_id,
    )
