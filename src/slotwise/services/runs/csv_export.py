"""Exports runs as a CSV file for a spreadsheet or for `slotwise replay`."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import replace

from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.runs.views import run_views
from slotwise.spreadsheet import escape_formula
from slotwise.store.runs.search import RunFilter, find_runs

HEADERS = {"Content-Disposition": 'attachment; filename="runs.csv"'}
BATCH = 1000
_COLUMNS = (
    *("id", "name", "site", "kind", "environment", "trigger", "status", "reason"),
    *("due_at", "queued_at", "started_at", "ended_at", "duration_s", "owner", "actor"),
    *("priority", "incremental", "parent_id", "coalesced_into", "retry_of", "explanation"),
)


def export_runs(backend: Backend, caller: Caller, wanted: RunFilter) -> Iterator[str]:
    """Yield the file in parts, newest run first. No connection is held between parts."""
    # Without this mark, Excel does not read the file as UTF-8.
    yield "\N{BYTE ORDER MARK}" + _lines([_COLUMNS])
    while True:
        with backend.database.read() as connection:
            runs = find_runs(connection, wanted, access.run_visibility(caller), BATCH)
        views = (view.model_dump(mode="json") for view in run_views(backend, caller, runs))
        yield _lines((view[name] for name in _COLUMNS) for view in views)
        if len(runs) < BATCH:
            return
        wanted = replace(wanted, before_id=runs[-1].id)


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()
