"""What cutover and rollback need from each of the two schedulers."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel

from slotwise.core.model.clock import Instant
from slotwise.core.model.refusals import Conflict
from slotwise.tableau import scheduled_work
from slotwise.tableau.errors import TableauRefused, TableauThrottled, TableauUnanswered
from slotwise.tableau.site import SiteClient


class Reading(BaseModel):
    """The state of a Tableau schedule at one moment."""

    at: Instant  # on Slotwise's clock, or this machine's if Slotwise is gone
    active: bool
    next_run_at: Instant | None
    updated_at: Instant | None


class TableauSide(Protocol):
    """Reads, suspends and resumes schedules in Tableau."""

    def read(self, schedule_id: str) -> Reading: ...

    def set_active(self, schedule_id: str, active: bool, before: Instant | None) -> None:
        """Resume or suspend it, unless `before` has passed. Only `read` shows whether it worked."""


class SlotwiseSide(Protocol):
    """Starts and stops the firing of a Tableau schedule's work in Slotwise."""

    def take_over(self, schedule_id: str, after: Instant | None) -> Instant:
        """Fire its work after that instant, or now. No firing is ever made twice."""

    def give_back(self, schedule_id: str) -> Instant:
        """Make the firings that are due by now, and no more. Gives that instant."""


@dataclass(frozen=True)
class DirectTableauSide:
    """Implements `TableauSide` with calls on any site's session."""

    site: SiteClient
    clock: Callable[[], Instant]

    def read(self, schedule_id: str) -> Reading:
        with _refusing():
            found = scheduled_work.query_schedule(self.site, schedule_id)
        return Reading(
            at=self.clock(),
            active=found.active,
            next_run_at=found.next_run_at,
            updated_at=found.updated_at,
        )

    def set_active(self, schedule_id: str, active: bool, before: Instant | None) -> None:
        if before is None or self.clock() < before:
            with _refusing(), contextlib.suppress(TableauUnanswered, TableauThrottled):
                scheduled_work.set_state(self.site, schedule_id, active=active)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    """Turn a refusal into a `Conflict` about one schedule. Other errors affect all schedules."""
    try:
        yield
    except TableauRefused as error:
        raise Conflict(str(error)) from None
