"""Routes for what the Now and Limits pages show."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from slotwise.api.inputs import Input, Name, TheBackend, TheCaller
from slotwise.services import advice, hours, queue, timeline

router = APIRouter(tags=["overview"])


class SiteQuery(Input):
    site: Name | None = None


class TimelineQuery(SiteQuery):
    hours: float = Field(default=3, gt=0, le=timeline.LONGEST_H, description="How far back")


class QueueQuery(SiteQuery):
    limit: int = Field(default=50, ge=1, le=1000, description="For each list of each environment")


class HoursQuery(SiteQuery):
    after: Name | None = Field(default=None, description="The last site of the page before")
    limit: int = Field(default=25, ge=1, le=100)


@router.get("/timeline")
def timelines(
    backend: TheBackend, caller: TheCaller, query: Annotated[TimelineQuery, Query()]
) -> list[timeline.Timeline]:
    """Who has held each environment's slots of late."""
    return timeline.timelines(backend, caller, query.site, query.hours)


@router.get("/queue")
def queues(
    backend: TheBackend, caller: TheCaller, query: Annotated[QueueQuery, Query()]
) -> list[queue.Queue]:
    """What is at work in each environment, others' jobs too, and what waits, in order."""
    return queue.queues(backend, caller, query.site, query.limit)


@router.get("/hours")
def list_hours(
    backend: TheBackend, caller: TheCaller, query: Annotated[HoursQuery, Query()]
) -> list[hours.EnvironmentHours]:
    """Each site's limits, and the hours that it used on each of the last 14 days."""
    return hours.list_hours(backend, caller, query.site, query.after, query.limit)


@router.get("/advice")
def advise(
    backend: TheBackend, caller: TheCaller, query: Annotated[SiteQuery, Query()]
) -> list[advice.Advice]:
    """What the last week's runs say about the limits."""
    return advice.advise(backend, caller, query.site)
