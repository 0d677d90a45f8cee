"""What Tableau says that a task's content reads. It is stored, so the field names are fixed."""

from dataclasses import dataclass

from slotwise.core.model.clock import Instant
from slotwise.core.model.hosts import Host


@dataclass(frozen=True, slots=True)
class RemoteTable:
    name: str  # database.schema.table, as far as Tableau knows it
    host: Host | None = None  # None for a file, or if Tableau does not say


@dataclass(frozen=True, slots=True)
class RemoteContent:
    """A published extract or a flow, whose data changes when it is refreshed or run."""

    id: str
    title: str


@dataclass(frozen=True, slots=True)
class Lineage:
    target: str  # the task's, when it was read
    read_at: Instant
    content_id: str | None = None
    tables: tuple[RemoteTable, ...] = ()
    upstream: tuple[RemoteContent, ...] = ()
    problem: str = ""  # a sentence on why it may be incomplete
    complete_at: Instant | None = None  # the last reading that had no problem
