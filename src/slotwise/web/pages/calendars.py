"""The calendars, and the form for one with its preview."""

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config import public_holidays
from slotwise.config.errors import ConfigError
from slotwise.config.keys import Key
from slotwise.services import access
from slotwise.services.setup import calendars, editing
from slotwise.web.forms import deleting, documents
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_existing, bind_new, render_form
from slotwise.web.forms.calendar import calendar_form
from slotwise.web.forms.form import Form, format_problem
from slotwise.web.rendering import redirect, render

router = APIRouter(prefix="/calendars")


@router.get("")
def list_calendars(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    rows, ends = calendars.list_calendars(backend), calendars.running_out(backend, caller)
    return render(request, "editing/calendars.html", rows=rows, ends=ends)


@router.get("/new")
def new_calendar(request: Request, caller: CallerDep) -> Response:
    access.require_admin(caller, "create a calendar")
    return _page(request, bind_new(_form(is_new=True), {}))


@router.post("/new")
def create_calendar(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    access.require_admin(caller, "create a calendar")
    result = documents.create(backend, caller, "calendar", _form(is_new=True), typed, {})
    if isinstance(result, BoundForm):
        return _page(request, result)
    return redirect(request, "/calendars", flash=f"Created {result.name}.")


@router.post("/preview")
def preview_calendar(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    """Previews a calendar as it is typed, so a value that is not whole yet gets a hint."""
    access.require_admin(caller, "change calendars")
    preview, waiting_for = None, ""
    try:
        preview = calendars.preview_calendar(backend, _form().read(typed, {})[0])
    except ConfigError as error:
        waiting_for = format_problem(error.problems[0])
    return render(
        request, "editing/calendar_preview.html", preview=preview, waiting_for=waiting_for
    )


@router.get("/{name}/edit")
def edit_calendar(request: Request, backend: BackendDep, caller: CallerDep, name: Name) -> Response:
    access.require_admin(caller, "change calendars")
    key = Key("calendar", name)
    body, version = editing.read_document(backend, caller, key)
    return _page(request, bind_existing(_form(), body, version, key), name)


@router.post("/{name}/edit")
def save_calendar(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep, name: Name
) -> Response:
    access.require_admin(caller, "change calendars")
    result = documents.update(backend, caller, Key("calendar", name), lambda _: _form(), typed)
    if isinstance(result, BoundForm):
        return _page(request, result, name)
    return redirect(request, "/calendars", flash=f"Saved {name}.")


@router.post("/{name}/delete")
def delete_calendar(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep, name: Name
) -> Response:
    access.require_admin(caller, "change calendars")
    key, page = Key("calendar", name), f"/calendars/{name}/edit"
    return deleting.delete(request, backend, caller, key, typed, page=page, home="/calendars")


def _form(*, is_new: bool = False) -> Form:
    countries = sorted({place.name for place in public_holidays.countries().values()})
    markets = sorted({place.code for place in public_holidays.markets().values()})
    return calendar_form(countries, markets, is_new=is_new)


def _page(request: Request, bound: BoundForm, name: str = "") -> Response:
    return render_form(request, "editing/calendar_form.html", bound, name=name)
