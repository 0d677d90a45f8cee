"""Each site's limits and hours, and the form that changes a default or one site's own."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.keys import Body, Key
from slotwise.services import access
from slotwise.services.backend import Backend
from slotwise.services.capacity import advice, hours
from slotwise.services.setup import editing
from slotwise.web.forms import documents
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_existing, render_form
from slotwise.web.forms.form import Form
from slotwise.web.forms.limits import limits_form
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import redirect, render

_PAGE_ROWS = 25
_ADVICE_TIMEOUT_S = 0.3  # what takes longer comes with a later poll

router = APIRouter()

SiteOfLimits = Annotated[Name | None, Query(alias="of")]


@router.get("/limits")
def show_limits(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    site: SiteDep,
    after: Name | None = None,
) -> Response:
    found = hours.list_hours(backend, caller, site, after, _PAGE_ROWS + 1)
    has_more = bool(found) and len(found[0].sites) > _PAGE_ROWS
    return render(
        request,
        "limits.html",
        environments=[each.model_copy(update={"sites": each.sites[:_PAGE_ROWS]}) for each in found],
        after=after,
        next_after=found[0].sites[_PAGE_ROWS - 1].site if has_more else None,
        report=advice.report(backend, caller, site, _ADVICE_TIMEOUT_S),
    )


@router.get("/limits/edit")
def edit_limits(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    environment: Name,
    site: SiteOfLimits = None,
) -> Response:
    access.require_admin(caller, "change limits")
    key = Key("environment", environment)
    body, version = editing.read_document(backend, caller, key)
    bound = bind_existing(_form(backend, site, body), body, version, key)
    return _page(request, bound, environment, site)


@router.post("/limits/edit")
def save_limits(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    typed: FormValuesDep,
    environment: Name,
    site: SiteOfLimits = None,
    after: Name | None = None,
) -> Response:
    access.require_admin(caller, "change limits")
    key = Key("environment", environment)
    result = documents.update(backend, caller, key, partial(_form, backend, site), typed)
    if isinstance(result, BoundForm):
        return _page(request, result, environment, site)
    whose = f"The limits of {site}" if site else "The default limits"
    done = f"{whose} on {environment} are saved, and in force."
    flash = done if result.has_changed else "Nothing was changed."
    return redirect(request, "/limits", flash, after=after)


def _form(backend: Backend, site: str | None, body: Body) -> Form:
    return limits_form(body, site, sorted(backend.setup().sites))


def _page(request: Request, bound: BoundForm, environment: str, site: str | None) -> Response:
    return render_form(request, "limits_form.html", bound, environment=environment, of_site=site)
