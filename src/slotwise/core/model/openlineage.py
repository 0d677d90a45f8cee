"""OpenLineage's events, and what is kept about their runs and their namespaces.

The names and defaults of these fields are stored, so changing one needs a migration.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from slotwise.core.model.clock import Instant
from slotwise.core.model.loads import Outcome


class EventType(StrEnum):
    START = "START"
    RUNNING = "RUNNING"
    COMPLETE = "COMPLETE"
    FAIL = "FAIL"
    ABORT = "ABORT"
    OTHER = "OTHER"


@dataclass(frozen=True, slots=True)
class RunEvent:
    run_id: str
    type: EventType
    at: Instant | None = None  # by the client's clock
    outputs: dict[str, str] = field(default_factory=dict)  # each source/table, with its namespace
    is_stream: bool = False  # its job is not meant to end


@dataclass(frozen=True, slots=True)
class PipelineRun:
    """What the events of one run in a client's pipeline add up to."""

    outcome: Outcome | None = None  # None until it has started
    at: Instant | None = None  # of the event that gave it that outcome, or of its last checkpoint
    outputs: dict[str, str] = field(default_factory=dict)  # each source/table, by its key
    is_stream: bool = False
    checkpoints: int = 0  # of a stream


class RunKey(NamedTuple):
    """Clients choose their runs' ids, so each client has runs of its own."""

    client: str
    run_id: str


class Fate(StrEnum):
    """What became of an output."""

    TAKEN = "taken"
    NO_SOURCE = "no_source"
    NOT_ALLOWED = "not_allowed"
    BAD_NAME = "bad_name"
    TOO_MANY = "too_many"  # for its run
    NO_ROOM = "no_room"  # among all the tables


@dataclass(frozen=True, slots=True)
class Sighting:
    """Outputs in one namespace that met the same fate."""

    namespace: str  # as an entry of `hosts`
    fate: Fate
    example: str
    count: int = 1


class SightingKey(NamedTuple):
    client: str
    namespace: str
    fate: Fate
