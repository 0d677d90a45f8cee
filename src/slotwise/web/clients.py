"""The admins' page for API clients."""

from fastapi import APIRouter, Request, Response

from slotwise.config import values
from slotwise.config.times import duration_s
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.people import clients
from slotwise.web.inputs import Name, TheBackend, TheCaller, TheForm
from slotwise.web.rendering import redirect, render
from slotwise.web.typed import Typed

router = APIRouter(prefix="/admin/clients")


@router.get("")
def list_clients(request: Request, backend: TheBackend, caller: TheCaller) -> Response:
    return _page(request, backend, caller, Typed())


@router.post("")
def create(request: Request, backend: TheBackend, caller: TheCaller, form: TheForm) -> Response:
    """The token is shown in this reply alone, so that it passes through no address or cookie."""
    typed = Typed(form)
    with typed.checked():
        lasts_s = values.at("expires_at", duration_s, typed["lasts"]) if typed["lasts"] else None
        expires_at = None if lasts_s is None else backend.database.now() + lasts_s
        name, role, sites = typed["name"], typed.role(), typed.several("sites")
        made = clients.create_client(backend, caller, name, role, sites, expires_at)
        return _page(request, backend, caller, Typed(), made)
    return _page(request, backend, caller, typed)


@router.post("/{name}/revoke")
def revoke(request: Request, backend: TheBackend, caller: TheCaller, name: Name) -> Response:
    clients.revoke_client(backend, caller, name)
    return redirect(request, "/admin/clients", flash=f"Revoked {name}.")


def _page(
    request: Request,
    backend: Backend,
    caller: Caller,
    typed: Typed,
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
