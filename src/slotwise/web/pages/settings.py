"""The admins' page for the settings."""

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.config.keys import SETTINGS
from slotwise.services.backend import Backend
from slotwise.services.setup import editing
from slotwise.services.tableau.sites import tableau_environment_names
from slotwise.web.forms import documents
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_existing, render_form
from slotwise.web.forms.form import Form
from slotwise.web.forms.settings import settings_form
from slotwise.web.rendering import redirect

_HOME = "/admin/settings"

router = APIRouter()


@router.get(_HOME)
def edit_settings(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    body, version = editing.read_document(backend, caller, SETTINGS)
    return _page(request, bind_existing(_form(backend), body, version, SETTINGS))


@router.post(_HOME)
def save_settings(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    result = documents.update(backend, caller, SETTINGS, lambda _: _form(backend), typed)
    if isinstance(result, BoundForm):
        return _page(request, result)
    return redirect(request, _HOME, flash="Saved the settings.")


def _form(backend: Backend) -> Form:
    return settings_form(tableau_environment_names(backend.setup()), backend.documents())


def _page(request: Request, bound: BoundForm) -> Response:
    return render_form(request, "editing/settings.html", bound)
