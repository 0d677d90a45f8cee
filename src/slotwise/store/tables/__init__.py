"""Every table. Importing this package completes `metadata`."""

from slotwise.store.tables import (
    access,
    coordination,
    ended_jobs,
    files,
    freshness,
    handover,
    housekeeping,
    loads,
    openlineage,
    outbox,
    work,
)
from slotwise.store.tables.base import metadata

__all__ = [
    "access",
    "coordination",
    "ended_jobs",
    "files",
    "freshness",
    "handover",
    "housekeeping",
    "loads",
    "metadata",
    "openlineage",
    "outbox",
    "work",
]
