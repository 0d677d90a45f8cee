"""The admins' pages that list, add and delete sites, and the page of one site's managers."""

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.errors import ConfigError
from slotwise.config.fields import values
from slotwise.config.keys import Key
from slotwise.config.sites import likeness
from slotwise.core.model.refusals import Conflict, Unavailable
from slotwise.core.model.state import Scope
from slotwise.services import access, pauses
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup import edit_rules, editing, sites
from slotwise.web.forms import documents
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_existing, render_form
from slotwise.web.forms.fields import NameField
from slotwise.web.forms.form import Form
from slotwise.web.forms.settings import site_form
from slotwise.web.rendering import redirect, render

_PAGE_ROWS = 200
_NEW_SITE_FORM = Form.of(NameField("name", "Name"))

router = APIRouter()


@router.get("/admin/sites")
def list_sites(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    return _list_page(request, backend, caller, BoundForm(_NEW_SITE_FORM))


@router.post("/admin/sites")
def add_site(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    access.require_admin(caller, "add a site")
    bound = BoundForm(_NEW_SITE_FORM, typed)
    with bound.collect_errors(Conflict, Unavailable):
        name = values.read_at("name", values.work_name, bound.text("name"))
        try:
            editing.save_document(backend, caller, Key("site", name), {}, None)
        except ConfigError as error:  # the name is all that a new site has
            raise ConfigError(it.under(("name",)) for it in error.problems) from None
        return redirect(request, f"/sites/{name}", flash=f"Added {name}.", site=name)
    return _list_page(request, backend, caller, bound)


@router.get("/admin/sites/{name}/delete")
def confirm_deletion(request: Request, backend: BackendDep, name: Name) -> Response:
    return _deletion_page(request, backend, name)


@router.post("/admin/sites/{name}/delete")
def delete_site(request: Request, backend: BackendDep, caller: CallerDep, name: Name) -> Response:
    access.require_admin(caller, "delete a site")
    try:
        editing.delete_document(backend, caller, Key("site", name))
    except ConfigError:  # it is not empty, and the page says what is in it
        return _deletion_page(request, backend, name, 409)
    return redirect(request, "/admin/sites", flash=f"Deleted {name}.", site=None)


@router.get("/sites/{name}")
def edit_site(request: Request, backend: BackendDep, caller: CallerDep, name: Name) -> Response:
    key = Key("site", name)
    body, version = editing.read_document(backend, caller, key)
    return _page(request, backend, name, bind_existing(_form_for(caller), body, version, key))


@router.post("/sites/{name}")
def save_site(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep, name: Name
) -> Response:
    result = documents.update(
        backend, caller, Key("site", name), lambda _: _form_for(caller), typed
    )
    if isinstance(result, BoundForm):
        return _page(request, backend, name, result)
    done = f"Saved {name}." if result.has_changed else "Nothing was changed."
    return redirect(request, f"/sites/{name}", flash=done)


def _form_for(caller: Caller) -> Form:
    return site_form(may_set_rule=edit_rules.may_set_on_site(caller, "unused"))


def _list_page(request: Request, backend: Backend, caller: Caller, bound: BoundForm) -> Response:
    wanted = request.query_params.get("name", "").strip()
    listed, part = sites.list_sites(backend, caller), likeness(wanted)
    found = [it for it in listed.sites if part in likeness(it.name)]
    return render_form(
        request,
        "editing/sites.html",
        bound,
        rows=found[:_PAGE_ROWS],
        total=len(found),
        wanted=wanted,
        left_behind=listed.left_behind,
    )


def _deletion_page(request: Request, backend: Backend, name: str, status: int = 200) -> Response:
    context = {"name": name, "deletion": sites.describe_deletion(backend, request.user, name)}
    return render(request, "editing/site_deletion.html", status_code=status, **context)


def _page(request: Request, backend: Backend, name: str, bound: BoundForm) -> Response:
    return render_form(
        request,
        "editing/site.html",
        bound,
        name=name,
        has_work=sites.has_work(backend, request.user, name),
        pause=pauses.describe(backend, request.user, Scope.SITE, name),
    )
