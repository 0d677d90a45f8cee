"""Routes that look things up for an editor: Tableau's content, firings and past durations."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from slotwise.api.inputs import Input
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.services.runs import history
from slotwise.services.setup import calendars, schedules, tasks
from slotwise.services.tableau import content

router = APIRouter(tags=["editing"])


class _InTableau(Input):
    environment: Name
    site: Name


class ContentQuery(_InTableau):
    type: content.ContentType
    search: str = Field(default="", max_length=1000, description="Words that the path holds")
    limit: int = Field(default=100, ge=1, le=10_000)


class FlowQuery(_InTableau):
    flow: str = Field(min_length=1, max_length=1000, description="Its path or its id")


class Previewing(Input):
    schedule: dict[str, Any]
    name: Name | None = Field(default=None, description="The schedule that it would replace")


class NameQuery(Input):
    name: Name = Field(description="site/task or site/chain")


class DurationsQuery(NameQuery):
    limit: int = Field(default=50, ge=1, le=1000)


@router.get("/content")
def list_content(
    backend: BackendDep, caller: CallerDep, query: Annotated[ContentQuery, Query()]
) -> content.ContentList:
    """Data sources, workbooks or flows, up to a minute old. A member gets only their own."""
    return content.list_content(backend, caller, **query.model_dump())


@router.get("/content/flow")
def describe_flow(
    backend: BackendDep, caller: CallerDep, query: Annotated[FlowQuery, Query()]
) -> content.FlowView:
    """A flow's output steps and parameters."""
    return content.describe_flow(backend, caller, **query.model_dump())


@router.get("/schedules")
def list_schedules(backend: BackendDep, caller: CallerDep) -> list[schedules.ScheduleView]:
    """Each schedule in words, with its next firing."""
    return schedules.list_schedules(backend, caller)


@router.get("/calendars")
def list_calendars(backend: BackendDep) -> list[calendars.CalendarView]:
    """Each calendar in words, with the holidays and worked weekend days of the coming year."""
    return calendars.list_calendars(backend)


@router.post("/schedule-preview")
def preview_schedule(
    backend: BackendDep, caller: CallerDep, body: Previewing
) -> schedules.SchedulePreview:
    """When a schedule would fire, and how crowded each hour of the week is. Nothing is saved."""
    return schedules.preview_schedule(backend, caller, body.schedule, body.name)


@router.get("/task-state")
def describe_task(
    backend: BackendDep, caller: CallerDep, query: Annotated[NameQuery, Query()]
) -> tasks.TaskDetail:
    """The state of one task or chain, with its last result and its inputs."""
    return tasks.describe_task(backend, caller, query.name)


@router.get("/durations")
def past_durations(
    backend: BackendDep, caller: CallerDep, query: Annotated[DurationsQuery, Query()]
) -> list[history.DurationView]:
    """How long the latest runs of a task or chain took, oldest first."""
    return history.past_durations(backend, caller, query.name, query.limit)
