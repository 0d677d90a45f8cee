"""Routes for the current state of environments, usage and tasks."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from slotwise.api.inputs import Input
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.services.capacity import environments
from slotwise.services.search import MAX_SEARCH_CHARS
from slotwise.services.setup import tasks

MAX_PAGE = 10_000

router = APIRouter(tags=["overview"])


class UsageQuery(Input):
    site: Name | None = None
    environment: Name | None = None


class TasksQuery(UsageQuery):
    name: Name | None = Field(default=None, description="site/task; may hold * and ?")
    stale: bool = Field(default=False, description="Only those with no success in two firings")
    paused: bool = False
    suspended: bool = False
    schedule: Name | None = None
    chains: bool | None = Field(default=None, description="Only chains or, if false, only tasks")
    search: str = Field(
        default="",
        max_length=MAX_SEARCH_CHARS,
        description="Words in the name, the owner or the content",
    )
    after: Name | None = Field(default=None, description="The last name of the page before")
    limit: int = Field(default=1000, ge=1, le=MAX_PAGE)


@router.get("/environments")
def list_environments(backend: BackendDep, caller: CallerDep) -> list[environments.EnvironmentView]:
    """Each environment's slots, queue and state."""
    return environments.list_environments(backend, caller)


@router.get("/usage")
def list_usage(
    backend: BackendDep, caller: CallerDep, query: Annotated[UsageQuery, Query()]
) -> list[environments.UsageView]:
    """The hours and slots that each site uses in each environment, beside its limits."""
    return environments.list_usage(backend, caller, query.site, query.environment)


@router.get("/tasks")
def list_tasks(
    backend: BackendDep, caller: CallerDep, query: Annotated[TasksQuery, Query()]
) -> list[tasks.TaskView]:
    """Tasks and chains, by name."""
    wanted = tasks.TaskFilter(**query.model_dump(exclude={"limit"}))
    return tasks.list_tasks(backend, caller, wanted, query.limit)
