"""The schedules, and the form for one with its preview."""

from datetime import datetime
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.errors import ConfigError
from slotwise.config.keys import SETTINGS, Key, default_zone
from slotwise.services import access
from slotwise.services.backend import Backend
from slotwise.services.setup import calendars, editing, schedules
from slotwise.web.forms import deleting, documents
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_existing, bind_new, render_form
from slotwise.web.forms.fields import first_value
from slotwise.web.forms.form import Form, format_problem
from slotwise.web.forms.schedule import schedule_form
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import redirect, render, viewer_zone

router = APIRouter(prefix="/schedules")


@router.get("")
def list_schedules(
    request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep
) -> Response:
    rows = schedules.list_schedules(backend, caller, site)
    ends = calendars.running_out(backend, caller)
    return render(request, "editing/schedules.html", rows=rows, ends=ends)


@router.get("/new")
def new_schedule(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    access.require_admin(caller, "create a schedule")
    # Suggest the viewer's zone only if the set-up has no zone of its own.
    has_zone = "timezone" in editing.read_document(backend, caller, SETTINGS)[0]
    initial = {"daily": "05:00", "timezone": None if has_zone else viewer_zone(request).key}
    return _page(request, bind_new(_form(backend, is_new=True), initial))


@router.post("/new")
def create_schedule(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    access.require_admin(caller, "create a schedule")
    result = documents.create(backend, caller, "schedule", _form(backend, is_new=True), typed, {})
    if isinstance(result, BoundForm):
        return _page(request, result)
    return redirect(request, "/schedules", flash=f"Created {result.name}.")


@router.post("/preview")
def preview_schedule(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    """Previews a schedule as it is typed, so an incomplete pattern gets a hint, not an error."""
    access.require_admin(caller, "change schedules")
    body, problems = _form(backend).read(typed, {})
    preview, waiting_for = None, "Fill in the pattern to see when it fires."
    try:
        if not problems:
            preview = schedules.preview_schedule(
                backend, caller, body, first_value(typed, "replaces")
            )
    except ConfigError as error:
        waiting_for = format_problem(error.problems[0])
    zones = dict.fromkeys([ZoneInfo(preview.timezone), viewer_zone(request)] if preview else [])
    firings = [
        [datetime.fromtimestamp(at, zone) for zone in zones]
        for at in (preview.firings if preview else ())
    ]
    return render(
        request, "editing/preview.html", preview=preview, waiting_for=waiting_for, firings=firings
    )


@router.get("/{name}/edit")
def edit_schedule(request: Request, backend: BackendDep, caller: CallerDep, name: Name) -> Response:
    access.require_admin(caller, "change schedules")
    key = Key("schedule", name)
    body, version = editing.read_document(backend, caller, key)
    return _page(request, bind_existing(_form(backend), body, version, key), name)


@router.post("/{name}/edit")
def save_schedule(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep, name: Name
) -> Response:
    access.require_admin(caller, "change schedules")
    result = documents.update(
        backend, caller, Key("schedule", name), lambda _: _form(backend), typed
    )
    if isinstance(result, BoundForm):
        return _page(request, result, name)
    return redirect(request, "/schedules", flash=f"Saved {name}.")


@router.post("/{name}/delete")
def delete_schedule(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep, name: Name
) -> Response:
    access.require_admin(caller, "change schedules")
    key, page = Key("schedule", name), f"/schedules/{name}/edit"
    return deleting.delete(request, backend, caller, key, typed, page=page, home="/schedules")


def _form(backend: Backend, *, is_new: bool = False) -> Form:
    zone = default_zone(backend.documents())
    return schedule_form(zone, calendars.calendar_names(backend), is_new=is_new)


def _page(request: Request, bound: BoundForm, name: str = "") -> Response:
    return render_form(request, "editing/schedule_form.html", bound, name=name)
