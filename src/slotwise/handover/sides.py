"""The two schedulers, as cutover and rollback handle them."""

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
    """Of a Tableau schedule."""

    at: Instant  # on Slotwise's clock, or this machine's if Slotwise is gone
    active: bool
    next_run_at: Instant | None
    updated_at: Instant | None


class TableauSide(Protocol):
    def read(self, schedule_id: str) -> Reading: ...

    def set_active(self, schedule_id: str, active: bool, before: Instant | None) -> None:
        """Sends nothing once `before` has passed. Only a reading shows what was done."""


class SlotwiseSide(Protocol):
    def take_over(self, schedule_id: str, after: Instant | None) -> Instant:
        """Fire its work after that instant, or now. No firing is ever made twice."""

    def give_back(self, schedule_id: str) -> Instant:
        """Make the firings that are due by now, and no more. Gives that instant."""


@dataclass(frozen=True)
class DirectTableauSide:
    """`TableauSide`, by way of any site."""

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
    """Tableau's refusal concerns one schedule; its being out of reach concerns them all."""
    try:
        yield
    except TableauRefused as error:
        raise Conflict(str(error)) from None
