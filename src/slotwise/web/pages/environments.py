"""The admins' pages for environments, and the switch that turns Slotwise off."""

from fastapi import APIRouter, Depends, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.errors import config_error
from slotwise.config.keys import Body, Key
from slotwise.core.model.refusals import NotFound
from slotwise.services import access
from slotwise.services.capacity import environments
from slotwise.services.operations import controls
from slotwise.services.setup import editing
from slotwise.web.forms import deleting, documents
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_existing, bind_new, render_form
from slotwise.web.forms.environment import TITLES, environment_form
from slotwise.web.forms.fields import first_value
from slotwise.web.forms.form import Form
from slotwise.web.rendering import redirect, render

_HOME = "/admin/environments"


async def _admins_only(caller: CallerDep) -> None:
    access.require_admin(caller, "manage environments")


router = APIRouter(dependencies=[Depends(_admins_only)])


@router.get(_HOME)
def list_environments(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    return render(
        request,
        "editing/environments.html",
        rows=environments.list_environments(backend, caller),
        state=controls.server_state(backend, caller),
        titles=TITLES,
    )


@router.post("/admin/switch")
def switch(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    to = first_value(typed, "to")
    if to not in ("on", "off"):
        raise config_error("the switch is either on or off")
    controls.set_switch(backend, caller, off=to == "off")
    return redirect(request, _HOME, flash=f"Slotwise is switched {to}.")


@router.get(_HOME + "/new")
def new_environment(request: Request, type: str = "tableau") -> Response:
    return _page(request, bind_new(_new_form(type), {}), type=type)


@router.post(_HOME + "/new")
def create_environment(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    typed: FormValuesDep,
    type: str = "tableau",
) -> Response:
    result = documents.create(
        backend, caller, "environment", _new_form(type), typed, {"type": type}
    )
    if isinstance(result, BoundForm):
        return _page(request, result, type=type)
    return redirect(request, _HOME, flash=f"Created {result.name}.")


@router.get(_HOME + "/{name}/edit")
def edit_environment(
    request: Request, backend: BackendDep, caller: CallerDep, name: Name
) -> Response:
    key = Key("environment", name)
    body, version = editing.read_document(backend, caller, key)
    return _page(request, bind_existing(_form(body), body, version, key), name)


@router.post(_HOME + "/{name}/edit")
def save_environment(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep, name: Name
) -> Response:
    result = documents.update(backend, caller, Key("environment", name), _form, typed)
    if isinstance(result, BoundForm):
        return _page(request, result, name)
    return redirect(request, _HOME, flash=f"Saved {name}.")


@router.post(_HOME + "/{name}/delete")
def delete_environment(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep, name: Name
) -> Response:
    key, page = Key("environment", name), f"{_HOME}/{name}/edit"
    return deleting.delete(request, backend, caller, key, typed, page=page, home=_HOME)


def _new_form(type: str) -> Form:
    if type not in TITLES:
        raise NotFound("There is no such type of environment.")
    return environment_form(type, is_new=True)


def _form(body: Body) -> Form:
    return environment_form(body["type"], is_new=False)


def _page(request: Request, bound: BoundForm, name: str = "", type: str = "") -> Response:
    return render_form(
        request, "editing/environment_form.html", bound, name=name, type=type, titles=TITLES
    )
