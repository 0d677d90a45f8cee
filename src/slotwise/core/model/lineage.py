"""What Tableau says that a task's content reads. It is stored, so the field names are fixed."""

from dataclasses import dataclass

from slotwise.core.model.clock import Instant
from slotwise.core.model.hosts import Host
from slotwise.core.model.setup import ON_TABLEAU, Task


@dataclass(frozen=True, slots=True)
class RemoteTable:
    name: str  # database.schema.table, as far as Tableau knows it
    host: Host | None = None  # None if Tableau does not say


@dataclass(frozen=True, slots=True)
class RemoteContent:
    """A published extract or a flow, whose data changes when it is refreshed or run."""

    id: str
    title: str
    written_by: tuple[str, ...] = ()  # the ids of the flows that have it as an output


@dataclass(frozen=True, slots=True)
class Lineage:
    target: str  # the task's, when it was read
    read_at: Instant  # it may be some hours behind, as a reading that changes nothing is not stored
    content_id: str | None = None
    tables: tuple[RemoteTable, ...] = ()
    upstream: tuple[RemoteContent, ...] = ()
    problem: str = ""  # a sentence on why it may be incomplete
    complete_at: Instant | None = None  # the last reading that had no problem
    told_cycle: bool = False


@dataclass(frozen=True, slots=True)
class Reading:
    """What one reading found for one task. Unlike the others here, it is not stored."""

    content_id: str | None
    tables: tuple[RemoteTable, ...] = ()
    upstream: tuple[RemoteContent, ...] = ()
    problem: str = ""
    may_pass: bool = False  # the problem is of a kind that soon goes away


def needs_lineage(task: Task) -> bool:
    """Whether the task's inputs come from Tableau."""
    return task.kind in ON_TABLEAU and not any("/" in it for it in task.reads)
