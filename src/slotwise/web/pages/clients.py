"""The admins' page for API clients."""

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.fields import values
from slotwise.config.fields.times import duration_s
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.people import clients
from slotwise.web.forms.accounts import CLIENT_FORM, read_role
from slotwise.web.forms.bound import BoundForm, FormValuesDep, render_form
from slotwise.web.rendering import redirect

router = APIRouter(prefix="/admin/clients")


@router.get("")
def list_clients(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    return _page(request, backend, caller, BoundForm(CLIENT_FORM))


@router.post("")
def create(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    """Shows the token in this reply, without a redirect, so that no URL or cookie holds it."""
    bound = BoundForm(CLIENT_FORM, typed)
    with bound.collect_errors():
        lasts = bound.text("lasts")
        lasts_s = values.read_at("expires_at", duration_s, lasts) if lasts else None
        expires_at = None if lasts_s is None else backend.database.now() + lasts_s
        name, role, sites = bound.text("name"), read_role(bound), typed.get("sites", [])
        sources = typed.get("sources", [])
        client = clients.create_client(backend, caller, name, role, sites, expires_at, sources)
        return _page(request, backend, caller, BoundForm(CLIENT_FORM), client)
    return _page(request, backend, caller, bound)


@router.post("/{name}/revoke")
def revoke(request: Request, backend: BackendDep, caller: CallerDep, name: Name) -> Response:
    clients.revoke_client(backend, caller, name)
    return redirect(request, "/admin/clients", flash=f"Revoked {name}.")


def _page(
    request: Request,
    backend: Backend,
    caller: Caller,
    bound: BoundForm,
    client: clients.NewClientView | None = None,
) -> Response:
    listed = clients.list_clients(backend, caller)
    sources = sorted(backend.setup().sources)
    return render_form(
        request, "access/clients.html", bound, clients=listed, client=client, sources=sources
    )
