"""The types of what pages take."""

import unicodedata
from typing import Annotated

from fastapi import Depends, Request
from pydantic import AfterValidator, Field
from starlette.datastructures import FormData

from slotwise.config.fields import values
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.capacity.view_filter import require_site


def normalize_name(typed: str) -> str:
    return unicodedata.normalize("NFC", values.line(typed))


Name = Annotated[
    str, Field(max_length=2 * values.MAX_NAME_CHARS + 1), AfterValidator(normalize_name)
]


def site_in_query(request: Request) -> str:
    """Each link on a page repeats it, so one that is too long to be a site is cut short."""
    typed = unicodedata.normalize("NFC", request.query_params.get("site", "").strip())
    return typed[: values.MAX_NAME_CHARS + 1]


def chosen_site(request: Request, caller: Caller) -> str | None:
    """The switcher's site, unchecked. None is all sites, which only an admin has."""
    if site := site_in_query(request):
        return site
    return None if caller.is_admin else min(caller.roles, default=None)


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _caller(request: Request) -> Caller:
    caller: Caller = request.user
    return caller


async def _form(request: Request) -> FormData:
    return await request.form(max_files=0)


BackendDep = Annotated[Backend, Depends(_backend)]
CallerDep = Annotated[Caller, Depends(_caller)]
FormDep = Annotated[FormData, Depends(_form)]


def _site(request: Request, backend: BackendDep, caller: CallerDep) -> str | None:
    site = chosen_site(request, caller)
    require_site(backend.snapshots.definitions().setup, caller, site)
    return site


SiteDep = Annotated[str | None, Depends(_site)]
