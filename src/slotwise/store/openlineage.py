"""Keeps the runs of OpenLineage's clients, and the namespaces of their outputs.

Saving also deletes what is old, so neither table grows for ever.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, select, tuple_

from slotwise.core.model.clock import DAY, Instant
from slotwise.core.model.openlineage import Fate, PipelineRun, RunKey, Sighting, SightingKey
from slotwise.store.db.bulk import BulkWriter, Insert, replacing
from slotwise.store.tables.openlineage import namespace_sightings as sightings
from slotwise.store.tables.openlineage import pipeline_runs

RUNS_KEPT_S = 7 * DAY
SIGHTINGS_KEPT_S = 35 * DAY  # long enough for a monthly job
MAX_SIGHTINGS = 200  # of each client, so that none can push out another's
_PURGE_BATCH = 500


def _add_count(statement: Insert) -> Insert:
    new = statement.excluded
    return statement.on_conflict_do_update(
        index_elements=list(sightings.primary_key),
        set_={
            "count": sightings.c["count"] + new["count"],
            "example": new.example,
            "seen_at": new.seen_at,
        },
    )


_RUN = TypeAdapter(PipelineRun)
_RUNS = BulkWriter(pipeline_runs, replacing())
_SIGHTINGS = BulkWriter(sightings, _add_count)


def load_pipeline_runs(
    connection: Connection, client: str, run_ids: Collection[str]
) -> dict[RunKey, PipelineRun]:
    query = select(pipeline_runs).filter_by(client=client)
    rows = connection.execute(query.where(pipeline_runs.c.run_id.in_(run_ids)))
    return {RunKey(client, row.run_id): _RUN.validate_python(row.state) for row in rows}


def save_pipeline_runs(
    connection: Connection, runs: Mapping[RunKey, PipelineRun], now: Instant
) -> None:
    if not runs:
        return
    _RUNS.write(
        connection,
        (
            {**key._asdict(), "state": _RUN.dump_python(run, mode="json"), "heard_at": now}
            for key, run in runs.items()
        ),
    )
    keys = pipeline_runs.primary_key.columns
    old = select(*keys).where(pipeline_runs.c.heard_at < now - RUNS_KEPT_S)
    batch = old.limit(len(runs) + _PURGE_BATCH)
    connection.execute(delete(pipeline_runs).where(tuple_(*keys).in_(batch)))


def load_sightings(connection: Connection, now: Instant) -> list[tuple[str, Sighting, Instant]]:
    """Return each with its client and its last time, the latest first."""
    recent = select(sightings).where(sightings.c.seen_at >= now - SIGHTINGS_KEPT_S)
    rows = connection.execute(recent.order_by(sightings.c.seen_at.desc(), *sightings.primary_key))
    return [
        (client, Sighting(namespace, Fate(fate), example, count), seen_at)
        for client, namespace, fate, example, count, seen_at in rows
    ]


def save_sightings(
    connection: Connection, seen: Mapping[SightingKey, Sighting], now: Instant
) -> None:
    """Add these to the stored counts."""
    if not seen:
        return
    connection.execute(delete(sightings).where(sightings.c.seen_at < now - SIGHTINGS_KEPT_S))
    _SIGHTINGS.write(
        connection,
        ({**asdict(it), "client": key.client, "seen_at": now} for key, it in seen.items()),
    )
    keys = sightings.primary_key.columns
    latest_first = select(*keys).order_by(sightings.c.seen_at.desc(), *keys)
    for client in {key.client for key in seen}:
        surplus = latest_first.filter_by(client=client).offset(MAX_SIGHTINGS)
        connection.execute(delete(sightings).where(tuple_(*keys).in_(surplus)))
