"""Adds OpenLineage's events to their runs, and passes the loads that they make to the core.

Only the leader does this, so a run's events are added one at a time whichever nodes took them, and
its state is stored in the same commit as its loads.
"""

from collections import ChainMap
from dataclasses import replace

from slotwise.config.errors import shorten
from slotwise.core.board import Board
from slotwise.core.lifecycle import loads, pipeline_runs
from slotwise.core.model.loads import Report, Reporter, Way
from slotwise.core.model.openlineage import Fate, PipelineRun, RunKey, Sighting, SightingKey
from slotwise.core.model.tables import source_of, table_key
from slotwise.store.cluster.requests import ReportEvents
from slotwise.store.db.database import Database
from slotwise.store.openlineage import load_pipeline_runs


def record_events(database: Database, board: Board, request: ReportEvents, client: str) -> None:
    with database.read() as connection:
        stored = load_pipeline_runs(connection, client, {it.run_id for it in request.events})
    runs = ChainMap(board.changes.pipeline_runs, stored)
    before: dict[RunKey, PipelineRun] = {}  # of those that changed, in the order of the last change
    for event in request.events:
        key = RunKey(client, event.run_id)
        old = runs.get(key, PipelineRun())
        runs[key] = new = pipeline_runs.add_event(old, event)
        if new != old:
            before[key] = before.pop(key, old)
        for table, namespace in event.outputs.items():
            if table_key(table) not in new.outputs:
                _count(board, client, Sighting(namespace, Fate.TOO_MANY, shorten(table)))
    for key, old in before.items():
        made = pipeline_runs.loads_between(old, runs[key])
        allowed = tuple(it for it in made if source_of(it.table) in request.sources)
        loads.record(board, Report(allowed, Way.OPENLINEAGE), Reporter(client))
    for sighting in request.sightings:
        _count(board, client, sighting)


def _count(board: Board, client: str, seen: Sighting) -> None:
    key, unsaved = SightingKey(client, seen.namespace, seen.fate), board.changes.sightings
    unsaved[key] = replace(seen, count=seen.count + unsaved[key].count) if key in unsaved else seen
