"""Why a run may not start, as data. An ended run may store it, so the field names are fixed."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from slotwise.core.model.clock import Instant
from slotwise.core.model.status import ENDED, Reason, Status

BlockerKey: TypeAlias = tuple[str, str]


@dataclass(frozen=True, slots=True)
class WorkRef:
    """A task, a chain or a run that a sentence may name, with all that decides who may see it."""

    name: str
    site: str
    owner: str | None = None
    run_id: int | None = None


@dataclass(slots=True)
class Blocker:
    """Why a run may not start. The constraint that made it puts it into words for each reader."""

    constraint: str
    reason: Reason
    subject: str  # what is full, locked, paused or down
    at: Instant
    status: Status = Status.QUEUED  # what the run is meanwhile, or how it ends
    until: Instant | None = None  # None unless time alone lifts it
    by: tuple[WorkRef, ...] = ()  # the work that is in the way
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> BlockerKey:
        return self.constraint, self.subject

    @property
    def ends_run(self) -> bool:
        return self.status in ENDED

    @property
    def left_s(self) -> float:
        return (self.until or self.at) - self.at
