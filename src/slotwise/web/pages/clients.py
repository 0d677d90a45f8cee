"""The admins' page for API clients."""

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.fields import values
from slotwise.config.fields.times import duration_s
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.people import clients
from slotwise.web.forms.simple import SimpleForm
from slotwise.web.inputs import FormDep
from slotwise.web.rendering import redirect, render

router = APIRouter(prefix="/admin/clients")


@router.get("")
def list_clients(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    return _page(request, backend, caller, SimpleForm())


@router.post("")
def create(request: Request, backend: BackendDep, caller: CallerDep, form: FormDep) -> Response:
    """The token is shown in this reply alone, so that it passes through no address or cookie."""
    typed = SimpleForm(form)
    with typed.collect_errors():
        lasts_s = (
            values.read_at("expires_at", duration_s, typed["lasts"]) if typed["lasts"] else None
        )
        expires_at = None if lasts_s is None else backend.database.now() + lasts_s
        name, role, sites = typed["name"], typed.role(), typed.get_list("sites")
        made = clients.create_client(backend, caller, name, role, sites, expires_at)
        return _page(request, backend, caller, SimpleForm(), made)
    return _page(request, backend, caller, typed)


@router.post("/{name}/revoke")
def revoke(request: Request, backend: BackendDep, caller: CallerDep, name: Name) -> Response:
    clients.revoke_client(backend, caller, name)
    return redirect(request, "/admin/clients", flash=f"Revoked {name}.")


def _page(
    request: Request,
    backend: Backend,
    caller: Caller,
    typed: SimpleForm,
    made: clients.NewClientView | None = None,
) -> Response:
    listed = clients.list_clients(backend, caller)
    return render(
        request,
        "access/clients.html",
        status_code=typed.status,
        clients=listed,
        typed=typed,
        made=made,
    )
