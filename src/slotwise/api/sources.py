"""Routes for the state of sources and their tables, and for the hosts that none of them names."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from slotwise.api.inputs import Input
from slotwise.api.overview import MAX_PAGE
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.services.search import MAX_SEARCH_CHARS
from slotwise.services.sources import hosts, listing, tables

router = APIRouter(tags=["sources"])


class SourcesQuery(Input):
    site: Name | None = Field(default=None, description="Only those that its work uses")


class HostsQuery(SourcesQuery):
    limit: int = Field(default=1000, ge=1, le=MAX_PAGE)


class SourceQuery(Input):
    name: Name
    after: Name | None = Field(default=None, description="The `next_after` of the page before")
    limit: int = Field(default=1000, ge=1, le=MAX_PAGE, description="Of its tasks")


class TablesQuery(Input):
    name: Name
    search: str = Field(
        default="", max_length=MAX_SEARCH_CHARS, description="Words in the name, or a pattern"
    )
    state: tables.LoadState | None = None
    after: str | None = Field(
        default=None,
        max_length=tables.MAX_CURSOR_CHARS,
        description="The `next_after` of the page before",
    )
    limit: int = Field(default=1000, ge=1, le=MAX_PAGE)


@router.get("/sources")
def list_sources(
    backend: BackendDep, caller: CallerDep, query: Annotated[SourcesQuery, Query()]
) -> list[listing.SourceView]:
    """Each source's use, queue and state."""
    return listing.list_sources(backend, caller, query.site)


@router.get("/source-state")
def describe_source(
    backend: BackendDep, caller: CallerDep, query: Annotated[SourceQuery, Query()]
) -> listing.SourceDetail:
    """The state of one source, with its runs, its tasks and its coming closures."""
    return listing.describe_source(backend, caller, query.name, query.after, query.limit)


@router.get("/source-tables")
def list_tables(
    backend: BackendDep, caller: CallerDep, query: Annotated[TablesQuery, Query()]
) -> tables.TablePage:
    """A source's tables by name, with their latest loads and their readers."""
    wanted = tables.TableFilter(query.search, query.state, query.after)
    return tables.list_tables(backend, caller, query.name, wanted, query.limit)


@router.get("/unnamed-hosts")
def list_unnamed_hosts(
    backend: BackendDep, caller: CallerDep, query: Annotated[HostsQuery, Query()]
) -> hosts.UnnamedHosts:
    """The hosts that tasks connect to and that no source names, the busiest first."""
    return hosts.list_unnamed_hosts(backend, caller, query.site, query.limit)
