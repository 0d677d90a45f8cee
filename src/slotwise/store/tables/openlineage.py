"""The tables of what OpenLineage's clients have reported. Only the leader writes these."""

from sqlalchemy import JSON, BigInteger, Column, Table, Text

from slotwise.store.tables.base import Time, metadata

pipeline_runs = Table(
    "pipeline_runs",
    metadata,
    Column("client", Text, primary_key=True),
    Column("run_id", Text, primary_key=True),
    Column("state", JSON, nullable=False),
    Column("heard_at", Time, nullable=False, index=True),
)

namespace_sightings = Table(
    "namespace_sightings",
    metadata,
    Column("client", Text, primary_key=True),
    Column("namespace", Text, primary_key=True),
    Column("fate", Text, primary_key=True),
    Column("example", Text, nullable=False),
    Column("count", BigInteger, nullable=False),
    Column("seen_at", Time, nullable=False),
)
