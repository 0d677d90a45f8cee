"""The admin's page of environments, with the switch."""

from fastapi import APIRouter, Depends, Request, Response

from slotwise.config.errors import refusal
from slotwise.config.keys import Body, Key
from slotwise.core.memory import Scope
from slotwise.core.refusals import NotFound
from slotwise.services import access, controls, editing, environments
from slotwise.web.editors import saving
from slotwise.web.editors.environment import TITLES, environment_form
from slotwise.web.editors.fields import first
from slotwise.web.editors.form import Form
from slotwise.web.editors.saving import Sheet, TheTyped
from slotwise.web.inputs import Name, TheBackend, TheCaller
from slotwise.web.rendering import redirect, render

_HOME = "/admin/environments"


async def _admins_only(caller: TheCaller) -> None:
    access.require_admin(caller, "manage environments")


router = APIRouter(dependencies=[Depends(_admins_only)])


@router.get(_HOME)
def list_environments(request: Request, backend: TheBackend, caller: TheCaller) -> Response:
    return render(
        request,
        "editing/environments.html",
        rows=environments.list_environments(backend, caller),
        state=controls.server_state(backend, caller),
        titles=TITLES,
    )


@router.post("/admin/switch")
def switch(request: Request, backend: TheBackend, caller: TheCaller, typed: TheTyped) -> Response:
    to = first(typed, "to")
    if to not in ("on", "off"):
        raise refusal("the switch is either on or off")
    controls.set_switch(backend, caller, off=to == "off")
    return redirect(request, _HOME, flash=f"Slotwise is switched {to}.")


@router.get(_HOME + "/new")
def new_environment(request: Request, type: str = "tableau") -> Response:
    return _page(request, saving.blank(_new_form(type), {}), type=type)


@router.post(_HOME + "/new")
def create_environment(
    request: Request, backend: TheBackend, caller: TheCaller, typed: TheTyped, type: str = "tableau"
) -> Response:
    result = saving.create(backend, caller, "environment", _new_form(type), typed, {"type": type})
    if isinstance(result, Sheet):
        return _page(request, result, type=type)
    return redirect(request, _HOME, flash=f"Created {result.name}.")


@router.get(_HOME + "/{name}/edit")
def edit_environment(
    request: Request, backend: TheBackend, caller: TheCaller, name: Name
) -> Response:
    body, version = editing.read_document(backend, caller, Key("environment", name))
    return _page(request, saving.opened(_form(body), body, version), name)


@router.post(_HOME + "/{name}/edit")
def save_environment(
    request: Request, backend: TheBackend, caller: TheCaller, typed: TheTyped, name: Name
) -> Response:
    result = saving.update(backend, caller, Key("environment", name), _form, typed)
    if isinstance(result, Sheet):
        return _page(request, result, name)
    return redirect(request, _HOME, flash=f"Saved {name}.")


@router.post(_HOME + "/{name}/delete")
def delete_environment(
    request: Request, backend: TheBackend, caller: TheCaller, name: Name
) -> Response:
    saving.delete(backend, caller, Key("environment", name))
    return redirect(request, _HOME, flash=f"Deleted {name}.")


@router.post(_HOME + "/{name}/pause")
def pause_environment(
    request: Request, backend: TheBackend, caller: TheCaller, name: Name
) -> Response:
    controls.set_paused(backend, caller, Scope.ENVIRONMENT, [name], paused=True)
    return redirect(request, _HOME, flash=f"Paused {name}.")


@router.post(_HOME + "/{name}/resume")
def resume_environment(
    request: Request, backend: TheBackend, caller: TheCaller, name: Name
) -> Response:
    controls.set_paused(backend, caller, Scope.ENVIRONMENT, [name], paused=False)
    return redirect(request, _HOME, flash=f"Resumed {name}.")


def _new_form(type: str) -> Form:
    if type not in TITLES:
        raise NotFound("There is no such type of environment.")
    return environment_form(type, is_new=True)


def _form(body: Body) -> Form:
    return environment_form(body["type"], is_new=False)


def _page(request: Request, sheet: Sheet, name: str = "", type: str = "") -> Response:
    return render(
        request,
        "editing/environment_form.html",
        status_code=sheet.status,
        sheet=sheet,
        name=name,
        type=type,
        titles=TITLES,
    )
