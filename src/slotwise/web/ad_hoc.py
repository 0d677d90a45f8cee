"""The page that runs content with no task."""

from dataclasses import replace
from typing import Literal

from fastapi import APIRouter, Request, Response

from slotwise.config.errors import ConfigError, Problem
from slotwise.config.keys import Key
from slotwise.core.refusals import NotFound, Unavailable
from slotwise.executors.tableau.content import Target
from slotwise.services import edit_rules
from slotwise.services.access import Caller, Forbidden
from slotwise.services.backend import Backend
from slotwise.services.tableau import ad_hoc
from slotwise.web.editors import saving
from slotwise.web.editors.fields import Choice, Naming, Variant, first
from slotwise.web.editors.form import Form, Group, sentence
from slotwise.web.editors.kinds.base import content
from slotwise.web.editors.saving import Sheet, TheTyped
from slotwise.web.editors.work import environments_for
from slotwise.web.inputs import TheBackend, TheCaller, TheSite
from slotwise.web.rendering import redirect, render

_TYPES = {"datasource": "Data source", "workbook": "Workbook", "flow": "Flow"}
_MODES: dict[str, Literal["full", "incremental"]] = {"full": "full", "incremental": "incremental"}
_MODE = Choice(
    "mode",
    "Mode",
    (("", "Choose"), ("full", "Full"), ("incremental", "Incremental")),
    hint="A refresh is full unless you choose. A flow needs the choice.",
)
_STATUSES = {ConfigError: 422, Forbidden: 403, NotFound: 404, Unavailable: 503}

router = APIRouter()


@router.get("/tasks/run-content")
def ask(request: Request, backend: TheBackend, caller: TheCaller, site: TheSite) -> Response:
    form = _form(backend, caller, site or "")
    start = {"site": site, "environment": next(iter(environments_for(backend, caller, "flow")), "")}
    return _page(request, saving.blank(form, start), site or "")


@router.post("/tasks/run-content")
def run(request: Request, backend: TheBackend, caller: TheCaller, typed: TheTyped) -> Response:
    site, type = first(typed, "site"), first(typed, "type")
    form, type = _form(backend, caller, site), type if type in _TYPES else "datasource"
    target, mode = Target(type, first(typed, type)), _MODES.get(first(typed, "mode"))
    try:
        started = ad_hoc.run_content(
            backend, caller, site, first(typed, "environment"), target, mode
        )
    except (ConfigError, Forbidden, NotFound, Unavailable) as error:
        whole = Problem((), None, str(error).removesuffix("."))
        problems = error.problems if isinstance(error, ConfigError) else [whole]
        kept = form.carry_over(typed, {}, {})
        faults = replace(form.place(problems, kept), general=[sentence(it) for it in problems])
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        return _page(request, Sheet(form, kept, {}, None, faults, status=status), site)
    return redirect(request, f"/runs/{started.id}", flash=f"Asked for run {started.id}.")


def _form(backend: Backend, caller: Caller, site: str) -> Form:
    edit_rules.require_changeable(caller, Key("task", f"{site}/"), None)
    known = sorted(backend.pictures.definitions().setup.sites)
    sites = [Naming("site", "Site", required=True, suggestions=known)] if caller.is_admin else []
    places = [(name, name) for name in environments_for(backend, caller, "flow")]
    fields = [
        *sites,
        Choice("environment", "Environment", places, required=True),
        Variant("type", "Type of content", tuple(_TYPES.items())),
        *(replace(content(type, label), only=("type", type)) for type, label in _TYPES.items()),
        _MODE,
    ]
    return Form([Group("", fields)])


def _page(request: Request, sheet: Sheet, site: str) -> Response:
    return render(request, "ad_hoc.html", status_code=sheet.status, sheet=sheet, own_site=site)
