"""Exports runs and external jobs as CSV files for a spreadsheet, or runs for `slotwise replay`."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import replace

from slotwise.core.board import Board
from slotwise.core.model.runs import Run
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.runs import external_jobs
from slotwise.services.runs.external_jobs import ExternalFilter, ExternalJobView
from slotwise.services.runs.views import run_views
from slotwise.spreadsheet import escape_formula
from slotwise.store.runs.search import RunFilter, find_runs

HEADERS = {"Content-Disposition": 'attachment; filename="runs.csv"'}
EXTERNAL_HEADERS = {"Content-Disposition": 'attachment; filename="external-jobs.csv"'}
BATCH = 1000
_COLUMNS = (
    *("id", "name", "site", "kind", "environment", "trigger", "status", "reason"),
    *("due_at", "queued_at", "started_at", "ended_at", "duration_s", "owner", "actor"),
    *("priority", "incremental", "parent_id", "coalesced_into", "retry_of", "explanation"),
    "data_wait_s",
)


def export_runs(backend: Backend, caller: Caller, wanted: RunFilter) -> Iterator[str]:
    """Yield the file in parts, newest run first. No connection is held between parts."""
    board = backend.snapshots.latest().board if access.may_administer(caller) else None
    columns = (*_COLUMNS, "hosts") if board else _COLUMNS
    yield _heading(columns)
    while True:
        with backend.database.read() as connection:
            runs = find_runs(connection, wanted, access.run_visibility(caller), BATCH)
        views = (view.model_dump(mode="json") for view in run_views(backend, caller, runs))
        if board:
            views = (
                it | {"hosts": _hosts(board, run)} for it, run in zip(views, runs, strict=True)
            )
        yield _lines((view[name] for name in columns) for view in views)
        if len(runs) < BATCH:
            return
        wanted = replace(wanted, before_id=runs[-1].id)


def export_external_jobs(backend: Backend, caller: Caller, wanted: ExternalFilter) -> Iterator[str]:
    yield _heading(ExternalJobView.model_fields)
    while True:
        page = external_jobs.page_of_jobs(backend, caller, wanted, BATCH)
        yield _lines(job.model_dump(mode="json").values() for job in page.jobs)
        if page.next_before is None:
            return
        wanted = replace(wanted, before=external_jobs.read_cursor(page.next_before))


def _hosts(board: Board, run: Run) -> str:
    """What the run's content connects to today, by which `replay` finds its sources."""
    task = board.task_of(run)
    return " ".join(map(str, board.source_map.hosts_of(task))) if task else ""


def _heading(columns: Iterable[str]) -> str:
    # Without this mark, Excel does not read the file as UTF-8.
    return "\N{BYTE ORDER MARK}" + _lines([columns])


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()
