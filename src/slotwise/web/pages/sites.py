"""The page on which a site's managers set its addresses, and pause or resume it."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.keys import Key
from slotwise.core.model.state import Scope
from slotwise.services.backend import Backend
from slotwise.services.operations import controls
from slotwise.services.setup import editing
from slotwise.web.forms import documents
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_existing, render_form
from slotwise.web.forms.settings import SITE_FORM
from slotwise.web.rendering import redirect

router = APIRouter()


@router.get("/sites/{name}")
def edit_site(request: Request, backend: BackendDep, caller: CallerDep, name: Name) -> Response:
    body, version = editing.read_document(backend, caller, Key("site", name))
    return _page(request, backend, name, bind_existing(SITE_FORM, body, version))


@router.post("/sites/{name}")
def save_site(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep, name: Name
) -> Response:
    result = documents.update(backend, caller, Key("site", name), lambda _: SITE_FORM, typed)
    if isinstance(result, BoundForm):
        return _page(request, backend, name, result)
    return redirect(request, f"/sites/{name}", flash=f"Saved {name}.")


@router.post("/sites/{name}/{verb}")
def pause_or_resume_site(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    name: Name,
    verb: Literal["pause", "resume"],
) -> Response:
    controls.set_paused(backend, caller, Scope.SITE, [name], paused=verb == "pause")
    return redirect(request, f"/sites/{name}", flash=f"{verb.title()}d {name}.")


def _page(request: Request, backend: Backend, name: str, bound: BoundForm) -> Response:
    return render_form(
        request,
        "editing/site.html",
        bound,
        name=name,
        is_paused=controls.is_site_paused(backend, request.user, name),
    )
