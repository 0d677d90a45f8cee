"""The admin's pages that compare Tableau's last days with what Slotwise would have done."""

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.config.fields.model import validate_as
from slotwise.core.model.refusals import Conflict
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.handover import comparing, errands, importing
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_new, render_form
from slotwise.web.forms.fields import Field
from slotwise.web.forms.form import Form
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import redirect, render

router = APIRouter(prefix="/admin/handover/comparisons")

_FORM = Form.of(Field("environment"), Field("site"), Field("days"))
_MAX_SHOWN = 100  # rows of one table


@router.get("")
def show_form(request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep) -> Response:
    bound = bind_new(_FORM, {"site": site or "", "days": comparing.DEFAULT_DAYS})
    return _form(request, backend, caller, bound)


@router.post("")
def start_comparison(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    bound = BoundForm(_FORM, typed)
    with bound.collect_errors(Conflict):
        options = validate_as(comparing.CompareOptions, _FORM.read(typed, {})[0])
        errand = comparing.start_comparison(backend, caller, options)
        return redirect(request, f"{router.prefix}/{errand.id}")
    return _form(request, backend, caller, bound)


@router.get("/{id}")
def show_comparison(request: Request, backend: BackendDep, caller: CallerDep, id: str) -> Response:
    errand = errands.get_errand(backend, caller, id)
    has_result = errand.ended and not errand.error
    found = comparing.comparison_result(backend, caller, id) if has_result else None
    return render(
        request, "handover/comparison.html", errand=errand, found=found, max_shown=_MAX_SHOWN
    )


def _form(request: Request, backend: Backend, caller: Caller, bound: BoundForm) -> Response:
    every = errands.list_errands(backend, caller)
    return render_form(
        request,
        "handover/compare.html",
        bound,
        environments=importing.handover_environments(backend, caller),
        max_days=comparing.MAX_DAYS,
        comparisons=[it for it in every if it.kind == comparing.COMPARISON],
    )
