"""The list of sources, the page of each one, and the admins' form for one."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.fields.bounded import BoundedModel
from slotwise.config.keys import Key, default_zone
from slotwise.services import access
from slotwise.services.backend import Backend
from slotwise.services.loads import namespaces
from slotwise.services.loads.listing import list_loads
from slotwise.services.search import MAX_SEARCH_CHARS
from slotwise.services.setup import editing
from slotwise.services.sources import hosts, listing, tables
from slotwise.store.loads import LoadFilter
from slotwise.web.forms import deleting, documents
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_existing, bind_new, render_form
from slotwise.web.forms.form import Form
from slotwise.web.forms.source import source_form
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import redirect, render

_LISTED_HOSTS = 100
_LISTED_TASKS = 25
_LISTED_TABLES = 25
_LISTED_LOADS = 15
_FORMS = "/admin/sources"  # not /sources, where a source may be called "new"

router = APIRouter()


class SourceQuery(BoundedModel):
    after: Name | None = None  # of its tasks
    search: str = Field(default="", max_length=MAX_SEARCH_CHARS)
    state: tables.LoadState | Literal[""] = ""
    after_table: str | None = Field(default=None, max_length=tables.MAX_CURSOR_CHARS)


async def _require_admin(caller: CallerDep) -> None:
    access.require_admin(caller, "change sources")


_FOR_ADMINS = [Depends(_require_admin)]


@router.get("/sources")
def list_sources(
    request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep
) -> Response:
    # The hosts' hours take a week's runs to add up, so a page that only polls does without them.
    shows_hosts = access.sees_source_details(caller) and "hx-request" not in request.headers
    return render(
        request,
        "sources/list.html",
        sources=listing.list_sources(backend, caller, site),
        unnamed=hosts.list_unnamed_hosts(backend, caller, site, _LISTED_HOSTS)
        if shows_hosts
        else None,
        skipped=namespaces.list_skipped_outputs(backend, caller)
        if shows_hosts and not site
        else (),
        now=backend.database.now(),
    )


@router.get("/sources/{name}")
def show_source(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    name: Name,
    query: Annotated[SourceQuery, Query()],
) -> Response:
    source = listing.describe_source(backend, caller, name, query.after, _LISTED_TASKS)
    page = partial(render, request, "sources/source.html", source=source, query=query)
    if request.headers.get("hx-trigger") == "source":  # the top of the page polls by itself
        return page(tables=None)
    wanted = tables.TableFilter(query.search, query.state or None, query.after_table)
    return page(
        tables=tables.list_tables(backend, caller, name, wanted, _LISTED_TABLES),
        recent=list_loads(backend, caller, [name], None, LoadFilter(), _LISTED_LOADS),
    )


@router.get(_FORMS + "/new", dependencies=_FOR_ADMINS)
def new_source(request: Request, backend: BackendDep, host: Name | None = None) -> Response:
    return _page(request, bind_new(_form(backend, is_new=True), {"hosts": host and [host]}))


@router.post(_FORMS + "/new", dependencies=_FOR_ADMINS)
def create_source(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    result = documents.create(backend, caller, "source", _form(backend, is_new=True), typed, {})
    if isinstance(result, BoundForm):
        return _page(request, result)
    # The list of one site leaves out a source that the site does not use.
    return redirect(request, "/sources", flash=f"Created {result.name}.", site=None)


@router.get(_FORMS + "/{name}/edit", dependencies=_FOR_ADMINS)
def edit_source(request: Request, backend: BackendDep, caller: CallerDep, name: Name) -> Response:
    key = Key("source", name)
    body, version = editing.read_document(backend, caller, key)
    return _page(request, bind_existing(_form(backend), body, version, key), name)


@router.post(_FORMS + "/{name}/edit", dependencies=_FOR_ADMINS)
def save_source(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep, name: Name
) -> Response:
    result = documents.update(backend, caller, Key("source", name), lambda _: _form(backend), typed)
    if isinstance(result, BoundForm):
        return _page(request, result, name)
    return redirect(request, f"/sources/{name}", flash=f"Saved {name}.")


@router.post(_FORMS + "/{name}/delete", dependencies=_FOR_ADMINS)
def delete_source(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep, name: Name
) -> Response:
    key, page = Key("source", name), f"{_FORMS}/{name}/edit"
    return deleting.delete(request, backend, caller, key, typed, page=page, home="/sources")


def _form(backend: Backend, *, is_new: bool = False) -> Form:
    return source_form(default_zone(backend.documents()), is_new=is_new)


def _page(request: Request, bound: BoundForm, name: str = "") -> Response:
    return render_form(request, "sources/form.html", bound, name=name)
