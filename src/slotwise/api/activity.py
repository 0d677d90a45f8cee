"""Routes for the timeline, the queue, hours used, advice and the forecast."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from slotwise.api.inputs import Input
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.services.backend import LONGEST_FORECAST_H
from slotwise.services.capacity import advice, forecast, hours, queue, timeline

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


class ForecastQuery(Input):
    hours: float = Field(default=24, gt=0, le=LONGEST_FORECAST_H, description="How far ahead")
    site: Name | None = None
    environment: Name | None = None
    as_if_cut_over: bool = Field(default=False, description="Fire all imported work too")


@router.get("/timeline")
def timelines(
    backend: BackendDep, caller: CallerDep, query: Annotated[TimelineQuery, Query()]
) -> list[timeline.Timeline]:
    """Which jobs have recently held each environment's slots."""
    return timeline.list_timelines(backend, caller, query.site, query.hours)


@router.get("/queue")
def queues(
    backend: BackendDep, caller: CallerDep, query: Annotated[QueueQuery, Query()]
) -> list[queue.Queue]:
    """What is running in each environment, including external jobs, and what waits, in order."""
    return queue.list_queues(backend, caller, query.site, query.limit)


@router.get("/hours")
def list_hours(
    backend: BackendDep, caller: CallerDep, query: Annotated[HoursQuery, Query()]
) -> list[hours.EnvironmentHours]:
    """Each site's limits, and the hours that it used on each of the last 14 days."""
    return hours.list_hours(backend, caller, query.site, query.after, query.limit)


@router.get("/advice")
def advise(
    backend: BackendDep, caller: CallerDep, query: Annotated[SiteQuery, Query()]
) -> list[advice.Advice]:
    """Changes that would have saved waiting or cancelled runs, by a replay of the last week."""
    return advice.advise(backend, caller, query.site)


@router.get("/forecast")
def look_ahead(
    backend: BackendDep, caller: CallerDep, query: Annotated[ForecastQuery, Query()]
) -> forecast.ForecastView:
    """The expected start and end of current and upcoming runs."""
    return forecast.get_forecast(
        backend,
        caller,
        query.hours,
        query.site,
        query.environment,
        as_if_cut_over=query.as_if_cut_over,
    )
