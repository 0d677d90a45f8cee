"""The page that runs Tableau content once, without a task."""

from dataclasses import replace
from typing import Literal

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.config.errors import ConfigError, config_error
from slotwise.core.model.refusals import Conflict, NotFound, Unavailable
from slotwise.services import access, names
from slotwise.services.access import Caller, Forbidden
from slotwise.services.backend import Backend
from slotwise.services.runs import ad_hoc
from slotwise.services.setup import edit_rules
from slotwise.tableau.content import Target
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_new, render_form
from slotwise.web.forms.fields import Choice, Variant, first_value
from slotwise.web.forms.form import Form, format_problem
from slotwise.web.forms.kinds.base import content_field
from slotwise.web.forms.work import environments_for, site_field
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import redirect

_TYPES = {"datasource": "Data source", "workbook": "Workbook", "flow": "Flow"}
_MODES: dict[str, Literal["full", "incremental"]] = {"full": "full", "incremental": "incremental"}
_MODE = Choice(
    "mode",
    "Mode",
    (("", "Choose"), ("full", "Full"), ("incremental", "Incremental")),
    hint="A refresh is full unless you choose. A flow needs the choice.",
)

router = APIRouter()


@router.get("/tasks/run-content")
def new_content_run(
    request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep
) -> Response:
    form = _form(backend, caller, site or "")
    initial = {"site": site, "environment": next(iter(environments_for(backend, "flow")), "")}
    return _page(request, bind_new(form, initial), site or "")


@router.post("/tasks/run-content")
def run(request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep) -> Response:
    site, type = first_value(typed, "site"), first_value(typed, "type")
    type = type if type in _TYPES else "datasource"
    form = _form(backend, caller, site)
    target, mode = Target(type, first_value(typed, type)), _MODES.get(first_value(typed, "mode"))
    bound = BoundForm(form, form.complete(typed, {}))
    with bound.collect_errors(Conflict, Forbidden, NotFound, Unavailable):
        if not site:
            raise config_error("choose a site", at=("site",))
        names.require_site(backend.setup(), caller, site)
        started = ad_hoc.run_content(
            backend, caller, site, first_value(typed, "environment"), target, mode
        )
        return redirect(request, f"/runs/{started.id}", flash=f"Asked for run {started.id}.")
    if isinstance(bound.caught, ConfigError):  # this form repeats its fields' errors at the top
        bound.errors.general = [format_problem(it) for it in bound.caught.problems]
    return _page(request, bound, site)


def _form(backend: Backend, caller: Caller, site: str) -> Form:
    edit_rules.require_may_create(caller, "task", site)
    sites = [site_field(backend)] if access.may_administer(caller) else []
    environment_options = [(name, name) for name in environments_for(backend, "flow")]
    fields = [
        *sites,
        Choice("environment", "Environment", environment_options, required=True),
        Variant("type", "Type of content", tuple(_TYPES.items())),
        *(
            replace(content_field(type, label), only=("type", type))
            for type, label in _TYPES.items()
        ),
        _MODE,
    ]
    return Form.of(*fields)


def _page(request: Request, bound: BoundForm, site: str) -> Response:
    return render_form(request, "ad_hoc.html", bound, own_site=site)
